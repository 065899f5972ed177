"""Calls the `lockstep` program that comes with the package.

Conversion runs there and not in this process, which may have loaded other versions of LibTorch and ONNX Runtime
than those that Lockstep was built with, and which should outlive a model that crashes them.
"""

from __future__ import annotations

import ctypes
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeAlias, TypedDict

from lockstep._errors import BAD_INPUT, INTERNAL, error_for
from lockstep._sides.server import Server

PROGRAM = Path(__file__).parent / "bin" / "lockstep"
MFD_CLOEXEC = 1

AnyPath: TypeAlias = str | os.PathLike[str]


class ModelOptions(TypedDict, total=False):
    """The command's options of the same names, with `_` for `-`."""

    to: Literal["lks", "onnx"]
    opset: int
    precision: Literal["f16", "bf16", "int8", "int4"]
    method: str
    dtype: Literal["f32", "f16", "bf16"]
    trust_remote_code: bool
    torch_library: Sequence[AnyPath]
    rtol: float
    atol: float
    min_cosine: float
    min_sqnr: float
    min_top1: float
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


def call(
    command: str, paths: Sequence[AnyPath], options: Mapping[str, object], server: Server | None = None
) -> tuple[dict[str, Any], str]:
    """The JSON report and the printed one. Raises where the command ended in an error."""
    with tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
        report, printed, said = (Path(folder, name) for name in ("report.json", "printed", "said"))
        positional = [os.path.join(".", path) if os.fspath(path).startswith("-") else os.fspath(path) for path in paths]
        with printed.open("wb") as stdout, said.open("wb") as stderr:
            words = [str(PROGRAM), command, *positional, *flags({**options, "json": report})]
            code = _run(words, server, stdout=stdout, stderr=stderr)
        text, complaint = (path.read_text(encoding="utf-8", errors="replace") for path in (printed, said))
        if not report.exists():
            message = complaint.strip().removeprefix("error: ") or f"lockstep ended with the code {code}"
            raise error_for(BAD_INPUT if code == BAD_INPUT else INTERNAL, message)
        data: dict[str, Any] = json.loads(report.read_text(encoding="utf-8"))
    if "error" in data:
        error = error_for(data["exit"], data["error"], [entry["op"] for entry in data["unsupported"]])
        raise error from (server.last_failure if server else None)
    return data, text


def _file_in_memory() -> BinaryIO:
    """Conda's Python has no `os.memfd_create`."""
    return open(ctypes.CDLL(None).memfd_create(b"lockstep tensors", MFD_CLOEXEC), "rb")


def _run(words: list[str], server: Server | None, **streams: Any) -> int:
    # An engine in a process of its own is to find what this process would.
    environment = {"LOCKSTEP_PYTHON": sys.executable, **os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    ours, theirs = socket.socketpair()
    with ours, theirs, _file_in_memory() as memory:
        shared = (theirs.fileno(), memory.fileno()) if server else ()
        caller = flags({"caller": ",".join(map(str, shared)) or None})
        with subprocess.Popen([*words, *caller], env=environment, pass_fds=shared, **streams) as process:
            try:
                theirs.close()
                if server:
                    server.serve(ours.detach(), os.dup(memory.fileno()))
                return process.wait()
            finally:
                process.terminate()  # Unlike a kill, it lets the program remove its unfinished files.
