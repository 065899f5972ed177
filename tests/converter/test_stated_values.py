"""What a file says of its values: their dtypes, their shapes, and the storage that they share."""

import json
import zipfile

import pytest
import torch
from torch import nn


class Defaults(nn.Module):
    def forward(self, x, counts):
        made = torch.zeros(3).add_(x), torch.arange(0.1, 1, 0.3), torch.full([2], 0.1), torch.hann_window(4)
        promoted = counts / 3, counts * 0.1, counts.sqrt(), torch.where(x > 0, 0.1, 0.2), 0.1 * (x > 0), 1.1**counts
        return *made, *promoted, torch.fft.rfft(counts).abs(), counts.float() * 0.1


def test_an_archive_saved_under_float64_keeps_that_default(lockstep, save_model):
    inputs = torch.tensor([0.1, -0.2, 0.3], dtype=torch.float64), torch.tensor([1, 2, 5])
    torch.set_default_dtype(torch.float64)
    try:
        path, want = save_model(Defaults(), *inputs, form="pt2"), Defaults()(*inputs)
    finally:
        torch.set_default_dtype(torch.float32)
    lockstep("convert", path)
    torch.testing.assert_close(tuple(lockstep.run("model.lks", inputs).values()), want, rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize(("key", "value", "said"), [("dtype", 8, "f64[2,3]"), ("sizes", [{"as_int": 6}], "f32[6]")])
def test_a_value_that_is_not_as_stated_is_refused(lockstep, save_model, key, value, said):
    path = save_model(nn.Sequential(nn.Tanh(), nn.ReLU()), torch.randn(2, 3), form="pt2")
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(lockstep.folder / "edited.pt2", "w") as edited:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("models/model.json"):
                document = json.loads(content)
                document["graph_module"]["graph"]["tensor_values"]["tanh"][key] = value
                content = json.dumps(document)
            edited.writestr(name, content)
    done = lockstep("convert", "edited.pt2", exit=3)
    assert f"the file says that its result is {said}, but here it would be f32[2,3]" in done.stdout + done.stderr


class Wrapped(nn.Module):
    def __init__(self, period):
        super().__init__()
        self.period = period

    def forward(self, batch, *, shift):
        return batch["ids"] % self.period + shift


def test_an_archives_example_gives_its_integers_their_range(lockstep, save_model):
    example, keywords = {"ids": torch.tensor([5000, 5100, 5200])}, {"shift": torch.zeros(3)}
    pair = [save_model(Wrapped(n), example, form="pt2", name=f"{n}.pt2", kwargs=keywords) for n in (4000, 8000)]
    assert lockstep.report("verify", *pair, exit=1)["verdict"] == "mismatch"


class Shared(nn.Module):
    def __init__(self, first, second):
        super().__init__()
        whole = torch.zeros(4, 6)
        self.register_buffer("first", first(whole))
        self.register_buffer("second", second(whole))

    def forward(self, x):
        self.first.add_(x.sum())
        return self.second * 1


@pytest.mark.parametrize("form", ["script", "pt2"])
def test_buffers_that_overlap_are_not_taken_for_copies(lockstep, save_model, form):
    path = save_model(Shared(lambda whole: whole, torch.t), torch.ones(2), form=form)
    done = lockstep("convert", path, "--input", "f32[2]", "--no-verify", exit=3)
    assert "share memory" in done.stdout + done.stderr


def test_the_reference_shares_their_storage(lockstep, save_model):
    from safetensors.torch import save_file

    shared = save_model(Shared(lambda whole: whole, torch.t), torch.ones(2), form="pt2", name="shared.pt2")
    apart = Shared(lambda whole: whole, lambda whole: whole.t().clone())
    save_file({"x": torch.ones(2)}, lockstep.folder / "x.st")
    report = lockstep.report("verify", shared, save_model(apart, torch.ones(2), form="pt2"), "--inputs", "x.st", exit=1)
    assert report["outputs"][0]["verdict"] == "mismatch"


@pytest.mark.parametrize("form", ["script", "pt2"])
def test_buffers_that_only_interleave_convert(lockstep, save_model, form):
    path = save_model(Shared(lambda whole: whole[:, ::2], lambda whole: whole[:, 1::2]), torch.ones(2), form=form)
    lockstep("convert", path, "--input", "f32[2]", "--no-verify")
    assert torch.equal(lockstep.run("model.lks", [torch.ones(2)])["0"], torch.zeros(4, 3))
