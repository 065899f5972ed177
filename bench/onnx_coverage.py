"""Counts the operators that Lockstep and each of PyTorch's exporters write as ONNX that gives PyTorch's answer.

The operators are those of PyTorch's own test database, each with its last float32 sample. No writer checks its own
file here: ONNX Runtime runs it, and NumPy compares. Run this from the checkout as `python -m bench.onnx_coverage`.
"""

from __future__ import annotations

import argparse
import enum
import multiprocessing
import os
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

from bench.cpu import print_table
from bench.operator_database import RandomnessWatch, Tensors, as_module, copies, database

TIME_LIMIT_S = 120


class Outcome(enum.IntEnum):
    """Also the exit code of the process that finds it out."""

    RIGHT = 10
    REFUSED = 11
    DOES_NOT_RUN = 12
    WRONG = 13
    LEFT_OUT = 14


def agree(got: Sequence[Any], wanted: Sequence[Any]) -> bool:
    return len(got) >= len(wanted) and all(
        a.dtype == b.dtype and a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True)
        for a, b in zip(got, wanted, strict=False)
    )


def write_with_lockstep(program: Path, module: torch.nn.Module, inputs: Tensors, path: Path) -> None:
    source = path.with_suffix(".pt")
    torch.jit.trace(module, copies(inputs), check_trace=False).save(source)
    subprocess.run([program, "convert", source, "-o", path, "--no-verify"], check=True)


def write_with_pytorch(dynamo: bool, module: torch.nn.Module, inputs: Tensors, path: Path) -> None:
    names = [f"input_{i}" for i in range(len(inputs))]
    torch.onnx.export(module, copies(inputs), path, dynamo=dynamo, input_names=names, verbose=False)


Writer = Callable[[torch.nn.Module, Tensors, Path], None]


def outcome_of(op: Any, write: Writer, path: Path) -> Outcome:
    try:
        torch.manual_seed(0)
        *_, sample = op.sample_inputs("cpu", torch.float32)
        module, inputs = as_module(op, sample)
        with RandomnessWatch() as watch:
            wanted = [y.detach().numpy() for y in module(*copies(inputs))]
    except Exception:
        return Outcome.LEFT_OUT
    if not wanted or watch.has_drawn:
        return Outcome.LEFT_OUT
    try:
        write(module, inputs, path)
    except Exception:
        traceback.print_exc()
        return Outcome.REFUSED
    try:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        # An exporter drops the inputs that nothing reads.
        by_name = {f"input_{i}": x for i, x in enumerate(inputs)}
        names = [entry.name for entry in session.get_inputs()]
        got = session.run(None, {name: by_name.get(name, inputs[i]).numpy() for i, name in enumerate(names)})
    except Exception:
        return Outcome.DOES_NOT_RUN
    return Outcome.RIGHT if agree(got, wanted) else Outcome.WRONG


def isolated_outcome(write: Writer, index: int, is_silent: bool = True) -> Outcome:
    """In a process of its own, since an exporter or a file may crash or hang it."""

    def work(path: Path) -> None:
        for stream in (sys.stdout, sys.stderr) if is_silent else ():
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        os._exit(outcome_of(database()[index], write, path))

    with tempfile.TemporaryDirectory() as scratch:
        process = multiprocessing.get_context("fork").Process(target=work, args=[Path(scratch, "model.onnx")])
        process.start()
        process.join(TIME_LIMIT_S)
        process.kill()
        process.join()
    return Outcome(process.exitcode) if process.exitcode in set(Outcome) else Outcome.DOES_NOT_RUN


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.onnx_coverage", description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every Nth operator")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--list", action="store_true", help="name the operators that each writer misses")
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the program")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # The newer exporter starts CUDA where there is a card, which it cannot do again in a forked process.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    writers: dict[str, Writer] = {
        "Lockstep": partial(write_with_lockstep, options.build / "bin" / "lockstep"),
        "`torch.onnx.export(dynamo=False)`": partial(write_with_pytorch, False),
        "`torch.onnx.export(dynamo=True)`": partial(write_with_pytorch, True),
    }
    indices = range(0, len(database()), options.every)
    # The newer exporter imports for seconds on its first use, which the forked processes are then spared.
    with tempfile.TemporaryDirectory() as scratch:
        write_with_pytorch(True, torch.nn.ReLU().eval(), [torch.ones(1)], Path(scratch, "warm.onnx"))
    simplest = next(index for index, op in enumerate(database()) if op.name == "abs")
    for name, write in writers.items():
        if isolated_outcome(write, simplest, is_silent=False) != Outcome.RIGHT:
            raise SystemExit(f"{name} does not even write abs here, so its count would say nothing.")
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        outcomes = {name: list(pool.map(partial(isolated_outcome, write), indices)) for name, write in writers.items()}

    counted = [outcome for outcome in Outcome if outcome != Outcome.LEFT_OUT]
    tallies = {name: Counter(found) for name, found in outcomes.items()}
    print_table(
        f"{len(indices) - tallies['Lockstep'][Outcome.LEFT_OUT]} operators of PyTorch {torch.__version__}, "
        f"in ONNX Runtime {onnxruntime.__version__}:",
        ["Writer", *(outcome.name.replace("_", " ").capitalize() for outcome in counted)],
        ([name, *(tally[outcome] for outcome in counted)] for name, tally in tallies.items()),
    )
    for name, found in outcomes.items() if options.list else ():
        for outcome in counted[1:]:
            missed = (database()[index].full_name for index, own in zip(indices, found, strict=True) if own == outcome)
            print(f"\n{name}, {outcome.name}: {', '.join(missed)}")


if __name__ == "__main__":
    main()
