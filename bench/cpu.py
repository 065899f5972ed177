"""Times Lockstep on the CPU beside ONNX Runtime and frozen TorchScript, and prints Markdown tables.

The engines take turns on the same inputs and threads, and their outputs must agree. Each lives in a process of its
own, which is stopped while the others run. Run this from the checkout as `python -m bench.cpu`.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.cpu_subjects import MODELS, OPS, Files, build_model, example_of

SECTIONS = ["models", "forms", "startup", "ops", "training"]
# Of the largest output. Rounding stays a hundred times below it, and a wrong kernel far above.
AGREEMENT = 1e-3


@dataclass
class Timing:
    first: float
    peak_mb: float = 0
    seconds: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        """Milliseconds, with half the distance between the quartiles."""
        low, high = np.quantile(self.seconds, [0.25, 0.75])
        return f"{self.median * 1e3:.2f} ± {(high - low) / 2 / self.median:.0%}"


class Worker:
    def __init__(self, command: Sequence[object], environment: Mapping[str, str]) -> None:
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def answer(self) -> dict[str, Any]:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"{self.process.args!r} failed")
        # An idle thread pool spins, and would take a core from the next engine.
        self.process.send_signal(signal.SIGSTOP)
        return dict(json.loads(line))

    def take_turn(self, seconds: float) -> dict[str, Any]:
        assert self.process.stdin is not None
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        return self.answer()

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def check_agreement(name: str, got: Sequence[Any], wanted: Sequence[Any]) -> None:
    for ours, theirs in zip(got, wanted, strict=True):
        error = np.abs(ours - theirs).max() / np.abs(theirs).max()
        if ours.shape != theirs.shape or not error <= AGREEMENT:
            raise SystemExit(f"{name}: the outputs differ by {error:.2g} of the largest")


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.program = options.build / "bin" / "lockstep"

    def files(self, name: str, batch: int) -> Files:
        return Files(self.folder, self.program, name, batch)

    def race(self, files: Files, entrants: Sequence[tuple[str, Path]], rounds: int | None = None) -> list[Timing]:
        """Times each engine on its file. The first one's outputs are checked against those of the others."""
        environment = {**os.environ, "PYTHONPATH": str(self.options.build / "python"), "PYTHONWARNINGS": "ignore"}
        saved = self.folder / "outputs.npz"
        with ExitStack() as stack:
            workers, timings, outputs = [], [], []
            for engine, model in entrants:
                arguments = [engine, model, files.inputs(), saved, self.options.threads]
                command = [sys.executable, Path(__file__).with_name("cpu_worker.py"), *arguments]
                workers.append(stack.enter_context(closing(Worker(command, environment))))
                timings.append(Timing(first=workers[-1].answer()["seconds"][0]))
                outputs.append(list(np.load(saved).values()))
                check_agreement(f"{files.name} on {engine}", outputs[0], outputs[-1])
            for _ in range(self.options.rounds if rounds is None else rounds):
                for worker, timing in zip(workers, timings, strict=True):
                    answer = worker.take_turn(self.options.turn)
                    timing.seconds += answer["seconds"]
                    timing.peak_mb = answer["peak_mb"]
        return timings

    def models(self) -> None:
        ratios = []

        def rows() -> Iterator[Sequence[object]]:
            for name in self.options.models:
                for batch in self.options.batches:
                    files = self.files(name, batch)
                    entrants = [("lockstep", files.converted("pt")), ("onnxruntime", files.source("onnx"))]
                    if not self.options.skip_torchscript:
                        entrants.append(("torchscript", files.source("pt")))
                    timings = self.race(files, entrants)
                    ratios.append(timings[0].median / timings[1].median)
                    over_others = (timings[0].median / other.median for other in timings[1:])
                    yield name, batch, *timings, *over_others, " / ".join(f"{t.peak_mb:.0f}" for t in timings)

        peers = ["ONNX Runtime"] if self.options.skip_torchscript else ["ONNX Runtime", "TorchScript"]
        header = ["Model", "Batch", "Lockstep", *peers, *(f"Over {peer}" for peer in peers), "Peak MB"]
        print_table("Milliseconds a run:", header, rows())
        print(f"\nOver ONNX Runtime: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}.")

    def forms(self) -> None:
        def row(name: str) -> Sequence[object]:
            files = self.files(name, self.options.batches[0])
            timings = self.race(files, [("lockstep", files.converted(form)) for form in ("pt", "pt2", "onnx")])
            medians = [timing.median for timing in timings]
            return name, *timings, max(medians) / min(medians)

        header = ["Model", "TorchScript", ".pt2", "ONNX", "Slowest over fastest"]
        print_table("Lockstep's milliseconds, by the form converted from:", header, map(row, self.options.models))

    def startup(self) -> None:
        def row(name: str) -> Sequence[object]:
            files = self.files(name, 1)
            arguments = [files.converted("pt"), "--inputs", files.inputs(), "-o", self.folder / "first.safetensors"]
            command = [self.program, "run", *arguments, "--threads", self.options.threads, "--quiet"]
            ours, theirs = [], []
            for _ in range(self.options.rounds):
                start = time.perf_counter()
                subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
                ours.append(time.perf_counter() - start)
                theirs.append(self.race(files, [("onnxruntime", files.source("onnx"))], rounds=0)[0].first)
            timings = Timing(0, seconds=ours), Timing(0, seconds=theirs)
            return name, *timings, timings[0].median / timings[1].median

        header = ["Model", "`lockstep run`, the whole process", "ONNX Runtime's session and first run", "Ratio"]
        print_table("Milliseconds to the first result:", header, [row(self.options.models[0])])

    def ops(self) -> None:
        def row(name: str) -> Sequence[object]:
            files = self.files(name, 1)
            ours, theirs = self.race(files, [("lockstep", files.converted("pt")), ("torchscript", files.source("pt"))])
            return name, ours, theirs, theirs.median / ours.median

        print_table("Milliseconds a run:", ["Op", "Lockstep", "PyTorch", "Times as fast"], map(row, OPS))

    def training(self) -> None:
        header = ["Model", "Batch", "Lockstep", "LibTorch", "Ratio"]
        rows = (self.training_row("resnet18", batch) for batch in self.options.batches)
        print_table("Milliseconds for forward and backward in training mode, with all gradients:", header, rows)

    def training_row(self, name: str, batch: int) -> Sequence[object]:
        (x,) = example_of(name, batch)
        source, converted = self.folder / "training.pt", self.folder / "training.lks"
        inputs = ["--inputs", self.files(name, batch).inputs()]
        module = torch.jit.trace(build_model(name).train(), x, check_trace=False)
        module.save(source)
        # The verdict covers the outputs and every gradient.
        self.lockstep("convert", source, *inputs, "-o", converted, "--grad", 1, "--wrt", "all")
        leaves = [x.requires_grad_(), *module.parameters()]
        ours, theirs = Timing(0), Timing(0)
        for _ in range(self.options.rounds):
            for run in range(6):
                start = time.perf_counter()
                torch.autograd.grad(module(x).sum(), leaves)
                if run >= 3:
                    theirs.seconds.append(time.perf_counter() - start)
            # PyTorch's threads spin for this long after their last work.
            time.sleep(0.2)
            report = self.lockstep("bench", converted, *inputs, "--grad", 1, "--wrt", "all", "--runs", 3)
            ours.seconds.append(report["median_ms"] / 1e3)
        return name, batch, ours, theirs, ours.median / theirs.median

    def lockstep(self, *arguments: object) -> dict[str, Any]:
        command = [self.program, *arguments, "--threads", self.options.threads, "--json", "-"]
        return dict(json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cpu", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--models", nargs="+", default=MODELS, help="torchvision's names, timm.NAME, or bert_base")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each engine takes")
    parser.add_argument("--turn", type=float, default=0.3, help="the least seconds of a turn")
    parser.add_argument("--skip-torchscript", action="store_true", help="time the models on two engines only")
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the program and the Python package")
    parser.add_argument("--keep", type=Path, help="a folder to keep the exported models in for later runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for section in options.sections:
            getattr(Benchmark(options, folder), section)()


if __name__ == "__main__":
    main()
