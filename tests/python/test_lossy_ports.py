"""The ranking of ports that live in Python."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn

import lockstep as ls


@pytest.fixture
def net():
    torch.manual_seed(0)
    layers = OrderedDict()
    for index in range(4):
        layers |= {f"fc{index}": nn.Linear(32, 32, bias=False), f"act{index}": nn.GELU()}
        nn.init.kaiming_normal_(layers[f"fc{index}"].weight)
    return nn.Sequential(layers).eval().requires_grad_(False)


def test_an_engine_that_only_shows_its_values_is_ranked(net):
    class Halves(ls.Engine):
        def intermediates(self, inputs):
            values, (y,) = {}, inputs.values()
            for name, layer in net.named_children():
                y = layer(torch.from_numpy(y).float()).half().numpy()
                y = values[name] = np.clip(y, -1, 1) if name == "fc2" else y
            return values

        def run(self, inputs):
            return self.intermediates(inputs)["act3"].astype(np.float32)

    report = ls.verify(net, Halves(), dataset=torch.randn(3, 8, 32), min_sqnr=40).data
    assert [(loss["module"], loss["cause"]) for loss in report["losses"]] == [("fc2", "saturation")]
    assert report["losses"][0]["sqnr_if_wide"] > 55


def test_a_bfloat16_copy_of_a_module_is_ranked(net):
    port = copy.deepcopy(net).bfloat16()
    port.fc1.weight.copy_((port.fc1.weight * 4).round() / 4)
    report = ls.verify(net, port, inputs=torch.randn(8, 32), min_sqnr=30).data
    assert report["first_divergence"]["module"] == report["losses"][0]["module"] == "fc1"
    assert report["losses"][0]["share"] > 0.95
