"""Saves one network in each format into the given folder, with an input and PyTorch's output for it."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn


def network() -> nn.Module:
    """Large enough that LibTorch shares its work among threads, and calls MKL."""
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.GELU(), nn.Flatten(), nn.Linear(16 * 46 * 46, 10)
    ).eval()


def save(folder: Path) -> None:
    net, example, other = network(), (torch.randn(2, 3, 48, 48),), torch.randn(5, 3, 48, 48)
    torch.jit.trace(net, example).save(folder / "net.pt")
    exported = torch.export.export(net, example, dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    torch.export.save(exported, folder / "net.pt2")
    torch.onnx.export(net, example, folder / "net.onnx", input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False)
    np.savez(folder / "call.npz", x=other.numpy(), y=net(other).detach().numpy())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Path(sys.argv[1]).mkdir(exist_ok=True)
    save(Path(sys.argv[1]))
