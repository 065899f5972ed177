"""A model's example arguments: as the command takes them, and with the tensors of another call in them."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from lockstep import _native
from lockstep._arrays import is_array, leaves, same_bits, shareable, with_leaves
from lockstep._errors import BAD_INPUT, BadInputError
from lockstep._sides.side import Refusal

Dynamic: TypeAlias = Mapping[int, Mapping[int, str]] | Mapping[str, Mapping[int, str]]
"""The names of the dynamic axes of each input, which goes by its name or by its position among the tensors."""


class Example:
    """`inputs` is one tensor, a tuple or list of arguments, or a mapping of them by name."""

    def __init__(self, model: object, inputs: Any, dynamic: Dynamic) -> None:
        by_name = isinstance(inputs, Mapping)
        self.keywords: dict[str, Any] = dict(inputs) if by_name else {}
        self.arguments = () if by_name else tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)

        names = _parameter_names(model)
        positional = [(names[i] if i < len(names) else "", value) for i, value in enumerate(self.arguments)]
        if any(not name and isinstance(value, (Mapping, list, tuple)) for name, value in positional):
            raise BadInputError("nested arguments need names here, so give the inputs as a dict")
        # A leaf's path is empty where its argument's name is not known.
        self.leaves = [leaf for argument in (*positional, *self.keywords.items()) for leaf in leaves(*argument)]
        self._named = by_name or any("." in path for path, _ in self.leaves)

        tensors = [(path, value) for path, value in self.leaves if is_array(value)]
        wanted: dict[Any, Mapping[int, str]] = dict(dynamic.items())
        self.tensors = [
            (path, value, _checked_axes(wanted.pop(path, {}) or wanted.pop(position, {}), value))
            for position, (path, value) in enumerate(tensors)
        ]
        """Each with its dynamic axes."""
        if wanted:
            raise BadInputError(f"`dynamic` names {list(wanted)}, which are not among the {len(tensors)} tensors")

    def outline(self) -> list[tuple[str, object]]:
        """All but the tensors' sizes and elements."""
        return [(path, (_dtype_name(v), len(v.shape)) if is_array(v) else v) for path, v in self.leaves]

    def specs(self) -> list[str]:
        axes = (named_axes for _, _, named_axes in self.tensors)
        specs = [_tensor_spec(value, next(axes)) if is_array(value) else _plain_spec(value) for _, value in self.leaves]
        return [f"{path}={spec}" for (path, _), spec in zip(self.leaves, specs, strict=True)] if self._named else specs

    def named_tensors(self) -> list[tuple[str, Any]]:
        """Keyed as a file of inputs is."""
        return [(name if self._named else str(i), value) for i, (name, value, _) in enumerate(self.tensors)]

    def types(self) -> list[tuple[str, str]]:
        return [(name or str(i), _tensor_spec(value, axes)) for i, (name, value, axes) in enumerate(self.tensors)]

    def save(self, path: Path) -> Path:
        _native.save(str(path), [(key, shareable(key, value)) for key, value in self.named_tensors()])
        return path

    def with_tensors(self, tensors: Sequence[Any]) -> Example:
        """The same arguments in new containers, with other tensors."""
        twin, new = copy.copy(self), iter(tensors)
        twin.leaves = [(path, next(new) if is_array(value) else value) for path, value in self.leaves]
        twin.tensors = [(path, tensor, axes) for (path, _, axes), tensor in zip(self.tensors, tensors, strict=True)]
        values = (value for _, value in twin.leaves)
        twin.arguments, twin.keywords = with_leaves((self.arguments, self.keywords), values)
        return twin


class Arguments:
    """The tensors of one call, nested as the example's are. Without an example they go by position.

    `adopt(name, value, like)` makes the model's own copy of each, in the likeness of the example's.
    """

    def __init__(self, example: Example | None, inputs: Mapping[str, Any], adopt: Callable[[str, Any, Any], Any]):
        self._inputs = inputs
        names = list(inputs)
        if example is None:
            self.positional: tuple[Any, ...] = tuple(adopt(name, inputs[name], None) for name in names)
            self.keywords: dict[str, Any] = {}
        else:
            paths = [path for path, _, _ in example.tensors]
            if len(paths) != len(names):
                raise Refusal(BAD_INPUT, f"the example has {len(paths)} tensors, but the reference takes {names}")
            names = paths if sorted(paths) == sorted(names) else names
            likes = (like for _, like, _ in example.tensors)
            filled = example.with_tensors([adopt(name, inputs[name], next(likes)) for name in names])
            self.positional, self.keywords = filled.arguments, filled.keywords
        self._places = dict(zip(names, self._tensors(), strict=True))

    def written(self, as_given: Callable[[Any], Any] = lambda value: value) -> list[Any]:
        """What the call has left in each input's place, or None where that is still `as_given(input)`."""
        now = self._tensors()
        left = ((now.get(self._places[name]), as_given(value)) for name, value in self._inputs.items())
        written = [None if value is None or same_bits(value, given) else value for value, given in left]
        return written if any(value is not None for value in written) else []

    def _tensors(self) -> dict[str, Any]:
        return {path: value for path, value in leaves("", (self.positional, self.keywords)) if is_array(value)}


def _parameter_names(model: object) -> list[str]:
    model = getattr(model, "_orig_mod", model)
    forward = getattr(model, "forward", model)
    if schema := getattr(forward, "schema", None):
        return [argument.name for argument in schema.arguments if argument.name != "self"]
    try:
        parameters = inspect.signature(forward).parameters.values()  # type: ignore[arg-type]
    except (TypeError, ValueError):  # A path, or a built-in function.
        return []
    return [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]


def _checked_axes(axes: Mapping[int, str], tensor: Any) -> dict[int, str]:
    rank = len(tensor.shape)
    if any(not -rank <= axis < rank for axis in axes):
        raise BadInputError(f"`dynamic` names the axes {list(axes)} of a tensor of shape {tuple(tensor.shape)}")
    return {axis % rank: name for axis, name in axes.items()}


def _tensor_spec(tensor: Any, axes: Mapping[int, str]) -> str:
    sizes = (f"{axes[axis]}={size}" if axis in axes else str(size) for axis, size in enumerate(tensor.shape))
    return f"{_dtype_name(tensor)}[{','.join(sizes)}]"


def _dtype_name(tensor: Any) -> str:
    return str(getattr(tensor.dtype, "name", tensor.dtype))


def _plain_spec(value: object) -> str:
    if value is not None and not isinstance(value, (int, float, str)):
        raise BadInputError(f"an argument is a {type(value).__name__}, not a tensor, a number, text or None")
    return json.dumps(value)
