"""Times the writing of ONNX beside both of PyTorch's exporters, and ONNX Runtime on the three files.

The files take turns on the same inputs and threads, and their outputs must agree. Run this from the checkout as
`python -m bench.onnx_speed`.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from bench.cpu import Benchmark, Timing, print_table
from bench.cpu_subjects import MODELS, Files

WRITERS = ["Lockstep", "Older exporter", "Newer exporter"]


@dataclass
class Result:
    name: str
    tracing_seconds: float
    writing_seconds: list[float]
    timings: list[Timing]


def seconds_of(work: Callable[[], object]) -> float:
    # Otherwise the disk would still be busy with the file before.
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def write_with_lockstep(files: Files, path: Path) -> None:
    """The whole process, which loads LibTorch and reads the trace."""
    arguments = [files.source("pt"), "--inputs", files.inputs(), "-o", path, "--no-verify", "--quiet"]
    subprocess.run([files.program, "convert", *map(str, arguments)], check=True)


def measure(options: argparse.Namespace, name: str) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, Path(scratch))
        files = benchmark.files(name, options.batch)
        export = partial(torch.onnx.export, files.module, files.example, verbose=False)
        files.inputs()
        tracing = seconds_of(partial(files.source, "pt"))
        ours, older, newer = paths = [Path(scratch, f"{number}.onnx") for number in range(len(WRITERS))]
        writing = [
            seconds_of(partial(write_with_lockstep, files, ours)),
            seconds_of(partial(export, older, dynamo=False)),
            seconds_of(partial(export, newer, dynamo=True)),
        ]
        return Result(name, tracing, writing, benchmark.race(files, [("onnxruntime", path) for path in paths]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.onnx_speed", description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, help="torchvision's names, timm.NAME, or bert_base")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each file takes")
    parser.add_argument("--turn", type=float, default=0.2, help="the least seconds of a turn")
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the program")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    # The exporters import much on their first use, which no model should be charged for.
    with tempfile.TemporaryDirectory() as scratch:
        for dynamo in (False, True):
            torch.onnx.export(
                torch.nn.ReLU().eval(), (torch.ones(1),), Path(scratch, "warm.onnx"), dynamo=dynamo, verbose=False
            )

    results = [measure(options, name) for name in options.models]
    print_table(
        "Milliseconds a run in ONNX Runtime:",
        ["Model", *WRITERS, "Over the older", "Over the newer"],
        ([r.name, *r.timings, *(r.timings[0].median / other.median for other in r.timings[1:])] for r in results),
    )
    print_table(
        "Seconds to write. Lockstep starts from a saved trace, and the exporters from the module:",
        ["Model", *WRITERS, "Times as fast as the older", "As the newer", "Tracing and saving"],
        (
            [r.name, *r.writing_seconds, *(s / r.writing_seconds[0] for s in r.writing_seconds[1:]), r.tracing_seconds]
            for r in results
        ),
    )


if __name__ == "__main__":
    main()
