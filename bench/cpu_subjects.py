"""The models and ops that bench/cpu.py times, and the files that each engine reads them from."""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

MODELS = [
    "resnet50",
    "mobilenet_v3_large",
    "efficientnet_b0",
    "convnext_tiny",
    "densenet121",
    "regnet_y_800mf",
    "vit_b_16",
    "swin_t",
    "bert_base",
    "minilm",
    "lstm",
]
MODEL_HELP = "torchvision's names, timm.NAME, bert_base, minilm, lstm or gru"
# The tokens of each, and where it departs from BERT-base.
ENCODERS: dict[str, tuple[int, dict[str, Any]]] = {
    "bert_base": (128, {}),
    "minilm": (16, {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}),
}
# SmolLM2-135M's shape, on its first token.
DECODER = "decoder_135m"
DECODER_SHAPE: dict[str, Any] = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}
# Two layers, both ways.
RECURRENT = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}
RECURRENT_STEPS, RECURRENT_SIZE = 100, 512


@dataclass(frozen=True)
class Op:
    function: Callable[..., Any]
    shapes: Sequence[Sequence[int]]


OPS = {
    "fractional pooling, 20x16x200x128, kernel 3, to 100x64": Op(
        lambda x, samples: F.fractional_max_pool2d(x, 3, output_size=(100, 64), _random_samples=samples),
        [(20, 16, 200, 128), (20, 16, 2)],
    ),
    "max_pool2d, 20x16x200x128, kernel 3, stride 2": Op(lambda x: F.max_pool2d(x, 3, 2, 1), [(20, 16, 200, 128)]),
    "avg_pool3d, 4x16x48x48x48, kernel 3, stride 2": Op(lambda x: F.avg_pool3d(x, 3, 2, 1), [(4, 16, 48, 48, 48)]),
    "logcumsumexp, 1024x8192, last axis": Op(lambda x: x.logcumsumexp(1), [(1024, 8192)]),
    "logcumsumexp, 1024x8192, first axis": Op(lambda x: x.logcumsumexp(0), [(1024, 8192)]),
    "logcumsumexp, 8388608 flat": Op(lambda x: x.logcumsumexp(0), [(1 << 23,)]),
}


class Call(torch.nn.Module):
    def __init__(self, function: Callable[..., Any], owner: torch.nn.Module | None = None) -> None:
        super().__init__()
        self.function = function
        self.owner = owner

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def build_model(name: str) -> torch.nn.Module:
    """With random weights. `name` is as `MODEL_HELP` says."""
    torch.manual_seed(0)
    if name in RECURRENT:
        layers = RECURRENT[name](RECURRENT_SIZE, RECURRENT_SIZE, num_layers=2, bidirectional=True)
        return Call(lambda x: layers(x)[0], layers).eval()
    if name in ENCODERS:
        import transformers

        bert = transformers.BertModel(transformers.BertConfig(**ENCODERS[name][1]), add_pooling_layer=False)
        return Call(lambda ids, mask: bert(input_ids=ids, attention_mask=mask).last_hidden_state, bert).eval()
    if name == DECODER:
        import transformers

        llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(**DECODER_SHAPE))
        return Call(lambda ids: llama(input_ids=ids, use_cache=False).logits, llama).eval()
    if name.startswith("timm."):
        import timm

        model = timm.create_model(name.removeprefix("timm."))
    else:
        import torchvision

        model = torchvision.models.get_model(name)

    # Fresh models have zeros and unit statistics, which an engine could skip, and under which outputs vanish.
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.min() == parameter.max():
                parameter.add_(torch.randn_like(parameter) * 0.05)
        norms = [part for part in model.eval().modules() if isinstance(part, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.train().momentum = 1.0
        if norms:
            model(*example_of(name, 2))
    return model.eval()


def example_of(name: str, batch: int) -> tuple[torch.Tensor, ...]:
    random = torch.Generator().manual_seed(batch)
    if name in OPS:
        return tuple(torch.rand(tuple(shape), generator=random) for shape in OPS[name].shapes)
    if name in RECURRENT:
        return (torch.randn(RECURRENT_STEPS, batch, RECURRENT_SIZE, generator=random),)
    if name == DECODER:
        return (torch.randint(DECODER_SHAPE["vocab_size"], (batch, 1), generator=random),)
    if name in ENCODERS:
        tokens = ENCODERS[name][0]
        mask = torch.ones(batch, tokens, dtype=torch.int64)
        mask[-1, -tokens // 16 :] = 0
        return torch.randint(30522, (batch, tokens), generator=random), mask
    return (torch.randn(batch, 3, 224, 224, generator=random),)


class Files:
    """One subject at one batch size. Each file is made when it is first asked for, and kept."""

    def __init__(self, folder: Path, program: Path, name: str, batch: int) -> None:
        self.stem = folder / f"{''.join(filter(str.isalnum, name))}_{batch}"
        self.program = program
        self.name = name
        self.example = example_of(name, batch)
        self._module: torch.nn.Module | None = None

    @property
    def module(self) -> torch.nn.Module:
        if self._module is None:
            self._module = Call(OPS[self.name].function).eval() if self.name in OPS else build_model(self.name)
        return self._module

    def inputs(self) -> Path:
        return self._made(".npz", lambda path: np.savez(path, *(tensor.numpy() for tensor in self.example)))

    def source(self, form: str) -> Path:
        """`form` is pt, pt2 or onnx. Sizes are fixed, which lets every engine do its best."""
        writers: dict[str, Callable[[Path], object]] = {
            "pt": lambda path: torch.jit.trace(self.module, self.example, check_trace=False).save(path),
            "pt2": lambda path: torch.export.save(torch.export.export(self.module, self.example), path),
            "onnx": lambda path: torch.onnx.export(self.module, self.example, path, dynamo=False),
        }
        return self._made(f".{form}", writers[form])

    def converted(self, form: str) -> Path:
        """Not verified here: the benchmark compares the engines' outputs itself."""

        def convert(path: Path) -> None:
            options = ["--inputs", self.inputs(), "-o", path, "--no-verify", "--quiet"]
            subprocess.run([self.program, "convert", self.source(form), *map(str, options)], check=True)

        return self._made(f".{form}.lks", convert)

    def _made(self, suffix: str, write: Callable[[Path], object]) -> Path:
        path = self.stem.with_name(self.stem.name + suffix)
        if not path.exists():
            partial = path.with_name(f"partial_{path.name}")
            write(partial)
            partial.rename(path)
        return path
