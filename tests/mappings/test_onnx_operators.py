"""The standard's own tests cover each operator's newest version at fixed sizes. These cover what they leave out."""

from pathlib import Path

import pytest
from support.onnx_text import PASSES, read_nets

NETS = read_nets(Path(__file__).with_name("onnx_operators.yaml"))


@pytest.mark.parametrize("name", NETS)
def test_agrees_with_onnx_runtime(lockstep, tmp_path, name):
    assert lockstep.report("verify", NETS[name].save(tmp_path))["verdict"] in PASSES
