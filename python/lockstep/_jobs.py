"""Converting and verifying one model."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from lockstep._dataset import Dataset
from lockstep._errors import BadInputError, UnsupportedError, VerificationError
from lockstep._example import Dynamic, Example
from lockstep._pretrained import is_pretrained, is_saved
from lockstep._program import AnyPath, ModelOptions, call
from lockstep._report import Report
from lockstep._sides.offer import Capture, Offer, is_live

EXAMPLE_TRIALS = 3


class Options(ModelOptions, total=False):
    inputs: Any
    """Example arguments: one tensor, a tuple of them, or a dict by name. Or the path of a file of tensors."""
    dynamic: Dynamic
    """The dynamic axes of `inputs`, such as {"x": {0: "batch"}}."""
    specs: Sequence[str]
    """What `--input` takes, such as ["f32[batch=2,3]"]."""
    capture: Capture
    """How a live module is captured for its conversion. By default "export", and failing that "script"."""
    dataset: Iterable[Any]
    """Examples such as `inputs`, from any iterable. They are read one at a time, and each is a trial."""
    expect: AnyPath
    actual: AnyPath
    html: AnyPath
    repro: AnyPath


def convert(model: Any, output: AnyPath | None = None, *, verify: bool = True, **options: Unpack[Options]) -> Report:
    """Converts a file, a model's folder, "hf:NAME" or a live module to a .lks or ONNX file, by default beside it.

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
    engine: str | None = None,
    engine_option: Mapping[str, object] | None = None,
    timeout: float | None = None,
    **options: Unpack[Options],
) -> Report:
    """Compares a model with its own conversion, or with `other`. Each is a file, a module, a function or an `Engine`.

    `engine` names what runs the file `other`. A mismatch is a report that is false in a condition, not an exception.
    """
    if isinstance(other, type):
        raise BadInputError(f"`other` is the class {other.__name__}, but an instance of it is expected")
    if other is not None and not (_is_path(other) or is_live(other) or hasattr(other, "graph")):
        raise BadInputError(f"`other` is a {type(other).__name__}, not a model; example inputs go as inputs=...")
    if engine is not None and (not isinstance(engine, str) or is_live(other)):
        raise BadInputError("`engine` is the name of what runs a file; a live model or an Engine goes as `other`")
    settings = [f"{key}={value}" for key, value in (engine_option or {}).items()]
    engine_options = {"engine": engine, "engine_option": settings, "timeout": timeout}
    return _run("verify", [model] if other is None else [model, other], {**options, **engine_options})


def record(model: Any, output: AnyPath, *, inputs: Any, seed: int | None = None) -> None:
    """Writes what a file or a live model gives for `inputs`, with its intermediates, for use as `expect=`.

    `inputs` is one example, or for a file the path of a file or a folder of tensors.
    """
    from lockstep._sides.streams import borrowed_streams

    with borrowed_streams(), tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
        example = None if _is_path(inputs) else Example(model, inputs, {})
        offer = Offer(example, None, Path(folder), leaves_axes_open=False)
        path = offer.as_side("reference", model, None, is_beside_file=False)
        given = {"input": example.specs(), "inputs": example.save(Path(folder, "example"))} if example else {}
        call("record", [path], {"inputs": inputs, **given, "output": output, "seed": seed}, offer.server())


def _is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _blames_capture(data: Mapping[str, Any]) -> bool:
    return bool((data.get("first_divergence") or {}).get("cause") == "capture")


def _run(command: str, models: Sequence[Any], given: Mapping[str, Any]) -> Report:
    from lockstep._sides.streams import borrowed_streams  # Here, so that the command starts without NumPy.

    if "input" in given:
        raise BadInputError("`input` is no keyword: give tensors as `inputs`, or what --input takes as `specs`")
    options, sources = dict(given), models
    if any(map(is_saved, sources)):
        from lockstep._pretrained.loading import load_saved

        models = load_saved(sources, options.pop("dtype", None), options.pop("trust_remote_code", False))
    inputs, examples, dynamic, capture, specs = (
        options.pop(name, None) for name in ("inputs", "dataset", "dynamic", "capture", "specs")
    )
    files, inputs = (inputs, None) if _is_path(inputs) else (None, inputs)
    if dynamic and ((inputs is None and examples is None) or specs):
        raise BadInputError("`dynamic` goes with example `inputs`, in place of `specs`")
    if is_live(models[0]) and options.get("reference_device", "cpu") != "cpu":
        raise BadInputError("a live model runs where it is; move it and its inputs in place of `reference_device`")
    if is_method := is_live(models[0]) and options.get("method", "forward") != "forward":
        if not hasattr(models[0], options["method"]):
            raise BadInputError(f"{type(models[0]).__name__} has no method {options['method']}")
        models = [getattr(models[0], options["method"]), *models[1:]]

    with borrowed_streams(), tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
        namer = next((model for model in models if is_live(model)), models[0])
        dataset = None if examples is None else Dataset(namer, examples, inputs, dynamic)
        example = dataset.first if dataset else None if inputs is None else Example(namer, inputs, dynamic or {})
        options["input"] = specs or (example.specs() if example else None)
        options["inputs"] = example.save(Path(folder, "example")) if example and inputs is not None else files
        if example and not (dataset or options.get("no_verify") or {"expect", "actual"} & options.keys()):
            options.setdefault("trials", EXAMPLE_TRIALS)

        converts = len(models) == 1 and "actual" not in options
        if example is None and any(map(is_pretrained, models)):
            from lockstep._pretrained.offer import PretrainedOffer

            capture, seed = capture or "export", options.get("seed", 0)
            offer: Offer = PretrainedOffer(models, specs, seed, Path(folder), has_inputs=files is not None)
        else:
            offer = Offer(example, dataset, Path(folder), leaves_axes_open=not (dynamic or specs or dataset))
        if converts:
            is_reference = not (options.get("no_verify") or "expect" in options) or is_saved(sources[0])
            paths = [offer.for_conversion(models[0], capture, is_reference, is_method)]
        else:
            paths = offer.as_sides(models, capture)
        paths = [source if is_saved(source) else path for source, path in zip(sources, paths, strict=True)]
        data, text = call(command, paths, options, offer.server())
        # A script keeps what an export freezes, such as a counter. A data set may be readable only once.
        if len(models) == 1 and not (capture or dataset) and _blames_capture(data) and offer.script_instead():
            with suppress(BadInputError, UnsupportedError):
                data, text = call(command, paths, options, offer.server())
    return Report(data["verdict"], Path(data["written"]) if data["written"] else None, data, text)
