"""Recordings: `record`, and dumps from a device as the other side."""

from __future__ import annotations

import copy
from collections import OrderedDict

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn


@pytest.fixture
def net(lockstep, save_model):
    """Saved as model.pt, with an input in x.npy."""
    layers = OrderedDict()
    for index in range(3):
        layers |= {f"conv{index}": nn.Conv2d(6, 6, 3, padding=1), f"act{index}": nn.Tanh()}
    net = nn.Sequential(layers).eval().requires_grad_(False)
    np.save(lockstep.folder / "x.npy", torch.randn(2, 6, 6, 6).numpy())
    save_model(net, torch.zeros(2, 6, 6, 6))
    return net


def faulty(net, factor):
    twin = copy.deepcopy(net)
    twin.conv1.weight *= factor
    return twin


def dump_of(lockstep, net):
    values, y = {}, torch.from_numpy(np.load(lockstep.folder / "x.npy"))
    for name, layer in net.named_children():
        y = layer(y)
        values[name] = y.numpy()
    return values, y.numpy()


def check(lockstep, output, values, *arguments, exit):
    np.savez(lockstep.folder / "dump.npz", **{"0": output}, **values)
    return lockstep.report("verify", "model.pt", "--inputs", "x.npy", "--actual", "dump.npz", *arguments, exit=exit)


FORMS = {
    "plain": lambda value: value,
    "flattened": np.ravel,
    "channels_last": lambda value: value.transpose(0, 2, 3, 1),
    "both": lambda value: value.transpose(0, 2, 3, 1).ravel(),
}


@pytest.mark.parametrize(
    ("form", "named"), [("plain", True), ("flattened", False), ("channels_last", True), ("both", False)]
)
def test_a_small_fault_is_located_in_any_form(lockstep, net, form, named):
    values, output = dump_of(lockstep, faulty(net, 1.001))
    dump = {name if named else f"t{-i}": FORMS[form](value) for i, (name, value) in enumerate(reversed(values.items()))}
    report = check(lockstep, output, dump | {"scratch": np.zeros(5, np.float32)}, exit=1)
    assert report["first_divergence"]["module"] == "conv1"
    assert [layer["status"] for layer in report["layers"]] == ["agrees"] * 2 + ["at fault"] + ["inherits"] * 3
    assert report["unpaired"] == ["scratch"]


def test_quantized_values_pair_without_their_scales(lockstep, net):
    twin = copy.deepcopy(net)
    twin.conv1.weight[0] = 0
    values, output = dump_of(lockstep, twin)
    del values["act2"]
    levels = [np.round(value / abs(value).max() * 100 + 128).astype(np.uint8) for value in values.values()]
    report = check(lockstep, output, {f"t{i}": FORMS["both"](value) for i, value in enumerate(levels)}, exit=1)
    assert (report["losses"][0]["module"], report["unpaired"]) == ("conv1", [])
    assert "computes in u8" in report["summary"]


def test_a_given_scale_shows_a_fault_of_scale(lockstep, net):
    values, output = dump_of(lockstep, faulty(net, 1.3))
    dump = {}
    for name, value in values.items():
        scale = abs(value).max() / 127
        dump |= {name: np.round(value / scale).astype(np.int8), f"{name}.scale": scale}
    report = check(lockstep, output, dump, "--min-sqnr", 40, exit=1)
    assert (report["losses"][0]["module"], report["unpaired"]) == ("conv1", [])
    assert report["losses"][0]["share"] > 0.9


def test_scales_by_channel_are_read_where_their_axis_is_clear(lockstep, net):
    values, output = dump_of(lockstep, faulty(net, 1.3))
    dump = {}
    for name, value in values.items():
        scale = abs(value).max((0, 2, 3), keepdims=True) / 127
        dump |= {name: np.round(value / scale).astype(np.int8), f"{name}.scale": scale}
    report = check(lockstep, output, dump, "--min-sqnr", 40, exit=1)
    assert (report["losses"][0]["module"], report["unpaired"]) == ("conv1", [])
    assert report["losses"][0]["share"] > 0.9

    dump["conv0.scale"] = dump["conv0.scale"].ravel()
    error = check(lockstep, output, dump, exit=2)["error"]
    assert "conv0.scale is f32[6], which fits no single axis of i8[2,6,6,6]" in error


def test_a_sound_dump_passes_and_one_without_its_output_is_refused(lockstep, net):
    values, output = dump_of(lockstep, net)
    assert check(lockstep, output, values | {"other": np.ones(3)}, exit=0)["unpaired"] == ["other"]
    np.savez(lockstep.folder / "dump.npz", **values)
    error = lockstep("verify", "model.pt", "--inputs", "x.npy", "--actual", "dump.npz", exit=2).stderr
    assert "the output 0 is missing" in error
    assert "dump.npz" in error


@pytest.mark.parametrize(("form", "key"), [("trace", "conv1"), ("onnx", "/conv1/Conv_output_0")])
def test_a_recording_stands_in_for_the_reference_and_locates(lockstep, save_model, net, form, key):
    x = torch.zeros(2, 6, 6, 6)
    model = save_model(net, x, form=form)
    lockstep("record", model, "--inputs", "x.npy", "-o", "expected.st")
    np.testing.assert_allclose(
        load_file(lockstep.folder / "expected.st")[key], dump_of(lockstep, net)[0]["conv1"], atol=1e-5
    )
    assert lockstep.report("verify", model, "--inputs", "x.npy", "--actual", "expected.st")["unpaired"] == []

    lockstep("verify", model, "--inputs", "x.npy", "--expect", "expected.st")
    port = save_model(faulty(net, 1.01), x, form=form, name="port")
    report = lockstep.report("verify", port, "--inputs", "x.npy", "--expect", "expected.st", exit=1)
    assert report["first_divergence"]["module"] == "conv1"


def test_a_further_output_in_the_expected_file_is_not_taken_for_an_intermediate(lockstep, net):
    _, output = dump_of(lockstep, net)
    np.savez(lockstep.folder / "expected.npz", output, output)
    assert (
        "belongs to no output"
        in lockstep("verify", "model.pt", "--inputs", "x.npy", "--expect", "expected.npz", exit=2).stderr
    )


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.first, self.second = nn.Conv2d(6, 2, 3), nn.Linear(32, 8), nn.Linear(32, 8)

    def forward(self, x):
        features = self.conv(x).flatten(1)
        return self.first(features), self.second(features)


def test_a_fault_before_a_view_is_not_blamed_on_what_follows(lockstep, save_model, net):
    heads, x = TwoHeads().requires_grad_(False), torch.from_numpy(np.load(lockstep.folder / "x.npy"))
    save_model(heads, x)
    heads.conv.weight[0] *= -1
    first, second = heads(x)
    report = check(lockstep, first, {"1": second, "conv": heads.conv(x)}, "--min-sqnr", 30, exit=1)
    assert [loss["module"] for loss in report["losses"]] == ["conv"]


def test_swapped_outputs_are_blamed_on_no_op(lockstep, save_model, net):
    heads, x = TwoHeads().requires_grad_(False), torch.from_numpy(np.load(lockstep.folder / "x.npy"))
    save_model(heads, x)
    first, second = heads(x)
    report = check(lockstep, second, {"1": first, "conv": heads.conv(x)}, "--min-sqnr", 30, exit=1)
    assert report["losses"] == []
    assert "swapped" in report["first_divergence"]["detail"]


def test_a_dump_without_the_gradients_that_are_asked_for_is_refused(lockstep, net):
    assert "grad.input is missing" in check(lockstep, dump_of(lockstep, net)[1], {}, "--grad", 1, exit=2)["error"]
