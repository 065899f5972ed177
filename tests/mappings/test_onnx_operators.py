"""The standard's own tests cover each operator's newest version at fixed sizes. These cover what they leave out."""

from pathlib import Path

import pytest
from support.onnx_text import PASSES, Net, read_nets, save

HERE = Path(__file__).parent
NETS = read_nets(HERE / "onnx_operators.yaml") | read_nets(HERE / "onnx_extensions.yaml")


@pytest.mark.parametrize("name", NETS)
def test_agrees_with_onnx_runtime(lockstep, tmp_path, name):
    assert lockstep.report("verify", NETS[name].save(tmp_path))["verdict"] in PASSES


def test_pytorchs_resize_aligns_corners_by_the_size_of_its_result(lockstep, tmp_path):
    nodes = 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", scales)'
    model = Net(20, "float[1,1,5,7] x <float[4] scales = {1,1,1.7,0.5}>", nodes).proto()
    model.producer_name = "pytorch"
    assert lockstep.report("verify", save(model, tmp_path / "net.onnx"))["verdict"] in PASSES
