"""A .lks file, loaded into this process."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from lockstep import _native
from lockstep._arrays import is_torch_tensor, leaves, shareable
from lockstep._errors import BadInputError
from lockstep._program import AnyPath


class Model:
    """A converted model, with its state and its random stream. Calls release the GIL, and any thread may make them.

    Dense row-major inputs are read in place. Outputs are PyTorch tensors where an input is one, and else NumPy
    arrays; they are the caller's own, and are not copied either.
    """

    def __init__(self, runner: _native.Runner) -> None:
        self._runner = runner
        self.inputs: Mapping[str, str] = dict(runner.inputs())
        """The type of each input by name, in order: {"x": "f32[batch,3]"}."""
        self.outputs: Mapping[str, str] = dict(runner.outputs())

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """The one output, or a tuple of several. Nested inputs go by keyword."""
        if len(inputs) > len(self.inputs):
            raise BadInputError(f"{len(inputs)} inputs are given, but the model takes {list(self.inputs)}")
        outputs = tuple(self._run([*zip(self.inputs, inputs, strict=False), *_flat(named)]).values())
        return outputs[0] if len(outputs) == 1 else outputs

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name, for inputs by name."""
        return self._run(_flat(inputs))

    @property
    def state(self) -> dict[str, Any]:
        """A copy of the buffers and attributes that calls change. Assign to it to go on from another state."""
        return self._runner.state()

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        self._runner.set_state(_shareable(state.items()))

    def reset(self, seed: int = 0) -> None:
        """Goes back to the saved state, and to the start of this seed's random stream."""
        self._runner.reset(seed)

    def fork(self, seed: int = 0) -> Model:
        """A model that shares this one's weights, starts from its present state, and then goes its own way."""
        return Model(self._runner.fork(seed))

    def __repr__(self) -> str:
        return f"<lockstep.Model {self.inputs} -> {self.outputs}>"

    def _run(self, inputs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
        return self._runner.run(_shareable(inputs), any(is_torch_tensor(value) for _, value in inputs))


def _flat(inputs: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [leaf for name, value in inputs.items() for leaf in leaves(name, value) if leaf[1] is not None]


def _shareable(inputs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    return [(name, shareable(name, value)) for name, value in inputs]


def load(
    path: AnyPath,
    *,
    device: str = "cpu",
    threads: int = 0,
    seed: int = 0,
    rng: Literal["mt19937", "philox"] = "mt19937",
    tf32: bool = False,
    plugin: Sequence[AnyPath] = (),
) -> Model:
    """Loads a .lks file, which needs no PyTorch. `threads` is 0 for all cores."""
    if rng not in ("mt19937", "philox"):
        raise BadInputError(f"rng is {rng!r}, but it takes 'mt19937' or 'philox'")
    for library in [plugin] if isinstance(plugin, (str, os.PathLike)) else plugin:
        _native.load_plugin(os.fspath(library))
    return Model(_native.load(os.fspath(path), device, threads, seed, rng == "philox", tf32))
