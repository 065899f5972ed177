"""A function on arrays of NumPy, JAX or another library, of which only the results can be seen."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lockstep._arrays import named_outputs, outline_of, own_copy
from lockstep._example import Arguments, Example
from lockstep._sides.side import Call, Instance, Result, Side, users_code
from lockstep._sides.streams import borrowed_streams


class FunctionSide(Side, Instance):
    """A function cannot be copied, so it is its own only instance."""

    name = "Python"

    def __init__(self, function: Callable[..., Any], example: Example | None) -> None:
        self.label = label_of(function)
        self._function, self._example = function, example

    def start(self, widen_to: str | None) -> Instance:
        return self

    def call(self, call: Call) -> Result:
        arguments = Arguments(self._example, call.inputs, lambda _, value, like: own_copy(value, like))
        with borrowed_streams(call.seed), users_code():
            result = self._function(*arguments.positional, **arguments.keywords)
            outputs = named_outputs(result)
        return Result(outputs, arguments.written(), outline=outline_of(result))


def label_of(model: object) -> str:
    return str(getattr(model, "__name__", type(model).__name__))
