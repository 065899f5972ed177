"""A Llama with random weights and either kind of cache, for bench.decode."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPSILON = 1e-5
ROPE_BASE = 10000.0
# Adds a layer's new keys and values to its cache, and gives all of both.
Extend = Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    hidden: int
    heads: int
    groups: int
    vocabulary: int

    @property
    def head_size(self) -> int:
        return self.width // self.heads


SHAPES = {
    "tiny": Shape(2, 128, 256, 4, 2, 512),
    "135m": Shape(30, 576, 1536, 9, 3, 49152),
    "1b": Shape(16, 2048, 8192, 32, 8, 128256),
}


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width) + 0.5)

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + EPSILON)).to(x.dtype)


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


class Layer(nn.Module):
    """Its parts have the names that GGUF gives them."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head_size = shape.head_size
        self.attn_norm, self.ffn_norm = Norm(shape.width), Norm(shape.width)
        self.attn_q, self.attn_output = (nn.Linear(shape.width, shape.width, bias=False) for _ in range(2))
        self.attn_k, self.attn_v = (nn.Linear(shape.width, shape.groups * self.head_size, bias=False) for _ in range(2))
        self.ffn_gate, self.ffn_up = (nn.Linear(shape.width, shape.hidden, bias=False) for _ in range(2))
        self.ffn_down = nn.Linear(shape.hidden, shape.width, bias=False)

    def forward(self, x: Tensor, angles: tuple[Tensor, Tensor], mask: Tensor, index: int, extend: Extend) -> Tensor:
        normed = self.attn_norm(x)
        query, key, value = (
            project(normed).unflatten(-1, (-1, self.head_size)).transpose(1, 2)
            for project in (self.attn_q, self.attn_k, self.attn_v)
        )
        keys, values = extend(index, rotated(key, *angles), value)
        mixed = F.scaled_dot_product_attention(rotated(query, *angles), keys, values, mask, enable_gqa=True)
        x = x + self.attn_output(mixed.transpose(1, 2).flatten(2))
        normed = self.ffn_norm(x)
        return x + self.ffn_down(F.silu(self.ffn_gate(normed)) * self.ffn_up(normed))


class Llama(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.token_embd = nn.Embedding(shape.vocabulary, shape.width)
        # A larger embedding would outweigh the layers in the logits, and hide a fault in them.
        nn.init.normal_(self.token_embd.weight, std=0.02)
        self.blk = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.output_norm = Norm(shape.width)

    def forward(self, ids: Tensor, positions: Tensor, keys: int, extend: Extend) -> Tensor:
        """The logits that follow the last token."""
        x = self.token_embd(ids)
        size = self.shape.head_size
        angles = positions[:, None] * ROPE_BASE ** (torch.arange(0, size, 2, device=ids.device) / -size).repeat(2)
        tables = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        mask = torch.arange(keys, device=ids.device) <= positions[:, None]
        for index, layer in enumerate(self.blk):
            x = layer(x, tables, mask, index, extend)
        return F.linear(self.output_norm(x[:, -1]), self.token_embd.weight).float()

    def empty_cache(self, length: int) -> list[Tensor]:
        sizes = (1, self.shape.groups, length, self.shape.head_size)
        return [self.token_embd.weight.new_zeros(sizes) for _ in range(2 * self.shape.layers)]

    def save_gguf(self, path: Path, context: int) -> None:
        import gguf

        shape = self.shape
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_context_length(context)
        writer.add_block_count(shape.layers)
        writer.add_embedding_length(shape.width)
        writer.add_feed_forward_length(shape.hidden)
        writer.add_head_count(shape.heads)
        writer.add_head_count_kv(shape.groups)
        writer.add_vocab_size(shape.vocabulary)
        writer.add_layer_norm_rms_eps(EPSILON)
        writer.add_rope_freq_base(ROPE_BASE)
        writer.add_tokenizer_model("none")
        for name, weight in self.state_dict().items():
            if ".attn_q." in name or ".attn_k." in name:
                # llama.cpp turns neighbours into each other, where this model turns halves.
                weight = weight.unflatten(0, (-1, 2, shape.head_size // 2)).transpose(1, 2).flatten(0, 2)
            if weight.dim() == 1:
                writer.add_tensor(name, weight.float().numpy())
            elif weight.dtype == torch.bfloat16:
                writer.add_tensor(name, weight.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16)
            else:
                writer.add_tensor(name, weight.numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


class StaticCache(nn.Module):
    """The cache is buffers of a fixed size, which each call writes to."""

    def __init__(self, llama: Llama, room: int) -> None:
        super().__init__()
        self.llama, self.room = llama, room
        for index, tensor in enumerate(llama.empty_cache(room)):
            self.register_buffer(f"cache{index}", tensor)

    def forward(self, ids: Tensor, positions: Tensor) -> Tensor:
        def extend(layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
            keys, values = getattr(self, f"cache{2 * layer}"), getattr(self, f"cache{2 * layer + 1}")
            return keys.index_copy_(2, positions, key), values.index_copy_(2, positions, value)

        return self.llama(ids, positions, self.room, extend)


class GrowingCache(nn.Module):
    """The cache comes as an input, and leaves a little longer."""

    def __init__(self, llama: Llama) -> None:
        super().__init__()
        self.llama = llama

    def forward(self, ids: Tensor, past: list[Tensor]) -> tuple[Tensor, ...]:
        present: list[Tensor] = []

        def extend(layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
            present.extend((torch.cat((past[2 * layer], key), 2), torch.cat((past[2 * layer + 1], value), 2)))
            return present[-2], present[-1]

        start, end = past[0].shape[2], past[0].shape[2] + ids.shape[1]
        return self.llama(ids, torch.arange(start, end, device=ids.device), end, extend), *present
