"""Offers the program models that come without example inputs."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import Any

from lockstep import _native
from lockstep._errors import BadInputError
from lockstep._example import Example
from lockstep._pretrained import is_pretrained
from lockstep._pretrained.task import Task, task_of
from lockstep._program import AnyPath
from lockstep._sides.offer import Capture, Offer
from lockstep._sides.side import Side
from lockstep._torch.capture import capture_one_way
from lockstep._torch.side import TorchSide


class PretrainedOffer(Offer):
    """`specs` take the place of the inputs that would follow from the configuration. The user's own files of inputs,
    where the job `has_inputs`, take the place of the calls."""

    def __init__(
        self, models: Sequence[Any], specs: Sequence[str] | None, seed: int, folder: Path, has_inputs: bool
    ) -> None:
        pretrained = [model for model in models if is_pretrained(model)]
        tasks = [_specified(model, specs) if specs else task_of(model, seed) for model in pretrained]
        self._modules = {id(model): task.module for model, task in zip(pretrained, tasks, strict=True)}
        self._task = task = tasks[0]
        self._first_generates = models[0] is pretrained[0] and task.settings is not None
        super().__init__(task.example, None if has_inputs or specs else task.calls, folder, leaves_axes_open=False)
        self._description.update(specs=task.example.specs(), warnings=task.warnings)

    def for_conversion(self, model: Any, capture: Capture | None, is_reference: bool, is_method: bool) -> AnyPath:
        """Even a conversion that is not verified needs the description of the reference."""
        with redirect_stderr(io.StringIO()):  # An export that fails prints its whole graph.
            return super().for_conversion(self._modules[id(model)], capture, True, is_method)

    def as_sides(self, models: Sequence[Any], capture: Capture | None) -> list[AnyPath]:
        return super().as_sides([self._modules.get(id(model), model) for model in models], capture)

    def _capture(self, side: TorchSide, capture: Capture | None) -> Path:
        """These models cannot be scripted, and where they branch on a value it is mostly for a rare case."""
        try:
            return super()._capture(side, capture)
        except BadInputError:
            if capture == "export":
                with suppress(Exception):  # The first refusal says more.
                    path, warnings = capture_one_way(side, self._new_folder())
                    self._description["warnings"] += warnings
                    return path
            raise

    def _add(self, role: str, side: Side, example: Example | None, capture: Path | None = None) -> str:
        task = self._task
        if role == "reference" and isinstance(side, TorchSide) and self._first_generates:
            first, generations = task.generations.examples[0][1], task.generations.messages()
            super()._add("generation", TorchSide(task.module.generation, first, True, side.original), first)
            self._description["generation"] |= {"settings": json.dumps(task.settings), "examples": generations}
        return super()._add(role, side, example, capture)


def _specified(model: Any, specs: Sequence[str]) -> Task:
    arguments = _native.example_of(specs)
    if unnamed := [spec for spec, (name, _, _) in zip(specs, arguments, strict=True) if not name]:
        if len(unnamed) < len(specs):
            raise BadInputError(f"{unnamed[0]} needs the name of its argument, as the other inputs have")
        tensors = [axes for _, value, axes in arguments if hasattr(value, "shape")]
        return Task(model, Example(model, [value for _, value, _ in arguments], dict(enumerate(tensors))))
    dynamic = {name: axes for name, _, axes in arguments if axes}
    return Task(model, Example(model, {name: value for name, value, _ in arguments}, dynamic))
