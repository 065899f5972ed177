"""ONNX files as users have them, sound and damaged."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.onnx_text import Net, save

WEIGHT = np.float32([1, 2, 4])


def scaled(weight: TensorProto) -> onnx.ModelProto:
    model = Net(17, "float[3] x", "y = Mul(x, w)").proto()
    model.graph.initializer.append(weight)
    return model


def external(location: str, offset: int = 0) -> onnx.ModelProto:
    weight = numpy_helper.from_array(WEIGHT, "w")
    onnx.external_data_helper.set_external_data(weight, location, offset, WEIGHT.nbytes)
    weight.ClearField("raw_data")
    return scaled(weight)


def assert_gives(lockstep, path, inputs, expected):
    np.savez(lockstep.folder / "inputs.npz", *inputs)
    np.savez(lockstep.folder / "expected.npz", *expected)
    lockstep("convert", path, "-o", "net.lks", "--no-verify")
    assert (
        lockstep.report("verify", "net.lks", "--inputs", "inputs.npz", "--expect", "expected.npz")["verdict"] == "exact"
    )


def assert_scales(lockstep, path):
    assert_gives(lockstep, path, [WEIGHT], [WEIGHT**2])


@pytest.mark.parametrize("offset", [3, 2**31 + 64], ids=["unaligned", "beyond_2_gb"])
def test_external_data_is_read_at_any_offset(lockstep, tmp_path, offset):
    path = save(external("data/weights", offset), tmp_path / "export/net.onnx")
    (tmp_path / "export/data").mkdir()
    with open(tmp_path / "export/data/weights", "wb") as file:
        file.seek(offset)
        file.write(WEIGHT.tobytes())
    assert_scales(lockstep, path)


def test_a_hub_cache_links_the_model_and_its_data_to_one_folder(lockstep, tmp_path):
    save(external("weights"), tmp_path / "blobs/a")
    WEIGHT.tofile(tmp_path / "blobs/b")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/net.onnx").symlink_to("../blobs/a")
    (tmp_path / "snapshot/weights").symlink_to("../blobs/b")
    assert_scales(lockstep, "snapshot/net.onnx")
    lockstep("verify", "snapshot/net.onnx")


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("../weights", "outside"),
        ("{folder}/weights", "outside"),
        ("link", "outside"),
        ("absent", "missing"),
        ("short", "truncated"),
    ],
)
def test_bad_external_data_is_refused(lockstep, tmp_path, location, cause):
    path = save(external(location.format(folder=tmp_path)), tmp_path / "export/net.onnx")
    WEIGHT.tofile(tmp_path / "weights")
    WEIGHT[:2].tofile(tmp_path / "export/short")
    (tmp_path / "export/link").symlink_to("../weights")
    assert cause in lockstep("inspect", path, exit=2).stderr


def test_typed_fields_hold_narrow_elements(lockstep, tmp_path):
    arrays = [
        np.float16([1.5, -2]),
        np.int8([-3, 4]),
        np.uint32([2**32 - 1, 5]),
        np.array([True, False]),
        np.float64([0.1]),
    ]
    model = Net(17, "float[3] x", " ".join(f"y{i} = Identity(c{i})" for i in range(len(arrays)))).proto()
    for i, array in enumerate(arrays):
        model.graph.initializer.append(
            helper.make_tensor(f"c{i}", helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array)
        )
    assert_gives(lockstep, save(model, tmp_path / "net.onnx"), [WEIGHT], arrays)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["positions", "coordinates"])
def test_a_sparse_initializer_is_filled_in(lockstep, tmp_path, indices):
    model = Net(17, "float[3] x", "y = Mul(x, w)").proto()
    parts = numpy_helper.from_array(np.float32([3, 5]), "w"), numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert_gives(lockstep, save(model, tmp_path / "net.onnx"), [WEIGHT], [np.float32([[0, 6, 0], [0, 0, 20]])])


def test_an_initializer_among_the_inputs_is_no_input(lockstep, tmp_path):
    model = scaled(numpy_helper.from_array(WEIGHT, "w"))
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, [3]))
    assert_scales(lockstep, save(model, tmp_path / "net.onnx"))


def test_nodes_may_come_in_any_order(lockstep, tmp_path):
    assert_scales(lockstep, Net(17, "float[3] x", "y = Neg(b) b = Mul(a, x) a = Neg(x)").save(tmp_path))


def test_sizes_without_a_real_name_are_independent(lockstep, tmp_path):
    model = Net(17, "float[n] a, float[n] b, float[n] c", "y = Concat<axis=0>(a, b, c)").proto()
    sizes = [value.type.tensor_type.shape.dim[0] for value in model.graph.input]
    sizes[0].dim_param = sizes[1].dim_param = "?"
    sizes[2].dim_value = -1
    parts = [WEIGHT, WEIGHT[:1], WEIGHT[:2]]
    assert_gives(lockstep, save(model, tmp_path / "net.onnx"), parts, [np.concatenate(parts)])


def test_a_formula_as_a_name_sets_the_example(lockstep, tmp_path):
    model = Net(
        17, "float[1,past] a, float[1,new] b, float[1,all] mask", "c = Concat<axis=1>(a, b) y = Mul(c, mask)"
    ).proto()
    model.graph.input[2].type.tensor_type.shape.dim[1].dim_param = "past + new"
    lockstep("verify", save(model, tmp_path / "net.onnx"), "--trials", 1)


def test_a_chain_on_sizes_stays_symbolic(lockstep, tmp_path):
    constants = "<int64[1] a = {0}, int64[1] b = {1}, int64[2] rest = {-1,4}>"
    nodes = (
        "s = Shape(x) n = Gather(s, a) t = Gather(s, b) nt = Mul(n, t) to = Concat<axis=0>(nt, rest) y = Reshape(x, to)"
    )
    path = Net(17, f"float[batch,seq,12] x {constants}", nodes).save(tmp_path)
    assert re.search(r"y +f32\[(batch\*seq|seq\*batch),3,4\]", lockstep("inspect", path).stdout)


def test_every_truncation_is_refused(lockstep, tmp_path):
    whole = scaled(numpy_helper.from_array(WEIGHT, "w"))
    graph_end = onnx.ModelProto(ir_version=whole.ir_version, graph=whole.graph).ByteSize()
    for size in (2, graph_end // 2, graph_end, whole.ByteSize() - 1):
        (tmp_path / "net.onnx").write_bytes(whole.SerializeToString()[:size])
        assert "truncated" in lockstep("inspect", "net.onnx", exit=2).stderr


MALFORMED = {
    "cycle": (Net(17, "float[2] x", "a = Add(x, y) y = Relu(a)"), 2, "cycle"),
    "undefined_value": (Net(17, "float[2] x", "y = Add(x, ghost)"), 2, "'ghost'"),
    "value_defined_twice": (Net(17, "float[2] x", "y = Neg(x) y = Abs(x)"), 2, "twice"),
    "too_few_inputs": (Net(17, "float[2] x", "y = Add(x)"), 2, "1 input"),
    "missing_attribute": (Net(17, "float[2] x", "y = Cast(x)"), 2, "'to'"),
    "attribute_of_another_type": (Net(17, "float[2] x", 'y = Softmax<axis="last">(x)'), 2, "STRING"),
    "operator_of_a_later_opset": (Net(9, "float[2] x", "y = Round(x)"), 2, "opset 9"),
    "too_few_elements": (Net(17, "float[2] x <float[2] w = {1}>", "y = Mul(x, w)"), 2, "damaged"),
    "opset_from_the_future": (Net(999, "float[2] x", "y = Neg(x)"), 3, "opset 999"),
    "text_input": (Net(17, "string[2] x", "y = Identity(x)"), 3, "string"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_graph_is_refused(lockstep, tmp_path, name):
    net, code, cause = MALFORMED[name]
    assert cause in lockstep("convert", net.save(tmp_path), "-o", "net.lks", exit=code).stderr


def test_all_unsupported_operators_are_listed(lockstep, tmp_path):
    net = Net(
        17, 'float[2] x <string[1] s = {"a"}>', "a = local.Blur(x) b = local.Blur(a) y = local.Sharpen(b) y1 = Shape(s)"
    )
    listed = lockstep.report("convert", net.save(tmp_path), "-o", "net.lks", exit=3)["unsupported"]
    assert [(entry["op"], entry["count"]) for entry in listed] == [
        ("local::Blur", 2),
        ("local::Sharpen", 1),
        ("onnx::Constant", 1),
    ]


TRACEBACK = """File "/app/net.py", line 41, in forward
    return self.act(x)
File "/lib/torch/nn/modules/activation.py", line 9, in forward
    return relu(x)"""
PLACES = {
    "nested_sequences": (["/features/features.0/features.0.1/conv/Op"], {}, "module features.0.1.conv "),
    "second_call": (["/block.1/relu/Op", "/block.1/relu_1/Op"], {}, "module block.1.relu "),
    "name_with_a_number": (["/h.0/ln_1/Op"], {}, "module h.0.ln_1 "),
    "no_module": (["plain"], {}, "node 'plain'"),
    "torch_export": (
        ["node_relu"],
        {"pkg.torch.onnx.name_scopes": "['', 'body', 'body.act', 'relu']", "pkg.torch.onnx.stack_trace": TRACEBACK},
        "module body.act (local::Op), net.py:41",
    ),
}


@pytest.mark.parametrize("name", PLACES)
def test_a_node_is_placed_in_the_exported_model(lockstep, tmp_path, name):
    names, metadata, place = PLACES[name]
    model = Net(17, "float[2] x", "a = Neg(x) y = local.Op(a)").proto()
    for node, node_name in zip(model.graph.node[-len(names) :], names, strict=True):
        node.name = node_name
    helper.set_metadata_props(model.graph.node[-1], metadata)
    assert place in lockstep("convert", save(model, tmp_path / "net.onnx"), "-o", "net.lks", exit=3).stderr


def test_a_pb_file_serves_as_inputs(lockstep, tmp_path):
    onnx.save_tensor(numpy_helper.from_array(WEIGHT, "x"), tmp_path / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(-WEIGHT), tmp_path / "output_0.pb")
    path = Net(17, "float[3] x", "y = Neg(x)").save(tmp_path)
    assert lockstep.report("verify", path, "--inputs", "input_0.pb", "--expect", "output_0.pb")["verdict"] == "exact"


def test_onnx_needs_no_libtorch(lockstep, tmp_path):
    loaded = lockstep("verify", Net(17, "float[3] x", "y = Neg(x)").save(tmp_path), env={"LD_DEBUG": "files"}).stderr
    assert "libonnx" in loaded
    assert "libtorch" not in loaded


def test_an_output_that_is_listed_twice_comes_twice(lockstep, save_onnx):
    import torch

    lockstep("convert", save_onnx("y = Neg(x)", signature="(float[2] x) => (float[2] y, float[2] y)"))
    outputs = lockstep.run("model.lks", [torch.ones(2)])
    assert {name: y.tolist() for name, y in outputs.items()} == {"y": [-1, -1], "y#1": [-1, -1]}
