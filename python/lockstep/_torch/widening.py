"""Runs a module in a wider dtype than its own, without its code noticing."""

from __future__ import annotations

import itertools
from functools import reduce
from typing import Any

import torch
from torch.utils._pytree import tree_map
from torch.utils.weak import WeakIdKeyDictionary

from lockstep._errors import INCONCLUSIVE
from lockstep._sides.side import Refusal
from lockstep._torch.modes import Mode, by_name, is_dense, tensors_in, written_by

CASTS = {getattr(torch.Tensor, name) for name in ("to", "type", "type_as", "float", "double", "half", "bfloat16")}

EXITS = {getattr(torch.Tensor, name) for name in ("numpy", "__array__", "__dlpack__", "data_ptr", "tolist")}


def is_inexact(dtype: Any) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


class Widths:
    """Knows the dtype that each widened tensor would have had."""

    def __init__(self, wide: Any) -> None:
        self.wide = wide
        self._own = WeakIdKeyDictionary()

    def widened(self, dtype: Any) -> Any:
        if self.wide is None or not is_inexact(dtype):
            return dtype
        return self.wide if dtype.itemsize == 1 else torch.promote_types(dtype, self.wide)

    def own_dtype(self, tensor: Any) -> Any:
        return self._own.get(tensor, tensor.dtype)

    def note(self, tensor: Any, own_dtype: Any) -> Any:
        if own_dtype != tensor.dtype:
            self._own.setdefault(tensor, own_dtype)
        return tensor

    def require_wide(self, tensor: Any) -> None:
        if self.widened(tensor.dtype) != tensor.dtype:
            raise Refusal(INCONCLUSIVE, f"the model computes in {tensor.dtype} outside PyTorch")

    def widen(self, value: Any) -> Any:
        if not is_dense(value) or self.widened(value.dtype) == value.dtype:
            return value
        return self.note(value.to(self.widened(value.dtype)), value.dtype)


class Exits(torch.overrides.TorchFunctionMode):
    """Notes whether floating values leave PyTorch, for code that can be neither seen nor widened."""

    def __init__(self) -> None:
        super().__init__()
        self.any = False

    def __torch_function__(self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        self.any = self.any or (function in EXITS and is_inexact(args[0].dtype))
        return function(*args, **(kwargs or {}))


class Widening(Mode):
    """Widens what would be narrow: factories, casts, functions of integers, and tensors from outside the module."""

    def __init__(self, widths: Widths, exits: Exits) -> None:
        super().__init__()
        self._widths, self._exits = widths, exits

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        widths = self._widths
        if op is torch.ops.aten.lift_fresh.default and self._exits.any:
            widths.require_wide(args[0])
        if op is torch.ops.aten.view.dtype or op._opname == "nextafter":
            # These are about the bits of the narrow value.
            narrow = [value.to(widths.own_dtype(value)) if is_dense(value) else value for value in args]
            return widths.widen(op(*narrow, **kwargs))
        if op._opname in ("fractional_max_pool2d", "fractional_max_pool3d"):
            return self._pool_in_own_windows(op, *args)

        own = self._own_result_dtype([*args, *kwargs.values()])
        written = written_by(op, args, kwargs)

        def widen(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return widths.widened(value)
            return value if any(value is target for target in written) else widths.widen(value)

        wide_args, wide_kwargs = tree_map(widen, (args, kwargs))
        lacks_kernel = op._opname == "_grouped_mm" and wide_args[0].dtype == torch.float64
        result = (_grouped_product if lacks_kernel else op)(*wide_args, **wide_kwargs)
        if written:
            return result
        if is_dense(result) and widths.widened(result.dtype) != result.dtype:
            own, result = result.dtype, self._computed_wide(op, wide_args, wide_kwargs, result)
        for tensor in tensors_in(result):
            if own is not None and is_inexact(tensor.dtype):
                widths.note(tensor, _counterpart(own, tensor.dtype))
        return tree_map(widths.widen, result) if isinstance(result, (list, tuple)) else result

    def _own_result_dtype(self, arguments: list[Any]) -> Any:
        """As in type promotion, a tensor of rank 0 counts only where there is no other."""
        asked = [value for value in arguments if isinstance(value, torch.dtype) and is_inexact(value)]
        tensors = [tensor for tensor in tensors_in(arguments) if is_inexact(tensor.dtype)]
        dtypes = asked or [self._widths.own_dtype(t) for t in [t for t in tensors if t.dim() > 0] or tensors]
        return reduce(lambda a, b: a if a == b else torch.promote_types(a, b), dtypes) if dtypes else None

    def _computed_wide(self, op: Any, args: Any, kwargs: dict[str, Any], result: Any) -> Any:
        """The operator has fallen back on the default dtype. A draw stays the one that it was."""
        wide = self._widths.widened(result.dtype)
        if torch.Tag.nondeterministic_seeded in op.tags:
            return result.to(wide)
        given = by_name(op, args, kwargs)
        if "dtype" in given and given["dtype"] is None:
            return op(*args, **{**kwargs, "dtype": wide})
        if torch.Tag.pointwise in op.tags and "condition" not in given:
            return op(*(value.to(wide) if is_dense(value) else value for value in args), **kwargs).to(wide)
        return result.to(wide)

    def _pool_in_own_windows(self, op: Any, x: Any, kernel: list[int], sizes: list[int], samples: Any) -> Any:
        """The windows are those that the arithmetic of the tensor's own dtype gives."""
        own, first_axis = self._widths.own_dtype(x), x.dim() - len(kernel)
        # Among equal values the first wins, so zeros give each window's start.
        starts = op(torch.zeros_like(x, dtype=own), kernel, sizes, samples.to(own))[1]
        strides = x.contiguous().stride()[first_axis:]
        steps = itertools.product(*map(range, kernel))
        offsets = [sum(index * stride for index, stride in zip(step, strides, strict=True)) for step in steps]
        places = starts.unsqueeze(-1) + starts.new_tensor(offsets)
        values, best = x.flatten(first_axis).gather(-1, places.flatten(first_axis)).view(places.shape).max(-1)
        return self._widths.note(values, own), places.gather(-1, best.unsqueeze(-1)).squeeze(-1)


class OwnDtypes(torch.overrides.TorchFunctionMode):
    """A model may branch on a dtype, or take its epsilon, and must do what it would if it were not widened."""

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self._widths = widths

    def __torch_function__(self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if getattr(function, "__self__", None) is torch.Tensor.dtype:
            return self._widths.own_dtype(args[0])
        result = function(*args, **(kwargs or {}))
        if function in CASTS and is_dense(result) and not (kwargs or {}).get("copy"):
            # A cast to its own dtype gives the tensor itself, which matters where the result is written to.
            before, after = ((self._widths.own_dtype(t), t.dtype, t.device, t.stride()) for t in (args[0], result))
            return args[0] if before == after else result
        return result


def _grouped_product(rows: Any, weights: Any, ends: Any = None, *others: Any, **named: Any) -> Any:
    """`_grouped_mm` as a mixture of experts calls it. Rows behind the last group are zero."""
    if ends is None or (rows.dim(), weights.dim()) != (2, 3) or any(x is not None for x in (*others, *named.values())):
        return torch._grouped_mm(rows, weights, ends, *others, **named)
    *groups, rest = rows.tensor_split(ends.tolist())
    products = [group @ weight for group, weight in zip(groups, weights, strict=True)]
    return torch.cat([*products, rows.new_zeros(len(rest), weights.shape[2])])


def _counterpart(own: Any, like: Any) -> Any:
    """`own`, made complex or real as `like` is."""
    if own.is_complex == like.is_complex:
        return own
    return torch.promote_types(own, torch.complex64) if like.is_complex else own.to_real()
