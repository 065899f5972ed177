"""A perceptron in ONNX. The file states its inputs, so it needs no specs."""

import sys
from pathlib import Path

import torch
from torch import nn


def save(folder: Path) -> dict[str, list[str]]:
    """Writes the model, and gives the arguments that convert it."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 3), nn.Softmax(1)).eval()
    names = {"input_names": ["features"], "output_names": ["classes"], "dynamic_axes": {"features": {0: "batch"}}}
    torch.onnx.export(model, (torch.randn(2, 8),), folder / "perceptron.onnx", dynamo=False, **names)
    return {"perceptron.onnx": []}


if __name__ == "__main__":
    print(*save(Path(sys.argv[1])), sep="\n")
