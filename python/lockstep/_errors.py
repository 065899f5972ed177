"""One exception for each way that the program can fail."""

from __future__ import annotations

from collections.abc import Sequence

from lockstep._report import Report

BAD_INPUT, UNSUPPORTED, INCONCLUSIVE, INTERNAL = 2, 3, 4, 5


class LockstepError(Exception):
    """The base of the others. By itself, an internal fault, a crash of an engine, a time-out or a lack of memory."""


class BadInputError(LockstepError, ValueError):
    """A file, an argument or a tensor is at fault."""


class UnsupportedError(LockstepError):
    """The model uses operators that Lockstep cannot convert correctly."""

    def __init__(self, message: str, operators: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.operators = list(operators)


class VerificationError(LockstepError):
    """A conversion did not verify, so nothing was written."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def error_for(exit_code: int, message: str, operators: Sequence[str] = ()) -> LockstepError:
    if exit_code == BAD_INPUT:
        return BadInputError(message)
    return UnsupportedError(message, operators) if exit_code == UNSUPPORTED else LockstepError(message)
