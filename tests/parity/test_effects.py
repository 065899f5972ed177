"""All that a call does is compared: state that either side changes, and inputs that either side writes."""

from __future__ import annotations

import pytest
import torch
from parity_models import Function
from torch import nn


class Tally(nn.Module):
    def __init__(self, step: float = 1.0):
        super().__init__()
        self.step = step
        self.register_buffer("total", torch.zeros(9))

    def forward(self, x):
        self.total.add_(x * self.step)
        return x.flip(0)


class Renamed(nn.Module):
    def __init__(self, step: float):
        super().__init__()
        self.inner = Tally(step)

    def forward(self, x):
        return self.inner(x)


class Stateless(nn.Module):
    def forward(self, x):
        return x.flip(0)


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    ("other", "exit", "rule"),
    [
        (Tally(0.5), 1, "beyond rounding"),
        (Stateless(), 1, "lost state"),
        (Renamed(1.0), 0, "equal"),
        (Renamed(2.0), 1, "beyond rounding"),
    ],
    ids=["changed otherwise", "absent", "under another name", "wrong under another name"],
)
def test_state_that_no_output_shows(lockstep, save_model, other, exit, rule, swapped):
    paths = [save_model(Tally(), form="script", name="a.pt"), save_model(other, form="script", name="b.pt")]
    report = lockstep.report("verify", *(paths[::-1] if swapped else paths), "--input", "f32[9]", exit=exit)
    assert report["rule"] == rule


def writes(x):
    return x.mul_(2).sum(0)


def copies(x):
    return x.mul(2).sum(0)


@pytest.mark.parametrize(("reference", "other"), [(writes, copies), (copies, writes)])
def test_an_input_that_only_one_side_writes(compare, reference, other):
    report = compare(reference, other, torch.randn(4, 9), exit=1)
    assert [written["verdict"] for written in report["written_inputs"]] == ["mismatch"]
    assert report["outputs"][0]["verdict"] != "mismatch"


def test_an_input_that_both_sides_write(lockstep, save_model):
    report = lockstep.report("verify", save_model(Function(writes), torch.randn(4, 9)))
    assert [written["verdict"] for written in report["written_inputs"]] == ["exact"]
