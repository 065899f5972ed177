"""Compares what two live models return beside arrays and numbers, which is all that the program sees."""

from __future__ import annotations

from typing import Any

from lockstep._errors import BAD_INPUT
from lockstep._sides.side import Call, Named, Refusal


class Outlines:
    """In a trial the other side's call follows the reference's, with the same seed."""

    def __init__(self) -> None:
        self._awaited: tuple[int, Named] | None = None

    def note(self, role: str, call: Call, outline: Named | None) -> None:
        awaited, self._awaited = self._awaited, None
        if outline is None or call.observed:
            return
        if role == "reference":
            self._awaited = call.seed, outline
        elif awaited and awaited[0] == call.seed and not _agree(awaited[1], outline):
            raise Refusal(BAD_INPUT, f"it returns {_shown(outline)}, and the reference {_shown(awaited[1])}")


def _agree(first: Named, second: Named) -> bool:
    """By path where both have the same, and else in order. A side may leave out all None, as an export does."""
    if dict(first).keys() == dict(second).keys() and _has_none(first) == _has_none(second):
        return dict(first) == dict(second)
    keeps_none = _has_none(first) and _has_none(second)
    ones, others = ([(path, v) for path, v in side if keeps_none or v is not None] for side in (first, second))
    return dict(ones) == dict(others) or [v for _, v in ones] == [v for _, v in others] or _are_arrays(ones + others)


def _has_none(outline: Named) -> bool:
    return any(value is None for _, value in outline)


def _are_arrays(outline: Named) -> bool:
    """The program compares these itself."""
    return all(value is ... for _, value in outline)


def _shown(outline: Named) -> str:
    def item(path: str, value: Any) -> str:
        return f"{path}: {'array' if value is ... else ascii(value)}"

    return f"({', '.join(item(*named) for named in outline)})"
