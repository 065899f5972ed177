"""A model's example arguments, as the command takes them: specs, and a file of tensors."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from lockstep import _native
from lockstep._arrays import is_array, leaves, shareable
from lockstep._errors import BadInputError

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

    def specs(self) -> list[str]:
        axes = (named_axes for _, _, named_axes in self.tensors)
        specs = [_tensor_spec(value, next(axes)) if is_array(value) else _plain_spec(value) for _, value in self.leaves]
        return [f"{path}={spec}" for (path, _), spec in zip(self.leaves, specs, strict=True)] if self._named else specs

    def save(self, path: Path) -> Path:
        named = [(name if self._named else str(i), value) for i, (name, value, _) in enumerate(self.tensors)]
        _native.save(str(path), [(key, shareable(key, value)) for key, value in named])
        return path


def _parameter_names(model: object) -> list[str]:
    forward = getattr(model, "forward", None)
    if schema := getattr(forward, "schema", None):
        return [argument.name for argument in schema.arguments[1:]]
    parameters = inspect.signature(forward).parameters.values() if forward else []
    return [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]


def _checked_axes(axes: Mapping[int, str], tensor: Any) -> dict[int, str]:
    rank = len(tensor.shape)
    if any(not -rank <= axis < rank for axis in axes):
        raise BadInputError(f"`dynamic` names the axes {list(axes)} of a tensor of shape {tuple(tensor.shape)}")
    return {axis % rank: name for axis, name in axes.items()}


def _tensor_spec(tensor: Any, axes: Mapping[int, str]) -> str:
    sizes = (f"{axes[axis]}={size}" if axis in axes else str(size) for axis, size in enumerate(tensor.shape))
    return f"{getattr(tensor.dtype, 'name', tensor.dtype)}[{','.join(sizes)}]"


def _plain_spec(value: object) -> str:
    if value is not None and not isinstance(value, (int, float, str)):
        raise BadInputError(f"an argument is a {type(value).__name__}, not a tensor, a number, text or None")
    return json.dumps(value)
