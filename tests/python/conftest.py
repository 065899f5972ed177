"""Fixtures for the tests of the Python package."""

import pytest
import torch


@pytest.fixture
def seeded():
    torch.manual_seed(0)
