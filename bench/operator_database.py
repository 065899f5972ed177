"""The operators and samples that the installed PyTorch tests itself with."""

from __future__ import annotations

import sys
import types
import unittest
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from bench.cpu_subjects import Call

# Their results are uninitialised memory, or are defined only up to signs and order.
WITHOUT_ONE_ANSWER = ("empty", "resize", "svd", "eig", "qr", "pca_", "geqrf", "ldl_factor")

Tensors = Sequence[torch.Tensor]


class RandomnessWatch(TorchDispatchMode):
    """Random operators are left out, since no two runtimes draw the same numbers."""

    has_drawn = False

    def __torch_dispatch__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.get_rng_state()
        result = function(*args, **(kwargs or {}))
        self.has_drawn |= not torch.equal(before, torch.get_rng_state())
        return result


@cache
def database() -> list[Any]:
    # The database's module derives a test case from this package, which is not among PyTorch's requirements.
    stand_in = types.ModuleType("expecttest")
    vars(stand_in)["TestCase"] = unittest.TestCase
    sys.modules.setdefault("expecttest", stand_in)
    from torch.testing._internal.common_methods_invocations import op_db

    return [op for op in op_db if op.name.endswith("vals") or not any(word in op.name for word in WITHOUT_ONE_ANSWER)]


def as_module(op: Any, sample: Any) -> tuple[torch.nn.Module, Tensors]:
    """The operator as a module of the tensors in the sample."""
    leaves, layout = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))

    def function(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = iter(tensors)
        args, kwargs = pytree.tree_unflatten(
            [next(given) if torch.is_tensor(leaf) else leaf for leaf in leaves], layout
        )
        results = filter(torch.is_tensor, pytree.tree_leaves(op.op(*args, **kwargs)))
        return tuple(torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results)

    return Call(function).eval(), [leaf.detach().contiguous() for leaf in leaves if torch.is_tensor(leaf)]


def copies(tensors: Tensors) -> tuple[torch.Tensor, ...]:
    return tuple(tensor.clone() for tensor in tensors)
