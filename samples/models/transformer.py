"""A small transformer from `torch.export`, with a dynamic batch and length."""

import sys
from pathlib import Path

import torch
from torch import nn


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(100, 32)
        self.layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, activation="gelu")
        self.head = nn.Linear(32, 5)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.layer(self.embed(tokens))).log_softmax(-1)


def save(folder: Path) -> dict[str, list[str]]:
    """Writes the model, and gives the arguments that convert it."""
    torch.manual_seed(0)
    dynamic = {"tokens": {0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO}}
    program = torch.export.export(Tagger().eval(), (torch.randint(100, (2, 9)),), dynamic_shapes=dynamic)
    torch.export.save(program, folder / "transformer.pt2")
    return {"transformer.pt2": ["--input", "tokens=i64[batch=2,length=9]:0..100"]}


if __name__ == "__main__":
    print(*save(Path(sys.argv[1])), sep="\n")
