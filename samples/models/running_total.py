"""A scripted module with a branch on its data, and a buffer that each call changes."""

import sys
from pathlib import Path

import torch
from torch import nn


class RunningTotal(nn.Module):
    total: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, scores: torch.Tensor) -> torch.Tensor:
        if bool(scores.mean() < 0):
            scores = -scores
        self.total += scores.sum(0)
        return scores.logcumsumexp(0) + self.total


def save(folder: Path) -> dict[str, list[str]]:
    """Writes the model, and gives the arguments that convert it."""
    torch.jit.script(RunningTotal()).save(str(folder / "running_total.pt"))
    return {"running_total.pt": ["--input", "f32[steps=5,4]"]}


if __name__ == "__main__":
    print(*save(Path(sys.argv[1])), sep="\n")
