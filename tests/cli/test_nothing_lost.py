"""No result replaces a file that the command reads, and a file says truly whether it was verified."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from torch import nn


@pytest.fixture
def external(lockstep, save_onnx):
    """model.onnx, whose weights are in model.data."""
    path = save_onnx("y = Mul(x, w)")
    model = onnx.load(path)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w"))
    onnx.save(model, path, save_as_external_data=True, location="model.data", size_threshold=0)
    (lockstep.folder / "link").symlink_to("model.data")
    (lockstep.folder / "report.json").write_text("model.onnx")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "convert model.onnx -o model.data",
        "convert model.onnx -o link",
        "verify model.onnx --json model.data --input nonsense",
        "bench model.onnx --trace model.data",
        "batch . -o out --json model.data",
        "batch . -o out --junit model.onnx",
        "batch report.json -o .",
    ],
)
def test_a_source_is_not_replaced(lockstep, external, command):
    before = contents(lockstep.folder)
    assert "which this command reads" in lockstep(*command.split(), exit=2).stderr
    assert contents(lockstep.folder) == before


def test_a_repro_does_not_replace_its_inputs(lockstep, save_onnx):
    pair = save_onnx("y = Relu(x)", "a.onnx"), save_onnx("y = Abs(x)", "b.onnx")
    lockstep("verify", *pair, "--repro", ".", exit=1)
    lockstep("verify", *pair, "--repro", ".", exit=1)
    save_onnx("y = Neg(x)", "b.onnx")  # Its repro would differ from the first file on.
    before = contents(lockstep.folder)
    said = lockstep("verify", *pair, "--inputs", "inputs.safetensors", "--repro", ".", exit=2).stderr
    assert "which this command reads" in said
    assert contents(lockstep.folder) == before


def test_a_file_records_its_verification(lockstep, save_onnx):
    model = save_onnx("y = Relu(x)")
    report = lockstep.report("convert", model, "-o", "checked.lks", "--atol", 0.25, "--trials", 2, "--threads", 1)
    record = lockstep.report("inspect", "checked.lks")["verified"]
    assert record["against"].startswith("ONNX Runtime")
    assert (record["verdict"], record["trials"]) == ("exact", len(report["trials"]))
    assert record["rule"] == report["rule"] != ""
    assert record["tolerance"] == {"rtol": 0, "atol": 0.25}
    shown = lockstep("inspect", "checked.lks").stdout
    assert "Verified: exact against ONNX Runtime" in shown
    assert "atol 0.25" in shown
    lockstep("convert", model, "-o", "budget.lks", "--min-sqnr", 30)
    assert "(as given: min_sqnr 30.0)" in lockstep("inspect", "budget.lks").stdout

    lockstep("convert", model.rename(lockstep.folder / "moved.onnx"), "--atol", 0.25, "--trials", 2, "--threads", 2)
    assert (lockstep.folder / "moved.lks").read_bytes() == (lockstep.folder / "checked.lks").read_bytes()
    lockstep("convert", "moved.onnx", "--no-verify")
    assert lockstep.report("inspect", "moved.lks")["verified"] is None


def test_no_report_takes_the_place_of_a_model(lockstep, save_onnx):
    model, kept = save_onnx("y = Relu(x)"), lockstep.folder / "kept.lks"
    lockstep("convert", model, "-o", kept)
    before = kept.read_bytes()
    lockstep("convert", model, "-o", kept, "--json", kept, exit=2)
    lockstep("batch", ".", "-o", "out", "--json", kept, exit=2)
    assert kept.read_bytes() == before

    (lockstep.folder / "link").symlink_to("new.lks")
    assert "two results" in lockstep("convert", model, "-o", "new.lks", "--html", "link", exit=2).stderr
    assert not (lockstep.folder / "new.lks").exists()


def test_a_file_that_was_not_named_is_replaced_only_if_it_is_lockstep_s_own(lockstep, save_onnx):
    export = save_onnx("y = Relu(x)")
    lockstep("convert", export)
    assert "did not write it" in lockstep("convert", "model.lks", "--to", "onnx", exit=2).stderr
    lockstep("convert", "model.lks", "-o", export)
    lockstep("convert", "model.lks", "--to", "onnx")

    (lockstep.folder / "expected.safetensors").write_text("mine")
    assert "not from an earlier repro" in lockstep("verify", export, "--repro", ".", exit=2).stderr


def test_a_batch_keeps_no_unverified_file_in_a_verified_ones_place(lockstep, save_onnx):
    def batch(*options, exit=0):
        return lockstep.report("batch", "list.txt", "-o", "out", *options, exit=exit)["models"][0]

    save_onnx("y = Relu(x)")
    (lockstep.folder / "list.txt").write_text("model.onnx")
    np.save(lockstep.folder / "x.npy", -np.ones((2, 3), np.float32))
    converted, aside = (lockstep.folder / f"out/model.onnx.lks{ending}" for ending in ("", ".unverified"))
    batch("--no-verify")
    unverified = converted.read_bytes()

    (lockstep.folder / "list.txt").write_text("model.onnx --inputs x.npy --expect x.npy")
    assert aside.name in batch(exit=1)["warnings"][-1]
    assert not converted.exists()
    assert aside.read_bytes() == unverified

    (lockstep.folder / "list.txt").write_text("model.onnx")
    batch()
    assert not aside.exists()


@pytest.mark.parametrize("form", ["lks", "onnx"])
@pytest.mark.parametrize(("line", "exit"), [("model.onnx --inputs x.npy --expect x.npy", 1), ("model.onnx -o x", 2)])
def test_a_model_that_now_fails_has_its_earlier_file_set_aside(lockstep, save_onnx, form, line, exit):
    def batch(line, exit=0):
        (lockstep.folder / "list.txt").write_text(line)
        return lockstep.report("batch", "list.txt", "-o", "out", "--to", form, exit=exit)["models"][0]

    save_onnx("y = Relu(x)")
    np.save(lockstep.folder / "x.npy", -np.ones((2, 3), np.float32))
    converted = lockstep.folder / "out" / batch("model.onnx")["output"]
    stale, verified = converted.with_name(f"{converted.name}.stale"), converted.read_bytes()
    for _ in range(2):
        assert batch(line, exit)["warnings"] == [f"An earlier run's file is now {stale.name}."]
        assert not converted.exists()
        assert stale.read_bytes() == verified
    batch("model.onnx")
    assert converted.read_bytes() == verified
    assert not stale.exists()


@pytest.mark.parametrize(
    "name",
    ["index.html", "report.json", "junit.xml", "reports/model.onnx.html", "reports/model.onnx.json", "model.onnx.onnx"],
)
def test_a_batch_replaces_no_file_of_another(lockstep, save_onnx, name):
    save_onnx("y = Relu(x)", "models/model.onnx")
    out = lockstep.folder / "out"
    (out / "reports").mkdir(parents=True)
    (out / name).write_text('{"schema": 1, "mine": true}')
    for options in ([], ["--shard", "0/2"]):
        assert "no batch wrote it" in lockstep("batch", "models", "-o", out, "--to", "onnx", *options, exit=2).stderr
    assert {path for path in out.rglob("*") if path.is_file()} == {out / name}
    assert (out / name).read_text() == '{"schema": 1, "mine": true}'


def test_a_batch_knows_its_own_reports_by_their_content(lockstep, save_onnx):
    model, out = save_onnx("y = Relu(x)", "models/model.onnx"), lockstep.folder / "out"
    save_onnx("y = com.example.Blur(x)", "models/blur.onnx")
    named = "--json", out / "report.json", "--junit", out / "junit.xml"
    lockstep("batch", "missing.txt", "-o", out, *named, exit=2)
    lockstep("batch", "models", "-o", out, exit=3)
    shutil.rmtree(out / ".lockstep")
    lockstep("batch", "models", "-o", out, *named, exit=3)

    lockstep("batch", "models", "-o", "shard", "--no-verify", exit=3)
    lockstep("verify", model, "--json", out / "report.json")
    before = contents(out)
    for command in (["batch", "models"], ["merge", "shard/report.json"]):
        for options in ([], named):
            assert "no batch wrote it" in lockstep(*command, "-o", out, *options, exit=2).stderr
    assert contents(out) == before


class Guarded(nn.Module):
    """Parts that look like training in eval mode too."""

    def __init__(self):
        super().__init__()
        self.norm, self.idle = nn.BatchNorm1d(4, track_running_stats=False), nn.Dropout(0.0).train()

    def forward(self, x):
        if self.training:
            x = nn.functional.dropout(x)
        return self.idle(self.norm(x))


def test_a_batch_warns_of_models_in_training_mode(lockstep, save_model):
    layers = {"dropout": nn.Dropout, "norm": lambda: nn.BatchNorm1d(4), "guarded": Guarded}
    for form, ending in {"trace": "pt", "script": "pt", "pt2": "pt2"}.items():
        for name, layer in layers.items():
            for mode in ("train", "eval"):
                net = nn.Sequential(layer()).train(mode == "train")
                save_model(net, torch.randn(3, 4), form=form, name=f"models/{mode}.{name}.{form}.{ending}")
    arguments = "batch", "models", "-o", "out", "--input", "f32[3,4]", "--no-verify"
    lockstep(*arguments)
    for model in json.loads((lockstep.folder / "out/report.json").read_text())["models"]:
        assert ["training mode" in warning for warning in model["warnings"]] == [True] * model["path"].startswith(
            "train"
        ), model
    assert "training mode, which first matters in module 0" in lockstep(*arguments).stdout
    assert "training mode" in (lockstep.folder / "out/index.html").read_text()
    assert "training mode" in lockstep.report("verify", "models/train.dropout.trace.pt")["warnings"][0]
