"""Saves a live PyTorch module as a file that the program reads."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any, Literal, TypeAlias

from lockstep._errors import BadInputError
from lockstep._example import Example

Capture: TypeAlias = Literal["export", "script", "trace"]


def save_module(module: Any, example: Example | None, capture: Capture | None, folder: Path) -> Path:
    """Without a choice, `torch.export` and then `torch.jit.script` are tried.

    Both refuse what they cannot capture. A trace would freeze the example's branches in silence, and then be
    verified against itself, so it is made on request alone.
    """
    import torch

    path = folder / type(module).__name__
    if isinstance(module, torch.export.ExportedProgram):
        return _save_exported(module, path)
    if isinstance(module, (torch.jit.ScriptModule, torch.jit.ScriptFunction)):
        return _save_script(module, path)
    if not isinstance(module, torch.nn.Module):
        raise BadInputError(f"the model is a {type(module).__name__}, but a path or a torch.nn.Module is expected")
    if example is None:
        raise BadInputError("a live module needs example `inputs`")
    if capture not in (None, *_CAPTURES):
        raise BadInputError(f"capture is {capture!r}, but it takes one of {list(_CAPTURES)}")

    reasons = []
    for way in [capture] if capture else ["export", "script"]:
        try:
            return _CAPTURES[way](module, example, path)
        except Exception as error:  # PyTorch refuses in many ways.
            reasons.append(f"{way}: {str(error).strip()[:1000]}")
    advice = [] if capture else ["If no branch depends on the inputs' values, try capture='trace'."]
    raise BadInputError("\n".join(["PyTorch could not capture the module.", *reasons, *advice]))


def _save_exported(program: Any, path: Path) -> Path:
    import torch

    torch.export.save(program, path.with_suffix(".pt2"))
    return path.with_suffix(".pt2")


def _save_script(module: Any, path: Path) -> Path:
    module.save(str(path.with_suffix(".pt")))
    return path.with_suffix(".pt")


def _export(module: Any, example: Example, path: Path) -> Path:
    import torch

    # Export would take one tensor that is passed twice for one input.
    shapes, axes = torch.export.ShapesCollection(), (named_axes for _, _, named_axes in example.tensors)

    def separate(tensor: Any) -> Any:
        own = tensor.detach().clone(memory_format=torch.contiguous_format)
        shapes[own] = dict.fromkeys(next(axes), torch.export.Dim.AUTO)
        return own

    arguments, keywords = torch.utils._pytree.tree_map_only(
        torch.Tensor, separate, (example.arguments, example.keywords)
    )
    return _save_exported(torch.export.export(module, arguments, keywords, dynamic_shapes=shapes), path)


def _script(module: Any, example: Example, path: Path) -> Path:
    import torch

    return _save_script(torch.jit.script(module), path)


def _trace(module: Any, example: Example, path: Path) -> Path:
    import torch

    # Tracing calls the module, which may change its buffers and its inputs.
    twin, arguments, keywords = copy.deepcopy((module, example.arguments, example.keywords))
    given = {"example_kwarg_inputs": keywords} if keywords else {"example_inputs": arguments}
    traced = torch.jit.trace(twin, **given, strict=False, check_trace=False)
    twin.load_state_dict(module.state_dict())
    return _save_script(traced, path)


_CAPTURES = {"export": _export, "script": _script, "trace": _trace}
