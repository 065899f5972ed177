"""Plants one fault in each of many int8 and float16 ports, and counts how often `losses` ranks it first.

A fault counts where it at least doubles the error of the sound port on the same engine. On the int8 ports, ONNX
Runtime's `qdq_loss_debug` answers too. It gives three lists and no ranking, so it is right if any has the fault first.
"""

from __future__ import annotations

import argparse
import json
import logging
import math
import statistics
import subprocess
import tempfile
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import pairwise, product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import qdq_loss_debug

from bench.lossy_ports import PLANTERS, Graph, Reader, export, faults, halve, images, quantize

MODELS = ["resnet18.a1_in1k", "mobilenetv2_100.ra_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"]
DOUBLING_DB = 20 * math.log10(2)
PEER = "qdq_loss_debug"


@dataclass(frozen=True)
class Result:
    engine: str
    precision: str
    kind: str
    is_first: bool
    estimate_error: float | None = None
    """How far the SQNR that was foretold for keeping the first op wide is from the sound port's, in dB."""


def verify(arguments: argparse.Namespace, engine: str, reference: Path, port: Path, sqnr: float) -> dict[str, Any]:
    options = ["--engine", engine, "--inputs", port.parent / "data", "--min-sqnr", sqnr, "--threads", 1, "--json", "-"]
    command = [arguments.lockstep, "verify", reference, port, *options]
    report: dict[str, Any] = json.loads(
        subprocess.run(list(map(str, command)), capture_output=True, check=False).stdout
    )
    if "error" in report:
        raise RuntimeError(f"{engine} on {port}: {report['error']}")
    return report


def sqnr_of(report: dict[str, Any]) -> float:
    (output,) = report["outputs"]
    return -math.inf if output["nan"]["other"] + output["inf"]["other"] else float(output["sqnr"])


def activations(model: Path, examples: list[Any]) -> Any:
    augmented, options = model.with_suffix(".augmented"), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    qdq_loss_debug.modify_model_output_intermediate_tensors(model, augmented)
    return qdq_loss_debug.collect_activations(str(augmented), Reader(examples), options)


def peers_answers(graph: Graph, reference: Path, wanted: Any, port: Path, examples: list[Any]) -> set[str]:
    """The nodes with the worst weight, the worst quantizer, and the steepest fall in SQNR against the reference."""
    matched = qdq_loss_debug.create_activation_matching(activations(port, examples), wanted)
    errors = qdq_loss_debug.compute_activation_error({name: pair for name, pair in matched.items() if "float" in pair})
    names = [name for name in graph.producers if name in errors]
    falls = {after: errors[after]["xmodel_err"] - errors[before]["xmodel_err"] for before, after in pairwise(names)}
    worst = min(names, key=lambda name: errors[name]["qdq_err"]), min(falls, key=falls.__getitem__)
    weights = qdq_loss_debug.compute_weight_error(qdq_loss_debug.create_weight_matching(str(reference), str(port)))
    readers = {weight: node.name for node in graph.nodes if (weight := graph.weight_of(node)) in weights}
    return {graph.producers[name].name for name in worst} | {readers[min(readers, key=weights.__getitem__)]}


def try_port(arguments: argparse.Namespace, model: str, precision: str) -> list[Result]:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    results = []
    with tempfile.TemporaryDirectory() as temporary:
        usual, sound, port, special = (Path(temporary, f"{name}.onnx") for name in ("a", "b", "c", "d"))
        export(model, arguments.size, usual)
        quantize(usual, sound, arguments.size) if precision == "int8" else halve(usual, sound)
        graph, examples = Graph(onnx.load(usual)), images(4, arguments.size, seed=1)
        Path(temporary, "data").mkdir()
        for index, example in enumerate(examples):
            np.save(Path(temporary, "data", f"{index}.npy"), example)
        wanted = activations(usual, examples) if precision == "int8" else None
        baselines = {engine: verify(arguments, engine, usual, sound, 0) for engine in arguments.engines}

        for fault in faults(graph, sound, precision, arguments.faults, f"{arguments.seed} {model} {precision}"):
            onnx.save(fault.port, port)
            if fault.reference:
                onnx.save(fault.reference, special)
            for engine, baseline in baselines.items():
                least = sqnr_of(baseline) - DOUBLING_DB
                report = verify(arguments, engine, special if fault.reference else usual, port, least)
                if sqnr_of(report) > least:
                    continue
                first: dict[str, Any] = next(iter(report["losses"]), {"source": "nothing", "sqnr_if_wide": None})
                is_first = not fault.layer.isdisjoint(first["source"].replace("'", " ").split())
                estimate_error = None
                if is_first and first["sqnr_if_wide"] is not None:
                    sound_error = baseline["trials"][report["ranking"]["trial"]]["error"]
                    estimate_error = abs(float(first["sqnr_if_wide"]) + 20 * math.log10(sound_error))
                results.append(Result(engine, precision, fault.kind, is_first, estimate_error))
                if not is_first:
                    print(
                        f"missed: {model} {precision} {engine}, {fault.kind} in {fault.layer}: {first['source']}",
                        flush=True,
                    )
                if wanted and engine == "onnxruntime":
                    answers = peers_answers(graph, usual, wanted, port, examples)
                    results.append(Result(PEER, precision, fault.kind, not fault.layer.isdisjoint(answers)))
    return results


def print_table(results: list[Result], engines: list[str]) -> None:
    rows: dict[str, list[Result]] = defaultdict(list)
    for result in sorted(results, key=lambda result: (result.precision != "int8", result.kind)):
        rows[f"{result.precision}, {result.kind}"].append(result)
    print("| Fault |", " | ".join(engines), "|\n|---|" + "---|" * len(engines))
    for label, row in {**rows, "all": results}.items():
        cells = [[result.is_first for result in row if result.engine == engine] for engine in engines]
        print(f"| {label} |", " | ".join(f"{sum(cell)} of {len(cell)}" if cell else "-" for cell in cells), "|")
    for precision in PLANTERS:
        errors = [r.estimate_error for r in results if r.precision == precision and r.estimate_error is not None]
        if errors:
            print(f"{precision}: `sqnr_if_wide` is off by a median of {statistics.median(errors):.1f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", default="build/bin/lockstep", help="the program")
    parser.add_argument("--models", nargs="+", default=MODELS, help="names in timm")
    parser.add_argument("--engines", nargs="+", default=["onnxruntime", "openvino", "native"])
    parser.add_argument("--faults", type=int, default=6, help="of each kind, in each port")
    parser.add_argument("--size", type=int, default=64, help="of the images")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    ports = list(product(arguments.models, PLANTERS))
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        futures = [pool.submit(try_port, arguments, model, precision) for model, precision in ports]
        results = [result for future in futures for result in future.result()]
    print(f"{sum(len(PLANTERS[precision]) for _, precision in ports) * arguments.faults} faults were planted.")
    print_table(results, [*arguments.engines, PEER])


if __name__ == "__main__":
    main()
