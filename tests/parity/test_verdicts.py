"""What `verify` concludes about whole models, and what it warns of."""

from __future__ import annotations

import copy

import pytest
import torch
from parity_models import Function
from safetensors.torch import save_file
from torch import nn
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

import lockstep as ls
from lockstep._torch.observing import Observing


def rounded_otherwise(x):
    """`x`, but for its last bit."""
    return x / 1.7 * 1.7


def test_a_scalar_that_differs_by_rounding_passes(compare):
    def cancelling(x):
        return ((x + 1000) - 1000).sum()

    report = compare(cancelling, lambda x: cancelling(x / 3) * 3, torch.randn(50), exit=0)
    assert report["verdict"] == "rounding"


def test_warns_where_rounding_is_coarse_enough_to_hide_a_fault(compare):
    def coarse(x):
        return (x + 1e5) - 1e5

    report = compare(coarse, lambda x: coarse(x / 3) * 3, torch.randn(500), exit=0)
    assert "a fault of that size would pass" in report["warnings"][0]


def net_and_faintly_faulty_twin():
    net = nn.Sequential(nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32), nn.LayerNorm(32))
    twin = copy.deepcopy(net)
    twin[3].eps += 2e-7
    return net, twin, torch.randn(4, 32) * 0.5


def test_a_fault_within_the_default_tolerance_is_caught_and_located(compare):
    report = compare(*net_and_faintly_faulty_twin(), exit=1)
    assert report["outputs"][0]["share_outside"] == 0
    assert report["first_divergence"]["module"] == "3"
    compare(*net_and_faintly_faulty_twin(), "--rtol", 1.3e-6, "--atol", 1e-5, exit=0)


def test_such_a_fault_is_caught_where_the_other_engine_has_no_float64_run(compare):
    report = compare(*net_and_faintly_faulty_twin(), "--engine", "onnxruntime", form="onnx", exit=1)
    assert report["first_divergence"]["module"] == "3"


def test_coarse_rounding_within_the_tolerance_is_no_fault(compare):
    report = compare(lambda x: x * 1.1, lambda x: (x * 1.1 + 100) - 100, torch.randn(100), exit=0)
    assert report["verdict"] == "close"
    assert report["outputs"][0]["float64"]["ratio"] > 20


def test_a_near_tie_is_rounding(compare):
    def winner(x):
        return torch.stack([x, x * 1.3 / 1.3]).argmax(0)

    report = compare(lambda x: winner(x + 0), lambda x: winner(rounded_otherwise(x)), torch.randn(4000), exit=0)
    assert report["verdict"] == "rounding"
    assert "near tie" in report["summary"]
    assert "aten::argmax" in report["summary"]
    assert "moves it by up to 1" in report["summary"]


@pytest.mark.parametrize(("unseen", "verdict"), [(0, "rounding"), (7, "mismatch")])
def test_a_near_tie_proves_nothing_where_the_reference_differs_op_by_op(unseen, verdict):
    def winner(x):
        return torch.stack([x, x * 1.3 / 1.3]).argmax(0)

    def reference(x):
        is_op_by_op = any(isinstance(mode, Observing) for mode in _get_current_dispatch_mode_stack())
        return winner(x + 0) + (0 if is_op_by_op else unseen)

    report = ls.verify(
        Function(reference), Function(lambda x: winner(rounded_otherwise(x)) + 0), inputs=torch.randn(4000)
    )
    assert report.verdict == verdict


def test_no_fault_hides_behind_a_tie_that_falls_otherwise_in_float64(compare):
    def tied(scale):
        # In float32 the first comparison is always false, and in float64 always true.
        return lambda x: ((x.abs() + 1e-10 > x.abs()) * 0.05 + x) * scale

    x = torch.randn(200).sign() * (1 + torch.rand(200))
    assert compare(tied(1.0), tied(1.001), x, exit=1)["first_divergence"]["op"] == "aten::mul"


def test_rounding_still_passes_behind_such_a_tie(compare):
    def tied(x, y):
        return (x.abs() + 1e-10 > x.abs()) * 0.05 + ((y + 1000) - 1000)

    report = compare(lambda x: tied(x, x + 0), lambda x: tied(x, rounded_otherwise(x)), torch.randn(50_000), exit=0)
    assert report["verdict"] == "rounding"


class TiedBeforeALoop(nn.Module):
    """Its bias cancels against the norm's mean, so the plan, which folds the two, rounds otherwise than each op."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4).eval()
        self.conv.bias.data.fill_(1000)
        self.norm.running_mean.fill_(1000)

    def forward(self, x):
        y = self.norm(self.conv(x))
        rest = x.abs()
        while rest.max() > 1:
            rest = torch.where(rest > 0.5, rest / 2, rest)
        return y + (y > 0) + (x.abs() + 1e-10 > x.abs()), rest


def test_a_near_tie_is_rounding_where_a_loop_decides_too(lockstep, save_model):
    model = save_model(TiedBeforeALoop(), form="script")
    assert "near tie" in lockstep.report("verify", model, "--input", "f32[2,4,20000]")["summary"]


def test_a_fault_before_a_decision_is_no_near_tie(compare):
    report = compare(lambda x: x * 1.0 > 0.5, lambda x: x * 1.001 > 0.5, torch.randn(20_000), exit=1)
    assert report["first_divergence"]["op"] == "aten::mul"


def test_a_wrong_decision_on_equal_inputs_is_no_near_tie(compare):
    report = compare(lambda x: x.round() > 0, lambda x: x.round() >= 0, torch.randn(100), exit=1)
    assert report["first_divergence"]["op"] == "aten::gt"


def test_equal_values_may_be_sorted_in_any_order(lockstep, save_model):
    model = save_model(Function(lambda x: x.round().topk(40)[1]), torch.randn(3, 200))
    assert lockstep.report("verify", model)["verdict"] in ("exact", "rounding")


def test_half_precision_hides_no_fault(compare):
    net = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 32)).bfloat16()
    twin = copy.deepcopy(net)
    twin[1].approximate = "tanh"
    report = compare(net, twin, torch.randn(4, 32).bfloat16(), exit=1)
    assert report["outputs"][0]["verdict"] != "mismatch"
    assert report["widened"][0]["verdict"] == "mismatch"
    assert report["first_divergence"]["module"] == "1"


def test_a_widened_run_keeps_the_pooling_windows(lockstep, save_model):
    model = save_model(nn.FractionalMaxPool2d(3, (37, 41), return_indices=True), torch.randn(2, 8, 60, 59).bfloat16())
    report = lockstep.report("verify", model)
    assert [output["verdict"] for output in report["widened"]] == ["exact", "exact"]


def test_a_widened_run_steps_to_the_next_narrow_float(lockstep, save_model):
    model = save_model(Function(lambda x: (x.nextafter(x * 2) - x) * 256), torch.randn(64).bfloat16())
    assert lockstep.report("verify", model)["widened"][0]["verdict"] == "exact"


def test_a_widened_cast_still_copies(lockstep, save_model):
    def function(x):
        y = x * 2
        narrow = y.half()
        y.add_(1)
        return narrow

    assert lockstep.report("verify", save_model(Function(function), torch.randn(9)))["widened"][0]["verdict"] == "exact"


def test_functions_of_integers_are_widened_too(lockstep, save_model):
    model = save_model(Function(torch.special.airy_ai), torch.ones(64, dtype=torch.int64))
    output = lockstep.report("verify", model, "--input", "i64[64]:-30..3")["outputs"][0]
    assert output["float64"]["ratio"] < 1


def test_one_output_that_could_not_have_failed_makes_it_no_pass(lockstep, save_model):
    model = save_model(Function(lambda x: (x + 1, (-1 - x.abs()).log())), torch.randn(4))
    report = lockstep.report("verify", model, exit=4)
    assert [output["verdict"] for output in report["outputs"]] == ["exact", "inconclusive"]


def test_edge_values_find_what_ordinary_ones_miss(compare):
    pair = (lambda x: x.relu(), lambda x: torch.where(x > 0, x, 0.0), torch.randn(50))
    compare(*pair, exit=0)
    assert "NaN" in compare(*pair, "--edge-values", exit=1)["summary"]


def test_other_sizes_find_what_the_example_misses(compare):
    report = compare(
        lambda x: x.sum(0) / x.size(0), lambda x: x.sum(0) / 2, torch.randn(2, 40), "--input", "f32[n=2,40]", exit=1
    )
    assert [(trial["inputs"][0].partition("=")[2], trial["verdict"]) for trial in report["trials"]] == [
        ("f32[2,40]", "exact"),
        ("f32[1,40]", "mismatch"),
    ]


class Counter(nn.Module):
    def __init__(self, step: float):
        super().__init__()
        self.step = step
        self.register_buffer("total", torch.zeros(40))

    def forward(self, x):
        before = self.total + x
        self.total.add_(x * self.step)
        return before


def test_state_is_carried_and_compared(lockstep, save_model):
    save_model(Counter(1.0), form="script", name="a.pt")
    save_model(Counter(1.5), form="script", name="b.pt")
    sound = lockstep.report("verify", "a.pt", "--input", "f32[40]")
    assert [(state["name"], state["verdict"]) for state in sound["state"]] == [("total", "exact")]
    faulty = lockstep.report("verify", "a.pt", "b.pt", "--input", "f32[40]", "--trials", 1, exit=1)
    assert (faulty["outputs"][0]["verdict"], faulty["state"][0]["verdict"]) == ("exact", "mismatch")


class Blind(nn.Module):
    def forward(self, x, unused):
        y = x.view(2, 3)
        if bool(y.sin().sum() > 100):
            y = y.sin()
        return y


def test_warns_of_an_unused_input_and_an_untaken_branch(lockstep, save_model):
    report = lockstep.report("verify", save_model(Blind(), form="script"), "--input", "f32[6]", "--input", "f32[2]")
    assert any("input unused" in warning for warning in report["warnings"])
    assert any("never true" in warning for warning in report["warnings"])


@pytest.mark.parametrize("rest", [4, -1], ids=["fails at other sizes", "gives the wrong shape"])
def test_warns_of_a_trace_frozen_to_its_size(lockstep, save_model, rest):
    model = save_model(Function(lambda x: x.view(len(x), rest)), torch.randn(2, 4))
    assert "frozen" in lockstep.report("verify", model, "--input", "f32[n=2,4]")["warnings"][0]


def test_recorded_outputs_take_the_references_place(lockstep, save_model, tmp_path):
    net, x = nn.Linear(8, 5), torch.randn(3, 8)
    lockstep("convert", save_model(net, x), "-o", "m.lks", "--no-verify")
    save_file({"0": x}, tmp_path / "in.st")
    for name, y in {"right": net(x), "wrong": net(x) * 1.001}.items():
        save_file({"0": y.detach()}, tmp_path / name)
    save_file({"logits": net(x).detach()}, tmp_path / "misnamed")
    command = ("verify", "m.lks", "--inputs", "in.st", "--expect")
    lockstep(*command, "right")
    lockstep(*command, "wrong", exit=1)
    assert "logits" in lockstep(*command, "misnamed", exit=2).stderr
    assert "--inputs" in lockstep("verify", "m.lks", "--expect", "right", exit=2).stderr


def test_gradients_agree_to_second_order(lockstep, save_model):
    net = nn.Sequential(nn.Conv2d(2, 3, 3), nn.AvgPool2d(2, 1), nn.FractionalMaxPool2d(2, 5), nn.Tanh())
    report = lockstep.report("verify", save_model(net, torch.randn(2, 2, 11, 11)), "--grad", 2, "--wrt", "all")
    names = [output["name"] for output in report["outputs"]]
    assert len(names) == 7
    assert {"grad.0.weight", "grad2.0.bias"} <= set(names)


def test_a_gradient_that_flips_at_a_kink_is_rounding(compare):
    def kinked(x, y):
        # Wherever x is above 1, ReLU gets 0 but for rounding.
        return (y - (x * (x > 1)).detach()).relu()

    report = compare(
        lambda x: kinked(x, x + 0), lambda x: kinked(x, rounded_otherwise(x)), torch.randn(4000), "--grad", 1, exit=0
    )
    assert "near tie" in report["outputs"][1]["reason"]


def test_a_wrong_gradient_is_caught_and_located(compare):
    def net(stop):
        return nn.Sequential(nn.Linear(8, 8), nn.Tanh(), Function(lambda x: x * stop(x)), nn.Linear(8, 8))

    reference, other = net(torch.clone), net(torch.detach)
    other.load_state_dict(reference.state_dict())
    compare(reference, other, torch.randn(5, 8), exit=0)
    blamed = compare(reference, other, torch.randn(5, 8), "--grad", 1, exit=1)["first_divergence"]
    assert (blamed["module"], blamed["cause"]) == ("2", "gradient")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_gradient_whose_terms_cancel_is_no_false_alarm(lockstep, save_model, dtype):
    net = nn.Sequential(nn.Linear(6, 40), nn.BatchNorm1d(40), nn.Tanh()).to(dtype)
    report = lockstep.report("verify", save_model(net, torch.randn(50, 6, dtype=dtype)), "--grad", 1, "--wrt", "params")
    assert {output["name"]: output["verdict"] for output in report["outputs"]}["grad.0.bias"] == "rounding"


def test_a_tiny_gradient_is_not_taken_for_one_that_cancels(lockstep, save_model):
    example = torch.randn(50), torch.randn(50)
    save_model(Function(lambda x, y: x + y.sin() * 1e-9), *example, name="a.pt")
    save_model(Function(lambda x, y: x + y.detach().sin() * 1e-9), *example, name="b.pt")
    report = lockstep.report("verify", "a.pt", "b.pt", "--grad", 1, exit=1)
    assert [output["verdict"] for output in report["outputs"]] == ["exact", "exact", "mismatch"]


def test_gradients_that_the_reference_cannot_give_make_it_inconclusive(lockstep, save_model):
    model = save_model(nn.Tanh(), torch.randn(4), form="onnx")
    assert "no gradients" in lockstep.report("verify", model, "--grad", 1, exit=4)["summary"]
