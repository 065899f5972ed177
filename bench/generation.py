"""Converts families of transformers and timm from their saved folders, and prints a Markdown table.

A model that generates must then give the tokens that transformers does, for a padded batch, with beams too, and
for one row alone. The weights are small and random, so nothing is downloaded unless --pretrained asks for trained
models instead.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import transformers

import lockstep
from bench.checklist import Row, checklist_parser, run_checklist

NEW_TOKENS = 64
BEAMS = {"num_beams": 3, "max_new_tokens": 16}
TOKENS = {"vocab_size": 300, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
# Large weights make each token depend on those before it.
SMALL = {**TOKENS, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.3}
DENSE = {**SMALL, "intermediate_size": 64}
GROUPED = {**DENSE, "num_key_value_heads": 2, "head_dim": 8}
MIXED = {**GROUPED, "sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]}
STATES = {**GROUPED, "mamba_d_state": 8, "mamba_n_heads": 8, "mamba_d_head": 8, "mamba_chunk_size": 8}
DELTA = {**GROUPED, "layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 8,
         "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 4}  # fmt: skip
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
SEQ2SEQ = {**TOKENS, "d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_attention_heads": 4,
           "decoder_attention_heads": 4, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "init_std": 0.3,
           "decoder_start_token_id": 1, "tie_word_embeddings": False}  # fmt: skip
T5 = {**TOKENS, "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0,
      "initializer_factor": 3.0}  # fmt: skip
IMAGES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64,
          "image_size": 32, "patch_size": 8}  # fmt: skip
SOUNDS = {**DENSE, "conv_dim": [16] * 7, "num_conv_pos_embedding_groups": 4, "initializer_range": 0.05}

FAMILIES: dict[str, dict[str, dict[str, Any]]] = {
    "AutoModelForCausalLM": {
        "biogpt": DENSE,
        "bloom": SMALL,
        "codegen": {**SMALL, "rotary_dim": 4},
        "cohere2": MIXED,
        "deepseek_v3": {**DENSE, "num_key_value_heads": 4, "q_lora_rank": 16, "kv_lora_rank": 16, "v_head_dim": 8,
                        "qk_rope_head_dim": 4, "qk_nope_head_dim": 8},
        "falcon": SMALL,
        "falcon_h1": {**STATES, "mamba_d_ssm": 64},
        "gemma": GROUPED,
        "gemma2": MIXED,
        "gemma3_text": MIXED,
        "glm4": GROUPED,
        "gpt2": SMALL,
        "gpt_bigcode": SMALL,
        "gpt_neo": {**SMALL, "attention_types": [[["global", "local"], 1]], "window_size": 12},
        "gpt_neox": DENSE,
        "gpt_oss": {**MIXED, **EXPERTS},
        "gptj": {**SMALL, "rotary_dim": 4},
        "granite": GROUPED,
        "jamba": {**STATES, "num_experts": 4, "attn_layer_period": 2, "attn_layer_offset": 1},
        "lfm2": {**GROUPED, "layer_types": ["conv", "full_attention"]},
        "llama": GROUPED,
        "mamba": {**SMALL, "state_size": 8},
        "mistral": {**GROUPED, "sliding_window": 12},
        "mixtral": {**GROUPED, **EXPERTS},
        "mpt": SMALL,
        "olmo2": GROUPED,
        "opt": {**SMALL, "ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.3},
        "phi": DENSE,
        "phi3": GROUPED,
        "qwen2": GROUPED,
        "qwen3": GROUPED,
        "qwen3_5_text": DELTA,
        "qwen3_moe": {**GROUPED, **EXPERTS, "moe_intermediate_size": 16},
        "stablelm": GROUPED,
        "starcoder2": GROUPED,
    },
    "AutoModelForSeq2SeqLM": {"bart": SEQ2SEQ, "marian": SEQ2SEQ, "pegasus": SEQ2SEQ, "t5": T5},
    "AutoModelForSpeechSeq2Seq": {
        "whisper": {**SEQ2SEQ, "num_mel_bins": 8, "max_source_positions": 20, "begin_suppress_tokens": [2]},
    },
    "AutoModel": {
        "bert": DENSE,
        "clip": {"text_config": DENSE, "vision_config": IMAGES},
        "deberta-v2": DENSE,
        "modernbert": {**DENSE, "local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
        "roberta": DENSE,
        "vit": IMAGES,
    },
    "AutoModelForImageClassification": {"resnet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}},
    "AutoModelForCTC": {"wav2vec2": SOUNDS},
}  # fmt: skip
TIMM = ["test_convnext", "test_efficientnet", "test_vit"]

PROMPTS = ["The history of the printing press begins", "A short story about a lighthouse keeper and her cat:"]
PRETRAINED = {
    "distilbert/distilgpt2": PROMPTS,
    "HuggingFaceTB/SmolLM2-135M-Instruct": PROMPTS,
    "google-t5/t5-small": [f"translate English to German: {prompt}" for prompt in PROMPTS],
    "openai/whisper-tiny": [],
    "sentence-transformers/all-MiniLM-L6-v2": [],
    "timm/resnet18.a1_in1k": [],
}


def save_random(auto: str, family: str, sizes: dict[str, Any], folder: Path) -> str:
    config = transformers.AutoConfig.for_model(family, **sizes)
    getattr(transformers, auto).from_config(config).save_pretrained(folder)
    return str(folder)


def save_timm(name: str, folder: Path) -> str:
    timm.models.save_for_hf(timm.create_model(name), folder, safe_serialization=True)
    return str(folder)


def sources(pretrained: bool) -> Iterator[tuple[str, Callable[[Path], str]]]:
    if pretrained:
        yield from ((name, partial(lambda name, _: f"hf:{name}", name)) for name in PRETRAINED)
        return
    for auto, families in FAMILIES.items():
        yield from ((family, partial(save_random, auto, family, sizes)) for family, sizes in families.items())
    yield from ((f"timm {name}", partial(save_timm, name)) for name in TIMM)


def prompts_for(name: str, net: Any) -> dict[str, Any]:
    if net.main_input_name == "input_features":
        shape = (2, net.config.num_mel_bins, 2 * net.config.max_source_positions)
        return {"input_features": torch.randn(shape).cumsum(2).sin().to(net.dtype)}
    if name in PRETRAINED:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return dict(tokenizer(PRETRAINED[name], padding=True, return_tensors="pt"))
    ids = torch.randint(3, net.config.vocab_size, (2, 9))
    ids[0, :4] = 0
    return {"input_ids": ids, "attention_mask": ids.ne(0).long()}


def compare_tokens(name: str, source: str, model: lockstep.Model, dtype: str | None) -> tuple[bool, str]:
    config = transformers.AutoConfig.from_pretrained(source := source.removeprefix("hf:"))
    net = getattr(transformers, config.architectures[0]).from_pretrained(source, dtype=dtype and torch.float32)
    batch = prompts_for(name, net)
    row = {key: value[1:] for key, value in batch.items()}
    # The batch stops where the model does, and the row alone goes on to the end.
    for prompts, asked in ((batch, {}), (batch, BEAMS), (row, {"min_new_tokens": NEW_TOKENS})):
        settings = {"max_new_tokens": NEW_TOKENS, **asked}
        want, got = net.generate(**prompts, **settings, do_sample=False), model.generate(**prompts, **settings)
        if want.tolist() != got.tolist():
            common = min(want.shape[1], got.shape[1])
            return (
                False,
                f"{asked}: differ from position {want[:, :common].eq(got[:, :common]).all(0).cumprod(0).sum()}",
            )
    return True, f"same, {len(want.unique())} distinct"


def check(arguments: argparse.Namespace, name: str, save: Callable[[Path], str], scratch: Path) -> Row:
    source, started = save(scratch / "model"), time.perf_counter()
    path = Path(arguments.keep or scratch, f"{Path(name).name}.lks")
    try:
        verdict = lockstep.convert(source, path, dtype=arguments.dtype).verdict
        seconds, model = time.perf_counter() - started, lockstep.load(path)
        generates = "logits_to_keep" in model.inputs
        passed, tokens = compare_tokens(name, source, model, arguments.dtype) if generates else (True, "-")
    except lockstep.LockstepError as error:
        print(error, file=sys.stderr)
        passed, verdict, tokens, seconds = False, type(error).__name__, "-", time.perf_counter() - started
    return passed, [str(verdict), tokens, f"{seconds:.0f}"]


def main() -> int:
    parser = checklist_parser(__doc__, "download six trained models instead")
    parser.add_argument("--dtype", choices=["f32"], help="load both sides in this dtype, and not as they were saved")
    arguments = parser.parse_args()
    return run_checklist(arguments, ["Verdict", "Tokens", "Seconds"], sources(arguments.pretrained), check)


if __name__ == "__main__":
    sys.exit(main())
