"""Saves a live module as a file that the program reads."""

from __future__ import annotations

import copy
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, TypeAlias

import torch

from lockstep._arrays import named_outputs
from lockstep._errors import BadInputError
from lockstep._example import Example
from lockstep._torch.branches import HeldBranches
from lockstep._torch.custom_operators import export_with_custom_code
from lockstep._torch.functions import as_module, is_self_contained
from lockstep._torch.side import TorchSide, own_tensors
from lockstep._torch.twin import Twin

_Way: TypeAlias = Callable[[Any, Example], Any]


def capture_module(side: TorchSide, capture: str | None, folder: Path) -> Path:
    """Without a choice, `torch.export` and then `torch.jit.script` are tried.

    Both refuse what they cannot capture. A trace freezes the example's branches in silence, and the trials may miss
    the others, so it is made on request alone.
    """
    _check_choice(capture)
    reasons = []
    for way in [capture] if capture else ["export", "script"]:
        if way != "export" and not _has_torchscript():
            reasons.append(f"{way}: PyTorch {torch.__version__} has no TorchScript")
            continue
        try:
            return _capture(side, _CAPTURES[way], folder)
        except Exception as error:  # PyTorch refuses in many ways.
            reasons.append(f"{way}: {str(error).strip()[:1000]}")
    if not capture and _has_torchscript():
        reasons.append("If no branch depends on the inputs' values, try capture='trace'.")
    raise BadInputError("\n".join(["PyTorch could not capture the module.", *reasons]))


def capture_one_way(side: TorchSide, folder: Path) -> tuple[Path, list[str]]:
    """An export that takes the example's way at each branch on a value, and a warning for each that it checks."""
    branches = HeldBranches()

    def export(module: Any, example: Example) -> Any:
        with branches.during_calls_of(module):
            return _export(module, example)

    side.takes_example(branches)
    return _capture(side, export, folder), branches.warnings()


def try_capture(side: TorchSide, capture: str | None, folder: Path, opens_axes: bool = False) -> Path | None:
    """A capture that only steers the inputs, for which even a trace will do.

    With `opens_axes` the other side says which axes vary, so conditions on all of them are wanted.
    """
    _check_choice(capture)
    ways: list[_Way] = [_CAPTURES[capture]] if capture else list(_CAPTURES.values())
    if opens_axes and _export in ways:
        ways.insert(0, _export_open)
    is_module = isinstance(side.function, torch.nn.Module)
    if not is_module:
        ways = [_trace_around_scripts if way is _script else way for way in ways]
    for way in ways if side.example else []:
        with _silence(), suppress(Exception):  # PyTorch refuses in many ways.
            if is_module or is_self_contained(side.function, side.paths):
                return _capture(side, way, folder, whole=True)
    return None


def save_archive(archive: Any, path: Path) -> Path:
    if isinstance(archive, torch.export.ExportedProgram):
        torch.export.save(archive, path := path.with_suffix(".pt2"))
    else:
        archive.save(str(path := path.with_suffix(".pt")))
    return path


def _check_choice(capture: str | None) -> None:
    if capture not in (None, *_CAPTURES):
        raise BadInputError(f"capture is {capture!r}, but it takes one of {list(_CAPTURES)}")


def _has_torchscript() -> bool:
    return hasattr(getattr(torch, "jit", None), "script")


@contextmanager
def _silence() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _capture(side: TorchSide, way: _Way, folder: Path, *, whole: bool = False) -> Path:
    """Capturing calls the module, which may change its state and its inputs. `whole` takes in a function around it."""
    assert side.example is not None
    with own_tensors(), Twin(side.original).installed():
        for _, part in side.original.modules:
            vars(part).pop("_compiled_call_impl", None)
            part._modules.update({name: _source_of(child) for name, child in part._modules.items()})
        if not whole or isinstance(side.function, torch.nn.Module):
            return save_archive(way(_source_of(side.original.roots[""]), side.example), folder / side.label)
        with torch.compiler.set_stance("force_eager"):
            module = as_module(side.function, [_source_of(root) for root in side.original.roots.values()])
            return save_archive(way(module, side.example), folder / side.label)


def _source_of(module: Any) -> Any:
    return getattr(module, "_orig_mod", module)


def _export(module: Any, example: Example) -> Any:
    # Export would take one tensor that is passed twice for one input, and a size of 1 for a constant.
    example = example.with_tensors([_at_least_two(tensor, axes) for _, tensor, axes in example.tensors])
    shapes = torch.export.ShapesCollection()
    for _, tensor, axes in example.tensors:
        shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    # Export knows few kinds of result. This way it gives those that the live module does, under the same names.
    with module.register_forward_hook(lambda _, __, result: dict(named_outputs(result))):
        return export_with_custom_code(
            module,
            lambda: torch.export.export(
                module, example.arguments, example.keywords, dynamic_shapes=shapes, strict=False
            ),
        )


def _export_open(module: Any, example: Example) -> Any:
    """An axis of size 1 may be there to broadcast, so it stays, unless it is the first of every input."""
    are_single = all(tensor.shape[0] == 1 for _, tensor, _ in example.tensors if tensor.dim() > 0)
    opened = copy.copy(example)
    opened.tensors = [
        (path, x, {axis: "" for axis, size in enumerate(x.shape) if size > 1 or (axis == 0 and are_single)})
        for path, x, _ in example.tensors
    ]
    return _export(module, opened)


def _at_least_two(tensor: Any, axes: Mapping[int, str]) -> Any:
    sizes = [2 if axis in axes and size < 2 else size for axis, size in enumerate(tensor.shape)]
    grown = tensor.detach().expand(sizes) if tensor.numel() > 0 else tensor.new_zeros(sizes)
    return grown.clone(memory_format=torch.contiguous_format)


def _script(module: Any, example: Example) -> Any:
    return torch.jit.script(module)


def _trace(module: Any, example: Example) -> Any:
    example = example.with_tensors([tensor.detach().clone() for _, tensor, _ in example.tensors])
    given = {"example_kwarg_inputs": example.keywords} if example.keywords else {"example_inputs": example.arguments}
    state = copy.deepcopy(module.state_dict())
    traced = torch.jit.trace(module, **given, strict=False, check_trace=False)
    module.load_state_dict(state)
    return traced


def _trace_around_scripts(module: Any, example: Example) -> Any:
    """A lambda cannot be scripted, but a trace of it keeps the branches of the scripts that it calls."""
    scripts = [torch.jit.script(part) for part in module.called]
    for part, script in zip(module.called, scripts, strict=True):
        vars(part)["_compiled_call_impl"] = script
    module.called = torch.nn.ModuleList(scripts)
    return _trace(module, example)


_CAPTURES: dict[str, _Way] = {"export": _export, "script": _script, "trace": _trace}
