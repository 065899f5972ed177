"""A classifier with fractional max pooling, traced twice: with its pooling regions fixed, and drawing them anew."""

import sys
from pathlib import Path

import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self, samples: torch.Tensor | None) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.pool = nn.FractionalMaxPool2d(3, output_ratio=0.7, _random_samples=samples)
        self.mix = nn.Conv2d(8, 16, 3)
        self.head = nn.Linear(16, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = self.mix(self.pool(self.stem(image).tanh())).relu()
        return self.head(features.mean((2, 3)))


def save(folder: Path) -> dict[str, list[str]]:
    """Writes the models, and gives the arguments that convert each."""
    torch.manual_seed(0)
    image = torch.randn(2, 3, 32, 32)
    torch.jit.trace(Classifier(torch.rand(2, 8, 2)).eval(), image).save(folder / "fractional_fixed.pt")
    torch.jit.trace(Classifier(None).eval(), image, check_trace=False).save(folder / "fractional_random.pt")
    # Fixed samples are one for each batch entry, so they fix the batch too.
    return {
        "fractional_fixed.pt": ["--input", "f32[2,3,32,32]"],
        "fractional_random.pt": ["--input", "f32[batch=2,3,32,32]"],
    }


if __name__ == "__main__":
    print(*save(Path(sys.argv[1])), sep="\n")
