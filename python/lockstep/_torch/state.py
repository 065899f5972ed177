"""Tells the plain attributes that carry something from call to call from caches and stashes, by trying copies."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from lockstep._torch.modes import is_dense
from lockstep._torch.twin import Original, Twin, differ

Run: TypeAlias = Callable[[Twin, Mapping[str, Any], Any], list[Any]]
"""Calls a twin on inputs under a mode, and gives the outputs. There are none where it rejects the inputs."""

LARGE = 1e4


class Carried:
    """An attribute is state if a later call reads it, and it depends on the inputs' values or the number of calls.

    All probes have the same sizes, so a table that is cached by size stays as it is.
    """

    def __init__(self, original: Original, run: Run) -> None:
        self._original, self._run = original, run
        self._judged: set[str] | None = None
        self.paths: set[str] = set()
        """Those too that only the probes have changed, such as a running maximum that no trial exceeds."""
        self._growing: set[str] = set()

    def __contains__(self, path: str) -> bool:
        return path in self.paths or not self._growing.isdisjoint(_parents_of(path))

    def judge(self, changed: Collection[str], inputs: Mapping[str, Any]) -> None:
        """Probes at the first call, and whenever a call has changed something new."""
        unknown = {path for path in changed if path not in self._original.registered and path not in self}
        if self._original.modules and (self._judged is None or not unknown <= self._judged):
            self._judged = unknown | (self._judged or set())
            with torch.compiler.set_stance("force_eager"):
                self._probe({name: torch.from_dlpack(value) for name, value in inputs.items()}, bool(unknown))

    def _probe(self, inputs: Mapping[str, Any], has_changes: bool) -> None:
        twin = Twin(self._original)
        varied = [self._step(twin, {name: vary(x) for name, x in inputs.items()}) for vary in (_larger, _smaller)]
        if not (has_changes or varied[-1].values):
            return
        late = self._step(twin, inputs)
        twin = Twin(self._original)
        first, second = self._step(twin, inputs), self._step(twin, inputs)
        steps = [second, *varied, late]
        before = self._original.leaves | first.values

        def varies(path: str, among: list[_Step]) -> bool:
            return any(
                differ(before.get(path), step.values.get(path, self._original.leaves.get(path))) for step in among
            )

        history_shows = len(first.outputs) != len(late.outputs) or any(map(differ, first.outputs, late.outputs))
        for path, value in (item for step in steps for item in step.values.items() if item[1] is not None):
            if is_dense(value):
                is_state = varies(path, steps) and any(path in step.read for step in steps)
            else:  # Nothing sees a number being read, so it goes by its effects.
                is_state = varies(path, steps if history_shows else [second, late])
            if is_state:
                self.paths.add(path)

        holders = {parent for path in before for parent in _parents_of(path)}
        modules = {path for path, _ in self._original.modules}
        for path in {*second.values, *late.values} - before.keys():
            holder = next((parent for parent in _parents_of(path) if parent in holders), None)
            if holder is not None and holder not in modules:
                self._growing.add(holder)

    def _step(self, twin: Twin, inputs: Mapping[str, Any]) -> _Step:
        reads = _Reads(twin.changes())
        outputs = [_snapshot(output) for output in self._run(twin, inputs, reads)]
        values = {path: _snapshot(v) for path, v in twin.changes().items() if path not in self._original.registered}
        return _Step(outputs, values, reads.paths)


@dataclass
class _Step:
    outputs: list[Any]
    values: dict[str, Any]
    """The plain attributes that have changed so far."""
    read: set[str]
    """The tensors that the call read as earlier ones had left them."""


class _Reads(torch.overrides.TorchFunctionMode):
    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__()
        self._left = {id(value): (path, value) for path, value in values.items() if is_dense(value)}
        self.paths: set[str] = set()

    def __torch_function__(self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        overwrites = function is torch.Tensor.copy_
        operands = tree_leaves((args[1:] if overwrites else args, kwargs))
        self.paths.update(self._left[id(operand)][0] for operand in operands if id(operand) in self._left)
        if overwrites:
            self._left.pop(id(args[0]), None)
        return function(*args, **(kwargs or {}))


def _larger(x: Any) -> Any:
    """Integers may be indices, which have no room above."""
    return ((x.double() + 0.5) * LARGE).to(x.dtype) if x.is_floating_point() else x.roll(1) if x.is_signed() else x


def _smaller(x: Any) -> Any:
    if x.dtype == torch.bool:
        return ~x
    return (x.cdouble() / 2 if x.is_complex() else x.double() / 2).to(x.dtype)


def _parents_of(path: str) -> list[str]:
    """The nearest first."""
    return [path[:end] for end in reversed(range(len(path))) if path[end] == "."]


def _snapshot(leaf: Any) -> Any:
    return leaf.detach().clone() if is_dense(leaf) else leaf.copy() if isinstance(leaf, np.ndarray) else leaf
