"""ONNX's branches, loops, sequences and functions against ONNX Runtime."""

from pathlib import Path

import numpy as np
import pytest
from support.onnx_text import PASSES, Net, read_nets

NETS = read_nets(Path(__file__).with_name("onnx_control_flow.yaml"))


@pytest.mark.parametrize("name", NETS)
def test_agrees_with_onnx_runtime(lockstep, tmp_path, name):
    assert lockstep.report("verify", NETS[name].save(tmp_path))["verdict"] in PASSES


@pytest.mark.parametrize("count", ["int64 count, float[3] x", "float[3] x <int64 count = {0}>"])
def test_a_loop_that_never_runs_collects_nothing(lockstep, tmp_path, count):
    body = "b (int64 i, bool go) => (bool on, float[3] out) { on = Identity(go) out = Neg(x) }"
    path = Net(17, count, f'all = Loop<body = {body}>(count, "") y = Shape(all)').save(tmp_path)
    given = {"x": np.ones(3, np.float32)} | ({} if "<" in count else {"count": np.int64(0)})
    np.savez(tmp_path / "inputs.npz", **given)
    np.savez(tmp_path / "expected.npz", np.int64([0, 3]))
    assert lockstep.report("verify", path, "--inputs", "inputs.npz", "--expect", "expected.npz")["verdict"] == "exact"


def test_a_sequence_input_goes_by_path(lockstep, tmp_path):
    path = Net(17, "seq(float[?]) parts", "y = ConcatFromSequence<axis=0>(parts)").save(tmp_path)
    assert (
        lockstep.report("verify", path, "--input", "parts.0=f32[2]", "--input", "parts.1=f32[n=3]")["verdict"]
        == "exact"
    )


def test_a_function_that_calls_itself_is_refused(lockstep, tmp_path):
    net = Net(17, "float[2] x", "y = local.Again(x)", ["Again (a) => (b) { b = local.Again(a) }"])
    assert "calls itself" in lockstep("inspect", net.save(tmp_path), exit=2).stderr


def test_functions_that_multiply_are_refused(lockstep, tmp_path):
    doubling = (f"F{i} (a) => (c) {{ b = local.F{i + 1}(a) c = local.F{i + 1}(b) }}" for i in range(40))
    net = Net(17, "float[2] x", "y = local.F0(x)", [*doubling, "F40 (a) => (b) { b = Neg(a) }"])
    assert "once its functions are expanded" in lockstep("inspect", net.save(tmp_path), exit=2).stderr
