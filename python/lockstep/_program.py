"""Calls the `lockstep` program that comes with the package.

Conversion runs there and not in this process, which may have loaded other versions of LibTorch and ONNX Runtime
than those that Lockstep was built with, and which should outlive a model that crashes them.
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

from lockstep._errors import BAD_INPUT, INTERNAL, error_for

PROGRAM = Path(__file__).parent / "bin" / "lockstep"

AnyPath: TypeAlias = str | os.PathLike[str]


class ModelOptions(TypedDict, total=False):
    """The command's options of the same names, with `_` for `-`."""

    method: str
    torch_library: Sequence[AnyPath]
    rtol: float
    atol: float
    trials: int
    reference_device: str
    edge_values: bool
    layers: bool
    grad: Literal[1, 2]
    wrt: Literal["inputs", "params", "all"]
    cotangents: AnyPath
    device: str
    threads: int
    plugin: Sequence[AnyPath]
    seed: int
    rng: Literal["mt19937", "philox"]
    tf32: bool
    disable_pass: Sequence[str]
    junit: AnyPath


def flags(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            for item in value if isinstance(value, (list, tuple)) else [value]:
                yield f"{flag}={os.fspath(item) if isinstance(item, os.PathLike) else item}"


def call(command: str, paths: Sequence[AnyPath], options: Mapping[str, object]) -> tuple[dict[str, Any], str]:
    """The JSON report and the printed one. Raises where the command ended in an error."""
    with tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
        report = Path(folder, "report.json")
        positional = [os.path.join(".", path) if os.fspath(path).startswith("-") else os.fspath(path) for path in paths]
        words = [str(PROGRAM), command, *positional, *flags({**options, "json": report})]
        with subprocess.Popen(
            words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", errors="replace"
        ) as process:
            try:
                printed, said = process.communicate()
            finally:
                process.terminate()  # Unlike a kill, it lets the program remove its unfinished files.
        if not report.exists():
            message = said.strip().removeprefix("error: ") or f"lockstep ended with the code {process.returncode}"
            raise error_for(BAD_INPUT if process.returncode == BAD_INPUT else INTERNAL, message)
        data: dict[str, Any] = json.loads(report.read_text(encoding="utf-8"))
    if "error" in data:
        raise error_for(data["exit"], data["error"], [entry["op"] for entry in data["unsupported"]])
    return data, printed
