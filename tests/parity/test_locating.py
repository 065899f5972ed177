"""A mismatch is traced to its op, and can be shown again elsewhere."""

from __future__ import annotations

import copy
import json
import os
import subprocess
import sys
from collections import OrderedDict

import pytest
import torch
from parity_models import Function
from torch import nn

OTHER_SIDES = {
    "trace": ("trace",),
    "pt2": ("pt2",),
    "onnx": ("onnx",),
    "onnxruntime": ("onnx", "--engine", "onnxruntime"),
}
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def network():
    layers = OrderedDict(stem=nn.Conv2d(3, 8, 3), norm=nn.BatchNorm2d(8), act=nn.GELU(), mix=nn.Conv2d(8, 8, 3),
                         leak=nn.LeakyReLU(0.01), flat=nn.Flatten(), head=nn.Linear(128, 20))  # fmt: skip
    layers["norm"].running_var.uniform_(0.5, 2)
    return nn.Sequential(layers).eval()


@pytest.fixture
def twins():
    net = network()
    return net, copy.deepcopy(net), torch.randn(2, 3, 8, 8)


@pytest.mark.parametrize("other_side", OTHER_SIDES)
def test_names_the_op_at_fault_and_not_those_that_inherit(compare, twins, other_side):
    net, twin, x = twins
    twin.act.approximate = "tanh"
    form, *engine = OTHER_SIDES[other_side]
    report = compare(net, twin, x, *engine, form=form, exit=1)
    statuses = {layer["module"]: layer["status"] for layer in report["layers"]}
    assert (report["first_divergence"]["module"], report["first_divergence"]["op"]) == ("act", "aten::gelu")
    assert [statuses[name] for name in ("norm", "act", "mix", "head")] == ["agrees", "at fault", "inherits", "inherits"]


def test_lists_every_fault_and_names_the_first(compare, twins):
    net, twin, x = twins
    twin.mix.weight.data *= 1.001
    twin.head.weight.data *= 2
    report = compare(net, twin, x, exit=1)
    assert report["first_divergence"]["module"] == "mix"
    assert [layer["module"] for layer in report["layers"] if layer["status"] == "at fault"] == ["mix", "head"]


def test_names_a_layer_that_the_other_side_lacks(compare, twins):
    net, twin, x = twins
    del twin.leak
    assert compare(net, twin, x, exit=1)["first_divergence"]["module"] == "leak"


def test_names_a_layer_that_only_the_other_side_has(compare, twins):
    net, twin, x = twins
    twin.act = nn.Sequential(twin.act, nn.Softshrink(1e-3))
    assert compare(net, twin, x, exit=1)["first_divergence"]["module"] == "act.1"


def test_pairs_by_value_where_there_are_no_module_paths(lockstep, save_model, twins, tmp_path):
    net, twin, x = twins
    twin.leak.negative_slope = 0.012
    torch.jit.freeze(torch.jit.trace(twin, x)).save(tmp_path / "frozen.pt")
    report = lockstep.report("verify", save_model(net, x), "frozen.pt", exit=1)
    assert report["first_divergence"]["module"] == "leak"


def test_names_the_users_line(compare):
    def reference(x):
        return x.sin() * 2

    blamed = compare(reference, lambda x: x.sin() * 2.001, torch.randn(9), exit=1)["first_divergence"]
    assert blamed["source"].endswith(f"test_locating.py:{reference.__code__.co_firstlineno + 1}")


def test_a_wrong_shape_is_located(compare):
    report = compare(lambda x: x.sin().sum(0).cos(), lambda x: x.sin().sum(1).cos(), torch.randn(3, 4), exit=1)
    assert report["first_divergence"]["op"] == "aten::sum"


@pytest.mark.parametrize("other_side", ["trace", "onnxruntime"])
def test_the_repro_fails_again_elsewhere(compare, twins, tmp_path, program, other_side):
    net, twin, x = twins
    twin.leak.negative_slope = 0.012
    form, *engine = OTHER_SIDES[other_side]
    compare(net, twin, x, *engine, "--repro", "my repro", form=form, exit=1)
    folder = (tmp_path / "my repro").rename(tmp_path / "moved")
    for source in tmp_path.glob("[ab].*"):
        source.unlink()
    path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run([folder / "repro.sh"], env={**os.environ, "PATH": path}, capture_output=True, check=False)
    assert done.returncode == 1, done.stderr
    assert (folder / "actual.safetensors").exists()
    if other_side == "trace":
        assert (folder / "piece.lks").stat().st_size < net.head.weight.nbytes


def test_a_pass_leaves_no_repro_and_a_missing_parent_is_refused_first(lockstep, save_model, tmp_path):
    model = save_model(Function(torch.sin), torch.randn(3))
    lockstep("verify", model, "--repro", "unused")
    assert not (tmp_path / "unused").exists()
    lockstep("verify", model, "--repro", "no/such", exit=2)


def test_memory_does_not_grow_with_depth(program, save_model):
    def peak_megabytes(depth):
        paths = [
            save_model(nn.Sequential(*(nn.Tanh() for _ in range(depth)), last), torch.randn(1 << 19), name=name)
            for name, last in (("a.pt", nn.Tanh()), ("b.pt", nn.Softsign()))
        ]
        # A process inherits the peak of the one that starts it, so a small one does.
        command = [sys.executable, "-c", PEAK_OF_CHILD, program, "verify", *paths, "--trials", "1", "--json", "-"]
        # What is held is measured, and not the holes that PyTorch's own run leaves in the heap by chance.
        unpooled = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "131072"}
        done = subprocess.run(command, env=unpooled, capture_output=True, text=True, check=True)
        assert json.loads(done.stdout)["first_divergence"]["module"] == str(depth)
        return int(done.stderr.split()[-1]) / 1024

    # The further layers' values come to 64 MB on each side.
    assert peak_megabytes(42) - peak_megabytes(10) < 32


def test_names_the_op_at_fault_and_not_the_sum_after_it_in_a_model_written_otherwise(lockstep, save_model):
    weight, x = torch.randn(16, 16), torch.randn(3, 4, 16)

    class Residual(nn.Module):
        def __init__(self, name, branch):
            super().__init__()
            self.name = name
            self.add_module(name, Function(branch))

        def forward(self, x):
            return x + getattr(self, self.name)(x.tanh())

    reference = Residual("mix", lambda x: x.reshape(-1, 16).mm(weight).reshape(3, 4, 16))
    other = Residual("dense", lambda x: torch.einsum("bti,oi->bto", x, weight))
    paths = save_model(reference, x, name="a.pt"), save_model(other, x, name="b.pt")
    blamed = lockstep.report("verify", *paths, exit=1)["first_divergence"]
    assert (blamed["module"], blamed["op"]) == ("mix", "aten::mm")


def test_names_an_op_that_the_other_side_lacks_within_a_module_that_it_has(compare):
    def net(inner):
        return nn.Sequential(OrderedDict(inner=Function(inner), after=nn.Tanh()))

    blamed = compare(net(lambda x: x.sin() * 3), net(torch.sin), torch.randn(40), exit=1)["first_divergence"]
    assert (blamed["module"], blamed["op"]) == ("inner", "aten::mul")
