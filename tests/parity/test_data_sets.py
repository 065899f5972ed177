"""Folders and many files of inputs."""

from __future__ import annotations

from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from parity_models import Function
from torch import nn

import lockstep as ls

COUNT = 100


@pytest.fixture
def data(lockstep, save_onnx):
    """Two models that part only in the examples 37 and 83, and differ a little in all."""
    folder, rng = lockstep.folder / "data", np.random.default_rng(0)
    folder.mkdir()
    for index in range(COUNT):
        x = rng.uniform(-1, 1, size=(1 + index % 3, 3)).astype(np.float32)
        x[0, 0] = {37: 50, 83: 9}.get(index, x[0, 0])
        np.save(folder / f"{index}.npy", x)
    (folder / ".hidden").write_text("no tensors")
    save_onnx("y = Neg(x)", "a.onnx")
    save_onnx(
        "top = Constant<value_float=5.0>() k = Constant<value_float=-1.001>() m = Min(x, top) y = Mul(m, k)", "b.onnx"
    )
    return folder


@pytest.mark.parametrize("rule", [("--min-sqnr", 30), ("--atol", 0.01)])
def test_the_worst_examples_are_named_in_every_report(lockstep, data, rule):
    arguments = "verify", "a.onnx", "b.onnx", "--inputs", "data", *rule
    report = lockstep.report(*arguments, "--junit", "report.xml", "--html", "report.html", exit=1)
    assert [trial["values"] for trial in report["trials"]] == [f"data/{index}.npy" for index in range(COUNT)]
    assert report["worst_examples"][:2] == [37, 83]
    assert report["trials"][-1]["error"] == pytest.approx(0.001, rel=0.01)
    assert report["outputs"][0]["values"] == sum(np.load(path).size for path in data.glob("*.npy"))

    cases = ElementTree.parse(lockstep.folder / "report.xml").findall(".//testcase")[2:]
    assert len(cases) == COUNT
    assert [case.get("name") for case in cases if case.find("failure") is not None] == ["data/37.npy", "data/83.npy"]
    assert 'class="spread"' in (lockstep.folder / "report.html").read_text()
    assert "data/37.npy" in lockstep(*arguments, exit=1).stdout


@pytest.mark.parametrize(
    "words",
    [
        "a.onnx b.onnx --inputs data/1.npy data/2.npy",
        "--inputs data/1.npy data/2.npy a.onnx b.onnx",
        "a.onnx --inputs data/1.npy data/2.npy b.onnx",
        "--inputs data/1.npy a.onnx --inputs data/2.npy b.onnx",
    ],
)
def test_files_of_inputs_are_told_from_models(lockstep, data, words):
    report = lockstep.report("verify", *words.split(), "--atol", 0.01)
    assert (report["reference"]["path"], report["other"]["path"], len(report["trials"])) == ("a.onnx", "b.onnx", 2)


def test_a_batch_takes_a_folder_of_inputs_before_its_folder_of_models(lockstep, data, save_onnx):
    save_onnx("y = Neg(x)", "models/a.onnx")
    assert len(lockstep.report("batch", "--inputs", "data", "models", "-o", "out")["models"]) == 1


@pytest.mark.parametrize("content", [b"", b"labels", np.zeros((2, 4), np.float32), np.zeros((2, 3), np.int64)])
def test_one_bad_file_is_named(lockstep, data, content):
    (data / "50.npy").write_bytes(content) if isinstance(content, bytes) else np.save(data / "50.npy", content)
    assert "data/50.npy" in lockstep("verify", "a.onnx", "--inputs", "data", exit=2).stderr


def test_an_empty_folder_is_refused_and_no_report_replaces_an_example(lockstep, data):
    (lockstep.folder / "empty").mkdir()
    assert "no files in the folder empty" in lockstep("verify", "a.onnx", "--inputs", "empty", exit=2).stderr
    assert "would replace" in lockstep("verify", "a.onnx", "--inputs", "data", "--json", "data/9.npy", exit=2).stderr


def test_a_trace_takes_the_sizes_that_its_examples_have(lockstep, data, save_model):
    report = lockstep.report("verify", save_model(nn.Linear(3, 2), torch.zeros(1, 3)), "--inputs", "data")
    assert report["trials"][2]["inputs"] == ["input=f32[3,3]"]


def test_a_folder_is_recorded_and_played_back(lockstep, data):
    lockstep("record", "a.onnx", "--inputs", "data", "-o", "expected")
    report = lockstep.report("verify", "b.onnx", "--inputs", "data", "--expect", "expected", "--atol", 0.01, exit=1)
    assert report["worst_examples"][:2] == [37, 83]
    lockstep("verify", "a.onnx", "--inputs", "data", "--actual", "expected")


def save_examples(lockstep, name, examples):
    (lockstep.folder / name).mkdir()
    for index, example in enumerate(examples):
        np.save(lockstep.folder / name / f"{index}.npy", np.array([example], np.float32))
    return name


def verify_dump(lockstep, save_onnx, inputs, outputs, *rule, exit):
    files = "--inputs", save_examples(lockstep, "in", inputs), "--actual", save_examples(lockstep, "out", outputs)
    return lockstep.report("verify", save_onnx("y = Identity(x)"), *files, *rule, exit=exit)


NAN = [np.nan] * 3


@pytest.mark.parametrize("rule", [("--min-sqnr", 30), ("--atol", 1e-5)])
def test_inputs_of_zeros_do_not_vouch_for_another_model(lockstep, save_onnx, rule):
    files = [save_onnx(f"k = Constant<value_float={k}.0>() y = Mul(x, k)", f"{k}.onnx") for k in (2, 3)]
    inputs = save_examples(lockstep, "zeros", [[0, 0, 0]] * 3)
    assert lockstep.report("verify", *files, "--inputs", inputs, *rule, exit=4)["rule"] == "never changed"


def test_rows_of_nan_do_not_count_for_top1(lockstep, save_onnx):
    inputs, outputs = [[1, 2, 3], [2, 1, 0], *[NAN] * 8], [[1, 2, 3], [0, 1, 2], *[NAN] * 8]
    assert "1 of 2 rows" in verify_dump(lockstep, save_onnx, inputs, outputs, "--min-top1", 0.8, exit=1)["summary"]


def test_a_flat_row_has_no_top1(lockstep, save_onnx):
    report = verify_dump(lockstep, save_onnx, [[3, 2, 1], [5, 1, 0]], [[0, 0, 0]] * 2, "--min-top1", 1, exit=1)
    assert "0 of 2 rows" in report["summary"]


def test_a_first_example_of_nan_hides_no_change(lockstep, save_onnx):
    examples = [NAN, [1, 2, 3], [4, 5, 6]]
    assert verify_dump(lockstep, save_onnx, examples, examples, exit=0)["verdict"] == "exact"


@pytest.mark.parametrize("mask", [-100, -1e4, -1e9, np.finfo(np.float32).min])
@pytest.mark.parametrize("rule", [("--min-sqnr", 30), ("--min-cosine", 0.99)])
def test_a_mask_hides_no_error_from_a_budget(lockstep, save_onnx, mask, rule):
    report = verify_dump(lockstep, save_onnx, [[3, 4, mask], [4, 3, mask]], [[4, 3, mask], [3, 4, mask]], *rule, exit=1)
    assert report["outputs"][0]["cosine"] == pytest.approx(24 / 25)


@pytest.mark.parametrize("mask", [-1e9, -65504, -np.inf])
def test_sound_values_beside_a_mask_meet_a_budget(lockstep, save_onnx, mask):
    inputs, outputs = [[3, 4, -1e9], [4, 3, -1e9]], [[3.05, 4, mask], [4.05, 3, mask]]
    report = verify_dump(lockstep, save_onnx, inputs, outputs, "--min-sqnr", 30, exit=0)
    assert report["outputs"][0]["sqnr"] == pytest.approx(40, abs=0.01)


@pytest.mark.parametrize(
    ("inputs", "outputs", "why"),
    [
        ([[900, 0, 0], [1, 2, 3], [3, 2, 1]], [[900, 0, 0], [-1, -2, -3], [-3, -2, -1]], "far off in 2 of 3 trials"),
        ([[100, 101, 99]], [[100, 100, 100]], "their correlation is 0)"),
        ([[100, 101, 99], [99, 100, 101]], [[99, 100, 101], [101, 99, 100]], "their correlation is -0.5)"),
        ([[100, 50, 0], [101, 49, 1]], [[100, 50, 0], [100, 50, 0]], "the same values whatever the inputs"),
    ],
)
def test_a_budget_that_a_useless_port_meets_is_no_pass(lockstep, save_onnx, inputs, outputs, why):
    report = verify_dump(lockstep, save_onnx, inputs, outputs, "--min-cosine", 0.999, exit=4)
    assert report["rule"] == "blind budget"
    assert why in report["summary"]


def test_large_examples_do_not_carry_a_budget_that_most_miss_by_far():
    examples = [scale * torch.randn(50) for scale in (1000, 1, 1)]
    report = ls.verify(lambda x: x * 1, lambda x: x + 0.1 * x.sign(), dataset=examples, min_sqnr=40)
    assert (report.verdict, report.data["rule"]) == ("inconclusive", "blind budget")


def test_a_few_lost_examples_within_the_budget_are_warned_of(lockstep, save_onnx):
    inputs, outputs = [[900, 0, 0], [0, 800, 0], [3, 2, 1]], [[900, 0, 0], [0, 800, 0], [-3, -2, -1]]
    warnings = " ".join(verify_dump(lockstep, save_onnx, inputs, outputs, "--min-sqnr", 40, exit=0)["warnings"])
    assert "far from it in 1 trial" in warnings


def test_an_empty_mask_does_not_meet_top1(lockstep, save_model):
    x = np.full((1, 400), -1, np.float32)
    x[0, :4] = 1
    np.save(lockstep.folder / "x.npy", x)
    np.save(lockstep.folder / "y.npy", np.zeros(x.shape, bool))
    model = save_model(Function(lambda x: x > 0), torch.from_numpy(x))
    report = lockstep.report("verify", model, "--inputs", "x.npy", "--actual", "y.npy", "--min-top1", 0.95, exit=4)
    assert report["rule"] == "blind budget"


def test_top1_does_not_vouch_for_boxes_beside_logits(compare):
    x = torch.rand(16, 4)
    report = compare(lambda x: (x.neg(), x * 2), lambda x: (x.neg(), x * 3), x, "--min-top1", 0.9, exit=4)
    assert report["rule"] == "no budget"


def test_a_recording_is_not_mixed_with_an_earlier_one(lockstep, data):
    lockstep("record", "a.onnx", "--inputs", "data/1.npy", "data/2.npy", "-o", "expected")
    lockstep("record", "a.onnx", "--inputs", "data/1.npy", "data/2.npy", "data/3.npy", "-o", "expected")
    refusal = lockstep("record", "a.onnx", "--inputs", "data/1.npy", "data/3.npy", "-o", "expected", exit=2).stderr
    assert "2.safetensors" in refusal
