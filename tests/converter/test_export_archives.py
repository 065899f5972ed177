"""torch.export archives: control flow, state, and what the export has assumed of the sizes."""

import json
import zipfile

import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import while_loop
from torch.export import Dim


class Program(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.tied = nn.Linear(3, 3), nn.Linear(3, 3)
        self.tied.weight = self.first.weight
        self.register_buffer("calls", torch.zeros(()))
        self.strided = torch.randn(7)[1::2]

    def forward(self, batch, power, *, shift):
        x = batch["rows"][0]
        self.calls.add_(1)
        with torch.no_grad():
            frozen = self.tied(x) * self.strided
        chosen = torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x * 2, (x,))
        _, doubled = while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (torch.tensor(0), x))
        total = self.first(chosen) ** power + frozen + doubled + map_rows(lambda row: row.cumsum(0), x) + shift
        return {"total": total * self.calls, "more": (x[x > 0], None, x.shape[0] * 3 // 2, x * x.shape[0] ** 0.5)}


@pytest.mark.parametrize("functional", [False, True])
def test_a_program(lockstep, functional):
    def arguments(rows):
        return ({"rows": [rows]}, 2), {"shift": torch.ones(3)}

    shapes = {"batch": {"rows": [{0: Dim("n")}]}, "power": None, "shift": None}
    exported = torch.export.export(Program(), *arguments(torch.randn(4, 3)), dynamic_shapes=shapes)
    torch.export.save(exported.run_decompositions({}) if functional else exported, lockstep.folder / "m.pt2")
    lockstep("convert", "m.pt2", "-o", "m.lks")

    rows = -torch.rand(7, 3) + 0.1
    got = lockstep.run("m.lks", {"batch.rows.0": rows, "shift": torch.ones(3)})
    positional, keywords = arguments(rows)
    want = torch.export.load(lockstep.folder / "m.pt2").module()(*positional, **keywords)
    assert list(got) == ["total", "more.0", "more.2", "more.3"]
    torch.testing.assert_close(list(got.values()), [want["total"], want["more"][0], torch.tensor(10), want["more"][3]])
    assert "power=2" in lockstep("verify", "m.pt2", "--input", "power=3", exit=2).stderr


class Halves(nn.Module):
    def forward(self, x):
        return x.reshape(2, -1) if x.shape[0] % 3 == 0 else x


@pytest.mark.parametrize(
    ("size", "good", "bad"),
    [(Dim.AUTO, 18, 8), (6 * Dim("k", max=4), 24, 30)],
    ids=["guards", "derived size with a range"],
)
def test_sizes_that_the_export_has_ruled_out_are_refused(lockstep, save_model, size, good, bad):
    from safetensors.torch import save_file

    lockstep("convert", save_model(Halves(), torch.ones(12), form="pt2", dynamic_shapes=[{0: size}]), "-o", "m.lks")
    assert lockstep.run("m.lks", [torch.ones(good)])["0"].shape == (2, good // 2)
    save_file({"x": torch.ones(bad)}, lockstep.folder / "bad.st")
    assert "exported for" in lockstep("run", "m.lks", "--inputs", "bad.st", "-o", "bad_out.st", exit=2).stderr


class Steps(nn.Module):
    def forward(self, x, late, even):
        return x * (late if late > 3 else 1) + (even if even % 2 == 0 else 0)


def test_dynamic_ints_keep_the_conditions_of_the_export(lockstep, save_model):
    from safetensors.torch import save_file

    model = save_model(Steps(), torch.ones(1), 5, 4, form="pt2", dynamic_shapes=[None, Dim.AUTO, Dim.AUTO])
    lockstep("convert", model, "-o", "m.lks")
    assert lockstep.run("m.lks", [torch.ones(1), torch.tensor(9), torch.tensor(4)])["0"].item() == 13
    for late, even in ((3, 4), (5, 3)):
        inputs = {"x": torch.ones(1), "late": torch.tensor(late), "even": torch.tensor(even)}
        save_file(inputs, lockstep.folder / "bad.st")
        assert "must be from" in lockstep("run", "m.lks", "--inputs", "bad.st", "-o", "bad_out.st", exit=2).stderr


class Pixels(nn.Module):
    def forward(self, x):
        return x.permute(0, 2, 3, 1).reshape(-1, 3)


def test_an_export_for_channels_last_inputs_verifies(lockstep):
    x = torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last)
    torch.export.save(torch.export.export(Pixels(), (x,)).run_decompositions(), lockstep.folder / "m.pt2")
    assert lockstep.report("verify", "m.pt2")["verdict"] == "exact"


def newer(document):
    document["schema_version"] = {"major": 99, "minor": 1}


def without_inputs(document):
    document["graph_module"]["graph"]["nodes"][0]["inputs"] = []


def with_a_stranger(document):
    document["graph_module"]["graph"]["outputs"][0]["as_tensor"]["name"] = "stranger"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (newer, "version 99.1 of the export schema, and Lockstep reads 8."),
        (without_inputs, "self"),
        (with_a_stranger, "stranger"),
    ],
)
def test_a_changed_archive_is_refused_with_the_cause(lockstep, save_model, change, words):
    with zipfile.ZipFile(save_model(nn.ReLU(), torch.ones(2), form="pt2")) as source:
        entries = {name: source.read(name) for name in source.namelist()}
    document = json.loads(entries["model/models/model.json"])
    change(document)
    entries["model/models/model.json"] = json.dumps(document).encode()
    with zipfile.ZipFile(lockstep.folder / "changed.pt2", "w") as target:
        for name, content in entries.items():
            target.writestr(name, content)
    assert words in lockstep("verify", "changed.pt2", exit=2).stderr


class Experts(nn.Module):
    def forward(self, rows, matrices, offsets):
        return torch.ops.transformers.grouped_mm_fallback(rows, matrices, offsets)


def test_the_experts_of_transformers(lockstep, save_model):
    pytest.importorskip("transformers.integrations.moe")
    inputs = torch.randn(7, 3), torch.randn(3, 3, 2), torch.tensor([2, 2, 6], dtype=torch.int32)
    lockstep("convert", save_model(Experts(), *inputs, form="pt2"), "-o", "m.lks", "--no-verify")
    torch.testing.assert_close(lockstep.run("m.lks", inputs)["0"], Experts()(*inputs))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_a_chunked_linear_cross_entropy(lockstep, save_model, reduction):
    options = nn.LinearCrossEntropyOptions(batch_chunk_size=2)
    loss = nn.LinearCrossEntropyLoss(4, 7, reduction=reduction, weight=torch.rand(7), ignore_index=3, options=options)
    inputs = torch.randn(5, 4), torch.tensor([0, 3, 6, 1, 1])
    lockstep("convert", save_model(loss, *inputs, form="pt2"), "-o", "m.lks")
    torch.testing.assert_close(lockstep.run("m.lks", inputs)["0"], loss(*inputs))
