"""Arrays of any library, and the nests that arguments put them in."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from lockstep._errors import BadInputError

DLPACK_CPU = 1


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


def shareable(name: str, value: Any) -> Any:
    """`value` in a form whose memory DLPack hands over as it is. Numbers become rank-0 arrays."""
    if is_torch_tensor(value):
        return value.detach().cpu().resolve_conj().resolve_neg()
    import numpy as np  # Here, so that the command starts without it.

    if isinstance(value, (np.ndarray, np.generic, int, float, complex)):
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            raise BadInputError(f"{name} has the dtype {array.dtype}, which is not one that Lockstep has")
        return np.require(array, array.dtype.newbyteorder("="), "A")
    if not is_array(value):
        raise BadInputError(f"{name} is a {type(value).__name__}, but a NumPy array or a DLPack tensor is expected")
    if value.__dlpack_device__()[0] != DLPACK_CPU:
        raise BadInputError(f"{name} is on another device; inputs are read from host memory")
    return value
