"""Layers whose gradients are more than those of the ops that compute their values, or pass through loops."""

import pytest
import torch
import torch.nn.functional as F
from support.own_rule import assert_same_gradients
from torch import nn


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


IDS = torch.tensor([0, 2, 2, 1, 2])
CASES = {
    "lstm_over_two_chunks": (nn.LSTM(3, 4, bidirectional=True).double(), "f64[seq=34,2,3]", (34, 2, 3), 1),
    "gru": (nn.GRU(3, 4).double(), "f64[seq=3,2,3]", (3, 2, 3), 2),
    "embedding": (Function(lambda x: F.embedding(IDS, x, 1, scale_grad_by_freq=True)), "f64[4,3]", (4, 3), 1),
    "embedding_renorm": (Function(lambda x: F.embedding(IDS, x * 2, max_norm=1.0)), "f64[4,3]", (4, 3), 1),
    "group_statistics": (
        Function(lambda x: torch.native_group_norm(x, None, None, 2, 4, 3, 2, 1e-5)),
        "f64[2,4,3]",
        (2, 4, 3),
        1,
    ),
    "ctc_loss": (Function(lambda x: F.ctc_loss(x, IDS[1:].view(2, 2), (6, 4), (2, 1))), "f64[6,2,3]", (6, 2, 3), 1),
}


@pytest.mark.parametrize("name", CASES)
def test_gradients_match(name, lockstep, save_model):
    module, spec, shape, order = CASES[name]
    x = torch.randn(shape, dtype=torch.float64)
    assert_same_gradients(lockstep, save_model(module, x), module, x, order, "--input", spec)
