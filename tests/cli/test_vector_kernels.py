"""The CPU's kernels as other machines and builds would run them."""

import os

import pytest


@pytest.mark.parametrize("vectors", ["baseline", "none"])
def test_every_kernel_agrees_with_the_plain_one(lockstep, vectors):
    done = lockstep("selftest", env={**os.environ, "LOCKSTEP_CPU_VECTORS": vectors})
    assert "AVX" not in done.stdout
    assert vectors != "none" or "no vector kernels" in done.stdout


def test_an_unknown_choice_is_refused(lockstep):
    done = lockstep("selftest", exit=2, env={**os.environ, "LOCKSTEP_CPU_VECTORS": "fastest"})
    assert "best, baseline or none" in done.stderr
