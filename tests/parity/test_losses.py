"""Ports that lose precision on purpose, and the ranking of their ops."""

from __future__ import annotations

import copy
import math
from collections import OrderedDict

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from parity_models import Function
from torch import nn

BUDGET = "--inputs", "x.npy", "--min-sqnr", 20


@pytest.fixture(scope="module")
def ports(module_lockstep):
    """A model as a.pt and a.onnx, which folds its batch norms, and its int8 ports."""
    torch.manual_seed(0)
    folder, layers, x = module_lockstep.folder, OrderedDict(), torch.randn(4, 8, 8, 8)
    for index in range(4):
        norm = nn.BatchNorm2d(8, momentum=1.0)
        layers |= {f"conv{index}": nn.Conv2d(8, 8, 3, padding=1), f"norm{index}": norm, f"act{index}": nn.ReLU(True)}
    net = nn.Sequential(layers)
    net(x)
    torch.jit.trace(net.eval(), x).save(folder / "a.pt")
    torch.onnx.export(net, (x,), folder / "a.onnx", dynamo=False, input_names=["x"])
    np.save(folder / "x.npy", x.numpy())

    class Reader(quantization.CalibrationDataReader):
        def __init__(self):
            self.batches = iter([{"x": x.numpy()}])

        def get_next(self):
            return next(self.batches, None)

    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(folder / "a.onnx", folder / "sound.onnx", Reader(), **types)
    operators = quantization.QuantFormat.QOperator
    quantization.quantize_static(folder / "a.onnx", folder / "operators.onnx", Reader(), operators, **types)

    def plant(name, choose, change, keeps_names=True):
        model = onnx.load(folder / "sound.onnx")
        tensor = next(tensor for tensor in model.graph.initializer if tensor.name == choose(model.graph))
        values = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(change(values), values.dtype), tensor.name))
        for index, node in enumerate([] if keeps_names else model.graph.node):
            node.name = f"n{index}"
        onnx.save(model, folder / name)

    def weight(graph):
        name = next(node for node in graph.node if node.name == "/conv2/Conv").input[1]
        return next(node for node in graph.node if name in node.output).input[0]

    plant("clipped.onnx", lambda _: "/act1/Relu_output_0_scale", lambda scale: scale / 8)
    plant("nameless.onnx", lambda _: "/act1/Relu_output_0_scale", lambda scale: scale / 8, keeps_names=False)
    plant("coarse.onnx", weight, lambda levels: levels // 64 * 64 + 32)
    plant("severe.onnx", weight, lambda levels: levels // 128 * 255)
    return module_lockstep


@pytest.mark.parametrize(
    ("reference", "port", "engine", "module", "cause"),
    [
        ("a.onnx", "clipped.onnx", "onnxruntime", "act1", "saturation"),
        ("a.onnx", "nameless.onnx", "native", "act1", "saturation"),
        ("a.pt", "clipped.onnx", "native", "act1", "saturation"),
        ("a.pt", "coarse.onnx", "onnxruntime", "conv2", None),
    ],
)
def test_the_fault_ranks_first_and_the_gain_is_foretold(ports, reference, port, engine, module, cause):
    report = ports.report("verify", reference, port, "--engine", engine, *BUDGET, exit=1)
    first = report["losses"][0]
    assert first["module"] == report["first_divergence"]["module"] == module
    assert cause in (None, first["cause"])
    assert first["share"] > 0.9
    assert report["ranking"]["keep_wide"] == 1
    sound = ports.report("verify", reference, "sound.onnx", "--engine", engine, *BUDGET)
    assert first["sqnr_if_wide"] == pytest.approx(sound["outputs"][0]["sqnr"], abs=4)


def test_a_clipped_scale_is_found_among_operators_on_codes(ports):
    model = onnx.load(ports.folder / "operators.onnx")
    node = next(node for node in model.graph.node if node.name.startswith("/conv1/"))
    scale = next(tensor for tensor in model.graph.initializer if tensor.name == node.input[6])
    scale.CopyFrom(onnx.numpy_helper.from_array(np.asarray(onnx.numpy_helper.to_array(scale) / 8), scale.name))
    onnx.save(model, ports.folder / "clipped_operators.onnx")
    report = ports.report("verify", "a.onnx", "clipped_operators.onnx", "--engine", "onnxruntime", *BUDGET, exit=1)
    assert (report["losses"][0]["module"], report["losses"][0]["cause"]) == ("conv1", "saturation")
    # The next layer's bias is stored in steps of that scale, and so is wrong too.
    assert (report["losses"][1]["module"], report["ranking"]["keep_wide"]) == ("conv2", 2)
    assert report["losses"][1]["sqnr_if_wide"] > 30


def test_a_convolution_that_is_like_nothing_keeps_its_folded_norm(ports):
    first = ports.report("verify", "a.pt", "severe.onnx", *BUDGET, exit=1)["losses"][0]
    assert (first["module"], first["cause"]) == ("conv2", "difference")


def test_a_wrong_bias_is_blamed_on_its_layer_where_the_port_adds_it_apart(lockstep, save_model):
    net, x = nn.Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 16)), torch.randn(2, 8, 16)
    twin = copy.deepcopy(net)
    twin[0].bias.data *= -3
    pair = save_model(net, x), save_model(twin, x, form="onnx")
    first = lockstep.report("verify", *pair, "--min-sqnr", 30, exit=1)["losses"][0]
    assert (first["module"], first["other"]["op"]) == ("0", "onnx::Add")
    assert first["share"] > 0.99


def test_a_sound_port_is_ranked_and_no_op_is_at_fault(ports):
    report = ports.report("verify", "a.onnx", "sound.onnx", *BUDGET)
    shares = [loss["share"] for loss in report["losses"]]
    assert shares == sorted(shares, reverse=True)
    assert shares[0] < 0.75 < sum(shares) <= 1 + 1e-9
    assert (report["first_divergence"], report["ranking"]["keep_wide"]) == (None, 0)
    assert {layer["status"] for layer in report["layers"]} == {"loses"}


def test_without_a_rule_the_budgets_are_named_and_so_is_the_fault(ports):
    text = ports("verify", "a.onnx", "clipped.onnx", "--inputs", "x.npy", "--html", "page.html", exit=1).stdout
    assert "most is lost to saturation in module act1" in text
    assert "--min-cosine" in text.splitlines()[-1]
    assert "keep wide  act1" in text
    assert 'class="ranking"' in (ports.folder / "page.html").read_text()


@pytest.mark.parametrize(("gain", "cause"), [(3000, "overflow"), (1e-4, "underflow")])
def test_values_beyond_float16_are_named(lockstep, save_model, gain, cause):
    unit = Function(lambda h: h / h.pow(2).sum(1, keepdim=True).sqrt())
    net, x = (
        nn.Sequential(OrderedDict(up=nn.Linear(16, 32, False), unit=unit, out=nn.Linear(32, 8))),
        torch.randn(4, 16),
    )
    net.up.weight.data = torch.randn(32, 16).sign() * gain / 2
    half = save_model(copy.deepcopy(net).half(), x.half(), name="half.pt")
    first = lockstep.report("verify", save_model(net, x), half, "--min-cosine", 0.9999, exit=1)["losses"][0]
    assert (first["module"], first["op"], first["cause"]) == ("unit", "aten::pow", cause)


def test_shares_are_those_of_the_output_and_not_of_the_layer(lockstep, save_onnx):
    """The larger own error is in a branch that the output hardly feels."""
    nodes = "{} a = Mul(x, p) b = Sin(x) c = Mul(b, q) d = Mul(c, small) y = Add(a, d)"
    constants = "p = Constant<value_float={}>() q = Constant<value_float={}>() small = Constant<value_float=0.01>()"
    reference = save_onnx(nodes.format(constants.format(2.0, 3.0)), "a.onnx")
    port = save_onnx(nodes.format(constants.format(2.04, 3.6)), "b.onnx")
    np.save(lockstep.folder / "x.npy", x := np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32))
    report = lockstep.report("verify", reference, port, "--inputs", "x.npy", "--min-sqnr", 60, exit=1)
    first, second = np.sum((0.04 * x) ** 2), np.sum((0.006 * np.sin(x)) ** 2)
    assert report["losses"][0]["share"] == pytest.approx(first / (first + second), abs=0.002)
    assert report["ranking"]["sqnr"] == pytest.approx(-20 * math.log10(report["trials"][0]["error"]), abs=0.01)


def test_a_wrong_op_with_unlike_values_is_found_between_its_neighbours(lockstep, save_onnx):
    nodes = "a = Sin(x) b = {}(a) c = Mul(b, x) y = Tanh(c)"
    pair = save_onnx(nodes.format("Exp"), "a.onnx"), save_onnx(nodes.format("Neg"), "b.onnx")
    first = lockstep.report("verify", *pair, "--input", "f32[64,3]", "--min-sqnr", 30, exit=1)["losses"][0]
    assert (first["op"], first["other"]["op"], first["cause"]) == ("onnx::Exp", "onnx::Neg", "difference")
