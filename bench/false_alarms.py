"""Verifies sound models by the thousand, and counts the verdicts that are not a pass.

Run it from the project's root as `python -m bench.false_alarms`. Each model is verified against its own conversion,
from PyTorch's file and from ONNX, and against its ONNX export in ONNX Runtime. Whether a generated program is sound is
decided without Lockstep, on five kinds of input. Its ONNX file counts unless ONNX Runtime and ONNX's own evaluator
disagree on it, and counts against the program only where it agrees with eager PyTorch by the rule of `tools.programs`.
A program is left out where eager PyTorch gives an output with no finite value, since `inconclusive` is then right.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional as F

from tools import programs
from tools.programs.program import EXAMPLE_SIZES
from tools.programs.reference import Reference, call

IN_ONNXRUNTIME = ("--engine", "onnxruntime")
VISION = ("resnet18", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "squeezenet1_1", "shufflenet_v2_x0_5",
          "regnet_y_400mf", "mnasnet0_5")  # fmt: skip
TEXT = {
    "bert": {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128},
    "distilbert": {"dim": 64, "n_layers": 2, "n_heads": 4, "hidden_dim": 128},
    "gpt2": {"n_embd": 64, "n_layer": 2, "n_head": 4, "use_cache": False},
    "llama": {
        "hidden_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 128,
        "use_cache": False,
    },
}
LAYERS: dict[str, Callable[[], nn.Module]] = {
    "lstm": lambda: nn.LSTM(16, 24, 2, batch_first=True, bidirectional=True),
    "gru": lambda: nn.GRU(16, 24, 2, batch_first=True),
}


def spectrogram(wave: torch.Tensor) -> torch.Tensor:
    angles = torch.outer(torch.arange(65.0), torch.arange(128.0)) * (torch.pi / 64)
    bank = torch.cat([angles.cos(), angles.sin()])[:, None] * torch.hann_window(128)
    real, imaginary = F.conv1d(wave[:, None], torch.tensor(bank.tolist()), stride=32).chunk(2, 1)
    return (real.square() + imaginary.square()).clamp(min=1e-10).log10()


# Each takes the result of a linear layer of 64 outputs, on this many rows.
HEAVY_TAILED: dict[str, tuple[int, Callable[[torch.Tensor], torch.Tensor]]] = {
    "log spectrogram": (64, lambda y: spectrogram(y.view(1, -1))),
    "logarithm near zero": (256, lambda y: y.abs().log()),
    "reciprocal": (64, torch.reciprocal),
    "ratio": (1, lambda y: y[:, :4] / y[:, 4:8]),
    "tangent": (64, torch.tan),
    "exponential": (8, lambda y: (y * 12).exp()),
    "sharp softmax": (16, lambda y: (y * 40).softmax(-1)),
    "log softmax": (16, lambda y: (y * 20).log_softmax(-1)),
    "masked logits": (4, lambda y: y + (torch.arange(64) > 3).float() * -1e9),
    "long scan": (256, lambda y: y.view(2, -1).cumsum(1)),
    "one sum": (512, torch.sum),
    "product": (2, lambda y: y[:, :24].prod(1)),
    "variance by difference": (4, lambda y: (y + 30).square().mean(1) - (y + 30).mean(1).square()),
    "root of a rectifier": (1024, lambda y: y.relu().sqrt()),
    "tails": (32, lambda y: torch.cat([(y * 15).sigmoid(), F.gelu(y * 8), F.softplus(y * 20)])),
    "decisions": (256, lambda y: (y * 100).round() + y.argmax(1, keepdim=True)),
}


class Then(nn.Module):
    def __init__(self, net: nn.Module, function: Callable[[nn.Module, torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.net, self.function = net, function

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.function(self.net, x)


@dataclass(frozen=True)
class Result:
    group: str
    name: str
    verdict: str
    summary: str


Commands = Iterator[Sequence[object]]


def both_formats(net: nn.Module, x: torch.Tensor, seeds: int, folder: Path) -> Commands:
    script, export = folder / "model.pt", folder / "model.onnx"
    torch.jit.trace(net.eval(), x, check_trace=False).save(script)
    torch.onnx.export(net, (x,), export, dynamo=False)
    for seed in range(seeds):
        for sides in ([script], [export], [script, export, *IN_ONNXRUNTIME]):
            yield [*sides, "--seed", seed]


def heavy_tailed(name: str, seeds: int, folder: Path) -> Commands:
    rows, function = HEAVY_TAILED[name]
    return both_formats(Then(nn.Linear(96, 64), lambda net, x: function(net(x))), torch.randn(rows, 96), seeds, folder)


def architecture(name: str, seeds: int, folder: Path) -> Commands:
    if name in LAYERS:
        return both_formats(Then(LAYERS[name](), lambda net, x: net(x)[0]), torch.randn(2, 12, 16), seeds, folder)
    if name in TEXT:
        net = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, vocab_size=500, **TEXT[name]))
        encoder = Then(net, lambda net, ids: net(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state)
        return both_formats(encoder, torch.randint(500, (2, 16)), seeds, folder)
    net = torchvision.models.get_model(name)
    for part in net.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.momentum = 1.0
    net(torch.randn(8, 3, 64, 64))
    return both_formats(net, torch.randn(1, 3, 64, 64), seeds, folder)


def probes(program: programs.Program) -> list[Sequence[torch.Tensor]]:
    normal, whole = (program.draw(EXAMPLE_SIZES, values) for values in ("normal", "whole"))
    return [whole, *([x * scale if x.is_floating_point() else x for x in normal] for scale in (0, 1 / 64, 1, 64))]


def is_faithful(program: programs.Program, export: programs.Saved) -> bool:
    # An ONNX file writes neither to its inputs nor to buffers.
    untouched = {f"buffer {name}": first for name, first in program.buffers.items()}
    try:
        results = ((given, call(program, export.load(), given) | untouched) for given in probes(program))
        return not any(Reference(program, given).difference(result) for given, result in results)
    except Exception:  # ONNX Runtime refuses in many ways.
        return False


def is_disputed(program: programs.Program, export: programs.Saved) -> bool:
    """Whether ONNX Runtime and ONNX's own evaluator both run the file, and give other results."""
    for given in probes(program):
        try:
            first, second = (export.load(by_the_standard)(*given) for by_the_standard in (False, True))
            torch.testing.assert_close(first, second, rtol=0.02, atol=0.02, equal_nan=True)
        except AssertionError:
            return True
        except RuntimeError:
            continue
    return False


def at_fixed_sizes(program: programs.Program, export: Path) -> list[str]:
    """Rewrites the file, since exporters freeze sizes into a graph that they call dynamic. Gives the specs."""
    model, example = (
        onnx.load(export),
        dict(zip((each.name for each in program.inputs), program.example(), strict=True)),
    )
    for value in model.graph.input:
        for axis, size in zip(value.type.tensor_type.shape.dim, example[value.name].shape, strict=True):
            axis.dim_value = size
    onnx.save(model, export)
    return [re.sub(r"(?<=[\[,])\w+=", "", spec) for spec in program.specs]


def generated(seed: str, _seeds: int, folder: Path) -> Commands:
    program, saved = programs.generate(int(seed)), {}
    if not all(y.isfinite().any() for y in program.module()(*program.example())):
        return
    for form in ("script", "pt2" if int(seed) % 2 else "trace", "onnx"):
        try:
            saved[form] = programs.save(program, form, folder)
        except programs.CaptureError:
            continue
        if form == "onnx" and is_disputed(program, saved[form]):
            return
        yield [saved[form].path, *(f"--input={spec}" for spec in saved[form].specs)]
    if "script" in saved and "onnx" in saved and is_faithful(program, saved["onnx"]):
        specs = at_fixed_sizes(program, saved["onnx"].path)
        yield [saved["script"].path, saved["onnx"].path, *IN_ONNXRUNTIME, *(f"--input={spec}" for spec in specs)]


GROUPS = {"generated programs": generated, "heavy-tailed outputs": heavy_tailed, "architectures": architecture}


def run_model(lockstep: str, task: tuple[str, str, int]) -> list[Result]:
    group, name, seeds = task
    torch.manual_seed(0)
    results = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        for words in GROUPS[group](name, seeds, Path(folder)):
            command = [lockstep, "verify", *map(str, words), "--threads=1", "--json=-"]
            report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout or '{"exit": 5}')
            # A model that is refused, or that the reference cannot load, has not been verified.
            is_refused = report["exit"] in (2, 3) or report.get("rule") == "not compared"
            verdict = "refused" if is_refused else report.get("verdict") or "crashed"
            label = f"{name}: {' '.join(command[2:-2]).replace(folder + '/', '')}"
            results.append(Result(group, label, verdict, report.get("summary") or report.get("error", "")))
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", default="build/bin/lockstep", help="the program")
    parser.add_argument("--programs", type=int, default=1300)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first program")
    parser.add_argument("--tail-seeds", type=int, default=45, help="seeds for each heavy-tailed model")
    parser.add_argument("--zoo-seeds", type=int, default=6, help="seeds for each architecture")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    tasks = [("architectures", name, arguments.zoo_seeds) for name in (*VISION, *TEXT, *LAYERS)]
    tasks += [("heavy-tailed outputs", name, arguments.tail_seeds) for name in HEAVY_TAILED]
    tasks += [("generated programs", str(arguments.first + index), 1) for index in range(arguments.programs)]

    counts: dict[str, Counter[str]] = {group: Counter() for group in GROUPS}
    with multiprocessing.get_context("fork").Pool(arguments.jobs) as pool:
        for results in pool.imap_unordered(partial(run_model, arguments.lockstep), [task for task in tasks if task[2]]):
            for result in results:
                counts[result.group][result.verdict] += 1
                if result.verdict in ("mismatch", "inconclusive", "crashed"):
                    print(f"{result.verdict}: {result.name}: {result.summary}", flush=True)
    counts["all"] = sum(counts.values(), Counter())
    print("| Models | Verified | `mismatch` | `inconclusive` | Crashed | Refused, and not counted |")
    print("|---|---|---|---|---|---|")
    for group, count in counts.items():
        cells = (
            count.total() - count["refused"],
            count["mismatch"],
            count["inconclusive"],
            count["crashed"],
            count["refused"],
        )
        print(f"| {group} | {' | '.join(map(str, cells))} |")
    return int(counts["all"]["mismatch"] + counts["all"]["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
