"""The ops and models that `bench.gpu` times. Weights and inputs are random, and on the card."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F


class Call(torch.nn.Module):
    def __init__(self, function: Callable[..., Any], owner: torch.nn.Module | None = None) -> None:
        super().__init__()
        self.function = function
        self.owner = owner

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs) if self.owner is None else self.function(self.owner, *inputs)


@dataclass(frozen=True)
class Op:
    name: str
    function: Callable[..., Any]
    shapes: Sequence[Sequence[int]]
    dtype: torch.dtype = torch.float32
    is_memory_bound: bool = True

    def inputs(self) -> list[torch.Tensor]:
        """A tensor of another shape than the first holds samples from 0 to 1."""
        draws = (torch.randn if shape == self.shapes[0] else torch.rand for shape in self.shapes)
        return [draw(shape, device="cuda", dtype=self.dtype) for draw, shape in zip(draws, self.shapes, strict=True)]


def fractional(rank: int, kernel: int, size: int) -> Callable[..., Any]:
    pool = F.fractional_max_pool2d if rank == 2 else F.fractional_max_pool3d
    return lambda x, samples: pool(x, kernel, output_size=size, return_indices=True, _random_samples=samples)


def attention(shape: Sequence[int], causal: bool) -> Op:
    name = f"attention in float16, {'x'.join(map(str, shape))}{', causal' * causal}"
    return Op(
        name,
        partial(F.scaled_dot_product_attention, is_causal=causal),
        [shape] * 3,
        torch.float16,
        is_memory_bound=False,
    )


OPS = [
    Op("fractional pooling, 64x64x224², kernel 3, to 158²", fractional(2, 3, 158), [(64, 64, 224, 224), (64, 64, 2)]),
    Op("fractional pooling, 16x32x64³, kernel 2, to 45³", fractional(3, 2, 45), [(16, 32, 64, 64, 64), (16, 32, 3)]),
    Op("`max_pool2d`, 64x64x224², 3, stride 2", lambda x: F.max_pool2d(x, 3, 2, 1), [(64, 64, 224, 224)]),
    Op("`avg_pool3d`, 16x32x64³, 3, stride 2", lambda x: F.avg_pool3d(x, 3, 2, 1), [(16, 32, 64, 64, 64)]),
    Op("`logcumsumexp`, 8192², last axis", lambda x: x.logcumsumexp(1), [(8192, 8192)]),
    Op("`logcumsumexp`, 8192², first axis", lambda x: x.logcumsumexp(0), [(8192, 8192)]),
    Op("`logcumsumexp`, 2²⁶ flat", lambda x: x.logcumsumexp(0), [(1 << 26,)]),
    Op("`sum`, 16384², last axis", lambda x: x.sum(1), [(16384, 16384)]),
    Op("`sum`, 16384², first axis", lambda x: x.sum(0), [(16384, 16384)]),
    Op("`tanh(x) * y + x`, 8192²", lambda x, y: x.tanh() * y + x, [(8192, 8192)] * 2),
    Op("`silu(x) * y` in float16, 8192²", lambda x, y: F.silu(x) * y, [(8192, 8192)] * 2, torch.float16),
    Op("`layer_norm` in float16, 65536x768", lambda x: F.layer_norm(x, [768]), [(65536, 768)], torch.float16),
    Op("`topk`, 50 of 64x128256", lambda x: x.topk(50).values, [(64, 128256)]),
    Op("`cummax`, 4x2²⁰", lambda x: tuple(x.cummax(1)), [(4, 1 << 20)]),
    # Batch, heads, tokens and depth.
    attention((32, 12, 512, 64), causal=False),
    attention((2, 32, 2048, 64), causal=True),
    attention((4, 32, 2048, 128), causal=True),
]


@dataclass(frozen=True)
class Model:
    name: str
    batch: int
    dtype: torch.dtype = torch.float16
    compiles: bool = True
    """Whether `torch.compile` is among its peers."""

    def __str__(self) -> str:
        return f"{self.name}, {str(self.dtype).removeprefix('torch.')}, batch {self.batch}"

    def make(self) -> tuple[torch.nn.Module, torch.Tensor]:
        torch.manual_seed(0)
        with torch.device("cuda"):
            module, x = TEXT[self.name](self.batch) if self.name in TEXT else vision(self.name, self.batch)
        return module.eval().to(self.dtype), x.to(self.dtype) if x.is_floating_point() else x


def vision(name: str, batch: int) -> tuple[torch.nn.Module, torch.Tensor]:
    import timm

    # Where these start at or near zero, a fault in a block would not show in the output.
    options: dict[str, Any] = {"resnet50": {"zero_init_last": False}, "convnext_tiny": {"ls_init_value": 0.5}}
    module = timm.create_model(name, **options.get(name, {}))
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    module.train()(torch.randn(8, 3, 224, 224))
    return module, torch.randn(batch, 3, 224, 224)


def hidden_states(owner: torch.nn.Module, ids: torch.Tensor) -> Any:
    return owner(input_ids=ids, use_cache=False).last_hidden_state


def bert(batch: int) -> tuple[torch.nn.Module, torch.Tensor]:
    import transformers

    module = transformers.AutoModel.from_config(transformers.AutoConfig.for_model("bert"))
    return Call(hidden_states, module), torch.randint(30000, (batch, 128))


def llama(batch: int, masked: bool) -> tuple[torch.nn.Module, torch.Tensor]:
    """Once captured, the stock model spells out its causal mask. Without one, attention is told that it is causal."""
    import transformers

    transformers.AttentionInterface.register("unmasked", transformers.AttentionInterface()["sdpa"])
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 8, "num_key_value_heads": 8}
    config = transformers.AutoConfig.for_model("llama", **sizes)
    module = transformers.AutoModel.from_config(config, attn_implementation="sdpa" if masked else "unmasked")
    return Call(hidden_states, module), torch.randint(30000, (batch, 2048))


TEXT: dict[str, Callable[[int], tuple[torch.nn.Module, torch.Tensor]]] = {
    "bert_base": bert,
    "llama": partial(llama, masked=True),
    "llama_without_mask": partial(llama, masked=False),
}
MODELS = [
    Model("resnet50", 64),
    Model("convnext_tiny", 64),
    Model("vit_base_patch16_224", 64),
    Model("bert_base", 32),
    Model("llama", 2),
    Model("llama_without_mask", 2),
    Model("mobilenetv3_large_100", 64),
    *(
        Model(name, batch, dtype, compiles=False)
        for name in ("resnet50", "mobilenetv3_large_100", "bert_base")
        for dtype, batch in ((torch.float16, 1), (torch.float32, 1), (torch.float32, 32))
    ),
]
