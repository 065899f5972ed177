"""One engine in a process of its own, so that its memory and its threads are its own. bench/cpu.py starts it.

It loads a model, runs it once, saves the outputs and reports. Then it times runs for as many seconds as each line
of its input says, and reports again.
"""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], Sequence[Any]]
Loader = Callable[[str, Sequence[Any], int], Run]


def lockstep_loader() -> Loader:
    import lockstep

    def load(path: str, inputs: Sequence[Any], threads: int) -> Run:
        model = lockstep.load(path, threads=threads)
        named = dict(zip(model.inputs, inputs, strict=True))
        return lambda: list(model.run(named).values())

    return load


def onnxruntime_loader() -> Loader:
    import onnxruntime

    def load(path: str, inputs: Sequence[Any], threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        named = {entry.name: value for entry, value in zip(session.get_inputs(), inputs, strict=True)}
        return lambda: list(session.run(None, named))

    return load


def openvino_loader() -> Loader:
    # OpenVINO's package reports each import where it finds this one.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    def load(path: str, inputs: Sequence[Any], threads: int) -> Run:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
            # Left to itself, it computes in bfloat16 wherever the machine has that.
            "INFERENCE_PRECISION_HINT": "f32",
        }
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda: list(request.infer(list(inputs), share_inputs=True, share_outputs=True).to_tuple())

    return load


def torchscript_loader() -> Loader:
    import torch

    def load(path: str, inputs: Sequence[Any], threads: int) -> Run:
        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        module = torch.jit.optimize_for_inference(torch.jit.freeze(torch.jit.load(path).eval()))
        tensors = [torch.from_numpy(value) for value in inputs]
        return lambda: [module(*tensors).numpy()]

    return load


LOADERS = {
    "lockstep": lockstep_loader,
    "onnxruntime": onnxruntime_loader,
    "openvino": openvino_loader,
    "torchscript": torchscript_loader,
}


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report(seconds: Sequence[float]) -> None:
    # getrusage would include the peak of the process that started this one.
    peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(json.dumps({"seconds": seconds, "peak_mb": int(peak_kb) / 1024}), flush=True)


def main(engine: str, model: str, inputs: str, outputs: str, threads: str) -> None:
    load = LOADERS[engine]()
    arrays = list(np.load(inputs).values())
    start = time.perf_counter()
    run = load(model, arrays, int(threads))
    results = run()
    first = time.perf_counter() - start
    np.savez(outputs, *results)
    del results
    # TorchScript optimises its graph in the second run.
    run()
    report([first])
    for line in sys.stdin:
        seconds = [timed(run)]
        while sum(seconds) < float(line):
            seconds.append(timed(run))
        report(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
