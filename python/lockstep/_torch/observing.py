"""Shows the program each result of a module's operators, and goes on with what it puts in their place."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

import torch
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass_type
from torch.utils.weak import WeakIdKeyDictionary

from lockstep._sides.side import is_users_file
from lockstep._torch.modes import Mode, by_name, is_dense, overwrite, tensors_in
from lockstep._torch.widening import is_inexact

ORDER_TIES_FREELY = ("sort", "topk", "kthvalue", "median")
CODES = {torch.quint8: torch.uint8, torch.qint8: torch.int8, torch.qint32: torch.int32}


def current_place(paths: Mapping[int, str], outermost: CodeType) -> dict[str, str]:
    """The innermost module and line of the user's on the stack. Hooks could tell the module too, but they change what
    PyTorch runs: they turn fast paths off, and break compiled graphs."""
    place: dict[str, str] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not outermost and len(place) < 2:
        code = frame.f_code
        if "source" not in place and is_users_file(code.co_filename):
            place["source"] = f"{os.path.basename(code.co_filename)}:{frame.f_lineno}"
        if "module" not in place and code.co_name == "_call_impl" and id(frame.f_locals.get("self")) in paths:
            place["module"] = paths[id(frame.f_locals["self"])]
        frame = frame.f_back
    return place


def _shown_in(values: object) -> Iterator[Any]:
    if isinstance(values, (list, tuple)):
        for value in values:
            yield from _shown_in(value)
    elif is_dense(values) or (isinstance(values, torch.Tensor) and values.dtype in CODES):
        yield values


def _codes_of(tensor: Any) -> Any:
    """In the quantized tensor's own memory."""
    codes = torch.empty(0, dtype=CODES[tensor.dtype])
    return codes.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())


class Observing(Mode):
    """A handle is a result's position among those shown."""

    def __init__(
        self, ask: Callable[..., Any], place: Callable[[], dict[str, str]], inputs: list[Any], squared: int | None
    ) -> None:
        super().__init__()
        self._ask, self._place, self._squared = ask, place, squared
        self._instruction = self._shown = 0
        self._positions = WeakIdKeyDictionary()
        self._last_writes = WeakIdKeyDictionary({tensor.untyped_storage(): -1 for tensor in inputs})
        """By storage, for those of the inputs and of what was computed in this call."""
        self.kept: Any = None
        """The result whose handle is `squared`, once it has passed."""

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        """A subclass, such as torchao's weights, goes first, so that the operators that it is made of show."""
        if any(map(is_traceable_wrapper_subclass_type, types)):
            return NotImplemented
        return super().__torch_dispatch__(op, types, args, kwargs)

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = op(*args, **kwargs)
        with no_dispatch():
            if op.namespace == "aten" and "empty" in op._opname:
                # What memory happens to hold would differ from run to run.
                for tensor in tensors_in(result):
                    tensor.zero_()
            elif op is torch.ops.aten.detach.default:
                # Autograd adds these, and a handle must be the same with and without it.
                self._positions[result] = self._positions.get(args[0], -1)
            elif op is torch.ops.aten._local_scalar_dense.default and isinstance(result, float):
                self._show(op, args, kwargs, [number := args[0].clone()])
                return number.item()
            else:
                self._show(op, args, kwargs, list(_shown_in(result)))
        return result

    def _show(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], results: list[Any]) -> None:
        operands = list(_shown_in([args, list(kwargs.values())]))
        storages = [operand.untyped_storage() for operand in operands]
        origin = {"op": op._schema.name, "instruction": self._instruction, **self._place()}
        self._instruction += 1
        is_cast = op is torch.ops.aten._to_copy.default and all(is_inexact(x.dtype) for x in (*operands, *results))
        sources = self._sources_of(operands)
        for index, tensor in enumerate(results):
            storage = tensor.untyped_storage()
            is_view = any(storage is other for other in storages) and not op._schema.is_mutable
            # A view of a weight is still that weight, which no other value may replace.
            if tensor.numel() == 0 or (is_view and storage not in self._last_writes):
                continue
            details = {"result": index, "sources": sources, "handle": self._shown, "is_view": is_view}
            if op._opname in ORDER_TIES_FREELY and index == 1 and not by_name(op, args, kwargs).get("stable"):
                details["sorted"] = args[0]
            details.update(is_cast=is_cast, is_requantized=tensor.is_quantized and not is_view)
            details["is_read_out"] = op is torch.ops.aten._local_scalar_dense.default
            values = _codes_of(tensor) if tensor.is_quantized else tensor
            if (replacement := self._ask("show", value=values, **origin, **details)) is not None:
                overwrite(values, torch.from_dlpack(replacement))
            self._positions[tensor] = self._shown
            if not is_view:
                self._last_writes[storage] = self._shown
            if self._shown == self._squared:
                self.kept = tensor
            self._shown += 1

    def _sources_of(self, operands: list[Any]) -> list[int]:
        sources = []
        for operand in operands:
            position, write = self._positions.get(operand, -1), self._last_writes.get(operand.untyped_storage(), -1)
            # It may have been changed since, through another view.
            sources += [position, write] if write > position else [position]
        return [source for source in sources if source >= 0]


class Squaring(torch.overrides.TorchFunctionMode):
    """Squares the result that `observing` keeps: after autograd has given it a history, and before any write to it."""

    def __init__(self, observing: Observing) -> None:
        super().__init__()
        self._observing = observing
        self.square: Any = None

    def __torch_function__(self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if self.square is None and self._observing.kept is not None:
            with no_dispatch():
                self.square = self._observing.kept.clone().square()
        return result
