"""A saved model with the answer that it must give, and the judge of its conversion, which uses no verdict."""

from __future__ import annotations

import enum
import json
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from tools.programs.converter import Converter

REFUSALS = {"2", "3"}
# Relative to an element, and to the largest finite one of its tensor. Other dtypes must be equal.
TOLERANCES = {torch.bfloat16: 2e-2, torch.float16: 4e-3, torch.float32: 1e-4, torch.float64: 1e-7}


class Outcome(enum.IntEnum):
    """From best to worst."""

    SAME = enum.auto()
    REFUSED = enum.auto()
    DIFFERENT = enum.auto()
    CRASHED = enum.auto()


@dataclass(frozen=True)
class Case:
    model: Path
    inputs: Mapping[str, torch.Tensor]
    outputs: Sequence[torch.Tensor]
    run_options: Sequence[str] = ()
    least_tolerance: float = 0


# By name, such as that of an operator. Each saves its cases into a folder, one at a time.
Groups: TypeAlias = Mapping[str, Callable[[Path], Iterator[Case]]]


class Judge:
    def __init__(self, build: Path) -> None:
        self.program = build / "bin/lockstep"
        self.converter = Converter(build / "bin/convert_each")

    def __call__(self, case: Case) -> tuple[Outcome, str]:
        """With the reason, unless the answer is the same."""
        converted, inputs, outputs = (case.model.with_suffix(suffix) for suffix in (".lks", ".in", ".out"))
        code, message = self.converter.convert(case.model, [], converted)
        if code == "0":
            save_file({name: tensor.contiguous().clone() for name, tensor in case.inputs.items()}, inputs)
            command: list[str | Path] = [
                self.program,
                "run",
                converted,
                "--inputs",
                inputs,
                "-o",
                outputs,
                "--threads",
                "1",
            ]
            done = subprocess.run([*command, *case.run_options], capture_output=True, text=True, check=False)
            code, message = str(done.returncode), " ".join(done.stderr.split())
        if code != "0":
            return Outcome.REFUSED if code in REFUSALS else Outcome.CRASHED, message
        with safe_open(outputs, "pt") as file:
            got = [file.get_tensor(key) for key in json.loads(file.metadata()["order"])]
        try:
            for ours, theirs in zip(got, case.outputs, strict=True):
                assert_close(ours, theirs, case.least_tolerance)
        except (AssertionError, ValueError) as error:
            return Outcome.DIFFERENT, " ".join(str(error).split())
        return Outcome.SAME, ""


def assert_close(ours: torch.Tensor, theirs: torch.Tensor, least_tolerance: float) -> None:
    rtol = atol = 0.0
    if theirs.is_floating_point() and theirs.numel() > 0:
        rtol = max(TOLERANCES[theirs.dtype], least_tolerance)
        atol = rtol * max(theirs.nan_to_num(0, 0, 0).abs().max().item(), 0.1)
    torch.testing.assert_close(ours, theirs, rtol=rtol, atol=atol, equal_nan=True)
