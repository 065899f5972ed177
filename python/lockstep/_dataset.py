"""An iterable of examples, which the program takes one at a time."""

from __future__ import annotations

import copy
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

from lockstep._arrays import is_array, is_torch_tensor, leaves, with_leaves
from lockstep._errors import BadInputError
from lockstep._example import Dynamic, Example

LOOKAHEAD = 16
"""The examples that are read before the first is used, to see which axes vary."""


class Dataset:
    """`inputs`, where there are some, describe the model's inputs. Otherwise the first example does."""

    def __init__(self, model: object, examples: Iterable[Any], inputs: Any, dynamic: Dynamic | None) -> None:
        if isinstance(examples, (str, bytes)) or not isinstance(examples, (Iterable, Sized)):
            raise BadInputError(f"`dataset` is a {type(examples).__name__}, but an iterable of examples is expected")
        self._model, self._examples, self._rest, self._count = model, examples, iter(examples), 0
        try:
            self.length = len(examples)  # type: ignore[arg-type]
        except TypeError:
            self.length = 0
        self._ahead = deque(map(_snapshot, itertools.islice(self._rest, LOOKAHEAD)))
        if not self._ahead:
            raise BadInputError("`dataset` has no examples")
        first = self._ahead[0] if inputs is None else inputs
        self.first = Example(model, first, {})
        seen = [self._fitted(index, example) for index, example in enumerate(self._ahead)]
        axes = dynamic or _varying_axes([self.first, *seen], may_go_on=len(seen) == LOOKAHEAD)
        self.first = Example(model, first, axes)

    def next(self) -> dict[str, Any]:
        for item in itertools.chain([self._ahead.popleft()] if self._ahead else [], self._rest):
            example = self._fitted(self._count, item)
            self._check_sizes(example)
            self._count += 1
            return {"name": f"example {self._count - 1}", "tensors": example.named_tensors()}
        return {}

    def rewind(self) -> dict[str, Any]:
        if isinstance(self._examples, Iterator):
            raise BadInputError(
                "the module and its capture part at a size of 0 or 1, so the conversion needs a guard and a second "
                "pass over `dataset`, but that is an iterator\n  Give a list or a DataLoader."
            )
        self._ahead, self._rest, self._count = deque(), iter(self._examples), 0
        return {}

    def _fitted(self, index: int, item: Any) -> Example:
        """The example, with its arguments in the order of the first's."""
        if self.first.keywords and hasattr(item, "keys") and set(item.keys()) == set(self.first.keywords):
            item = {name: item[name] for name in self.first.keywords}
        example = Example(self._model, item, {})
        if example.outline() != self.first.outline():
            raise BadInputError(
                f"example {index} is {example.specs()}, which is not like the first: {self.first.specs()}"
            )
        return example

    def _check_sizes(self, example: Example) -> None:
        for position, ((_, first, axes), (_, tensor, _)) in enumerate(
            zip(self.first.tensors, example.tensors, strict=True)
        ):
            fixed = [axis for axis, size in enumerate(first.shape) if axis not in axes and tensor.shape[axis] != size]
            if fixed:
                wanted = {position: {**axes, **{axis: f"size{axis}" for axis in fixed}}}
                raise BadInputError(
                    f"example {self._count} is {example.specs()}, but the inputs are {self.first.specs()}\n"
                    f"  Name all the axes that vary, as in dynamic={wanted}."
                )


def _snapshot(item: Any) -> Any:
    """An iterable may write its next example into the same buffers."""

    def copied(value: Any) -> Any:
        if is_torch_tensor(value):
            return value.detach().clone().requires_grad_(value.requires_grad)
        return copy.deepcopy(value) if is_array(value) else value

    return with_leaves(item, (copied(value) for _, value in leaves("", item)))


def _varying_axes(examples: Sequence[Example], may_go_on: bool) -> dict[int, dict[int, str]]:
    """Axes that have the same size in each example get one name. A last batch that is still to come may be short."""
    names: dict[tuple[int, ...], str] = {}
    axes: dict[int, dict[int, str]] = {}
    shapes = [[tensor.shape for _, tensor, _ in example.tensors] for example in examples]
    batches = next((tuple(shape[i][0] for shape in shapes) for i, first in enumerate(shapes[0]) if first), None)
    for position, first in enumerate(shapes[0]):
        for axis in range(len(first)):
            sizes = tuple(shape[position][axis] for shape in shapes)
            is_batch = axis == 0 and sizes == batches
            if len(set(sizes)) > 1 or (is_batch and may_go_on):
                name = names.setdefault(sizes, "batch" if is_batch else f"size{len(names)}")
                axes.setdefault(position, {})[axis] = name
    return axes
