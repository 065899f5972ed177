"""What the machine can do at best, and how to hold every engine to AVX2 on it."""

from __future__ import annotations

import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import torch


def _compile(source: str, target: Path, *flags: str) -> Path:
    command = [
        os.environ.get("CXX", "c++"),
        "-std=c++20",
        "-O2",
        *flags,
        Path(__file__).with_name(source),
        "-o",
        target,
    ]
    subprocess.run(list(map(str, command)), check=True)
    return target


def processor_name() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return str(names[0]) if names else os.uname().machine


def avx2_environment(folder: Path) -> dict[str, str]:
    """A process with these variables finds no AVX-512, and so picks the kernels that it would on an older machine."""
    return {"LD_PRELOAD": str(_compile("hide_avx512.cpp", folder / "hide_avx512.so", "-shared", "-fPIC"))}


@dataclass(frozen=True)
class Peak:
    """Of the threads in use, a second: float32 operations, and bytes that a large copy reads and writes."""

    flops: float
    bytes: float

    @classmethod
    def measure(cls, folder: Path, threads: int, avx2: bool) -> Peak:
        flags = ["-march=native", "-ffp-contract=fast", *(["-mno-avx512f"] if avx2 else [])]
        program = _compile("cpu_peak.cpp", folder / "peak", *flags)
        runs = [subprocess.Popen([program], stdout=subprocess.PIPE) for _ in range(threads)]
        flops = sum(float(run.communicate()[0]) for run in runs) * 1e9

        source, target = torch.ones(2, 1 << 26)
        seconds = []
        for _ in range(5):
            start = time.perf_counter()
            target.copy_(source)
            seconds.append(time.perf_counter() - start)
        return cls(flops, 2 * source.nbytes / min(seconds))
