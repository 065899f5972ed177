"""What the server needs of a model. It mirrors the program's own interface to an engine."""

from __future__ import annotations

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from lockstep._errors import BAD_INPUT, INCONCLUSIVE

Named: TypeAlias = list[tuple[str, Any]]

PACKAGE = str(Path(__file__).parent.parent) + "/"


class Refusal(Exception):
    """An error for the program, with its exit code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Call:
    inputs: Mapping[str, Any]
    """DLPack objects by name, in order."""
    seed: int
    observed: bool
    gradients: Mapping[str, Any] | None
    ask: Callable[..., Any]
    """`ask("show", value=...)` or `ask("draw", value=...)` gives what to go on with, or None to keep the value."""


@dataclass
class Result:
    outputs: Named
    written: list[Any]
    gradients: Named = field(default_factory=list)
    state: Named = field(default_factory=list)
    has_hidden_state: bool = False
    outline: Named | None = None
    """Where a model can return text or None: what `outline_of` gives."""


class Instance(ABC):
    """One copy of a model, whose state carries over from call to call."""

    @abstractmethod
    def call(self, call: Call) -> Result: ...

    def state(self, name: str) -> Any:
        return None


class Side(ABC):
    label: str
    """The model's name."""
    name: str
    """The name of what runs it."""
    abilities: Collection[str] = ()

    @abstractmethod
    def start(self, widen_to: str | None) -> Instance: ...


def is_users_file(path: str) -> bool:
    return not path.startswith(PACKAGE) and "/torch/" not in path


def describe_error(error: BaseException) -> str:
    """The exception, and the user's line that raised it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if is_users_file(frame.filename)]
    place = f"\n  at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}: {str(error).strip()[:1000]}{place}"


@contextmanager
def users_code() -> Iterator[None]:
    """What a model raises is its answer to the inputs, and no fault of this package."""
    try:
        yield
    except (MemoryError, Refusal):
        raise
    except Exception as error:
        code = INCONCLUSIVE if isinstance(error, NotImplementedError) else BAD_INPUT
        raise Refusal(code, describe_error(error)) from error
