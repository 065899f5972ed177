"""Measures, in CPU time, what ranking an int8 ResNet-50 costs and how a verification grows with its examples."""

from __future__ import annotations

import argparse
import json
import logging
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

from bench.lossy_ports import export, images, quantize

# A child's peak memory starts at its parent's, so a small process starts the program.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stderr=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float
    report: dict[str, Any]


def verify(lockstep: str, folder: Path, *arguments: object) -> Cost:
    report = folder / "report.json"
    command = [sys.executable, "-c", MEASURE, lockstep, "verify", *arguments, "--threads", 1, "--json", report, "-q"]
    seconds, mebibytes = map(float, subprocess.check_output(list(map(str, command))).split())
    return Cost(seconds, mebibytes, json.loads(report.read_text()))


def time_one_run(model: Path, example: Any) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, times = onnxruntime.InferenceSession(model, options), []
    for _ in range(9):
        start = time.process_time()
        session.run(None, {"x": example})
        times.append(time.process_time() - start)
    return statistics.median(times)


def measure_ranking(lockstep: str, folder: Path) -> None:
    reference, port, (example,) = folder / "resnet50.onnx", folder / "int8.onnx", images(1, 224, seed=1)
    export("resnet50.a1_in1k", 224, reference)
    quantize(reference, port, 224)
    np.save(folder / "x.npy", example)
    pair = reference, port, "--engine", "onnxruntime", "--inputs", folder / "x.npy"
    ranked, plain = (verify(lockstep, folder, *pair, *rule) for rule in (("--min-sqnr", 60), ("--atol", 1e9)))
    seconds, one = ranked.seconds - plain.seconds, time_one_run(reference, example)
    print(
        f"Ranking a sound int8 ResNet-50 takes {ranked.report['ranking']['runs']} runs and {seconds:.1f} s, "
        f"which is {seconds / one:.0f} times an optimised float32 run of {one * 1e3:.0f} ms."
    )


def measure_growth(lockstep: str, folder: Path) -> None:
    net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.Linear(64, 10)).eval()
    torch.onnx.export(net, (torch.zeros(8, 64),), folder / "small.onnx", dynamo=False)
    (folder / "data").mkdir()
    rng, written = np.random.default_rng(0), 0
    for count in (1000, 10_000):
        for index in range(written, count):
            np.save(folder / "data" / f"{index}.npy", rng.normal(size=(8, 64)).astype(np.float32))
        written = count
        for rule in ((), ("--min-sqnr", 60)):
            cost = verify(lockstep, folder, folder / "small.onnx", "--inputs", folder / "data", *rule)
            print(
                f"{count} examples, {'a budget' if rule else 'the default rules'}: "
                f"{cost.report['verdict']}, {cost.seconds:.2f} s, {cost.mebibytes:.1f} MiB"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", default="build/bin/lockstep", help="the program")
    parser.add_argument("--only", choices=["ranking", "growth"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    for name, measure in (("ranking", measure_ranking), ("growth", measure_growth)):
        if arguments.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                measure(arguments.lockstep, Path(folder))


if __name__ == "__main__":
    main()
