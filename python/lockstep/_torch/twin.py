"""A copy of a module's state, which the user's own module objects take on for the length of a call.

A deep copy of the module would not do. Closures, hooks and compiled code would still lead to the original, and many
modules hold something that cannot be copied.
"""

from __future__ import annotations

import copy
import random
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from lockstep._arrays import same_bits
from lockstep._errors import BadInputError
from lockstep._torch.modes import is_dense
from lockstep._torch.weights import Region, Weights, Writes, extent_of, regions_of
from lockstep._torch.widening import Widths

REGISTRIES = ("_parameters", "_buffers", "_modules")
HOOKS_AND_THE_LIKE = set(vars(torch.nn.Module())) - {*REGISTRIES, "training"}
PLAIN = (bool, int, float, complex, str, bytes, type(None))
STREAMS = (Iterator, random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
"""Using one of these changes it in a way that cannot be seen."""


def is_python_module(value: object) -> bool:
    return isinstance(value, torch.nn.Module) and "_c" not in vars(value)


def _is_shared(value: object) -> bool:
    """Code, PyTorch's own machinery, and whatever frees a resource when a copy of it dies."""
    kind = type(value)
    is_machinery = kind.__module__.startswith("torch._") and not isinstance(value, torch.Generator)
    return isinstance(value, (type, ModuleType, torch.fx.Graph)) or is_machinery or hasattr(kind, "__del__")


def _parts_of(value: Any) -> list[tuple[Any, Any]] | None:
    if is_python_module(value):
        own = vars(value)
        attributes = [item for item in own.items() if item[0] not in HOOKS_AND_THE_LIKE and item[0] not in REGISTRIES]
        return [*(item for registry in REGISTRIES for item in own[registry].items()), *attributes]
    if isinstance(value, torch.nn.Module):
        return [*value.named_parameters(), *value.named_buffers()]
    if isinstance(value, (dict, list, tuple, deque)):
        return list(value.items() if isinstance(value, dict) else enumerate(value))
    is_standard = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    if isinstance(value, torch.Tensor) or _is_shared(value) or not hasattr(value, "__dict__"):
        return None
    return None if is_standard and not isinstance(value, SimpleNamespace) else list(vars(value).items())


def contents_of(roots: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The modules and the leaves under their paths, which are the same with and without `torch.compile`."""
    seen: set[int] = set()
    pending = list(roots.items())[::-1]
    while pending:
        path, value = pending.pop()
        parts = None if isinstance(value, PLAIN) else _parts_of(value)
        if parts is None or (isinstance(value, torch.nn.Module) and id(value) not in seen):
            yield path, value
        if parts and id(value) not in seen:
            seen.add(id(value))
            prefix = f"{path}." if path else ""
            pending += [(path if key == "_orig_mod" else f"{prefix}{key}", part) for key, part in reversed(parts)]


class Original:
    """The user's modules as they are, by path."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.roots = roots
        self.contents = list(contents_of(roots))
        self.modules = [(path, value) for path, value in self.contents if is_python_module(value)]
        self.leaves = {path: value for path, value in self.contents if not isinstance(value, torch.nn.Module)}
        if lazy := [path for path, value in self.leaves.items() if torch.nn.parameter.is_lazy(value)]:
            raise BadInputError(f"{lazy[0]} is not initialised yet, so call the lazy module once first")
        tensors = {id(value): value for value in self.leaves.values() if is_dense(value)}
        self.regions = regions_of(tensors.values())
        self.registered = {
            f"{path}.{name}".removeprefix(".")
            for path, module in self.modules
            for name, tensor in (*module._parameters.items(), *module._buffers.items())
            if tensor is not None
        }
        self.lent: dict[Any, dict[Region, Any]] = {}


class Twin:
    def __init__(self, original: Original, wide: Any = None) -> None:
        self._original, self.widths = original, Widths(wide)
        self._weights = Weights(original.regions, original.lent.setdefault(wide, {}), self.widths)
        memo = {id(module): module for _, module in original.modules} | self._weights.copies
        for _, value in original.contents:
            if not isinstance(value, PLAIN) and id(value) not in memo:
                memo[id(value)] = value if _is_shared(value) else _copy_or_share(value, memo)
        self._dicts = [
            {key: v if key in HOOKS_AND_THE_LIKE else _copy_or_share(v, memo) for key, v in vars(module).items()}
            for _, module in original.modules
        ]
        self._changed: set[str] = set()
        self.writes = Writes()

    @contextmanager
    def installed(self) -> Iterator[None]:
        self._weights.before_call()
        self.writes.storages.clear()
        self._swap()
        try:
            yield
        finally:
            self._swap()
            self._weights.after_call(self.writes)

    def leaves(self) -> dict[str, Any]:
        self._swap()
        try:
            return {path: v for path, v in contents_of(self._original.roots) if not isinstance(v, torch.nn.Module)}
        finally:
            self._swap()

    def changes(self) -> dict[str, Any]:
        """All that calls have changed so far, as it is now; None for what is gone. Views of another are left out."""
        before, now, unwritten = self._original.leaves, self.leaves(), self._weights.unwritten()
        for path in before.keys() | now.keys():
            old, new = before.get(path), now.get(path)
            is_lent = id(new) in unwritten and new is self._weights.copies.get(id(old))
            if path not in self._changed and not is_lent and differ(old, new):
                self._changed.add(path)
        changes = {path: now.get(path) for path in {**now, **before} if path in self._changed}
        return _without_views(changes)

    def _swap(self) -> None:
        for index, (_, module) in enumerate(self._original.modules):
            theirs = vars(module)
            object.__setattr__(module, "__dict__", self._dicts[index])
            self._dicts[index] = theirs


def _copy_or_share(value: Any, memo: dict[int, Any]) -> Any:
    if isinstance(value, PLAIN):
        return value
    known = len(memo)
    try:
        return copy.deepcopy(value, memo)
    except Exception:  # A lock, an open file or a session.
        while len(memo) > known:
            memo.popitem()  # These copies are half made.
        return value


def differ(old: Any, new: Any) -> bool:
    if is_dense(old) and is_dense(new):
        if old.shape != new.shape:
            return True
        old = old.detach().to(new)
        return not torch.equal(old, new) and not same_bits(old, new)
    if isinstance(old, (np.ndarray, np.generic)) and isinstance(new, (np.ndarray, np.generic)):
        return old.shape != new.shape or (not old.dtype.hasobject and old.tobytes() != new.tobytes())
    if type(old) is not type(new):
        return True
    return isinstance(new, STREAMS) or (isinstance(new, PLAIN) and old is not new and old != new)


def _without_views(changes: dict[str, Any]) -> dict[str, Any]:
    tensors = {id(value): value for value in changes.values() if is_dense(value) and value.numel() > 0}
    views = set()
    for region in regions_of(tensors.values()):
        whole = [tensor for tensor in region.tensors if extent_of(tensor) == (region.start, region.end)]
        views |= {id(tensor) for tensor in region.tensors if whole and tensor is not whole[0]}
    first_paths = {id(value): path for path, value in reversed(changes.items())}
    return {
        p: v for p, v in changes.items() if id(v) not in tensors or (id(v) not in views and first_paths[id(v)] == p)
    }
