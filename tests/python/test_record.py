"""`lockstep.record` on a live module."""

import pytest
import torch
from safetensors.torch import load_file
from support.live_modules import mlp

import lockstep as ls

pytestmark = pytest.mark.usefixtures("seeded")


def test_a_live_module_is_recorded_with_its_layers(tmp_path):
    net, x, path = mlp(), torch.randn(3, 16), tmp_path / "expected.safetensors"
    ls.record(net, path, inputs=x)
    torch.testing.assert_close(load_file(path)["0"], net(x))
    assert ls.verify(net, inputs=x, expect=path).passed
    net[2].bias.data += 0.01
    assert ls.verify(net, inputs=x, expect=path).data["first_divergence"]["module"] == "2"
