"""Times quantized models on the CPU, and prints Markdown tables.

`int8` races Lockstep and ONNX Runtime on the same files, which ONNX Runtime's quantizer makes. `int4` times a token of
a decoder with weights of 32 and of 4 bits. Run this from the checkout as `python -m bench.quantized`.
"""

from __future__ import annotations

import argparse
import functools
import logging
import statistics
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch.ao.quantization.fx._decomposed
from onnxruntime import quantization

from bench.cpu import Benchmark, print_table
from bench.cpu_machine import avx2_environment, processor_name
from bench.cpu_subjects import DECODER, Files

SECTIONS = ["int8", "int4"]
SUBJECTS = ["resnet50.qdq", "mobilenet_v2.qdq", "bert_base.dynamic"]
SUBJECT_HELP = "a model of bench.cpu, then .qdq, .qoperator or .dynamic"
# A value that falls on the other side of a step moves all that follows, so two sound engines part by about as much as
# either does from the float model. What must agree is how far that is, in decibels.
AGREEMENT = 1.5


def sqnr(got: Any, wanted: Any) -> float:
    with np.errstate(divide="ignore"):
        return float(20 * np.log10(np.linalg.norm(wanted) / np.linalg.norm(got - wanted)))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: dict[str, Any]) -> None:
        self.rest = iter([feeds])

    def get_next(self) -> dict[str, Any] | None:
        return next(self.rest, None)


def quantize(source: Path, target: Path, form: str, feeds: dict[str, Any]) -> None:
    """With u8 activations and i8 weights, on which ONNX Runtime is fastest."""
    if form == "dynamic":
        quantization.quantize_dynamic(source, target)
        return
    # This shares what the exporter has duplicated, without which the quantizer leaves some layers in float.
    prepared = target.with_suffix(".prepared.onnx")
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        target,
        Calibration(feeds),
        quant_format=quantization.QuantFormat.QDQ if form == "qdq" else quantization.QuantFormat.QOperator,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    prepared.unlink()


class InFourBits(torch.nn.Module):
    """A model with each matrix rounded to 4 bits, in groups of 32 that share a scale."""

    GRID = (-8, 7, torch.int8, 32)

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.call = functools.partial(torch.func.functional_call, model)
        self.weights = {name: weight.detach() for name, weight in model.named_parameters() if weight.ndim != 2}
        self.matrices = {}
        for name, weight in model.named_parameters():
            if weight.ndim == 2:
                groups = weight.detach().unflatten(1, (-1, self.GRID[-1]))
                scales = groups.abs().amax(2) / 7
                self.matrices[name] = (groups / scales[..., None]).round().flatten(1).to(torch.int8), scales

    def forward(self, ids: torch.Tensor) -> Any:
        dequantize = torch.ops.quantized_decomposed.dequantize_per_channel_group
        matrices = {name: dequantize(*pair, None, *self.GRID, torch.float32) for name, pair in self.matrices.items()}
        return self.call(self.weights | matrices, (ids,))


class QuantizedBenchmark(Benchmark):
    def check(self, name: str, outputs: Sequence[Sequence[Any]]) -> None:
        """The sections compare them with the float model's."""
        self.outputs = [output[0] for output in outputs]

    def converted(self, files: Files, source: Path) -> Path:
        target = source.with_suffix(".lks")
        if not target.exists():
            self.lockstep("convert", source, "--inputs", files.inputs(), "-o", target, "--no-verify")
        return target

    def int8(self) -> None:
        ratios = []

        def rows() -> Iterator[Sequence[object]]:
            for subject in self.options.models:
                name, form = subject.rsplit(".", 1)
                files = self.files(name, self.options.batch)
                session = onnxruntime.InferenceSession(files.source("onnx"))
                feeds = {entry.name: x.numpy() for entry, x in zip(session.get_inputs(), files.example, strict=True)}
                wanted = session.run(None, feeds)[0]
                del session
                source = files.stem.with_suffix(f".{form}.onnx")
                if not source.exists():
                    quantize(files.source("onnx"), source, form, feeds)
                converted = self.converted(files, source)
                ours, theirs = self.race(files, [("lockstep", converted), ("onnxruntime", source)])
                errors = [sqnr(output, wanted) for output in self.outputs]
                between = sqnr(*self.outputs)
                if not errors[0] > errors[1] - AGREEMENT:
                    raise SystemExit(f"{subject}: Lockstep has {errors[0]:.1f} dB, and ONNX Runtime {errors[1]:.1f}")
                ratios.append(ours.median / theirs.median)
                yield name, form, ours, theirs, ratios[-1], f"{errors[0]:.1f} / {errors[1]:.1f}", f"{between:.1f}"

        header = ["Model", "Form", "Lockstep", "ONNX Runtime", "Ratio", "dB from float32", "dB from each other"]
        print_table("Milliseconds a run:", header, rows())
        print(f"\nOver ONNX Runtime: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}.")

    def int4(self) -> None:
        files = self.files(DECODER, 1)
        source = files.stem.with_suffix(".int4.pt2")
        if not source.exists():
            torch.export.save(torch.export.export(InFourBits(files.module), files.example), source)
        paths = [files.converted("pt2"), self.converted(files, source)]
        timings = self.race(files, [("lockstep", path) for path in paths])
        # Of the program, since Python and NumPy would add half of the narrow weights' size to both.
        peaks = [
            self.lockstep("bench", path, "--inputs", files.inputs(), "--runs", 3)["peak_memory_bytes"] for path in paths
        ]
        sizes = [path.stat().st_size for path in paths]
        rows: list[Sequence[object]] = [
            (name, timing, peak >> 20, size >> 20)
            for name, timing, peak, size in zip(("float32", "int4"), timings, peaks, sizes, strict=True)
        ]
        rows.append(("ratio", timings[1].median / timings[0].median, peaks[1] / peaks[0], sizes[1] / sizes[0]))
        title = f"One token of a 135M decoder, with {sqnr(self.outputs[1], self.outputs[0]):.1f} dB between the two:"
        print_table(title, ["Weights", "Milliseconds", "Peak MB", "File MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quantized", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--models", nargs="+", default=SUBJECTS, help=SUBJECT_HELP)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each engine takes")
    parser.add_argument("--turn", type=float, default=0.2, help="the least seconds of a turn")
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 from every engine")
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the program and the Python package")
    parser.add_argument("--keep", type=Path, help="a folder to keep the models in for later runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        benchmark = QuantizedBenchmark(options, folder, avx2_environment(folder.resolve()) if options.avx2 else {})
        print(f"\n## {processor_name()}, {options.threads} threads{', held to AVX2' if options.avx2 else ''}")
        for section in options.sections:
            getattr(benchmark, section)()


if __name__ == "__main__":
    main()
