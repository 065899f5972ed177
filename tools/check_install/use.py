"""Converts the models that net.py saved with the installed Lockstep, and holds the results to PyTorch's output."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

import lockstep

SPEC = "f32[batch=2,3,48,48]"


def command(*arguments: str, **variables: str) -> str:
    return subprocess.check_output(["lockstep", *arguments], text=True, env=os.environ | variables)


def check_result(what: str, report: dict[str, Any]) -> None:
    call = np.load("call.npz")
    np.testing.assert_allclose(lockstep.load(report["written"])(call["x"]), call["y"], atol=1e-4)
    print(f"{what}: {report['verdict']} against {report['reference']['engine']}")


def check_files(**variables: str) -> None:
    """LibTorch's answer for a file must come from the version that the copy says it has."""
    about = command("--version", **variables).lower()
    for name in ("net.pt", "net.pt2", "net.onnx"):
        report = json.loads(command("convert", name, "--input", SPEC, "--json", "-", **variables))
        check_result(name, report)
        assert name == "net.onnx" or report["reference"]["engine"].lower().removesuffix(" on cpu") in about, about
    command("convert", "net.pt", "-o", "written.onnx", **variables)


def check_kernels() -> None:
    assert "no vector" not in command("selftest", "add")
    # Without its own kernels Lockstep loads oneDNN, here into a process that has the system's libstdc++.
    script = "import numpy, lockstep; lockstep.load('net.lks')(numpy.load('call.npz')['x']); "
    script += "assert 'libdnnl' in open('/proc/self/maps').read()"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"LOCKSTEP_CPU_VECTORS": "none"}, check=True)


def check_beside_torch() -> None:
    import torch

    net = runpy.run_path(str(Path(__file__).with_name("net.py")))["network"]()
    report = lockstep.convert(net, "live.lks", inputs=torch.randn(2, 3, 48, 48), dynamic={0: {0: "batch"}})
    check_result("a live module", report.data)
    assert torch.__version__ in report.data["reference"]["engine"]
    print("With that PyTorch's libraries on LD_LIBRARY_PATH:")
    check_files(LD_LIBRARY_PATH=str(Path(torch.__file__).with_name("lib")))


def check_nothing_else_came() -> None:
    installed = {package.name for package in importlib.metadata.distributions()}
    assert installed - {"pip", "setuptools"} == {"lockstep", "numpy"}, installed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--with-torch", action="store_true")
    options = parser.parse_args()
    os.chdir(options.models)
    print(command("--version"))
    check_files()
    check_kernels()
    if options.with_torch:
        check_beside_torch()
    else:
        check_nothing_else_came()
