"""The random streams of Python, NumPy and PyTorch."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def borrowed_streams(seed: int | None = None) -> Iterator[None]:
    """Starts them all from `seed` where there is one, and puts them back as they were afterwards."""
    generators = []
    if torch := sys.modules.get("torch"):
        generators = [torch.default_generator, *torch.cuda.default_generators]
    states = [generator.get_state() for generator in generators]
    pythons, numpys = random.getstate(), np.random.get_state()
    if seed is not None:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for generator in generators:
            generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
