"""The library's cache, to and from plain tensors."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer, EncoderDecoderCache

ARGUMENTS = ("past_key_values", "cache_params")
STATES = ("conv_states", "recurrent_states")
"""What a layer may hold beside keys and values, or in their place. Each is a dict of tensors that do not grow."""


class _Layer(DynamicLayer):
    """Does what the library's full and sliding layers do, without their branches on the length."""

    def hold(self, key: Any, value: Any, seen: int, window: int | None) -> None:
        self.keys, self.values, self.cumulative_length = key, value, seen
        self.dtype, self.device, self.is_initialized = key.dtype, key.device, True
        self.sliding_window, self.is_sliding = window, window is not None
        held = key.shape[2]
        torch._check(value.shape[2] == held, lambda: "the cache has other numbers of keys and values")
        torch._check(held <= seen if self.is_sliding else held == seen, lambda: "the cache does not hold a key a token")

    def update(self, key: Any, value: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.cumulative_length += key.shape[2]
        keys, values = torch.cat([self.keys, key], dim=2), torch.cat([self.values, value], dim=2)
        self.keys, self.values = self._kept(keys), self._kept(values)
        return keys, values

    def get_seq_length(self) -> int:
        return self.cumulative_length

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        held = self.keys.shape[2]
        return held + query_length, self.cumulative_length - held

    def _kept(self, rows: Any) -> Any:
        if self.sliding_window is None:
            return rows
        # Of a view, export would keep whether it is the whole.
        return torch.slice_copy(rows, 2, rows.shape[2] - torch.sym_min(rows.shape[2], self.sliding_window - 1))


def _without_branches(kind: type) -> type:
    return type(kind.__name__, (_Layer, kind) if kind is not DynamicLayer else (_Layer,), {})


def _own_part(cache: Any) -> Any:
    return cache.self_attention_cache if isinstance(cache, EncoderDecoderCache) else cache


def _has_states(layer: Any) -> bool:
    return all(isinstance(getattr(layer, name, None), dict) for name in STATES)


def _states_of(layer: Any) -> dict[str, dict[str, Any]]:
    held = {name: getattr(layer, name) for name in STATES if _has_states(layer)}
    held = {name: {str(key): x for key, x in states.items() if x is not None} for name, states in held.items()}
    return {name: states for name, states in held.items() if states}


def _emptied(layer: Any) -> Any:
    blank = copy.copy(layer)
    vars(blank).update({name: None for name, value in vars(layer).items() if isinstance(value, torch.Tensor)})
    vars(blank).update({name: dict.fromkeys(getattr(layer, name)) for name in STATES if _has_states(layer)})
    return blank


class CacheForm:
    """What a model keeps in its cache, as the `result` of a call shows. It is false for a cache of any other kind."""

    def __init__(self, result: Mapping[str, Any]) -> None:
        self.argument = next((name for name in ARGUMENTS if result.get(name) is not None), ARGUMENTS[0])
        cache = _own_part(result.get(self.argument))
        layers = cache.layers if type(cache) is DynamicCache else []
        if not all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) or _has_states(layer) for layer in layers):
            layers = []
        self._blanks = [_emptied(layer) for layer in layers]
        self.windows: dict[int, int | None] = {
            index: layer.sliding_window if layer.is_sliding else None
            for index, layer in enumerate(layers)
            if isinstance(layer, DynamicLayer) and layer.is_initialized
        }
        """Of each layer that has keys and values."""
        self._states = {name for layer in layers for name in _states_of(layer)}

    def __bool__(self) -> bool:
        return bool(self.windows or self._states)

    @property
    def has_states(self) -> bool:
        return bool(self._states)

    @property
    def recurs(self) -> bool:
        """The library loops over the tokens in Python then, so an export holds for one length alone."""
        return "recurrent_states" in self._states

    def contents_of(self, cache: Any) -> dict[str, dict[str, Any]]:
        contents: dict[str, dict[str, Any]] = {}
        for index, layer in enumerate(_own_part(cache).layers if self else []):
            rows = {"key": layer.keys, "value": layer.values} if index in self.windows else {}
            if held := rows | _states_of(layer):
                contents[str(index)] = held
        return contents

    def filled(self, config: Any, past: Mapping[str, Any], seen: int) -> Any:
        """What attends to an encoder starts empty. It is the same in every call, so the runtime computes it once."""
        cache = DynamicCache()
        cache.layers = [self._layer(index, past.get(str(index), {}), seen) for index in range(len(self._blanks))]
        return EncoderDecoderCache(cache, DynamicCache()) if config.is_encoder_decoder else cache

    def _layer(self, index: int, held: Mapping[str, Any], seen: int) -> Any:
        layer = copy.deepcopy(self._blanks[index])
        for name in held.keys() & STATES:
            # The model writes to them.
            getattr(layer, name).update({int(key): state.clone() for key, state in held[name].items()})
        if index in self.windows:
            layer.__class__ = _without_branches(type(layer))
            layer.hold(held["key"], held["value"], seen, self.windows[index])
        return layer
