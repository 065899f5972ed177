"""The process that the program starts for a model's folder or name."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from lockstep._errors import BAD_INPUT, BadInputError
from lockstep._pretrained.loading import load_saved
from lockstep._sides.offer import ROLES
from lockstep._sides.server import Message, Server
from lockstep._sides.side import Refusal


class _Loader:
    def __init__(self, server: Server) -> None:
        self._server = server

    def load(self, paths: list[str], dtype: str, trust_remote_code: bool, **job: Any) -> Message:
        """Describes the models as a Python caller would."""
        try:
            return self._offer(load_saved(paths, dtype or None, trust_remote_code), **job)
        except BadInputError as error:
            raise Refusal(BAD_INPUT, str(error)) from error

    def _offer(
        self, models: list[Any], converts: bool, specs: list[str], has_inputs: bool, seed: int, threads: int
    ) -> Message:
        import torch

        from lockstep._pretrained.offer import PretrainedOffer

        torch.set_num_threads(threads or torch.get_num_threads())
        with tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
            offer = PretrainedOffer(models, specs, seed, Path(folder), has_inputs)
            if converts:
                offer.for_conversion(models[0], "export", True, False)
            else:
                offer.as_sides(models, "export")
            served = offer.server()
            assert served is not None
            self._server.sides, self._server.handlers = served.sides, served.handlers | self._server.handlers
            description = served.handlers["describe"]()
            for side in filter(None, map(description.get, ROLES)):
                side["capture"] = side["capture"] and _held_open(side["capture"])
        return description


def _held_open(path: str) -> str:
    """A path that outlasts the file's name. This process may be killed, and must leave no weights behind."""
    return f"/proc/{os.getpid()}/fd/{os.open(path, os.O_RDONLY)}"


def main() -> None:
    server = Server()
    server.handlers.update(greet=dict, load=_Loader(server).load)
    server.serve(*map(int, sys.argv[1:]))
