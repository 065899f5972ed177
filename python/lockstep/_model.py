"""A .lks file, loaded into this process."""

from __future__ import annotations

import functools
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from lockstep import _native
from lockstep._arrays import card_of, is_array, is_torch_tensor, leaves, shareable_on_card, shareable_once
from lockstep._errors import BadInputError
from lockstep._program import AnyPath

if TYPE_CHECKING:
    from lockstep._generation.loop import Generation


@dataclass(frozen=True)
class _Decoding:
    stored: Mapping[str, Any]
    decoder: Callable[[], _native.Decoder]


class Model:
    """A converted model, with its state and its random stream. Calls release the GIL, and any thread may make them.

    Dense row-major inputs are read in place. Outputs are PyTorch tensors where an input is one, and else NumPy
    arrays; they are the caller's own, and are not copied either. An input that the model writes is changed in place.
    Where all inputs are on the model's GPU, the outputs stay there.
    """

    def __init__(self, runner: _native.Runner, decoding: _Decoding | None = None) -> None:
        self._runner, self._decoding = runner, decoding
        self._device = runner.device()
        self.inputs: Mapping[str, str] = dict(runner.inputs())
        """The type of each input by name, in order: {"x": "f32[batch,3]"}."""
        self.outputs: Mapping[str, str] = dict(runner.outputs())
        names = list(self.inputs)
        self.written: Sequence[str] = tuple(names[place] for place in runner.written_among(names))
        """The names of the inputs that a call changes."""

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """The one output, or a tuple of several. Nested inputs go by keyword."""
        if len(inputs) > len(self.inputs):
            raise BadInputError(f"{len(inputs)} inputs are given, but the model takes {list(self.inputs)}")
        outputs = tuple(self._run([*zip(self.inputs, inputs, strict=False), *_flat(named)]).values())
        return outputs[0] if len(outputs) == 1 else outputs

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name, for inputs by name."""
        return self._run(_flat(inputs))

    def generate(self, ids: Any = None, attention_mask: Any = None, **settings: Any) -> Any:
        """The tokens that `transformers` returns, as [batch, tokens]. `ids` is the prompt, or an encoder's input.

        It samples only where `do_sample` is given. Otherwise `settings` such as `max_new_tokens` are the library's, and
        default to the model's generation config. One that is not supported raises UnsupportedError.
        """
        return self._generation(ids, attention_mask, settings).result()

    def stream(self, ids: Any = None, attention_mask: Any = None, **settings: Any) -> Iterator[Any]:
        """Like `generate`, but it gives each step's new tokens, one for each row, as soon as they are chosen."""
        return self._generation(ids, attention_mask, settings).steps()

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
        return Model(self._runner.fork(seed), self._decoding)

    def carrying(self, feedback: Mapping[str, str], seed: int = 0) -> Model:
        """A fork that keeps outputs where they are made, and feeds them to its next call: {"present": "past"}.

        Its calls leave those outputs out, and need their inputs only the first time. An input that names itself stays
        as each call leaves it.
        """
        return Model(self._runner.carrying(list(feedback.items()), seed))

    @property
    def carried(self) -> dict[str, Any]:
        """A copy of what is carried now, by the names of the inputs."""
        return self._runner.carried()

    def __repr__(self) -> str:
        return f"<lockstep.Model {self.inputs} -> {self.outputs}>"

    def _generation(self, ids: Any, attention_mask: Any, settings: Mapping[str, Any]) -> Generation:
        from lockstep._generation.loop import Generation

        if self._decoding is None:
            raise BadInputError(
                "this model does not generate\n  Convert a language model of transformers, without example inputs."
            )
        arguments = {**settings, "attention_mask": attention_mask}
        return Generation(self._decoding.decoder(), self._decoding.stored, ids, arguments)

    def _run(self, inputs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
        written = self._runner.written_among([name for name, _ in inputs]) if self.written else []
        on_card = self._device.startswith("cuda") and {card_of(value) for _, value in inputs} == {self._device}
        for place in written:
            name, value = inputs[place]
            if reason := _why_unwritable(value, on_card):
                raise BadInputError(f"the model writes to its input '{name}', but {reason}")
        as_torch = any(is_torch_tensor(value) for _, value in inputs)
        if on_card:
            outputs = self._runner.run_on_card([(name, shareable_on_card(value)) for name, value in inputs], as_torch)
        else:
            outputs = self._runner.run(_shareable(inputs), as_torch)
        for place in written:
            if is_torch_tensor(tensor := inputs[place][1]):
                # A backward pass that has saved the old elements then fails, as after any other write.
                sys.modules["torch"].autograd.graph.increment_version(tensor)
        return outputs


def _why_unwritable(value: Any, on_card: bool) -> str | None:
    """Why `value` must not be written, or is handed over as a copy, where a write would be lost."""
    if is_torch_tensor(value):
        if value.requires_grad and sys.modules["torch"].is_grad_enabled():
            return "it requires a gradient, and autograd cannot follow the write"
        if value.is_conj() or value.is_neg():
            return "it is a conjugate or negative view"
        if on_card:
            return None if value.is_contiguous() else "it is on a GPU, and not contiguous"
        return None if value.is_cpu else f"it is on {value.device}, and the model or another input is not"
    if on_card:
        return "on a GPU only PyTorch's tensors are known to be writable"
    import numpy as np

    if not is_array(value):
        return f"it is a {type(value).__name__}, which cannot be changed"
    if isinstance(value, np.ndarray) and not (value.flags.aligned and value.dtype.isnative):
        return "its elements are not aligned, or not in this machine's byte order"
    try:
        writable = (value if isinstance(value, np.ndarray) else np.from_dlpack(value)).flags.writeable
    except (BufferError, RuntimeError):
        writable = False
    return None if writable else "it is read-only"


def _flat(inputs: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [leaf for name, value in inputs.items() for leaf in leaves(name, value) if leaf[1] is not None]


def _shareable(inputs: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    return [(name, shareable_once(name, value)) for name, value in inputs]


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
    runner, generation = _native.load(os.fspath(path), device, threads, seed, rng == "philox", tf32)
    decoder = functools.cache(lambda: _native.Decoder(runner, device, threads, tf32))
    return Model(runner, None if generation is None else _Decoding(json.loads(generation), decoder))
