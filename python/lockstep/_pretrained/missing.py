"""Weights that a model has and its folder lacks. Many only serve training, as wav2vec2's mask embedding does."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from lockstep._errors import BadInputError
from lockstep._pretrained.inputs import candidates_for, first_taken
from lockstep._torch.modes import Mode, tensors_in


class _Reading(Mode):
    def __init__(self) -> None:
        super().__init__()
        self.storages: set[int] = set()

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.storages.update(map(_storage_of, tensors_in([args, list(kwargs.values())])))
        return op(*args, **kwargs)


def _storage_of(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def needed_among(model: Any, missing: Iterable[str]) -> list[str]:
    """Those that a call reads. The others become NaN, so that no other call can pass off random numbers as a result."""
    state = model.state_dict()
    weights = {name: state[name] for name in sorted(missing)}
    if not weights:
        return []
    try:
        with torch.no_grad(), _Reading() as reading:
            first_taken(model, candidates_for(model), lambda inputs: model(**inputs.values))
    except BadInputError:
        return list(weights)
    needed = []
    for name, weight in weights.items():
        if _storage_of(weight) in reading.storages or not weight.is_floating_point():
            needed.append(name)
        else:
            weight.fill_(torch.nan)
    return needed
