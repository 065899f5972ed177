"""The graphs steer the trials to where two models differ, and what the trials did not reach is no pass."""

from __future__ import annotations

import copy

import pytest
import torch
from parity_models import Function
from safetensors.torch import save_file
from torch import nn


@pytest.fixture
def pair(lockstep, save_model):
    """The report on two scripted modules."""

    def run(reference, other, *arguments, exit):
        paths = save_model(reference, form="script", name="a.pt"), save_model(other, form="script", name="b.pt")
        return lockstep.report("verify", *paths, *arguments, exit=exit)

    return run


def lookup(rows):
    return nn.Sequential(nn.Embedding(rows, 8), nn.Linear(8, 3))


def test_an_index_takes_the_range_of_its_table(lockstep, save_model):
    report = lockstep.report("verify", save_model(lookup(40), form="script"), "--input", "i64[4,100]")
    assert report["coverage"]["tables"] == [{"input": "input", "rows": 40, "read": 40}]


def test_a_shifted_index_stays_within_its_table(lockstep, save_model):
    table = torch.randn(12, 5)
    model = save_model(Function(lambda ids: table[ids + 2]), torch.zeros(300, dtype=torch.int64))
    assert [(table["rows"], table["read"]) for table in lockstep.report("verify", model)["coverage"]["tables"]] == [
        (10, 10)
    ]


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_one_wrong_row_of_a_large_table_is_found(compare, engine):
    net = lookup(20_000)
    twin = copy.deepcopy(net)
    twin[0].weight.data[12_345] += 0.01
    report = compare(net, twin, torch.ones(2, 4, dtype=torch.int64), "--engine", engine, form="onnx", exit=1)
    assert report["first_divergence"]["module"] == "0"


def test_an_integer_that_is_no_index_gets_more_than_0_and_1(compare):
    compare(lambda n: n * n, lambda n: n * 1, torch.ones(50, dtype=torch.int64), exit=1)


def test_a_mask_gets_only_0_and_1(compare):
    compare(lambda mask: (mask == 0) * 2, lambda mask: (mask != 1) * 2, torch.ones(50, dtype=torch.int64), exit=0)


def quantized(step, zero):
    return lambda x: torch.quantize_per_tensor(x, step, zero, torch.quint8).dequantize()


@pytest.mark.parametrize("step", [0.25, 0.1, 0.0437])
@pytest.mark.parametrize(
    "rounded", [lambda step: lambda x: (x / step).round().clamp(-128, 127) * step, lambda step: quantized(step, 128)]
)
def test_a_rule_that_differs_on_ties_alone_is_found(compare, rounded, step):
    report = compare(
        rounded(step), lambda x: (x / step + 0.5).floor().clamp(-128, 127) * step, torch.randn(300), exit=1
    )
    assert "half steps" in report["trials"][-1]["values"]


def test_ties_are_sought_behind_a_pooling_and_between_two_spelled_rules(compare):
    def pooled(x):
        return nn.functional.max_pool1d(x.relu(), 2) - 1

    compare(lambda x: (pooled(x) + 0.5).floor(), lambda x: (pooled(x) - 0.5).ceil(), torch.randn(2, 100), exit=1)


def test_half_steps_do_not_part_a_quotient_from_a_product(compare):
    def ties_to_even(x):
        up = (x * (1 / 0.0437) + 0.5).floor()
        return torch.where((up - x * (1 / 0.0437) == 0.5) & (up % 2 == 1), up - 1, up)

    report = compare(lambda x: (x / 0.0437).round(), ties_to_even, torch.randn(300), exit=0)
    assert any("half steps" in trial["values"] for trial in report["trials"])


def test_a_special_value_that_an_input_is_compared_with_is_tried(compare):
    compare(lambda x: torch.where(x == -999, 0, x), lambda x: x * 1, torch.randn(50), exit=1)


@pytest.mark.parametrize("limit", [7.0, 500.0])
def test_a_bound_that_ordinary_values_never_reach_is_sought(compare, limit):
    report = compare(
        lambda x: (x * 0.5).clamp(max=limit), lambda x: (x * 0.5).clamp(max=limit * 1.1), torch.randn(50), exit=1
    )
    assert report["first_divergence"]["op"] == "aten::clamp"


def test_values_stay_in_the_range_that_the_user_gives(compare):
    report = compare(lambda x: x.clamp(max=7), lambda x: x * 1, torch.randn(50), "--input", "f32[50]:0..5", exit=0)
    assert [gap["never"] for gap in report["coverage"]["unreached"]] == ["above 7"]


class Rescales(nn.Module):
    def __init__(self, limit: float):
        super().__init__()
        self.limit = limit

    def forward(self, x):
        if bool(x.norm() > self.limit):
            return x / x.norm()
        return x * 1


def test_both_sides_of_a_branch_are_taken(lockstep, save_model):
    report = lockstep.report("verify", save_model(Rescales(300.0), form="script"), "--input", "f32[9]")
    assert "branch" not in [gap["kind"] for gap in report["coverage"]["unreached"]]
    assert "scaled" in report["trials"][-1]["values"]


def test_two_thresholds_that_lie_close_are_told_apart(pair):
    pair(Rescales(30.0), Rescales(31.0), "--input", "f32[9]", exit=1)


def test_real_inputs_are_steered_too_unless_the_rule_is_the_users(pair, tmp_path):
    save_file({"0": torch.rand(9)}, tmp_path / "x.st")
    pair(Rescales(30.0), Rescales(60.0), "--inputs", "x.st", exit=1)
    assert len(pair(Rescales(30.0), Rescales(60.0), "--inputs", "x.st", "--atol", 1e-6, exit=0)["trials"]) == 1


class NeverTaken(nn.Module):
    def __init__(self, gain: float):
        super().__init__()
        self.gain = gain

    def forward(self, x):
        if bool(x.cos().max() > 2):
            return x * self.gain
        return x + 1


def test_a_branch_that_nothing_takes_is_no_pass_between_two_models(pair):
    assert pair(NeverTaken(2.0), NeverTaken(3.0), "--input", "f32[9]", exit=4)["rule"] == "unreached branch"
    report = pair(NeverTaken(2.0), NeverTaken(2.0), "--input", "f32[9]", exit=0)
    assert "branch" in [gap["kind"] for gap in report["coverage"]["unreached"]]


class KeepsTheLast(nn.Module):
    def __init__(self, window: int, branches: bool):
        super().__init__()
        self.window, self.branches = window, branches

    def forward(self, x):
        if not self.branches or x.size(0) > self.window:
            x = x[-self.window :]
        return x.sum(0)


@pytest.mark.parametrize("branches", [True, False], ids=["by a branch", "by a slice"])
def test_sizes_beyond_a_limit_are_tried(pair, branches):
    report = pair(KeepsTheLast(100, branches), KeepsTheLast(101, branches), "--input", "f32[n=4,3]", exit=1)
    # The trials end with the first that is beyond either window.
    assert report["coverage"]["axes"] in ([{"name": "n", "least": 1, "largest": size}] for size in (101, 102))


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
@pytest.mark.parametrize("spec", [[], ["--input", "f32[3,5]"]], ids=["as traced", "as specified"])
def test_an_axis_that_only_the_other_side_calls_dynamic_is_varied(lockstep, save_model, engine, spec):
    x = torch.randn(3, 5)
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    save_model(Function(lambda x: x.mean(0)), x, name="a.pt")
    save_model(Function(lambda x: x.sum(0) / len(x)), x, form="onnx", name="b.onnx", **axes)
    report = lockstep.report("verify", "a.pt", "b.onnx", "--engine", engine, *spec, exit=1)
    assert report["coverage"]["axes"][0]["name"] == "rows"


def test_an_output_that_never_changes_is_no_pass(compare):
    def dead(gain):
        return lambda x: (-x.abs() * gain).relu() + torch.arange(9)

    assert compare(dead(1.0), dead(2.0), torch.randn(9), exit=4)["rule"] == "never changed"


def test_the_ops_that_lead_to_such_an_output_can_vouch_for_it(compare):
    x = torch.randn(9)
    compare(lambda x: x.sin().isnan(), lambda x: x.sin().isnan().clone(), x, exit=0)
    compare(lambda x: x.sin().isnan(), lambda x: x.sin().isinf(), x, exit=4)


def test_an_output_that_cannot_change_passes(lockstep, save_model):
    lockstep("verify", save_model(Function(lambda x: (x + 1, torch.ones_like(x))), torch.randn(9)))


def test_inputs_are_sought_that_change_an_output(lockstep, save_model):
    model = save_model(Function(lambda x: x.sum() > 40), torch.randn(9))
    assert lockstep.report("verify", model)["coverage"]["unchanged_outputs"] == []


def test_a_window_of_positions_is_passed(compare):
    def windowed(width):
        def function(x):
            positions = torch.arange(x.size(0))
            return (positions[:, None] - positions < width).float() @ x

        return function

    compare(windowed(100), windowed(200), torch.randn(4, 3), "--input", "f32[n=4,3]", exit=1)


def test_one_of_several_special_ids_is_tried(compare):
    special, ids = torch.tensor([5001, 5002]), torch.ones(20, dtype=torch.int64)
    compare(lambda ids: ids * ~torch.isin(ids, special), lambda ids: ids * 1, ids, exit=1)


@pytest.mark.parametrize("seed", range(4))
def test_a_single_integer_takes_several_values(lockstep, save_model, seed):
    example = torch.randn(9), torch.ones(1, dtype=torch.int64)
    save_model(Function(lambda x, k: x * k), *example, name="a.pt")
    save_model(Function(lambda x, k: x * k * k), *example, name="b.pt")
    lockstep("verify", "a.pt", "b.pt", "--seed", seed, exit=1)


class Ring(nn.Module):
    def __init__(self, length: int):
        super().__init__()
        self.length = length
        self.register_buffer("slot", torch.zeros((), dtype=torch.int64))

    def forward(self, x):
        self.slot.copy_((self.slot + 1) % self.length)
        return x + self.slot


def test_a_model_with_state_is_called_until_its_counter_wraps(pair):
    pair(Ring(10), Ring(11), "--input", "f32[9]", exit=1)


def test_a_wrong_zero_point_shows_at_the_end_of_the_range(lockstep, save_onnx):
    def save(zero_point):
        constants = f"s = Constant<value_float=0.05>() z = Constant<value=uint8 {{{zero_point}}}>()"
        return save_onnx(f"{constants} q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)", f"{zero_point}.onnx")

    report = lockstep.report("verify", save(128), save(129), exit=1)
    assert report["outputs"][0]["max_abs"] == pytest.approx(0.05, rel=1e-3)
