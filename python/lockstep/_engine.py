"""The base class of a runtime that is written or bound in Python."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Self


class Visit(Protocol):
    def __call__(self, name: str, value: Any, sources: Iterable[str] = ()) -> Any:
        """Shows a value, and gives what to go on with in its place. `sources` name those that it is computed from."""


class Engine(ABC):
    """A model in some runtime. It must define `run`. What else it defines is what it can do.

    An instance is a side for `lockstep.verify`. A class that a package registers under the entry point
    `lockstep.engines` serves `--engine NAME`, and is made as `Class(path, **options)` in a process of its own.

    A value's name is the one in the ONNX file where the engine runs one, and else the path of the reference's module
    that gives it. Values with other names are paired by their elements.
    """

    name: str = ""
    """For reports, such as "MyRuntime 1.2". By default the class's."""

    @abstractmethod
    def run(self, inputs: dict[str, Any]) -> Any:
        """The outputs, by name or in order, for NumPy arrays by name and in order.

        An exception rejects these inputs. NotImplementedError says that the runtime cannot run the model.
        """

    def intermediates(self, inputs: dict[str, Any]) -> Mapping[str, Any]:
        """The values on the way by name, in the order that they are computed. They locate and rank errors."""
        raise NotImplementedError

    def step(self, inputs: dict[str, Any], visit: Visit) -> Any:
        """Like `run`, but it passes each value on the way through `visit`.

        Each op can then be fed the reference's values, which locates a small fault more finely.
        """
        raise NotImplementedError

    def start(self) -> Self:
        """A copy in the model's first state, for a model whose calls depend on earlier ones."""
        return self
