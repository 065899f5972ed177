"""Whole batches: folders and manifests, what is skipped, kills, limits and shards."""

import json
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest


@pytest.fixture
def models(lockstep, save_onnx):
    """A folder with two models of one name, two that lack operators, and a damaged one."""
    save_onnx("y = Relu(x)", "models/a/net.onnx")
    save_onnx("y = Tanh(x)", "models/b/net.onnx")
    save_onnx("y = com.example.Blur(x)", "models/blur.onnx")
    save_onnx("t = com.example.Blur(x) y = com.example.Sharpen(t)", "models/both.onnx")
    folder = lockstep.folder / "models"
    (folder / "damaged.pt").write_bytes(b"PK\3\4 and no more")
    (folder / "notes.txt").write_text("not a model")
    return folder


def field(report, key):
    return [model[key] for model in report["models"]]


def results_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.lks")}


def test_a_folder_gives_a_result_for_each_model(lockstep, models):
    report = lockstep.report("batch", models, "-o", "out", "--jobs", 2, "--junit", "junit.xml", exit=3)
    assert field(report, "path") == ["a/net.onnx", "b/net.onnx", "blur.onnx", "both.onnx", "damaged.pt"]
    assert field(report, "exit") == [0, 0, 3, 3, 2]
    assert field(report, "output") == ["a/net.onnx.lks", "b/net.onnx.lks", None, None, None]
    assert report["models"][0]["verdict"] == "exact"
    assert "truncated" in report["models"][4]["message"]
    assert report["missing_operators"] == [
        {"op": "com.example::Blur", "unblocks": 1, "needed_by": 2},
        {"op": "com.example::Sharpen", "unblocks": 0, "needed_by": 1},
    ]
    out = lockstep.folder / "out"
    assert json.loads((out / "report.json").read_text()) == report
    assert len(ElementTree.parse(lockstep.folder / "junit.xml").findall(".//error")) == 3
    assert 'href="./reports/a/net.onnx.html"' in (out / "index.html").read_text()
    assert (out / "reports/a/net.onnx.html").exists()


def test_only_what_changed_is_converted_again(lockstep, models, save_onnx):
    def redone(*options):
        report = lockstep.report("batch", models, "-o", "models/out", "--no-verify", *options, exit=3)
        return [model["path"] for model in report["models"] if not model["cached"]]

    assert len(redone()) == 5
    (models / "a/net.onnx").touch()
    assert redone("--jobs", 2, "--threads", 1) == []
    save_onnx("y = Sigmoid(x)", "models/a/net.onnx")
    assert redone() == ["a/net.onnx"]
    (models / "out/b/net.onnx.lks").write_text("overwritten")
    assert redone() == ["b/net.onnx"]
    assert len(redone("--force")) == 5
    assert len(redone("--seed", 1)) == 5


def test_external_data_and_input_files_count_as_content(lockstep, save_onnx):
    path = save_onnx("y = Mul(x, w)")
    model = onnx.load(path)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(3, np.float32), "w"))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    (lockstep.folder / "list.txt").write_text("model.onnx --inputs x.npy")
    np.save(lockstep.folder / "x.npy", np.ones((2, 3), np.float32))

    def cached():
        return field(lockstep.report("batch", "list.txt", "-o", "out"), "cached") == [True]

    assert [cached(), cached()] == [False, True]
    (lockstep.folder / "weights.bin").write_bytes(np.full(3, 2, np.float32).tobytes())
    assert not cached()
    np.save(lockstep.folder / "x.npy", np.ones((4, 3), np.float32))
    assert not cached()


def test_a_manifests_lines_have_their_own_arguments(lockstep, save_onnx):
    save_onnx("y = Relu(x)", "lists/my models/a.onnx")
    lines = [
        "\ufeff# Paths are relative to this file.",
        "",
        '"my models/a.onnx"',
        "'my models/a.onnx' --input f32[5,3] --trials 1",
        "'my models/a.onnx' --frobnicate",
        "'my models/a.onnx' -o elsewhere.lks",
        "missing.onnx",
    ]
    (lockstep.folder / "lists/all.txt").write_bytes("\r\n".join(lines).encode())
    report = lockstep.report("batch", "lists/all.txt", "-o", "out", "--input", "f32[2,3]", "--trials", 2, exit=2)
    assert field(report, "exit") == [0, 0, 2, 2, 2]
    for message, words in zip(field(report, "message")[2:], ["--frobnicate", "no -o", "missing.onnx"], strict=True):
        assert words in message
    types = [lockstep.report("inspect", f"out/{path}")["inputs"][0]["type"] for path in field(report, "output")[:2]]
    assert types == ["f32[2,3]", "f32[5,3]"]


def test_a_limit_costs_one_model_and_is_tried_again(lockstep, save_onnx):
    save_onnx("y = Relu(x)")
    (lockstep.folder / "list.txt").write_text("model.onnx --trials 10000 --input f32[100000,3]\nmodel.onnx --no-verify")
    report = lockstep.report("batch", "list.txt", "-o", "out", "--timeout", 2, "--jobs", 2, exit=5)
    assert field(report, "exit") == [5, 0]
    assert "timed out" in report["models"][0]["message"]
    report = lockstep.report("batch", "list.txt", "-o", "out", "--memory", 0.01, exit=5)
    assert field(report, "cached") == [False, True]
    assert "out of memory" in report["models"][0]["message"]
    assert not list((lockstep.folder / "out").rglob("*.partial"))


def test_a_killed_batch_resumes_to_the_same_results(lockstep, models, save_onnx):
    for index in range(12):
        save_onnx(f"y = LeakyRelu<alpha = 0.{index + 1}>(x)", f"models/leaky/{index}.onnx")
    unbroken = lockstep.report("batch", models, "-o", "unbroken", "--jobs", 2, exit=3)

    out = lockstep.folder / "out"
    for finished in (1, 4, 8):
        with subprocess.Popen([lockstep.path, "batch", models, "-o", out, "--jobs", "2", "--quiet"]) as process:
            while process.poll() is None and len(list(out.glob("leaky/*.lks"))) < finished:
                time.sleep(0.005)
            process.kill()
        assert results_in(out / "leaky").items() <= results_in(lockstep.folder / "unbroken/leaky").items()
    resumed = lockstep.report("batch", models, "-o", out, "--jobs", 2, exit=3)
    assert any(field(resumed, "cached"))
    for key in ("path", "exit", "verdict", "output"):
        assert field(resumed, key) == field(unbroken, key)
    assert results_in(out) == results_in(lockstep.folder / "unbroken")


def test_shards_merge_into_the_whole(lockstep, models):
    for index in range(3):
        lockstep("batch", models, "-o", f"shard{index}", "--no-verify", "--shard", f"{index}/3", exit=None)
    merged = lockstep.report("merge", "shard2", "shard0", "shard1/report.1-of-3.json", "-o", "all", exit=3)
    assert field(merged, "exit") == [0, 0, 3, 3, 2]
    assert field(merged, "output")[:2] == ["../shard0/a/net.onnx.lks", "../shard1/b/net.onnx.lks"]

    assert "1/3 is missing" in lockstep("merge", "shard0", "shard2", "-o", "all", exit=2).stderr
    assert "both shard 0" in lockstep("merge", "shard0", "shard0", "-o", "all", exit=2).stderr
    (models / "blur.onnx").unlink()
    lockstep("batch", models, "-o", "shard1", "--no-verify", "--shard", "1/3", exit=None)
    assert "not shards of one batch" in lockstep("merge", "shard0", "shard1", "shard2", "-o", "all", exit=2).stderr
