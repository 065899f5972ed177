"""`no_grad` and `detach` decide where a gradient goes, also when they share memory with a tensor that is written."""

import pytest
import torch
from torch import Tensor, nn


class WritesUnrecorded(nn.Module):
    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        y = x * 2
        with torch.no_grad():
            y.clamp_(-1, 1)
            y[:, 0] = 3
        return y * y * w


class ViewsUnrecorded(nn.Module):
    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        y = x * w
        with torch.no_grad():
            column = y[:, :1]
        return column * y


class WritesToDetached(nn.Module):
    def forward(self, x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        original = x * 2
        y = original.detach()
        y += w
        y[1:] += x[1:] * w
        return y * y, original * original


class WritesToDetachedInALoop(nn.Module):
    def forward(self, x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        original = x * 2
        y = original.detach()
        for i in range(x.size(0)):
            if x[i, 0] > 0:
                y[i] += w * x[i]
        return y * y, original * original


@pytest.mark.parametrize("module", [WritesUnrecorded, ViewsUnrecorded, WritesToDetached, WritesToDetachedInALoop])
def test_gradients_follow_pytorch(lockstep, save_model, module):
    model = save_model(module(), form="script")
    report = lockstep.report("verify", model, "--input", "f64[n=5,3]", "--input", "f64[3]", "--grad", 2)
    assert report["verdict"] in ("exact", "close")
