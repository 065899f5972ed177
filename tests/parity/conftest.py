from __future__ import annotations

import pytest
import torch
from parity_models import Function


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def compare(lockstep, save_model):
    """The report on one function or module against another. The first is traced, and the second saved as `form`."""

    def run(reference, other, example, *arguments, exit, form="trace"):
        def as_module(model):
            return model if isinstance(model, torch.nn.Module) else Function(model)

        first = save_model(as_module(reference), example, name="a.pt")
        second = save_model(as_module(other), example, form=form, name=f"b.{'pt' if form == 'trace' else form}")
        return lockstep.report("verify", first, second, *arguments, exit=exit)

    return run
