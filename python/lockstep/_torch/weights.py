"""Copies of a module's tensors. Large parameters are copied once and lent to all twins, until one writes to them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from lockstep._torch.modes import Mode, written_by
from lockstep._torch.widening import Widths

SMALLEST_LENT_BYTES = 1 << 14


def extent_of(tensor: Any) -> tuple[int, int]:
    """The addresses from its first element up to the end of its last."""
    span = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)) + 1
    return tensor.data_ptr(), tensor.data_ptr() + (span * tensor.element_size() if tensor.numel() else 0)


@dataclass(eq=False)
class Region:
    """Tensors whose memory overlaps, as that of their copies must."""

    tensors: list[Any]
    start: int
    end: int

    def is_lent(self) -> bool:
        are_parameters = all(isinstance(tensor, torch.nn.Parameter) for tensor in self.tensors)
        return are_parameters and self.end - self.start >= SMALLEST_LENT_BYTES

    def copy(self, widths: Widths) -> Any:
        first = self.tensors[0].detach()
        flat = first.as_strided([(self.end - self.start) // first.element_size()], [1])
        return flat.to(widths.widened(flat.dtype), copy=True)

    def views_of(self, copy: Any) -> list[Any]:
        offsets = [(tensor.data_ptr() - self.start) // tensor.element_size() for tensor in self.tensors]
        return [
            copy.new_empty(0).set_(copy.untyped_storage(), offset, tensor.shape, tensor.stride())
            for tensor, offset in zip(self.tensors, offsets, strict=True)
        ]


def regions_of(tensors: Iterable[Any]) -> list[Region]:
    regions: list[Region] = []
    last: dict[tuple[Any, Any], Region] = {}
    for tensor in sorted(tensors, key=extent_of):
        (start, end), kind = extent_of(tensor), (tensor.device, tensor.dtype)
        region = last.get(kind)
        if region is not None and start < region.end:
            region.tensors.append(tensor)
            region.end = max(region.end, end)
        else:
            regions.append(Region([tensor], start, end))
            last[kind] = regions[-1]
    return regions


class Weights:
    """One twin's copies. `lent` is shared by the twins of one width."""

    def __init__(self, regions: list[Region], lent: dict[Region, Any], widths: Widths) -> None:
        self._lent, self._widths = lent, widths
        self.copies: dict[int, Any] = {}
        """By the `id` of the user's tensor."""
        self._borrowed: dict[Region, Any] = {}
        for region in regions:
            memory = self._borrow(region) if region.is_lent() else region.copy(widths)
            for tensor, view in zip(region.tensors, region.views_of(memory), strict=True):
                copy = view.as_subclass(type(tensor)).requires_grad_(tensor.requires_grad and tensor.is_leaf)
                vars(copy).update(vars(tensor))
                self.copies[id(tensor)] = widths.note(copy, tensor.dtype)

    def unwritten(self) -> set[int]:
        """The ids of the copies that are known to be as they were."""
        return {id(copy) for region in self._borrowed for copy in self._copies_in(region)}

    def before_call(self) -> None:
        for region, memory in self._borrowed.items():
            if self._lent.get(region) is not memory:
                for copy, view in zip(self._copies_in(region), region.views_of(self._borrow(region)), strict=True):
                    copy.data = view
        self._marks = {region: self._marks_of(region) for region in self._borrowed}

    def after_call(self, writes: Writes) -> None:
        """Keeps what the call has written to. The other twins get a new copy before their next call."""
        for region, marks in self._marks.items():
            if self._borrowed[region].data_ptr() in writes.storages or self._marks_of(region) != marks:
                del self._borrowed[region], self._lent[region]

    def _borrow(self, region: Region) -> Any:
        if region not in self._lent:
            self._lent[region] = region.copy(self._widths)
        self._borrowed[region] = self._lent[region]
        return self._lent[region]

    def _copies_in(self, region: Region) -> list[Any]:
        return [self.copies[id(tensor)] for tensor in region.tensors]

    def _marks_of(self, region: Region) -> list[tuple[int, int]]:
        return [(copy._version, copy.data_ptr()) for copy in self._copies_in(region)]


class Writes(Mode):
    """Notes the storages that operators write to. A write through `.data` leaves no other trace."""

    def __init__(self) -> None:
        super().__init__()
        self.storages: set[int] = set()

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.storages.update(tensor.untyped_storage().data_ptr() for tensor in written_by(op, args, kwargs))
        return op(*args, **kwargs)
