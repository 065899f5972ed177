"""Rounding is judged element by element, by a yardstick that comes from the reference alone."""

from __future__ import annotations

import copy

import pytest
import torch
from parity_models import Function
from torch import nn


@pytest.mark.parametrize("large", [1.0, 1e9])
def test_a_small_value_is_not_excused_by_large_ones(compare, large):
    def beside(gain):
        return lambda x: torch.cat([x[:3] * (gain * large * 1e-9), x[3:] * large])

    compare(beside(1.0), beside(1.01), torch.randn(500), exit=1)


def test_the_logarithm_of_a_sum_near_zero_fails_no_sound_model(compare):
    weight = torch.randn(64, 4000)

    def in_halves(x):
        return (x[:, :32] @ weight[:32] + x[:, 32:] @ weight[32:]).abs().log()

    assert compare(lambda x: (x @ weight).abs().log(), in_halves, torch.randn(8, 64), exit=0)["verdict"] == "rounding"


@pytest.mark.parametrize(
    "function",
    [lambda x: x.cumsum(0), lambda x: (x.view(4, -1) + 3).sum(1), lambda x: (x * 8).sigmoid()],
    ids=["a long scan", "a long sum", "a tail"],
)
def test_a_kernel_need_not_be_as_exact_as_pytorchs(compare, function):
    compare(function, function, torch.randn(100_000), "--engine", "onnxruntime", form="onnx", exit=0)


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_a_lossy_file_does_not_vouch_for_itself(lockstep, save_model, engine):
    x = torch.randn(300)
    save_model(Function(lambda x: x.sin()), x, form="onnx", name="a.onnx")
    save_model(Function(lambda x: ((x + 3000) - 3000).sin()), x, form="onnx", name="b.onnx")
    lockstep("verify", "a.onnx", "b.onnx", "--engine", engine, exit=1)


def test_a_fault_of_a_few_roundings_is_caught_and_located(compare):
    net = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(64, 64, bias=False), nn.Tanh())))
    twin = copy.deepcopy(net)
    twin[4].weight.data *= 1 + 1.2e-6
    report = compare(net, twin, torch.randn(16, 64), exit=1)
    assert report["outputs"][0]["float64"]["ratio"] < 6
    assert report["first_divergence"]["module"] == "4"


def test_either_of_pytorchs_own_answers_at_infinity_is_sound(lockstep, save_model):
    lockstep("verify", save_model(nn.GELU(), torch.randn(8, 32)), "--edge-values")


def test_the_tail_of_the_float64_run_is_no_fault(lockstep, save_model):
    lockstep("verify", save_model(Function(lambda x: nn.functional.gelu(x * 8)), torch.randn(2000)))


def test_a_narrower_port_is_a_mismatch_that_names_the_budgets(lockstep, save_model):
    net, x = nn.Linear(8, 8), torch.randn(4, 8)
    paths = save_model(net, x, name="a.pt"), save_model(copy.deepcopy(net).half(), x.half(), name="b.pt")
    assert "--min-cosine" in lockstep.report("verify", *paths, exit=1)["summary"]
    assert lockstep.report("verify", *paths, "--min-sqnr", 50)["rule"] == "within the budget"
    assert lockstep.report("verify", *paths, "--min-sqnr", 90, exit=1)["rule"] == "budget missed"


def test_complex_values_may_come_as_pairs(compare):
    compare(torch.fft.fft, lambda x: torch.view_as_real(torch.fft.fft(x)), torch.randn(16), exit=0)
    compare(torch.fft.fft, lambda x: torch.view_as_real(torch.fft.fft(x)).flip(-1), torch.randn(16), exit=1)


def test_a_step_passes_on_the_rounding_before_it(compare):
    def wrapped(y):
        return y.remainder(50.0) - 0.25

    compare(lambda x: wrapped((x + 300) - 290), lambda x: wrapped((x / 3 * 3 + 200) - 190), torch.randn(300), exit=0)


def test_a_transform_of_integers_has_a_float64_run(lockstep, save_model):
    model = save_model(Function(lambda n: torch.fft.fft(n).real * 1), torch.ones(200, 5, dtype=torch.int32))
    assert lockstep.report("verify", model, "--input", "i32[200,5]:-3..4")["outputs"][0]["float64"]["reference_rms"] > 0


def test_what_is_left_of_cancelling_terms_in_float64_is_no_fault(lockstep, save_model):
    def stretched(x):
        # The output that never changes brings on a trial of small whole numbers.
        return nn.functional.interpolate(x, size=[6, 130], mode="bilinear"), x.isnan()

    model = save_model(Function(stretched), torch.ones(2, 6, 4, 4, dtype=torch.float64))
    assert any("ties" in trial["values"] for trial in lockstep.report("verify", model)["trials"])


def test_a_saturated_tanh_has_been_rounded(compare):
    def written_out(x):
        x = x - 5
        return 0.5 * x * (1 + torch.tanh(0.7978845608028654 * (x + 0.044715 * x**3)))

    def by_sigmoid(x):
        x = x - 5
        return x * torch.sigmoid(2 * 0.7978845608028654 * (x + 0.044715 * x**3))

    compare(written_out, by_sigmoid, torch.randn(300), exit=0)
