"""Quantizes pretrained ResNet-50 and MiniLM to int8 with `--precision` and with ONNX Runtime, and compares the errors.

Both start from one ONNX file. ONNX Runtime calibrates on all the examples that Lockstep has calibrated or searched on,
and Lockstep's budget is so loose that it keeps no layer wide. The errors are measured on examples that neither has
seen: crops of photographs, and sentences of Python's manual. Run this from the checkout
as `python -m bench.fewer_bits`.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import logging
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization

from bench.cpu import print_table
from bench.cpu_subjects import Call
from bench.lossy_ports import PRODUCTS, export

Example = dict[str, Any]
NO_BUDGET = ("--min-sqnr", -100)
PHOTOGRAPHS = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg", "retina.jpg"]


def resnet50(options: argparse.Namespace, path: Path) -> Iterator[Example]:
    import timm.data
    from PIL import Image
    from torchvision import transforms

    export("resnet50.a1_in1k", 224, path)
    normalize = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    crop = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor(), normalize])
    while True:
        yield {"x": crop(Image.open(random.choice(options.images)).convert("RGB"))[None].numpy()}


def minilm(_options: argparse.Namespace, path: Path) -> Iterator[Example]:
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, bert = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
    model = Call(lambda ids: bert(input_ids=ids).last_hidden_state, bert).eval()
    ids = torch.zeros(1, 8, dtype=torch.int64)
    torch.onnx.export(model, (ids,), path, dynamo=False, input_names=["ids"], dynamic_axes={"ids": {1: "length"}})
    sentences = sorted(set(re.findall(r"[A-Z][a-z ,]{40,300}\.", " ".join(" ".join(topics.values()).split()))))
    for sentence in random.sample(sentences, len(sentences)):
        yield {"ids": np.array([tokenizer(sentence).input_ids], np.int64)}


MODELS = {"resnet50": resnet50, "minilm": minilm}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, files: Sequence[str]) -> None:
        self._rest = iter(files)

    def get_next(self) -> Example | None:
        return next((dict(np.load(file)) for file in self._rest), None)


def peers(name: str, files: Sequence[str]) -> dict[str, Callable[[Path, Path], None]]:
    """By channel throughout. A transformer has only its products and tables quantized, which suits it far better."""
    ops = [*PRODUCTS, "Gather"] if name == "minilm" else None
    static = partial(
        quantization.quantize_static,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=ops,
    )
    found: dict[str, Callable[[Path, Path], None]] = {
        "static, MinMax": partial(static, calibration_data_reader=Reader(files))
    }
    if name == "minilm":
        found["dynamic"] = partial(quantization.quantize_dynamic, per_channel=True)
    else:
        percentile = quantization.CalibrationMethod.Percentile
        found["static, Percentile"] = partial(
            static, calibration_data_reader=Reader(files), calibrate_method=percentile
        )
    return found


def outputs_of(options: argparse.Namespace, path: Path, examples: Sequence[Example]) -> Any:
    """All in one vector."""
    if path.suffix == ".lks":
        import lockstep

        model = lockstep.load(path, threads=options.threads)
        outputs = [model(**example) for example in examples]
    else:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = options.threads
        session = onnxruntime.InferenceSession(path, settings)
        outputs = [session.run(None, example)[0] for example in examples]
    return np.concatenate([np.ravel(output) for output in outputs]).astype(np.float64)


def rows_of(options: argparse.Namespace, name: str, folder: Path) -> Iterator[Sequence[object]]:
    def row(label: str, path: Path) -> Sequence[object]:
        given = outputs_of(options, path, tests)
        sqnr = 20 * np.log10(np.linalg.norm(wanted) / np.linalg.norm(given - wanted))
        return name, label, f"{sqnr:.1f}", f"{path.stat().st_size / source.stat().st_size:.3f}"

    source, inputs = folder / "float.onnx", folder / "inputs"
    examples = MODELS[name](options, source)
    inputs.mkdir()
    for index in range(options.examples):
        np.savez(inputs / f"{index}.npz", **next(examples))
    tests = [next(examples) for _ in range(options.tests)]
    wanted = outputs_of(options, source, tests)
    for path in (folder / "ours.lks", folder / "ours.onnx"):
        command = [options.build / "bin" / "lockstep", "convert", source, "-o", path, "--precision", "int8", *NO_BUDGET]
        command += ["--inputs", inputs, "--threads", options.threads, "--json", "-"]
        choice = json.loads(subprocess.check_output(list(map(str, command))))["precision"]
        yield row(f"Lockstep, as `{path.suffix}`", path)
    for label, quantize in peers(name, choice["calibrated_on"] + choice["searched_on"]).items():
        with contextlib.redirect_stdout(None):
            quantize(source, folder / "peer.onnx")
        yield row(f"ONNX Runtime, {label}", folder / "peer.onnx")


def photographs() -> list[Path]:
    package = importlib.util.find_spec("skimage")
    if package is None or package.origin is None:
        raise SystemExit("Give --images, or install scikit-image for the photographs that come with it.")
    return [Path(package.origin).with_name("data") / name for name in PHOTOGRAPHS]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fewer_bits", description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--images", nargs="+", type=Path, help="photographs to crop (default: scikit-image's)")
    parser.add_argument("--examples", type=int, default=48, help="given to Lockstep, which leaves half for its check")
    parser.add_argument("--tests", type=int, default=32, help="for the errors")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the program and the Python package")
    options = parser.parse_args()
    if "resnet50" in options.models:
        options.images = options.images or photographs()
    sys.path.insert(0, str(options.build / "python"))
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    random.seed(options.seed)
    torch.manual_seed(options.seed)
    rows: list[Sequence[object]] = []
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            rows += rows_of(options, name, Path(scratch))
    print_table("Against the float model:", ["Model", "Quantizer", "SQNR in dB", "Share of the size"], rows)


if __name__ == "__main__":
    main()
