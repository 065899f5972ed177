"""A `lockstep.Engine` as a side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from lockstep._arrays import named_outputs, own_copy
from lockstep._engine import Engine
from lockstep._example import Arguments
from lockstep._sides.side import Call, Instance, Result, Side, users_code
from lockstep._sides.streams import borrowed_streams

Places = Mapping[str, Mapping[str, Any]]
"""Where in the user's model each value of an ONNX file comes from."""


def _defines(engine: Engine, method: str) -> bool:
    return getattr(type(engine), method) is not getattr(Engine, method)


class EngineSide(Side):
    def __init__(self, engine: Engine, places: Places | None = None) -> None:
        self.label, self.name = type(engine).__name__, engine.name or type(engine).__name__
        if _defines(engine, "step"):
            self.abilities = ("observes", "replaces")
        elif _defines(engine, "intermediates"):
            self.abilities = ("observes",)
        self._engine, self._places = engine, places

    def start(self, widen_to: str | None) -> Instance:
        with users_code():
            engine = self._engine.start()
        return _EngineInstance(engine, self._places, has_state=engine is not self._engine)


class _EngineInstance(Instance):
    def __init__(self, engine: Engine, places: Places | None, has_state: bool) -> None:
        self._engine, self._places, self._has_state = engine, places, has_state

    def call(self, call: Call) -> Result:
        arguments = Arguments(None, call.inputs, lambda _, value, __: own_copy(value))
        inputs = dict(zip(call.inputs, arguments.positional, strict=True))
        with borrowed_streams(call.seed), users_code():
            outputs = named_outputs(self._observe(inputs, call) if call.observed else self._engine.run(inputs))
        return Result(outputs, arguments.written(), has_hidden_state=self._has_state)

    def _observe(self, inputs: dict[str, Any], call: Call) -> Any:
        positions: dict[str, int] = {}
        shown = 0

        def visit(name: str, value: Any, sources: Iterable[str] = ()) -> Any:
            nonlocal shown
            place = {"module": name, "instruction": shown} if self._places is None else self._places.get(name)
            if place is None:
                return value
            earlier = [positions[source] for source in sources if source in positions]
            replacement = call.ask("show", value=value, sources=earlier, handle=shown, **place)
            positions[name], shown = shown, shown + 1
            return value if replacement is None else own_copy(replacement, value)

        if _defines(self._engine, "step"):
            return self._engine.step(inputs, visit)
        for name, value in self._engine.intermediates(inputs).items():
            visit(name, value)
        return self._engine.run(inputs)
