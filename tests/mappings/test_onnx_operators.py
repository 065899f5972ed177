"""The standard's own tests cover each operator's newest version at fixed sizes. These cover what they leave out."""

from pathlib import Path

import pytest
from support.onnx_text import PASSES, Net, read_nets, save
from support.own_rule import assert_same_as_onnx_runtime

HERE = Path(__file__).parent
NETS = read_nets(HERE / "onnx_operators.yaml") | read_nets(HERE / "onnx_extensions.yaml")

# Left to itself, ONNX Runtime rounds these otherwise than their files say.
ROUNDED_OTHERWISE = ["each_half_value_is_rounded", "packed_weights_that_allow_rounding"]


@pytest.mark.parametrize("name", ROUNDED_OTHERWISE)
def test_the_reference_rounds_as_the_file_says(lockstep, tmp_path, name):
    assert lockstep.report("verify", NETS[name].save(tmp_path))["verdict"] in PASSES


@pytest.mark.parametrize("name", [name for name in NETS if name not in ROUNDED_OTHERWISE])
def test_agrees_with_onnx_runtime(lockstep, tmp_path, name):
    assert_same_as_onnx_runtime(lockstep, NETS[name].save(tmp_path))


def test_pytorchs_resize_aligns_corners_by_the_size_of_its_result(lockstep, tmp_path):
    nodes = 'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", scales)'
    model = Net(20, "float[1,1,5,7] x <float[4] scales = {1,1,1.7,0.5}>", nodes).proto()
    model.producer_name = "pytorch"
    assert_same_as_onnx_runtime(lockstep, save(model, tmp_path / "net.onnx"))
