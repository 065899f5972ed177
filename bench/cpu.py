"""Times Lockstep on the CPU beside ONNX Runtime, OpenVINO and frozen TorchScript, and prints Markdown tables.

The engines take turns on the same inputs and threads, and their outputs must agree. Each lives in a process of its
own, which is stopped while the others run. Run this from the checkout as `python -m bench.cpu`.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.cpu_machine import Peak, avx2_environment, processor_name
from bench.cpu_subjects import MODEL_HELP, MODELS, OPS, Files, build_model, example_of

SECTIONS = ["models", "shares", "forms", "startup", "ops", "training"]
# The name of each, and the form that it reads.
PEERS = {
    "onnxruntime": ("ONNX Runtime", "onnx"),
    "openvino": ("OpenVINO", "onnx"),
    "torchscript": ("TorchScript", "pt"),
}
QUICK = {"sections": ["models"], "batches": [1], "rounds": 5, "turn": 0.1, "peers": ["onnxruntime", "openvino"]}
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
    def __init__(self, options: argparse.Namespace, folder: Path, variables: Mapping[str, str] | None = None) -> None:
        """`variables` go into the environment of every engine."""
        self.options = options
        self.folder = folder
        self.program = options.build / "bin" / "lockstep"
        self.environment = {**os.environ, **(variables or {})}

    def files(self, name: str, batch: int) -> Files:
        return Files(self.folder, self.program, name, batch)

    def check(self, name: str, outputs: Sequence[Sequence[Any]]) -> None:
        """`outputs` has those of each engine that has started so far."""
        check_agreement(name, outputs[0], outputs[-1])

    def race(self, files: Files, entrants: Sequence[tuple[str, Path]], rounds: int | None = None) -> list[Timing]:
        """Times each engine on its file. The first one's outputs are checked against those of the others."""
        environment = {**self.environment, "PYTHONPATH": str(self.options.build / "python"), "PYTHONWARNINGS": "ignore"}
        saved = self.folder / "outputs.npz"
        with ExitStack() as stack:
            workers, timings, outputs = [], [], []
            for engine, model in entrants:
                arguments = [engine, model, files.inputs(), saved, self.options.threads]
                command = [sys.executable, Path(__file__).with_name("cpu_worker.py"), *arguments]
                workers.append(stack.enter_context(closing(Worker(command, environment))))
                timings.append(Timing(first=workers[-1].answer()["seconds"][0]))
                outputs.append(list(np.load(saved).values()))
                self.check(f"{files.name} on {engine}", outputs)
            for _ in range(self.options.rounds if rounds is None else rounds):
                for worker, timing in zip(workers, timings, strict=True):
                    answer = worker.take_turn(self.options.turn)
                    timing.seconds += answer["seconds"]
                    timing.peak_mb = answer["peak_mb"]
        return timings

    def models(self) -> None:
        peers = self.options.peers
        ratios = []

        def rows() -> Iterator[Sequence[object]]:
            for name in self.options.models:
                for batch in self.options.batches:
                    files = self.files(name, batch)
                    entrants = [(peer, files.source(PEERS[peer][1])) for peer in peers]
                    ours, *theirs = self.race(files, [("lockstep", files.converted("pt")), *entrants])
                    ratios.append(ours.median / min(timing.median for timing in theirs))
                    peaks = " / ".join(f"{timing.peak_mb:.0f}" for timing in (ours, *theirs))
                    yield name, batch, ours, *theirs, ratios[-1], peaks

        header = ["Model", "Batch", "Lockstep", *(PEERS[peer][0] for peer in peers), "Over the fastest", "Peak MB"]
        print_table("Milliseconds a run:", header, rows())
        print(
            f"\nOver the fastest peer: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}."
        )

    def shares(self) -> None:
        peak = Peak.measure(self.folder, self.options.threads, self.options.avx2)

        def rows(name: str) -> Iterator[Sequence[object]]:
            files = self.files(name, self.options.batches[0])
            steps = self.lockstep("bench", files.converted("pt"), "--inputs", files.inputs(), "--runs", 5)["steps"]
            sums: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
            for step in steps:
                sums[step["op"], step["kernel"]].update({key: step[key] for key in ("ms", "flops", "bytes")}, steps=1)
            whole = sum(step["ms"] for step in steps)
            for (op, kernel), total in sorted(sums.items(), key=lambda item: -item[1]["ms"]):
                seconds = total["ms"] / 1e3
                shares = (
                    total["ms"] / whole,
                    total["flops"] / seconds / peak.flops,
                    total["bytes"] / seconds / peak.bytes,
                )
                if shares[0] >= 0.01:
                    yield name, op, kernel, total["steps"], total["ms"], *(f"{share:.0%}" for share in shares)

        print_table(
            f"Ops that take 1% or more. The peaks are {peak.flops / 1e9:.0f} GFLOP/s and {peak.bytes / 1e9:.0f} GB/s, "
            "which Winograd's algorithm and tensors in the cache can exceed:",
            ["Model", "Op", "Kernel", "Steps", "Milliseconds", "Of the run", "Of peak arithmetic", "Of peak bandwidth"],
            (row for name in self.options.models for row in rows(name)),
        )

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
                subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, env=self.environment)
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
        return dict(json.loads(subprocess.check_output(list(map(str, command)), env=self.environment)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cpu", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--models", nargs="+", default=MODELS, help=MODEL_HELP)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--threads", nargs="+", type=int, default=[2], dest="thread_counts")
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each engine takes")
    parser.add_argument("--turn", type=float, default=0.3, help="the least seconds of a turn")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="of those that are installed")
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 from every engine")
    parser.add_argument("--quick", action="store_true", help="the models alone, at batch 1, without TorchScript")
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the program and the Python package")
    parser.add_argument("--keep", type=Path, help="a folder to keep the exported models in for later runs")
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK)
    options = parser.parse_args()
    if importlib.util.find_spec("openvino") is None:
        options.peers = [peer for peer in options.peers if peer != "openvino"]
    if options.avx2 and "training" in options.sections:
        options.sections = [section for section in options.sections if section != "training"]
        print("Training is left out: its LibTorch runs in this process, which --avx2 does not reach.")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        benchmark = Benchmark(options, folder, avx2_environment(folder.resolve()) if options.avx2 else {})
        for threads in options.thread_counts:
            options.threads = threads
            torch.set_num_threads(threads)
            print(f"\n## {processor_name()}, {threads} threads{', held to AVX2' if options.avx2 else ''}")
            for section in options.sections:
                getattr(benchmark, section)()


if __name__ == "__main__":
    main()
