"""The CPU's kernels as other machines and builds would run them."""

import os

import pytest
import yaml


def with_vectors(choice):
    return {**os.environ, "LOCKSTEP_CPU_VECTORS": choice}


@pytest.mark.parametrize(("choice", "names"), [("baseline", ("SSE2", "NEON", "no vector")), ("none", ("no vector",))])
def test_the_tuned_ops_agree_with_their_plain_kernels(lockstep, root, choice, names):
    tuned = [op for table in root.glob("ops/*/cases_cpu.yaml") for op in yaml.safe_load(table.read_text())]
    assert "fused_conv" in tuned
    done = lockstep("selftest", *tuned, "attention", env=with_vectors(choice))
    assert any(name in done.stdout for name in names), done.stdout


@pytest.mark.parametrize("choice", ["avx512", "avx-vnni", "avx2"])
def test_the_quantized_ops_agree_with_their_plain_kernels(lockstep, root, choice):
    lockstep(
        "selftest", *yaml.safe_load((root / "ops/quantization/cases_cpu.yaml").read_text()), env=with_vectors(choice)
    )


def test_an_unknown_choice_is_refused(lockstep):
    assert "must be one of best" in lockstep("selftest", "add", exit=2, env=with_vectors("fastest")).stderr
