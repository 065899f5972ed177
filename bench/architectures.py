"""Converts and verifies architectures from across timm and transformers, and prints a Markdown table.

The weights are random, so nothing is downloaded unless --pretrained asks for Whisper and DETR instead. Each model is
converted once with a dynamic batch (and length), and verified at several sizes.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import transformers

from bench.checklist import Row, checklist_parser, run_checklist

# The smallest member of each family, with the side of its images.
TIMM = {
    "coatnet_nano_rw_224": 224, "convnextv2_atto": 64, "cs3darknet_focus_s": 64, "deit_tiny_distilled_patch16_224": 224,
    "dla34": 64, "edgenext_xx_small": 64, "efficientformerv2_s0": 224, "efficientvit_b0": 64, "fastvit_t8": 64,
    "ghostnetv2_100": 64, "hrnet_w18_small": 64, "levit_128s": 224, "maxvit_pico_rw_256": 256, "mobilevit_xxs": 64,
    "nf_regnet_b0": 64, "poolformer_s12": 64, "pvt_v2_b0": 64, "resnest14d": 64, "tf_efficientnet_b0": 64,
    "xcit_nano_12_p16_224": 64,
}  # fmt: skip
SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128}
DECODER = {**SMALL, "num_key_value_heads": 2, "head_dim": 16, "pad_token_id": 0}
SEQ2SEQ = {"d_model": 64, "encoder_layers": 2, "decoder_layers": 2, "encoder_attention_heads": 4,
           "decoder_attention_heads": 4, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128}  # fmt: skip
TEXT: dict[str, dict[str, Any]] = {
    "albert": SMALL,
    "bloom": {"hidden_size": 64, "n_layer": 2, "n_head": 4},
    "convbert": {**SMALL, "embedding_size": 64},
    "deberta-v2": {**SMALL, "relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
    "gemma2": DECODER,
    "gpt_neox": SMALL,
    "modernbert": {**SMALL, "pad_token_id": 0},
    "mpnet": SMALL,
    "opt": {**SMALL, "ffn_dim": 128, "word_embed_proj_dim": 64},
    "phi": SMALL,
    "qwen3": DECODER,
    "bart": SEQ2SEQ,
    "t5": {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4},
}
VISION: dict[str, dict[str, Any]] = {
    "beit": {**SMALL, "use_relative_position_bias": True},
    "clip_vision_model": SMALL,
    "dinov2": SMALL,
    "segformer": {},
    "swinv2": {"embed_dim": 24, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4},
}
SPEECH = {"wav2vec2": {**SMALL, "conv_dim": [32] * 7}, "wavlm": {**SMALL, "conv_dim": [32] * 7}}
VOCABULARY = 500


@dataclass(frozen=True)
class Subject:
    module: torch.nn.Module
    example: Sequence[torch.Tensor]
    specs: Sequence[str]


class Adapter(torch.nn.Module):
    """Calls a transformers model by keyword, and keeps the named outputs."""

    def __init__(self, net: torch.nn.Module, keywords: Sequence[str], outputs: Sequence[str], **fixed: Any) -> None:
        super().__init__()
        self.net, self.keywords, self.outputs, self.fixed = net, keywords, outputs, fixed

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.net(**dict(zip(self.keywords, inputs, strict=True)), **self.fixed)
        return tuple(result[name] for name in self.outputs)


def enlivened(subject: Subject) -> Subject:
    """A fresh model has constant parameters and unit statistics, behind which faults can hide."""
    with torch.no_grad():
        for parameter in subject.module.parameters():
            if parameter.min() == parameter.max():
                parameter.add_(torch.randn_like(parameter) * 0.05)
        subject.module.eval()
        for part in subject.module.modules():
            if isinstance(part, torch.nn.modules.batchnorm._BatchNorm):
                part.train().momentum = 0.9
        subject.module(*(torch.cat([x, x.flip(-1)] * 2) for x in subject.example))
    return subject


def on_images(module: torch.nn.Module, side: int) -> Subject:
    return Subject(module, [torch.randn(2, 3, side, side)], [f"f32[batch=2,3,{side},{side}]"])


def from_timm(name: str) -> Subject:
    return enlivened(on_images(timm.create_model(name), TIMM[name]))


def from_transformers(name: str) -> Subject:
    def build(keywords: Sequence[str], **settings: Any) -> Adapter:
        config = transformers.AutoConfig.for_model(name, **settings)
        return Adapter(transformers.AutoModel.from_config(config), keywords, ["last_hidden_state"])

    if name in VISION:
        return enlivened(on_images(build(["pixel_values"], image_size=64, **VISION[name]), 64))
    if name in SPEECH:
        return enlivened(
            Subject(build(["input_values"], **SPEECH[name]), [torch.randn(2, 4000)], ["f32[batch=2,time=4000]"])
        )
    ids = torch.randint(3, VOCABULARY, (2, 16))
    mask = torch.ones_like(ids)
    mask[-1, -3:] = 0
    example, specs = [ids, mask], [f"i64[batch=2,seq=16]:3..{VOCABULARY}", "i64[batch=2,seq=16]"]
    keywords = ["input_ids", "attention_mask"]
    if name in ("bart", "t5"):
        example.append(ids[:, :5].clone())
        specs.append(f"i64[batch=2,target=5]:3..{VOCABULARY}")
        keywords.append("decoder_input_ids")
    return enlivened(Subject(build(keywords, vocab_size=VOCABULARY, use_cache=False, **TEXT[name]), example, specs))


def whisper() -> Subject:
    net = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    module = Adapter(
        net, ["input_features", "decoder_input_ids"], ["encoder_last_hidden_state", "logits"], use_cache=False
    )
    example = [torch.randn(1, 80, 3000), torch.randint(50000, (1, 4))]
    return Subject(module, example, ["f32[1,80,3000]", "i64[1,seq=4]:0..50000"])


def detr() -> Subject:
    net = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    module = Adapter(net, ["pixel_values"], ["logits", "pred_boxes"])
    return Subject(module, [torch.randn(1, 3, 192, 256)], ["f32[1,3,height=192,width=256]"])


def subjects(pretrained: bool) -> Iterator[tuple[str, Callable[[], Subject]]]:
    if pretrained:
        yield from {"openai/whisper-tiny": whisper, "facebook/detr-resnet-50": detr}.items()
        return
    yield from ((name, partial(from_timm, name)) for name in TIMM)
    yield from ((name, partial(from_transformers, name)) for name in (*TEXT, *VISION, *SPEECH))


def save(subject: Subject, stem: Path) -> Path:
    """As a trace, or as an export archive where PyTorch cannot save a trace."""
    module, example = subject.module.eval(), tuple(subject.example)
    try:
        with torch.no_grad():
            torch.jit.trace(module, example, check_trace=False, strict=False).save(stem.with_suffix(".pt"))
        return stem.with_suffix(".pt")
    except RuntimeError:
        shapes = torch.export.ShapesCollection()
        for tensor, spec in zip(example, subject.specs, strict=True):
            shapes[tensor] = {axis: torch.export.Dim.AUTO for axis, size in enumerate(spec.split(",")) if "=" in size}
        torch.export.save(torch.export.export(module, example, dynamic_shapes=shapes), stem.with_suffix(".pt2"))
        return stem.with_suffix(".pt2")


def verify(program: str, subject: Subject, path: Path) -> tuple[bool, str]:
    """Whether it passed, and the verdict or else the error."""
    options = [word for spec in subject.specs for word in ("--input", spec)]
    command = [program, "verify", str(path), *options, "--json", "-"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    verdict = json.loads(done.stdout).get("verdict") if done.stdout else None
    return done.returncode == 0, verdict or " ".join(done.stderr.split())


def check(arguments: argparse.Namespace, name: str, build: Callable[[], Subject], scratch: Path) -> Row:
    subject = build()
    path = save(subject, Path(arguments.keep or scratch, Path(name).name))
    passed, verdict = verify(arguments.lockstep, subject, path)
    return passed, [path.suffix, verdict]


def main() -> int:
    parser = checklist_parser(__doc__, "download and verify Whisper and DETR instead")
    parser.add_argument("--lockstep", default="build/bin/lockstep", help="the program")
    arguments = parser.parse_args()
    return run_checklist(arguments, ["Form", "Verdict"], subjects(arguments.pretrained), check)


if __name__ == "__main__":
    sys.exit(main())
