"""What the modes share that watch a module's operators."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Mode(TorchDispatchMode):
    """Sees each operator below autograd. Of several modes, the one that was entered last sees it first."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise PyTorch would run the source of a compiled function in its place."""
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if not isinstance(op, torch._ops.OpOverload):
            return op(*args, **(kwargs or {}))
        with torch._C.DisableTorchFunction():
            return self.dispatch(op, args, kwargs or {})

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def modes_hide_compiled_code() -> bool:
    """Under any mode, an older PyTorch runs the source of a compiled function, wherever in a model that is called."""
    return not hasattr(TorchDispatchMode, "ignore_compile_internals") and bool(torch._dynamo.eval_frame.cached_backends)


def is_dense(value: object) -> bool:
    """A plain tensor, whose elements can be read and written."""
    return (
        isinstance(value, torch.Tensor)
        and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and value.layout == torch.strided
        and not (value.is_quantized or value.is_nested or value.is_meta)
    )


def tensors_in(values: object) -> Iterator[Any]:
    if isinstance(values, (list, tuple)):
        for value in values:
            yield from tensors_in(value)
    elif is_dense(values):
        yield values


def by_name(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All of a call's arguments, defaults too."""
    parameters = op._schema.arguments
    given = {parameter.name: value for parameter, value in zip(parameters, args, strict=False)} | kwargs
    return {parameter.name: given.get(parameter.name, parameter.default_value) for parameter in parameters}


def written_by(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    if not op._schema.is_mutable:
        return []
    given = by_name(op, args, kwargs)
    return list(tensors_in([given[p.name] for p in op._schema.arguments if p.alias_info and p.alias_info.is_write]))


def overwrite(target: Any, values: Any) -> None:
    """Within a mode autograd does not see this, so a backward pass reads the new values as if they were computed."""
    for axis in range(target.dim()):
        if target.stride(axis) == 0 and target.size(axis) > 1:
            target, values = target.narrow(axis, 0, 1), values.narrow(axis, 0, 1)
    target.copy_(values)


class AboveExport(torch.overrides.TorchFunctionMode):
    """A mode that must lie above export's own, so hooks enter it."""

    def begin(self) -> None:
        """Comes before each call of the module."""

    @contextmanager
    def during_calls_of(self, module: Any) -> Iterator[None]:
        def enter(*_: Any) -> None:
            self.begin()
            self.__enter__()

        with (
            module.register_forward_pre_hook(enter),
            module.register_forward_hook(lambda *_: self.__exit__(None, None, None), always_call=True),
        ):
            yield
