"""Engines that are written in Python, in the caller's process and in one of their own."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

import lockstep as ls

LAYERS = "a = Sin(x) b = Exp(a) y = Add(b, x)"

ENGINES = """
import os, time
import numpy as np
import lockstep

class Scale(lockstep.Engine):
    def __init__(self, path, then="nothing"):
        self.factor, self.then = np.float32(open(path).read()), then

    def run(self, inputs):
        print("about to multiply")
        if self.then == "crash":
            os.abort()
        if self.then == "hang":
            time.sleep(1000)
        return {"y": inputs["x"] * self.factor}
"""


def needs(package):
    return pytest.mark.skipif(importlib.util.find_spec(package) is None, reason=f"{package} is not installed")


@pytest.fixture
def scale(tmp_path, save_onnx, monkeypatch):
    """The arguments that compare a doubling with a file that only an installed package's engine reads."""
    (tmp_path / "site" / "scale-1.dist-info").mkdir(parents=True)
    (tmp_path / "site" / "scale-1.dist-info" / "METADATA").write_text("Name: scale\nVersion: 1\n")
    (tmp_path / "site" / "scale-1.dist-info" / "entry_points.txt").write_text(
        "[lockstep.engines]\nscale = mine:Scale\n"
    )
    (tmp_path / "site" / "mine.py").write_text(ENGINES)
    (tmp_path / "port.txt").write_text("2")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("LOCKSTEP_PYTHON", sys.executable)
    return "verify", save_onnx("y = Add(x, x)"), "port.txt", "--engine", "scale"


def test_an_entry_point_runs_a_format_of_its_own(lockstep, scale, tmp_path):
    assert lockstep.report(*scale)["verdict"] == "exact"
    (tmp_path / "port.txt").write_text("2.01")
    assert lockstep.report(*scale, exit=1)["verdict"] == "mismatch"


@pytest.mark.parametrize(
    ("options", "exit", "words"),
    [
        (["--engine-option", "then=crash"], 4, "the engine scale crashed: Aborted"),
        (["--engine-option", "then=hang", "--timeout", 3], 4, "the engine scale gave no answer in 3 s"),
        (["--engine-option", "colour=red"], 2, "unexpected keyword argument 'colour'"),
        (["--engine", "scales"], 2, "choose among libtorch, native, onnxruntime, openvino, scale"),
    ],
)
def test_an_engines_failure_is_one_clear_error(lockstep, scale, options, exit, words):
    said = lockstep(*scale, *options, exit=exit).stderr
    assert words in said
    assert said.count("error:") == 1


class Stepping(ls.Engine):
    def run(self, inputs):
        return self.step(inputs, lambda name, value: value)

    def step(self, inputs, visit):
        a = visit("first", np.sin(inputs["x"]))
        return visit("third", visit("second", np.exp(a) * np.float32(1.001)) + inputs["x"])


class Listing(ls.Engine):
    def run(self, inputs):
        return Stepping().run(inputs)

    def intermediates(self, inputs):
        values = {}
        Stepping().step(inputs, values.setdefault)
        return values


@pytest.mark.parametrize("engine", [Stepping(), Listing()], ids=["step", "intermediates"])
def test_an_engine_that_shows_its_values_is_located(save_onnx, engine):
    report = ls.verify(save_onnx(LAYERS), engine, specs=["f32[32,3]"])
    assert report.data["first_divergence"]["op"] == "onnx::Exp"


@needs("openvino")
def test_openvino_is_located_and_sends_no_telemetry(lockstep, save_onnx, tmp_path, monkeypatch):
    (tmp_path / "openvino_telemetry.py").write_text("open('imported', 'w')\nraise ImportError")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    arguments = "--engine", "openvino", "--input", "f32[n=32,3]"
    assert "OpenVINO" in lockstep("verify", save_onnx(LAYERS), "model.onnx", *arguments).stdout
    port = save_onnx("a = Sin(x) k = Constant<value_float = 2.72>() b = Pow(k, a) y = Add(b, x)", "port.onnx")
    assert lockstep.report("verify", "model.onnx", port, *arguments, exit=1)["first_divergence"]["op"] == "onnx::Exp"
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    "sample",
    [pytest.param("executorch_engine.py", marks=needs("executorch")), pytest.param("jax_port.py", marks=needs("jax"))],
)
def test_the_samples_run(root, sample):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, root / "samples" / "engines" / sample], env=environment, check=True)
