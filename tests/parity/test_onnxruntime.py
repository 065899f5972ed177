"""ONNX Runtime as the reference and as the other side."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support.onnx_text import PASSES, Net, read_nets, save

RANDOM = read_nets(Path(__file__).with_name("onnx_draws.yaml"))


@pytest.mark.parametrize("name", RANDOM)
def test_both_sides_get_the_same_draws(lockstep, tmp_path, name):
    path = RANDOM[name].save(tmp_path)
    assert lockstep.report("verify", path)["verdict"] in PASSES
    assert lockstep.report("verify", path, path, "--engine", "onnxruntime")["verdict"] == "exact"


def test_draws_of_pytorch_reach_its_export(lockstep, save_model):
    class Noisy(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.dropout(x, 0.25) + torch.randn_like(x)

    x = torch.ones(4, 16)
    export = save_model(Noisy(), x, form="onnx", training=torch.onnx.TrainingMode.TRAINING, do_constant_folding=False)
    assert lockstep.report("verify", save_model(Noisy(), x), export, "--engine", "onnxruntime")["verdict"] in PASSES


def test_replay_does_not_hide_another_distribution(lockstep, tmp_path):
    paths = [
        Net(17, "float[64] x", f"y = RandomNormalLike<scale={s}>(x)").save(tmp_path, f"{s}.onnx") for s in (1.0, 2.0)
    ]
    assert lockstep.report("verify", *paths, "--engine", "onnxruntime", exit=1)["verdict"] == "mismatch"


def test_as_the_other_side_it_keeps_its_shortcuts(lockstep, tmp_path):
    # Stored in float16, the sum loses all of `x`. By default ONNX Runtime keeps it in float32.
    net = Net(17, "float16[64] x <float big = {30000}>", "b = Cast<to=10>(big) s = Add(x, b) y = Sub(s, b)")
    path = net.save(tmp_path)
    lockstep("verify", path, path, "--engine", "onnxruntime", "--rtol", 0, "--atol", 0.1, exit=1)


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_a_fault_is_located_between_two_files(lockstep, tmp_path, engine):
    for slope in (0.1, 0.2):
        model = Net(17, "float[n,16] x", f"a = Sin(x) b = LeakyRelu<alpha={slope}>(a) y = Exp(b)").proto()
        for node, module in zip(model.graph.node, ["first", "second", "third"], strict=True):
            node.name = f"/{module}/{node.op_type}"
        save(model, tmp_path / f"{slope}.onnx")
    blamed = lockstep.report("verify", "0.1.onnx", "0.2.onnx", "--engine", engine, exit=1)["first_divergence"]
    assert (blamed["module"], blamed["op"]) == ("second", "onnx::LeakyRelu")


def test_layers_are_seen_inside_loops_and_beside_sequences(lockstep, tmp_path):
    net = Net(
        17,
        "float[2,8] x <int64 rounds = {2}>",
        """
        parts = SplitToSequence(x) same = Identity(parts) joined = ConcatFromSequence<axis=1>(same)
        y = Loop<body = b (int64 i, bool go, float[1,16] had) => (bool on, float[1,16] has) {
            on = Identity(go) has = Tanh(had) }>(rounds, "", joined)""",
    )
    assert "onnx::Tanh" in lockstep("verify", net.save(tmp_path), "--layers").stdout


def test_a_model_that_it_cannot_load_is_inconclusive(lockstep, tmp_path):
    done = lockstep("verify", Net(17, "float[4] x", "y = lockstep.logcumsumexp(x)").save(tmp_path), exit=4)
    assert "--expect" in done.stdout + done.stderr


def coarse_and_tied(scale):
    """Its comparison is false in float32 and true in float64, and its sum is off by far more than a few roundings."""
    return Net(
        17,
        f"float[64,4096] x <float tiny = {{1e-10}}, float big = {{300}}, float scale = {{{scale}}}>",
        """e = Exp(x) nudged = Add(e, tiny) tie = Greater(nudged, e) step = Cast<to=1>(tie)
           raised = Add(x, big) mean = ReduceMean<axes=[1]>(raised) small = Sub(mean, big)
           sum = Add(step, small) y = Mul(sum, scale)""",
    )


def test_coarse_rounding_passes_behind_a_near_tie_and_a_fault_does_not(lockstep, tmp_path):
    sound, faulty = (coarse_and_tied(scale).save(tmp_path, f"{scale}.onnx") for scale in (1.0, 1.02))
    assert lockstep.report("verify", sound)["verdict"] == "rounding"
    assert lockstep.report("verify", sound, faulty, exit=1)["first_divergence"]["op"] == "onnx::Mul"


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_an_instance_norm_of_empty_planes_costs_no_verdict(lockstep, save_onnx, dtype):
    path = save_onnx(
        "one = Constant<value_ints=[1]>() axis = Constant<value_ints=[2]>() end = Constant<value_ints=[99]>()"
        " rest = Slice(x, one, end, axis) y = InstanceNormalization<epsilon=0.01>(rest, scale, bias)",
        signature=f"({dtype}[2,3,w] x, {dtype}[3] scale, {dtype}[3] bias) => ({dtype}[2,3,v] y)",
    )
    for sides in ([path], [path, path, "--engine", "onnxruntime"]):
        report = lockstep.report("verify", *sides, "--layers")
        assert report["verdict"] in PASSES
        assert any(trial["inputs"][0].endswith("[2,3,1]") for trial in report["trials"])


def test_topk_of_no_lines_does_not_crash_it(lockstep, save_onnx):
    path = save_onnx("k = Constant<value_ints=[2]>() y, i = TopK(x, k)", signature="(float[n,3] x) => (float[n,2] y)")
    np.save(lockstep.folder / "empty.npy", np.zeros((0, 3), np.float32))
    assert "TopK of an empty tensor" in lockstep("verify", path, "--inputs", "empty.npy", exit=2).stderr
    lockstep("verify", path)
