"""Arrays of any library, and the nests that arguments put them in."""

from __future__ import annotations

import dataclasses
import enum
import sys
from collections.abc import Iterator, Mapping
from typing import Any, SupportsComplex, SupportsInt

from lockstep import _native
from lockstep._errors import BadInputError

DLPACK_CPU = 1
DLPACK_CUDA = 2
DLPACK_DEFAULT_STREAM = 1


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__")


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def leaves(path: str, value: object) -> Iterator[tuple[str, Any]]:
    """Whatever is not a list, tuple or mapping, depth first, under its path: "past.0.1"."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, (Mapping, list, tuple)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(f"{path}.{key}", item)
    else:
        yield path, value


def with_leaves(value: Any, new: Iterator[Any]) -> Any:
    """A nest like `value`, with the next items of `new` as its leaves."""
    if isinstance(value, Mapping):
        return {key: with_leaves(item, new) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return getattr(type(value), "_make", type(value))([with_leaves(item, new) for item in value])
    return next(new)


def named_outputs(result: object) -> list[tuple[str, Any]]:
    """The arrays and numbers in a model's result, under their paths. A lone one is "0"."""
    return [(path[1:] or "0", value) for path, value in _results_in("", result, True, ()) if not _is_plain(value)]


def outline_of(result: object) -> list[tuple[str, Any]]:
    """A result's text and None under their paths, with `...` for each of its named outputs."""
    found = (
        (path, v.name if isinstance(v, enum.Enum) and _is_plain(v) else v)
        for path, v in _results_in("", result, True, ())
    )
    return [(path[1:] or "0", value if _is_plain(value) else ...) for path, value in found]


def _is_plain(value: object) -> bool:
    return value is None or (isinstance(value, (str, enum.Enum)) and not isinstance(value, (int, float)))


def _results_in(path: str, result: object, numbers: bool, parents: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    """An object, such as a decoder's cache, counts for the arrays in it. A dataclass counts for its numbers too."""
    for place, value in leaves(path, result):
        is_number = isinstance(value, (SupportsInt, SupportsComplex))  # Export's symbolic sizes too.
        if is_array(value) or hasattr(value, "__array__") or (numbers and (is_number or _is_plain(value))):
            yield place, value
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            yield from _results_in(place, fields, numbers, parents)
        elif hasattr(value, "__dict__") and not callable(value) and id(value) not in parents:
            yield from _results_in(place, vars(value), False, (*parents, id(value)))
        elif numbers:
            raise BadInputError(f"the output {place[1:] or 0} is a {type(value).__name__}, not an array or a number")


def own_copy(value: Any, like: Any = None) -> Any:
    """A DLPack object as an array of `like`'s library and device. By default NumPy's, which lacks bfloat16."""
    import numpy as np

    if is_torch_tensor(like):
        return in_layout_of(like, sys.modules["torch"].from_dlpack(value).to(like.device, copy=True))
    if hasattr(like, "__array_namespace__") and not isinstance(like, (np.ndarray, np.generic)):
        library = like.__array_namespace__()
        return library.asarray(library.from_dlpack(value), copy=True, device=like.device)
    try:
        array = np.from_dlpack(value)
    except (BufferError, RuntimeError):
        return value
    return _array_in_layout_of(like, array) if isinstance(like, np.ndarray) else array.copy()


def in_layout_of(like: Any, tensor: Any) -> Any:
    """A PyTorch tensor with `like`'s strides where they can hold it, and else with its order of axes."""
    torch = sys.modules["torch"]
    if like.layout != torch.strided or like.is_contiguous() or like.dim() != tensor.dim():
        return tensor
    if like.shape == tensor.shape:
        span = 1 + sum((size - 1) * stride for size, stride in zip(like.shape, like.stride(), strict=True))
        laid = tensor.new_zeros(span).as_strided(like.shape, like.stride())
        once = tuple(slice(None if stride else 1) for stride in like.stride())
        laid[once] = tensor[once]
        if same_bits(laid, tensor):  # An expanded or overlapping example holds only some values.
            return laid
    return torch.empty_permuted(tensor.shape, like.dim_order(), dtype=tensor.dtype, device=tensor.device).copy_(tensor)


def _array_in_layout_of(like: Any, array: Any) -> Any:
    import numpy as np

    if (like.shape, like.dtype) == (array.shape, array.dtype) and not like.flags.forc:
        low, high = np.lib.array_utils.byte_bounds(like)
        laid = np.ndarray(like.shape, like.dtype, np.zeros(high - low, np.uint8), like.ctypes.data - low, like.strides)
        laid[...] = array
        if laid.tobytes() == array.tobytes():
            return laid
    laid = np.empty_like(like, array.dtype, subok=False, shape=array.shape)
    laid[...] = array
    return laid


def same_bits(first: Any, second: Any) -> bool:
    return _native.same_bits(shareable("a tensor", first), shareable("a tensor", second))


def shareable(name: str, value: Any) -> Any:
    """`value` in a form whose memory DLPack hands over as it is. Numbers become rank-0 arrays."""
    if is_torch_tensor(value):
        plain = value.dequantize() if value.is_quantized else value.detach().to_dense()
        return plain.cpu().resolve_conj().resolve_neg()
    import numpy as np  # Here, so that the command starts without it.

    if isinstance(value, (np.ndarray, np.generic, int, float, complex)):
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            raise BadInputError(f"{name} has the dtype {array.dtype}, which is not one that Lockstep has")
        return np.require(array, array.dtype.newbyteorder("="), "A")
    if is_array(value) and value.__dlpack_device__()[0] == DLPACK_CPU:
        return value
    if hasattr(value, "__array__"):
        return shareable(name, np.asarray(value))
    if is_array(value):
        raise BadInputError(
            f"{name} is on another device; inputs must all be in host memory, or all on the model's GPU"
        )
    raise BadInputError(f"{name} is a {type(value).__name__}, but a NumPy array or a DLPack tensor is expected")


def shareable_once(name: str, value: Any) -> Any:
    """The same for one call. An ordinary tensor skips PyTorch's Python code, which is slow beside a token."""
    torch = sys.modules.get("torch")
    if torch is None or type(value) is not torch.Tensor or not value.is_cpu or value.layout != torch.strided:
        return shareable(name, value)
    if value.requires_grad or value.is_quantized or value.is_conj() or value.is_neg():
        return shareable(name, value)
    return torch.utils.dlpack.to_dlpack(value)


def card_of(value: Any) -> str | None:
    """The GPU that holds `value`, as a model's `device` names it."""
    if is_torch_tensor(value) and value.is_cpu:
        return None
    kind, index = value.__dlpack_device__() if is_array(value) and not getattr(value, "is_meta", False) else (None, 0)
    return None if kind != DLPACK_CUDA else f"cuda:{index}" if index else "cuda"


def shareable_on_card(value: Any) -> Any:
    """A DLPack capsule whose elements are ready for work in CUDA's default stream."""
    if not is_torch_tensor(value):
        return value.__dlpack__(stream=DLPACK_DEFAULT_STREAM)
    with sys.modules["torch"].cuda.device(value.device):
        plain = value.detach().to_dense().resolve_conj().resolve_neg().contiguous()
        return plain.__dlpack__(stream=DLPACK_DEFAULT_STREAM)
