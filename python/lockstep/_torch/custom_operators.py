"""What `torch.export` loses of the user's own operators: a backward pass, or an implementation in Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from lockstep._torch.modes import AboveExport

READ_AS_THEY_ARE = ("aten", "prim", "lockstep", "torch_nn", "transformers")
"""The namespaces whose operators the program knows."""

_LIBRARY = torch.library.Library("lockstep", "DEF")
_LIBRARY.define("custom_backward(Tensor result, Tensor operand) -> Tensor")
_LIBRARY.impl("custom_backward", lambda result, operand: result.clone(), "CompositeExplicitAutograd")
torch.library.register_autograd("lockstep::custom_backward", lambda _, upstream: (upstream, None), lib=_LIBRARY)


def export_with_custom_code(module: Any, export: Callable[[], Any]) -> Any:
    """Exports again with Python's operators written out, leaving as it is each one that cannot be."""
    with mock.patch.object(torch.autograd.function._SingleLevelFunction, "apply", classmethod(_apply), create=True):
        program = export()
        graphs = (part.graph for part in program.graph_module.modules() if isinstance(part, torch.fx.GraphModule))
        inlining = _Inlining({node.target for graph in graphs for node in graph.nodes if _is_in_python(node.target)})
        while inlining.operators:
            try:
                with inlining.during_calls_of(module):
                    return export()
            except Exception:  # It reads values, or leaves PyTorch.
                inlining.operators -= {inlining.current} if inlining.current else inlining.operators
        return program


def _apply(function: Any, *args: Any, **kwargs: Any) -> Any:
    results = torch._C._FunctionBase.__dict__["apply"](function, *args, **kwargs)
    # PyTorch's own control flow is made of such functions.
    return results if function.__module__.startswith("torch._") else _with_custom_backward(results, args)


def _with_custom_backward(results: Any, arguments: Any) -> Any:
    """Export records the forward pass alone, whose gradient may be another. The mark makes Lockstep refuse it."""
    operands = [leaf for leaf in tree_leaves(arguments) if _is_continuous(leaf)]

    def mark(result: Any) -> Any:
        marked = result
        for operand in operands if _is_continuous(result) else []:
            marked = torch.ops.lockstep.custom_backward(marked, operand)
        return result.copy_(marked) if any(result is operand for operand in operands) else marked

    return tree_map_only(torch.Tensor, mark, results)


def _is_continuous(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _is_in_python(target: Any) -> bool:
    if not isinstance(target, torch._ops.OpOverload) or target.namespace in READ_AS_THEY_ARE:
        return False
    name = target.name().replace("::", "/")
    keys = ("CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
    return any(f"{name}/{key}" in torch.library._impls for key in keys)


class _Inlining(AboveExport):
    """Calls an operator's kernel in its place."""

    def __init__(self, operators: set[Any]) -> None:
        super().__init__()
        self.operators, self.current = operators, None

    def begin(self) -> None:
        self.current = None

    def __torch_function__(self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        op = function
        if isinstance(function, torch._ops.OpOverloadPacket) and len(function.overloads()) == 1:
            op = getattr(function, function.overloads()[0])
        if not isinstance(op, torch._ops.OpOverload) or op not in self.operators:
            return function(*args, **(kwargs or {}))
        self.current = op
        results = op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **(kwargs or {}))
        self.current = None
        is_composite = op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
        return results if is_composite else _with_custom_backward(results, (args, kwargs))
