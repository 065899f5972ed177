"""Times ops and models on a GPU beside PyTorch at its best, without TF32, and prints Markdown tables.

Tensors stay on the card, and outputs must agree. Each row is converted and compiled in a process of its own. Once all
are ready they are timed one after another. Run this from the checkout as `python -m bench.gpu`, with
`build/python` on `PYTHONPATH`.
"""

from __future__ import annotations

import argparse
import copy
import json
import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Barrier, Lock
from typing import Any

import torch

import lockstep
from bench.gpu_subjects import MODELS, OPS, Call, Model, Op

REPEATS = 30
Work = Callable[[], Any]


def configure() -> None:
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


@contextmanager
def exported(module: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> Iterator[Path]:
    program = torch.export.export(module, tuple(inputs))
    program.example_inputs = None
    with tempfile.TemporaryDirectory() as folder:
        torch.export.save(program, Path(folder, "model.pt2"))
        yield Path(folder, "model.pt2")


def converted(module: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> lockstep.Model:
    with exported(module, inputs) as path:
        lockstep.convert(path, verify=False)
        return lockstep.load(path.with_suffix(".lks"), device="cuda")


def replayed(work: Work) -> Work:
    """`work` as a CUDA graph. Its inputs and outputs are not even copied."""
    for _ in range(2):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


def call_ms(works: Sequence[Work]) -> list[float]:
    """For each, the median on the host's clock until the card is done. They take turns, since a hot card slows."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(REPEATS):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            torch.cuda.synchronize()
            own.append((time.perf_counter() - start) * 1000)
    return [statistics.median(own) for own in times]


def kernel_ms(work: Work, copies: bool = False) -> float:
    """The mean time for which a call keeps the card busy with kernels, by the card's own records."""
    for _ in range(3):
        work()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(REPEATS):
            work()
            torch.cuda.synchronize()
    on_card = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    spans = [event.time_range for event in on_card if copies or not event.name.startswith("Memcpy")]
    busy = end = 0.0
    for span in sorted(spans, key=lambda span: span.start):
        busy += max(span.end - max(span.start, end), 0)
        end = max(end, span.end)
    return busy / REPEATS / 1000


def peak_bytes_per_ms() -> float:
    source = torch.randn(1 << 28, device="cuda")
    return float(2 * source.nbytes / kernel_ms(source.clone, copies=True))


def peak_flops_per_ms(dtype: torch.dtype) -> float:
    square = torch.randn(8192, 8192, device="cuda", dtype=dtype)
    return float(2 * len(square) ** 3 / kernel_ms(lambda: square @ square))


def tensors_of(result: Any) -> list[torch.Tensor]:
    return list(result) if isinstance(result, tuple) else [result]


def error_of(result: Any, exact: Any) -> float:
    pairs = zip(tensors_of(result), tensors_of(exact), strict=True)
    return max(float((got.cuda().float() - wanted).norm() / wanted.float().norm()) for got, wanted in pairs)


def require_agreement(name: str, ours: Any, theirs: Any, exact: Any) -> tuple[float, float]:
    """Both sides' errors against float32."""
    errors = error_of(ours, exact), error_of(theirs, exact)
    if not errors[0] <= 2 * errors[1] + 1e-4:
        raise RuntimeError(f"{name}: Lockstep is off by {errors[0]:.1e} of the norm, and PyTorch by {errors[1]:.1e}")
    return errors


def prepare_op(op: Op) -> Callable[[], str]:
    model = converted(Call(op.function), op.inputs())

    def row() -> str:
        inputs = op.inputs()
        outputs = op.function(*inputs)
        require_agreement(op.name, model(*inputs), outputs, op.function(*(x.float() for x in inputs)))
        floor = sum(tensor.nbytes for tensor in [*inputs, *tensors_of(outputs)]) / peak_bytes_per_ms()
        ours, theirs = kernel_ms(lambda: model(*inputs)), kernel_ms(lambda: op.function(*inputs))
        against_floor = f"{floor:.3f} | {ours / floor:.2f}" if op.is_memory_bound else "- | -"
        return f"| {op.name} | {ours:.3f} | {theirs:.3f} | {against_floor} |"

    return row


def prepare_model(subject: Model, card: Lock) -> Callable[[], str]:
    module, x = subject.make()
    model = converted(module, [x])
    exact = copy.deepcopy(module).float()(x.float() if x.is_floating_point() else x)
    # Channels last is slower in float32 without TF32.
    layout = torch.channels_last if x.dim() == 4 and x.dtype != torch.float32 else torch.preserve_format
    module, laid_out = module.to(memory_format=layout), x.to(memory_format=layout)
    with card:  # cuDNN times its algorithms now.
        torch.backends.cudnn.benchmark = True
        peers = [replayed(lambda: module(laid_out))]
        errors = require_agreement(str(subject), model(x), peers[0](), exact)
    if subject.compiles:
        compiled = torch.compile(module)
        peers.append(replayed(lambda: compiled(laid_out)))

    def row() -> str:
        ours, *theirs = call_ms([lambda: model(x), *peers])
        on_host = x.cpu()
        times = [f"{ms:.2f}" for ms in (*call_ms([lambda: model(on_host)]), ours, *theirs)]
        times += ["-"] * (not subject.compiles)
        return f"| {subject} | {' | '.join(times)} | {ours / min(theirs):.2f} | {errors[0]:.1e} | {errors[1]:.1e} |"

    return row


def measure(rows: Sequence[int] | Model, ready: Barrier, card: Lock) -> list[str]:
    """Ops go by their place in `OPS`, since their functions cannot be sent to a process."""
    configure()
    try:
        timers = [prepare_model(rows, card)] if isinstance(rows, Model) else [prepare_op(OPS[i]) for i in rows]
    finally:
        ready.wait()
    with card:
        return [timer() for timer in timers]


def print_shares(models: Sequence[Model]) -> None:
    """Where each model's time goes. A step is timed alone, so its tensors may be in the cache and exceed the peak."""
    configure()
    print("| Model | op | kernel | ms | of the time | of the peak FLOP/s | of the peak bytes/s |\n" + "|---" * 7 + "|")
    for subject in models:
        module, x = subject.make()
        with exported(module, [x]) as path:
            command = [sys.executable, "-m", "lockstep", "bench", str(path), "--device", "cuda", "--json", "-"]
            steps = json.loads(subprocess.check_output(command))["steps"]
        flops_per_ms, bytes_per_ms = peak_flops_per_ms(subject.dtype), peak_bytes_per_ms()
        kinds: dict[str, Counter[str]] = defaultdict(Counter)
        for step in steps:
            ideal = {"ms": step["ms"], "flops": step["flops"] / flops_per_ms, "bytes": step["bytes"] / bytes_per_ms}
            kinds[f"{step['op']} | {step['kernel']}"].update(ideal)
        whole = sum(step["ms"] for step in steps)
        for kind, ms in sorted(kinds.items(), key=lambda item: -item[1]["ms"]):
            shares = (ms["ms"] / whole, ms["flops"] / ms["ms"], ms["bytes"] / ms["ms"])
            print(f"| {subject} | {kind} | {ms['ms']:.3f} | {' | '.join(f'{share:.0%}' for share in shares)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression on the rows' names")
    parser.add_argument("--shares", action="store_true", help="print each op's share of the card's peak instead")
    options = parser.parse_args()
    only = re.compile(options.only)
    ops = [place for place, op in enumerate(OPS) if only.search(op.name)]
    op_groups = [ops[start : start + 5] for start in range(0, len(ops), 5)]
    models = [model for model in MODELS if only.search(str(model))]
    count = len(op_groups) + len(models)
    if count == 0:
        parser.error("no row has such a name")
    if options.shares:
        print_shares(models)
        return

    context = multiprocessing.get_context("spawn")
    failed = False
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        turns = manager.Barrier(count), manager.Lock()
        tables = {
            "| Op, ms | Lockstep | PyTorch | floor | times the floor |": [
                pool.submit(measure, group, *turns) for group in op_groups
            ],
            "| Model, ms | with copies | Lockstep | replay | compiled | over the faster | error | PyTorch's |": [
                pool.submit(measure, model, *turns) for model in models
            ],
        }
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
        for heading, futures in tables.items():
            print(f"\n{heading}\n{'|---' * (heading.count('|') - 1)}|")
            for future in futures:
                failed |= future.exception() is not None
                print(repr(future.exception()) if future.exception() else "\n".join(future.result()), flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
