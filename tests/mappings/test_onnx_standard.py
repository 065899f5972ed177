"""One of the standard's own tests for each operator, from the installed `onnx` package."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from support.onnx_text import save
from support.own_rule import converted, run

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"
# NumPy's files hold these. The codes after them are bfloat16 and narrower types.
PLAIN_TYPES = set(range(TensorProto.FLOAT, TensorProto.COMPLEX64)) - {TensorProto.STRING}
# The first two draw random numbers, and the last is not supported.
LEFT_OUT = {"Bernoulli", "Dropout", "ImageDecoder"}


def is_comparable(graph: onnx.GraphProto) -> bool:
    is_plain = all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in (*graph.input, *graph.output))
    return is_plain and all(size.dim_value for size in graph.output[0].type.tensor_type.shape.dim)


def cases_by_operator() -> dict[str, Path]:
    """The test with the longest name, which tends to set the most attributes."""
    found = {}
    for folder in sorted(FOLDER.glob("test_*"), key=lambda path: (len(path.name), path.name)):
        if "expanded" in folder.name:
            continue
        graph = onnx.load(folder / "model.onnx").graph
        node = graph.node[0]
        is_standard = node.domain in ("", "ai.onnx.preview") and node.op_type not in LEFT_OUT
        if is_standard and len(graph.node) == 1 and is_comparable(graph):
            found[node.op_type] = folder
    return found


CASES = cases_by_operator()


@pytest.mark.parametrize("operator", sorted(CASES))
def test_gives_the_standards_outputs(lockstep, tmp_path, operator):
    def arrays(role, values):
        paths = (CASES[operator] / f"test_data_set_0/{role}_{i}.pb" for i in range(len(values)))
        return {
            value.name: numpy_helper.to_array(onnx.load_tensor(path)) for value, path in zip(values, paths, strict=True)
        }

    model = onnx.load(CASES[operator] / "model.onnx")
    inputs = arrays("input", model.graph.input)
    for name in inputs.keys() & {"axes", "axis"}:
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    got = run(converted(lockstep, save(model, tmp_path / "net.onnx")), inputs)
    for ours, theirs in zip(got, arrays("output", model.graph.output).values(), strict=True):
        # The standard's runner allows a relative 1e-3. Some of its values are written to four decimals.
        rtol, atol = (1e-3, 1e-4) if theirs.dtype.kind == "f" else (0, 0)
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol, strict=True)
