"""Turns the models of one job into files and live sides."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from lockstep._arrays import is_torch_tensor
from lockstep._engine import Engine
from lockstep._errors import BadInputError
from lockstep._example import Example
from lockstep._program import AnyPath
from lockstep._sides.server import Message, Server
from lockstep._sides.side import Side

if TYPE_CHECKING:
    from lockstep._torch.side import TorchSide

Capture: TypeAlias = Literal["export", "script", "trace"]

ROLES = ("reference", "other")


def is_live(model: object) -> bool:
    return isinstance(model, Engine) or (callable(model) and not isinstance(model, type) and not _is_archive(model))


def _is_module(model: object) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(model, torch.nn.Module)


def _is_archive(model: object) -> bool:
    """A `ScriptModule`, a `ScriptFunction` or an `ExportedProgram` is a file in all but name."""
    return any(kind.__name__ in ("ScriptModule", "ScriptFunction", "ExportedProgram") for kind in type(model).__mro__)


class Examples(Protocol):
    length: int

    def next(self) -> Message: ...
    def rewind(self) -> Message: ...


class Offer:
    """Each method that takes a model gives the word that stands for it in the command."""

    def __init__(self, example: Example | None, dataset: Examples | None, folder: Path, leaves_axes_open: bool) -> None:
        self._example, self._folder = example, folder
        self._server = Server()
        self._description: Message = dict.fromkeys(ROLES)
        self._description.update(leaves_axes_open=leaves_axes_open, example_count=dataset.length if dataset else None)
        self._server.handlers["describe"] = lambda: self._description
        if dataset:
            self._server.handlers.update(example=dataset.next, rewind=dataset.rewind)

    def server(self) -> Server | None:
        return self._server if self._server.sides or "example" in self._server.handlers else None

    def for_conversion(self, model: Any, capture: Capture | None, is_reference: bool, is_method: bool) -> AnyPath:
        if not is_live(model):
            return self._file(model)
        if is_method:
            capture = capture or "script"
        elif not _is_module(model):
            raise BadInputError(f"the model is a {type(model).__name__}, but only a file or a torch.nn.Module converts")
        from lockstep._torch.side import TorchSide

        side = TorchSide(model, self._required_example(), is_reference=True)
        path = self._capture(side, capture)
        return self._add("reference", side, self._example, path) if is_reference else path

    def script_instead(self) -> bool:
        """Puts a script in the place of the reference's export, where it can be made."""
        from lockstep._torch.capture import try_capture
        from lockstep._torch.side import TorchSide

        side, description = self._server.sides["reference"], self._description["reference"]
        if not isinstance(side, TorchSide) or not description["capture"].endswith(".pt2"):
            return False
        description["capture"] = str(try_capture(side, "script", self._new_folder()) or "")
        return bool(description["capture"])

    def as_sides(self, models: Sequence[Any], capture: Capture | None) -> list[AnyPath]:
        has_file = not all(map(is_live, models))
        return [self.as_side(role, model, capture, has_file) for role, model in zip(ROLES, models, strict=False)]

    def as_side(self, role: str, model: Any, capture: Capture | None, is_beside_file: bool) -> AnyPath:
        if not is_live(model):
            return self._file(model)
        example = self._required_example() if role == "reference" else self._example
        takes_torch = example is not None and any(is_torch_tensor(value) for _, value, _ in example.tensors)
        if isinstance(model, Engine):
            from lockstep._sides.engine import EngineSide

            return self._add(role, EngineSide(model), example)
        if takes_torch or _is_module(getattr(model, "__self__", model)):
            from lockstep._torch.capture import try_capture
            from lockstep._torch.side import TorchSide

            side = TorchSide(model, example, is_reference=role == "reference")
            opens_axes = is_beside_file and role == "reference" and self._description["leaves_axes_open"]
            return self._add(role, side, side.example, try_capture(side, capture, self._new_folder(), opens_axes))
        from lockstep._sides.function import FunctionSide

        return self._add(role, FunctionSide(model, example), example)

    def _capture(self, side: TorchSide, capture: Capture | None) -> Path:
        from lockstep._torch.capture import capture_module

        return capture_module(side, capture, self._new_folder())

    def _add(self, role: str, side: Side, example: Example | None, capture: Path | None = None) -> str:
        details = {"inputs": example.types() if example else [], "capture": str(capture or "")}
        self._description[role] = {**self._server.add(role, side), **details}
        return side.label

    def _file(self, model: Any) -> AnyPath:
        if isinstance(model, (str, os.PathLike)):
            return model
        if not _is_archive(model):
            raise BadInputError(f"the model is a {type(model).__name__}, but a path or a torch.nn.Module is expected")
        from lockstep._torch.capture import save_archive

        return save_archive(model, self._new_folder() / type(model).__name__)

    def _required_example(self) -> Example:
        if self._example is None:
            raise BadInputError("a live model needs example `inputs`, or a `dataset`")
        return self._example

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))
