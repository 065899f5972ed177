"""Answers the program's requests. The other end is in parity/engines/remote."""

from __future__ import annotations

import itertools
import json
import select
from collections.abc import Callable
from typing import Any

from lockstep import _native
from lockstep._arrays import shareable
from lockstep._errors import BAD_INPUT, BadInputError
from lockstep._sides.outlines import Outlines
from lockstep._sides.side import Call, Instance, Refusal, Side

Message = dict[str, Any]


class _Abandoned(BaseException):
    """The program has seen enough of a call. A model's own `except Exception` must not stop this."""


class Server:
    """Each request names one of `handlers`, and holds its keyword arguments."""

    def __init__(self) -> None:
        self.sides: dict[str, Side] = {}
        self.handlers: dict[str, Callable[..., Message]] = {
            "start": self._start,
            "call": self._call,
            "state": self._state,
        }
        self.last_failure: BaseException | None = None
        """What a model last raised, for the traceback of an error that follows from it."""
        self._instances: dict[int, Instance] = {}
        self._roles: dict[int, str] = {}
        """Of the instances that run in their own dtypes."""
        self._outlines = Outlines()
        self._numbers = itertools.count()

    def add(self, role: str, side: Side) -> Message:
        """Gives what the program needs to know of it."""
        self.sides[role] = side
        return {"side": role, "label": side.label, "name": side.name, "abilities": list(side.abilities)}

    def serve(self, socket: int, memory: int) -> None:
        """Takes over the two descriptors, and returns once the program has ended."""
        self._channel, self._watched = _native.Channel(socket, memory), select.poll()
        self._watched.register(socket, select.POLLIN)
        try:
            while (request := self._receive()) is not None:
                for number in request.pop("release"):
                    del self._instances[number]
                self._answer(request)
        finally:
            self._instances.clear()
            del self._channel

    def _answer(self, request: Message) -> None:
        try:
            self._send(self.handlers[request.pop("do")](**request))
        except _Abandoned:
            self._send({})
        except Refusal as refusal:
            self.last_failure = refusal.__cause__
            self._send({"error": str(refusal), "code": refusal.code})

    def _start(self, side: str, widen_to: str | None) -> Message:
        number = next(self._numbers)
        self._instances[number] = self.sides[side].start(widen_to)
        if widen_to is None:
            self._roles[number] = side
        return {"instance": number}

    def _call(self, instance: int, inputs: list[Any], **details: Any) -> Message:
        call = Call(dict(inputs), ask=self._ask, **details)
        reply = vars(self._instances[instance].call(call))
        outline = reply.pop("outline")
        if instance in self._roles:
            self._outlines.note(self._roles[instance], call, outline)
        return reply

    def _state(self, instance: int, name: str) -> Message:
        return {"value": self._instances[instance].state(name)}

    def _ask(self, question: str, **details: Any) -> Any:
        self._send({"ask": question, **details})
        answer = self._receive()
        if answer is None or "abandon" in answer:
            raise _Abandoned
        return answer["value"]

    def _send(self, message: Message) -> None:
        arrays: list[Any] = []

        def refer(array: Any) -> Message:
            arrays.append(shareable("a result", array))
            return {"tensor": len(arrays) - 1}

        try:
            self._channel.send(json.dumps(message, default=refer), arrays)
        except BadInputError as error:
            raise Refusal(BAD_INPUT, str(error)) from error

    def _receive(self) -> Message | None:
        self._watched.poll()  # Ctrl-C interrupts this, and not a wait in C++.
        if (packet := self._channel.receive()) is None:
            return None
        text, arrays = packet
        message: Message = json.loads(text, object_hook=lambda item: _resolved(item, arrays))
        return message


def _resolved(item: Message, arrays: list[Any]) -> Any:
    return arrays[item["tensor"]] if len(item) == 1 and isinstance(item.get("tensor"), int) else item
