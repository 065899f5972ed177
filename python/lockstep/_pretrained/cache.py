"""The library's cache of keys and values, to and from plain tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer, EncoderDecoderCache


class _Layer(DynamicLayer):
    """Does what the library's full and sliding layers do, without their branches on the length."""

    def __init__(self, key: Any, value: Any, seen: int, window: int | None) -> None:
        super().__init__()
        self.keys, self.values, self.cumulative_length = key, value, seen
        self.dtype, self.device, self.is_initialized = key.dtype, key.device, True
        self.sliding_window, self.is_sliding = window, window is not None
        held = key.shape[2]
        torch._check(value.shape[2] == held)
        torch._check(held <= seen if self.is_sliding else held == seen)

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


def _own_part(cache: Any) -> Any:
    return cache.self_attention_cache if isinstance(cache, EncoderDecoderCache) else cache


def windows_of(cache: Any) -> dict[int, int | None]:
    """Of each layer in use. Empty where the cache holds anything but keys and values, such as a recurrent state."""
    cache = _own_part(cache)
    kinds = (DynamicLayer, DynamicSlidingWindowLayer)
    if type(cache) is not DynamicCache or any(type(layer) not in kinds for layer in cache.layers):
        return {}
    used = {index: layer for index, layer in enumerate(cache.layers) if layer.is_initialized}
    return {index: layer.sliding_window if layer.is_sliding else None for index, layer in used.items()}


def contents_of(cache: Any, windows: Mapping[int, int | None]) -> dict[str, dict[str, Any]]:
    layers = _own_part(cache).layers
    return {str(index): {"key": layers[index].keys, "value": layers[index].values} for index in windows}


def cache_of(config: Any, past: Mapping[str, Any], seen: int, windows: Mapping[int, int | None]) -> Any:
    """What attends to an encoder starts empty. It is the same in every call, so the runtime computes it once."""
    cache = DynamicCache()
    cache.layers = [
        _Layer(**past[str(index)], seen=seen, window=windows[index]) if index in windows else DynamicLayer()
        for index in range(max(windows) + 1)
    ]
    return EncoderDecoderCache(cache, DynamicCache()) if config.is_encoder_decoder else cache
