"""The process that the program starts for `--engine NAME`, where NAME is not built in."""

from __future__ import annotations

import inspect
import os
import sys
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from lockstep._engine import Engine
from lockstep._errors import BAD_INPUT, INCONCLUSIVE
from lockstep._sides.engine import EngineSide, Places
from lockstep._sides.server import Message, Server
from lockstep._sides.side import Refusal, describe_error

GROUP = "lockstep.engines"
BUNDLED = [EntryPoint("openvino", "lockstep._openvino:OpenVINO", GROUP)]


class _Loader:
    def __init__(self, server: Server) -> None:
        self._server = server

    def find(self, engine: str, built_in: list[str]) -> Message:
        known = {point.name: point for point in (*BUNDLED, *entry_points(group=GROUP))}
        if ":" in engine:
            sys.path.append(os.getcwd())
        elif engine not in known:
            names = ", ".join(sorted({*built_in, *known}))
            raise Refusal(BAD_INPUT, f"there is no engine named {engine}; choose among {names}")
        try:
            self._name, self._class = engine, (known.get(engine) or EntryPoint(engine, engine, GROUP)).load()
        except Exception as error:
            raise Refusal(BAD_INPUT, f"the engine {engine} cannot be imported: {describe_error(error)}") from error
        if not (isinstance(self._class, type) and issubclass(self._class, Engine)):
            raise Refusal(BAD_INPUT, f"the engine {engine} is {self._class!r}, which is no subclass of lockstep.Engine")
        return {}

    def load(self, path: str, options: dict[str, Any], threads: int, places: Places | None) -> Message:
        signature = inspect.signature(self._class)
        if "threads" in signature.parameters:
            options["threads"] = threads
        try:
            signature.bind(path, **options)
        except TypeError as error:
            raise Refusal(BAD_INPUT, f"the engine {self._name} takes {signature}: {error}") from error
        try:
            return self._server.add("other", EngineSide(self._class(path, **options), places))
        except Exception as error:
            message = f"the engine {self._name} cannot load {path}: {describe_error(error)}"
            raise Refusal(INCONCLUSIVE, message) from error


def main() -> None:
    # OpenVINO's package reports each import where it finds this one, and any engine may import it.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    server = Server()
    loader = _Loader(server)
    server.handlers.update(find=loader.find, load=loader.load)
    server.serve(*map(int, sys.argv[1:]))
