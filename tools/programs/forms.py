"""Saves a program in each of the forms that Lockstep reads."""

from __future__ import annotations

import faulthandler
import functools
import importlib
import io
import os
import pickle
import signal
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tools.programs.program import Program

FORMS = ("script", "trace", "pt2", "functional", "onnx")
"""`functional` is an export after `run_decompositions`, which has no writes but those that its signature declares."""

SECONDS_FOR_A_CHILD = 10


class CaptureError(Exception):
    """PyTorch cannot save the program in this form."""


@dataclass(frozen=True)
class Saved:
    form: str
    path: Path
    specs: Sequence[str]
    """What `--input` takes. Empty for an export, which states its inputs."""

    @property
    def keeps_writes(self) -> bool:
        """Whether the file has what the program does to its inputs and buffers."""
        return self.form != "onnx"

    def load(self, by_the_standard: bool | None = None) -> Callable[..., Any]:
        """The file as PyTorch runs it, or ONNX Runtime, or ONNX's own evaluator. By default whichever is exact."""
        if self.form in ("script", "trace"):
            return torch.jit.load(self.path)  # type: ignore[no-any-return]
        if self.form != "onnx":
            return torch.export.load(self.path).module()  # type: ignore[no-any-return]
        for name in ("onnx.reference", "onnxruntime"):
            importlib.import_module(name)  # Once, and not in each child.
        return lambda *inputs: list(map(torch.tensor, _in_child(lambda: _run_onnx(self.path, inputs, by_the_standard))))


def _in_child(work: Callable[[], Any]) -> Any:
    """On some programs the ONNX exporter or ONNX Runtime corrupts the memory of its process, or never ends."""
    with tempfile.TemporaryFile() as answer:
        if (child := os.fork()) == 0:
            try:
                faulthandler.disable()
                signal.alarm(SECONDS_FOR_A_CHILD)
                pickle.dump(work(), answer)
                answer.flush()
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1]:
            raise RuntimeError("it failed in a process of its own")
        answer.seek(0)
        return pickle.load(answer)


def _run_onnx(path: Path, inputs: Sequence[torch.Tensor], by_the_standard: bool | None) -> Any:
    import onnx.reference
    import onnxruntime

    model = onnx.load(path)
    if by_the_standard is None:
        # ONNX Runtime leaves out roundings to float16 that the file has.
        types = onnx.shape_inference.infer_shapes(model).graph.value_info
        by_the_standard = any(each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16 for each in types)
    if by_the_standard:
        session = onnx.reference.ReferenceEvaluator(model)
    else:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(path, options)
    named = dict(zip("xyz", inputs, strict=False))
    return session.run(None, {each.name: named[each.name].numpy() for each in model.graph.input})


def save(program: Program, form: str, folder: Path) -> Saved:
    """Raises CaptureError where PyTorch cannot save it so."""
    path = folder / f"{form}.{'pt' if form in ('script', 'trace') else 'onnx' if form == 'onnx' else 'pt2'}"
    try:
        with warnings.catch_warnings(action="ignore"):
            return Saved(form, path, _write(program, form, path))
    except Exception as error:
        raise CaptureError(f"{type(error).__name__}: {error}") from error


def _write(program: Program, form: str, path: Path) -> list[str]:
    """Gives the specs."""
    module, example = program.module(), program.example()
    if form == "onnx":
        return _write_onnx(program, path)
    if form == "script":
        torch.jit.script(module).save(str(path))
        return program.specs
    if form == "trace":
        trace = torch.jit.trace(module, example, check_trace=False)
        for name, first in program.buffers.items():
            getattr(trace, name).copy_(first)  # Tracing has made one call.
        trace.save(str(path))
        return program.specs
    shapes = [dict.fromkeys(each.dynamic_axes, torch.export.Dim.AUTO) for each in program.inputs]
    exported = torch.export.export(module, example, dynamic_shapes=shapes)
    torch.export.save(exported.run_decompositions() if form == "functional" else exported, path)
    return []


@functools.cache
def _load_exporter() -> None:
    """So that no child has to."""
    torch.onnx.export(torch.nn.Linear(1, 1), (torch.zeros(1),), io.BytesIO(), dynamo=False, opset_version=18)


def _write_onnx(program: Program, path: Path) -> list[str]:
    import onnx

    _load_exporter()
    names = [each.name for each in program.inputs]
    options = {"input_names": names, "dynamic_axes": {each.name: each.dynamic_axes for each in program.inputs}}
    module, example = program.module(), program.example()
    _in_child(lambda: torch.onnx.export(module, example, path, dynamo=False, opset_version=18, **options))
    graph = onnx.load(path).graph
    return [each.spec for each in program.inputs if any(each.name == used.name for used in graph.input)]
