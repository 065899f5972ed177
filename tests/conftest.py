"""Fixtures for every test that drives the `lockstep` program."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build"))
TIME_LIMIT_S = 300

# The Python package, as the build lays it out.
sys.path.insert(0, str(BUILD / "python"))


class Program:
    """Calls `lockstep` in a test's own folder, and fails the test on an exit code other than the expected one."""

    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self.folder = path, folder

    def __call__(self, *arguments: object, exit: int | None = 0, **options: Any) -> subprocess.CompletedProcess[str]:
        """`exit=None` accepts any code. Further options are those of `subprocess.run`."""
        command = [str(self.path), *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=TIME_LIMIT_S, check=False, **options
        )
        assert exit in (None, done.returncode), f"{command}: exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def report(self, *arguments: object, exit: int | None = 0) -> dict[str, Any]:
        """The command's JSON report."""
        return json.loads(self(*arguments, "--json", "-", exit=exit).stdout)

    def run(self, model: object, inputs: Sequence[Any] | Mapping[str, Any], *arguments: object) -> dict[str, Any]:
        """The outputs of `lockstep run`, in order, for PyTorch tensors given by position or by name."""
        from safetensors import safe_open
        from safetensors.torch import save_file

        named = inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs)
        save_file({str(key): value.detach().contiguous().clone() for key, value in named}, self.folder / "in.st")
        self("run", model, "--inputs", "in.st", "-o", "out.st", *arguments)
        with safe_open(self.folder / "out.st", "pt") as file:
            return {key: file.get_tensor(key).clone() for key in json.loads(file.metadata()["order"])}


@pytest.fixture(scope="session")
def root() -> Path:
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def build() -> Path:
    return BUILD


@pytest.fixture(scope="session")
def program() -> Path:
    path = BUILD / "bin" / "lockstep"
    assert path.exists(), f"{path} is not built; run ./x build"
    return path


@pytest.fixture
def lockstep(program: Path, tmp_path: Path) -> Program:
    return Program(program, tmp_path)


@pytest.fixture(scope="module")
def module_lockstep(program: Path, tmp_path_factory: pytest.TempPathFactory) -> Program:
    """The same in a folder that a file's tests share, for fixtures that are slow to make."""
    return Program(program, tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="session")
def installed(program: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The prefix of an installed copy, which has been moved since it was installed."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True, stdout=subprocess.DEVNULL)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def save_model(tmp_path: Path) -> Callable[..., Path]:
    """`save_model(module, *example, form="trace", name=None)` writes a model into the test's folder.

    The forms are "trace", "script", "pt2" and "onnx". Further options go to the exporter.
    """

    def save(module: Any, *example: Any, form: str = "trace", name: str | None = None, **options: Any) -> Path:
        import torch

        path = tmp_path / (name or f"model.{'pt' if form in ('trace', 'script') else form}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if form == "trace":
            torch.jit.trace(module, example, check_trace=False, strict=False, **options).save(path)
        elif form == "script":
            torch.jit.script(module, **options).save(str(path))
        elif form == "pt2":
            torch.export.save(torch.export.export(module, example, **options), path)
        else:
            assert form == "onnx", form
            torch.onnx.export(module, example, path, dynamo=False, **options)
        return path

    return save


@pytest.fixture
def save_onnx(tmp_path: Path) -> Callable[..., Path]:
    """`save_onnx("y = Relu(x)")` writes a model from ONNX's text form: the quickest kind to make and to convert."""

    def save(nodes: str, name: str = "model.onnx", signature: str = "(float[n,3] x) => (float[n,3] y)") -> Path:
        import onnx.parser

        header = '<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>'
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(onnx.parser.parse_model(f"{header} net {signature} {{ {nodes} }}").SerializeToString())
        return path

    return save
