"""Lets `torch.export` pass an `if` on a tensor's value: it goes the example's way, behind a check of that way."""

from __future__ import annotations

import inspect
import linecache
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from lockstep._torch.modes import AboveExport


class _Branch(NamedTuple):
    file: str
    line: int

    @classmethod
    def at_hand(cls) -> _Branch:
        """The innermost line that is neither PyTorch's nor a mode's."""
        frame, own = inspect.currentframe(), ("torch", "lockstep")
        while frame and frame.f_globals.get("__name__", "").partition(".")[0] in own:
            frame = frame.f_back
        return cls(frame.f_code.co_filename, frame.f_lineno) if frame else cls("", 0)

    def __str__(self) -> str:
        return f"`{linecache.getline(self.file, self.line).strip()}` ({Path(self.file).name}:{self.line})"


class HeldBranches(AboveExport):
    """Learns the ways from a real call, and then takes them in an export.

    A wrong guess can only fail its check, so it is enough to know a branch by its line.
    """

    def __init__(self) -> None:
        super().__init__()
        self._answers: dict[_Branch, list[bool]] = defaultdict(list)
        self._visits: Counter[_Branch] = Counter()
        self._held: dict[_Branch, None] = {}

    def begin(self) -> None:
        self._visits.clear()

    def warnings(self) -> list[str]:
        return [f"The file refuses inputs that go another way than the example at {branch}." for branch in self._held]

    def __torch_function__(self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if function is not torch.Tensor.__bool__:
            return function(*args, **(kwargs or {}))
        branch, (condition,) = _Branch.at_hand(), args
        if not torch.compiler.is_exporting():
            self._answers[branch].append(answer := bool(condition))
            return answer
        answers = self._answers[branch][self._visits[branch] :]
        self._visits[branch] += 1
        try:
            return bool(condition)
        except GuardOnDataDependentSymNode:
            if not answers:
                raise
        self._held[branch] = None
        message = f"these inputs go another way at {branch} than the model was converted for"
        torch._assert_async(condition.bool() == answers[0], message)
        return answers[0]
