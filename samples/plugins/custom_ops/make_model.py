"""python make_model.py libtorch_twins.so model.pt: saves a model that uses both custom operators."""

import sys

import torch


def model(x: torch.Tensor) -> torch.Tensor:
    return torch.ops.samples.tanh(torch.ops.samples.axis_sum(torch.ops.samples.tanh(x), 1) * 0.5)


if __name__ == "__main__":
    torch.ops.load_library(sys.argv[1])
    torch.jit.script(model).save(sys.argv[2])
