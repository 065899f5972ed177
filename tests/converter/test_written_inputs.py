"""A model that writes to its inputs, from the file to each interface."""

import json

import numpy as np
import pytest
import torch
from safetensors import safe_open

import lockstep as ls


class Step(torch.nn.Module):
    def forward(self, new, cache):
        before = cache.sum(1)
        cache[:, 1] += new
        return before * cache[:, 1]


def example():
    return torch.tensor([1.0, 2.0]), torch.arange(6.0).reshape(2, 3)


AFTER = torch.tensor([[0.0, 2, 2], [3, 6, 5]])


@pytest.fixture(scope="module")
def model(module_lockstep):
    torch.jit.script(Step()).save(module_lockstep.folder / "m.pt")
    module_lockstep("convert", "m.pt", "--no-verify", "--input", "f32[n=2]", "--input", "f32[n,3]")
    return ls.load(module_lockstep.folder / "m.lks")


@pytest.mark.parametrize("functional", [False, True])
def test_run_stores_them_outside_the_order(lockstep, functional):
    exported = torch.export.export(Step(), example())
    torch.export.save(exported.run_decompositions() if functional else exported, lockstep.folder / "m.pt2")
    lockstep("convert", "m.pt2")
    assert lockstep.report("inspect", "m.lks")["written_inputs"] == [{"name": "cache", "type": "f32[2,3]"}]
    for options, order in [((), ["0"]), (("--grad", 1), ["0", "grad.new", "grad.cache"])]:
        assert lockstep.run("m.lks", example(), *options)["0"].tolist() == [6, 72]
        with safe_open(lockstep.folder / "out.st", "pt") as file:
            assert json.loads(file.metadata()["order"]) == order
            assert torch.equal(file.get_tensor("written.cache"), AFTER)


def test_python_writes_tensors_and_arrays_of_any_layout(model):
    assert model.written == ("cache",)
    new, cache = example()
    backward = cache.numpy()[:, ::-1].copy()[:, ::-1]
    for each in (cache.clone(), cache.t().contiguous().t(), cache.numpy().copy(), backward):
        model.run({"cache": each, "new": new})
        assert each.tolist() == AFTER.tolist()


def test_inputs_may_interleave_in_one_storage(model):
    both = torch.cat([example()[0][:, None], example()[1]], 1)
    model(both[:, 0], both[:, 1:])
    assert torch.equal(both[:, 1:], AFTER)


def test_autograd_notices_the_write(model):
    new, cache = example()
    loss = (cache * torch.ones(3, requires_grad=True)).sum()
    model(new, cache)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_python_refuses_a_write_that_would_be_lost_or_wrong(model):
    new, cache = example()
    frozen = cache.numpy().copy()
    frozen.flags.writeable = False
    for arguments, reason in [
        ((new, frozen), "read-only"),
        ((new, cache.numpy().astype(np.dtype("f4").newbyteorder())), "byte order"),
        ((new, cache[:1].expand(2, 3)), "one in memory"),
        ((cache[:, 1], cache), "shares memory with the input 'new'"),
        ((new, cache.clone().requires_grad_()), "requires a gradient"),
    ]:
        with pytest.raises(ls.BadInputError, match=f"writes to its input 'cache', but .*{reason}"):
            model(*arguments)
    assert torch.equal(cache, example()[1])
