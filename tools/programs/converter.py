"""Converts many models without loading LibTorch for each."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path


class Converter:
    """The build's `convert_each`, which is started again after a crash."""

    def __init__(self, program: Path) -> None:
        self.program = program
        self.process: subprocess.Popen[str] | None = None

    def convert(self, model: Path, specs: Sequence[str], output: Path) -> tuple[str, str]:
        """The exit code and the message."""
        if self.process is None:
            self.process = subprocess.Popen([self.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdin and self.process.stdout
        print(model, output, *specs, sep="\t", file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            answer, self.process = f"{self.process.wait()} the conversion ended its process", None
        code, _, message = answer.strip().partition(" ")
        return code, message
