"""Converting and verifying one model."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from lockstep._capture import Capture, save_module
from lockstep._errors import BadInputError, VerificationError
from lockstep._example import Dynamic, Example
from lockstep._program import AnyPath, ModelOptions, call
from lockstep._report import Report

EXAMPLE_TRIALS = 3


class Options(ModelOptions, total=False):
    inputs: Any
    """Example arguments: one tensor, a tuple of them, or a dict by name. Or the path of a file of tensors."""
    dynamic: Dynamic
    """The dynamic axes of `inputs`, such as {"x": {0: "batch"}}."""
    specs: Sequence[str]
    """What `--input` takes, such as ["f32[batch=2,3]"]."""
    capture: Capture
    """How a live module is saved. By default "export", and failing that "script"."""
    expect: AnyPath
    html: AnyPath
    repro: AnyPath


def convert(model: Any, output: AnyPath | None = None, *, verify: bool = True, **options: Unpack[Options]) -> Report:
    """Converts a file or a live module to a .lks file, by default beside the model's.

    Raises VerificationError, and writes nothing, unless the result verifies.
    """
    if output is None and not _is_path(model):
        raise BadInputError("a live module needs an `output` path")
    if output is not None and not _is_path(output):
        raise BadInputError(f"`output` is a {type(output).__name__}, not a path; example inputs go as inputs=...")
    report = _run("convert", [model], {**options, "output": output, "no_verify": not verify})
    if report.written is None:
        raise VerificationError(report)
    return report


def verify(
    model: Any,
    other: Any = None,
    *,
    engine: Literal["native", "onnxruntime"] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Compares a file or a live module with its own conversion, or with `other`.

    A mismatch is a report that is false in a condition, not an exception.
    """
    if other is not None and not (_is_path(other) or callable(other) or hasattr(other, "graph")):
        raise BadInputError(f"`other` is a {type(other).__name__}, not a model; example inputs go as inputs=...")
    return _run("verify", [model] if other is None else [model, other], {**options, "engine": engine})


def _is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _run(command: str, models: Sequence[Any], given: Mapping[str, Any]) -> Report:
    options = dict(given)
    inputs, dynamic, capture = (options.pop(name, None) for name in ("inputs", "dynamic", "capture"))
    example = None if inputs is None or _is_path(inputs) else Example(models[0], inputs, dynamic or {})
    if dynamic and (example is None or "specs" in options):
        raise BadInputError("`dynamic` goes with example `inputs`, in place of `specs`")

    with tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
        options["input"] = options.pop("specs", None) or (example.specs() if example else None)
        options["inputs"] = example.save(Path(folder, "inputs.safetensors")) if example else inputs
        if example and not options.get("no_verify") and "expect" not in options:
            options.setdefault("trials", EXAMPLE_TRIALS)
        paths = [
            model if _is_path(model) else save_module(model, example, capture, Path(tempfile.mkdtemp(dir=folder)))
            for model in models
        ]
        data, text = call(command, paths, options)
    return Report(data["verdict"], Path(data["written"]) if data["written"] else None, data, text)
