"""Models of transformers with a few random weights."""

import torch
import transformers

SMALL = dict(vocab_size=60, hidden_size=16, intermediate_size=32, num_attention_heads=2, initializer_range=0.5)


def made(auto, family, **sizes):
    torch.manual_seed(0)
    return getattr(transformers, auto).from_config(transformers.AutoConfig.for_model(family, **sizes)).eval()
