"""The ONNX standard's operator tests that are in the default domain, have plain numeric tensors, and draw nothing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, numpy_helper

from bench.coverage.cases import Case, Groups

TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
# The codes after these are complex numbers, bfloat16 and narrower types.
PLAIN_TYPES = set(range(TensorProto.FLOAT, TensorProto.COMPLEX64)) - {TensorProto.STRING}
RANDOM = ("bernoulli", "training_dropout")
STANDARDS_TOLERANCE = 1e-3


def groups() -> Groups:
    return {test.name: partial(cases, test) for test in sorted(TESTS.iterdir())}


def cases(test: Path, folder: Path) -> Iterator[Case]:
    model = onnx.load(test / "model.onnx")
    graph = model.graph
    is_plain = all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in (*graph.input, *graph.output))
    if not is_plain or any(node.domain for node in graph.node) or any(word in test.name for word in RANDOM):
        return
    inputs, outputs = _tensors(test, "input", graph.input), _tensors(test, "output", graph.output)
    # Real models have constant axes, and ranks are fixed at conversion.
    for name in inputs.keys() & {"axes", "axis"}:
        graph.initializer.append(numpy_helper.from_array(inputs.pop(name).numpy(), name))
    onnx.save(model, folder / "model.onnx")
    yield Case(folder / "model.onnx", inputs, list(outputs.values()), least_tolerance=STANDARDS_TOLERANCE)


def _tensors(test: Path, role: str, values: Any) -> dict[str, torch.Tensor]:
    paths = {value.name: test / f"test_data_set_0/{role}_{place}.pb" for place, value in enumerate(values)}
    return {name: torch.tensor(numpy_helper.to_array(onnx.load_tensor(path))) for name, path in paths.items()}
