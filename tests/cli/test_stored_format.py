"""A .lks file of each format, which every later version must still run. Never write one again: add another."""

import torch
from safetensors.torch import load_file
from torch import nn


class Source(nn.Module):
    """What data/format1.lks came from, scripted and converted with --input 'f32[batch=2,2,length=8]'.

    It has weights, state, a random draw, a branch and a loop on data, and a size that depends on data.
    """

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv1d(2, 4, 3, padding=1), nn.LayerNorm(4), nn.Linear(4, 3)
        self.register_buffer("calls", torch.zeros(1, dtype=torch.int64))
        for weight in self.parameters():
            weight.data = torch.arange(float(weight.numel())).cos().reshape(weight.shape)

    def forward(self, x):
        self.calls += 1
        y = nn.functional.max_pool1d(self.conv(x), 2).transpose(1, 2)
        y = self.head(self.norm(y + torch.rand_like(y))).logcumsumexp(1)
        if bool(x.sum() < 0):
            y = -y
        while bool(y.abs().max() > 0.1):
            y = y / 2
        return y.softmax(-1), x[x > 0] * self.calls


def test_a_file_of_format_1_still_gives_pytorchs_answers(lockstep, root):
    source, state = Source(), []
    for x in (torch.arange(36.0).sin().reshape(3, 2, 6) + 0.5, torch.arange(20.0).sin().reshape(1, 2, 10) - 0.5):
        torch.manual_seed(7)
        outputs = lockstep.run(root / "tests/cli/data/format1.lks", [x], "--seed", 7, *state, "--state-out", "state")
        torch.testing.assert_close(tuple(outputs.values()), source(x))
        state = ["--state", "state"]


class Writer(nn.Module):
    """What data/format2.lks came from, scripted and converted with --input 'f32[batch=2]' --input 'f32[batch,3]'."""

    def __init__(self):
        super().__init__()
        self.register_buffer("step", torch.zeros(1))

    def forward(self, new, cache):
        self.step += 1
        cache[:, 1] = new * self.step
        return cache.sum(1)


def test_a_file_of_format_2_still_writes_its_input(lockstep, root):
    new, cache = torch.tensor([1.0, 2.0, 3.0]), torch.ones(3, 3)
    outputs = lockstep.run(root / "tests/cli/data/format2.lks", [new, cache], "--state-out", "state")
    assert torch.equal(outputs["0"], Writer()(new, cache))
    assert torch.equal(load_file(lockstep.folder / "out.st")["written.cache"], cache)
    assert load_file(lockstep.folder / "state")["step"].tolist() == [1]
