"""Plants small faults at random layers of three architectures, and counts those that `verify` catches and locates.

Each faulty or sound twin is compared with the original from one input: by `lockstep verify A B` with no tolerance
given, and by `torch.testing.assert_close` on PyTorch's outputs for both. A fault's size is how far it moves the values
that it changes in float64, over the RMS rounding error of PyTorch's own float32 run. Only `mismatch` counts as caught.
"""

from __future__ import annotations

import argparse
import copy
import itertools
import json
import random
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from safetensors.torch import save_file
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bench.planted import FAULTS, SOUND, Plant, Planted

SIGNIFICANT = 5


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 512}
        self.bert = transformers.BertModel(transformers.BertConfig(vocab_size=1000, **sizes), add_pooling_layer=False)
        for layer in self.bert.encoder.layer:
            layer.intermediate.intermediate_act_fn = nn.GELU()

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=ids).last_hidden_state


def architectures() -> Iterator[tuple[str, nn.Module, torch.Tensor]]:
    images = torch.randn(2, 3, 64, 64)
    yield "ResNet-18", timm.create_model("resnet18", channels=(16, 32, 64, 128), num_classes=100), images
    yield "MobileNetV3-small", torchvision.models.mobilenet_v3_small(num_classes=100), images
    yield "BERT-tiny", Encoder(), torch.randint(1000, (2, 16))


def enlivened(net: nn.Module, x: torch.Tensor) -> nn.Module:
    """A fresh model has constant parameters and unit statistics, behind which faults can hide."""
    for parameter in net.parameters():
        if parameter.min() == parameter.max():
            parameter.add_(torch.randn_like(parameter) * 0.1)
    net.eval()
    for part in net.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.train().momentum = 1.0
    net(torch.randn(16, *x.shape[1:]) if x.is_floating_point() else x)
    return net.eval()


@dataclass(frozen=True)
class Twin:
    architecture: str
    kind: str
    layer: str
    size: float
    rejected_by_default: bool
    rejected_at_1e3: bool
    report: Future[dict[str, object]]

    def caught(self) -> bool:
        return self.report.result()["verdict"] == "mismatch"

    def passed(self) -> bool:
        return self.report.result()["verdict"] in ("exact", "close", "rounding")

    def blamed(self) -> str:
        divergence = self.report.result()["first_divergence"]
        return str(divergence["module"]) if isinstance(divergence, dict) else ""

    def located(self) -> bool:
        return self.caught() and f"{self.blamed()}.".startswith(f"{self.layer}.")


def rejects(expected: torch.Tensor, actual: torch.Tensor, **tolerance: float) -> bool:
    try:
        torch.testing.assert_close(actual, expected, **tolerance)
    except AssertionError:
        return True
    return False


def verify(program: str, original: Path, twin: Path, inputs: Path) -> dict[str, object]:
    command = [program, "verify", str(original), str(twin), "--inputs", str(inputs), "--threads", "1", "--json", "-"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    twin.unlink()
    if done.returncode not in (0, 1, 4):
        raise RuntimeError(done.stderr)
    return dict(json.loads(done.stdout))


def size_of(planted: Planted) -> float:
    x = planted.witness
    wide = x.double() if x.is_floating_point() else x
    exact, moved = (
        planted.shown(copy.deepcopy(net).double(), wide.clone()) for net in (planted.original, planted.twin)
    )
    return float((moved - exact).norm() / (planted.shown(planted.original, x.clone()) - exact).norm())


class Experiment:
    """The twins of one architecture."""

    def __init__(self, name: str, net: nn.Module, x: torch.Tensor, folder: Path, program: str) -> None:
        self.name, self.net, self.x, self.folder, self.program = name, enlivened(net, x), x, folder, program
        self.files = (folder / f"{number}.pt" for number in itertools.count())
        self.traced = self.trace(net)
        self.original = self.save(self.traced)
        save_file({"0": x}, folder / "inputs.safetensors")

    def trace(self, net: nn.Module) -> torch.jit.ScriptModule:
        traced = torch.jit.trace(copy.deepcopy(net), self.x.clone(), check_trace=False)
        traced.load_state_dict(net.state_dict(), strict=False)  # Tracing has made a call.
        return traced

    def save(self, traced: torch.jit.ScriptModule) -> Path:
        traced.save(file := next(self.files))
        return file

    def submit(self, pool: ThreadPoolExecutor, kind: str, planted: Planted) -> Twin:
        if planted.in_weights:
            self.traced.load_state_dict(planted.twin.state_dict(), strict=False)
        original = self.original if planted.original is self.net else self.save(self.trace(planted.original))
        twin = self.save(self.traced if planted.in_weights else self.trace(planted.twin))
        report = pool.submit(verify, self.program, original, twin, self.folder / "inputs.safetensors")
        expected, actual = (copy.deepcopy(net)(self.x.clone()) for net in (planted.original, planted.twin))
        peers = rejects(expected, actual), rejects(expected, actual, rtol=1e-3, atol=1e-3)
        return Twin(self.name, kind, planted.layer, size_of(planted), *peers, report)

    def submit_many(self, pool: ThreadPoolExecutor, kinds: Mapping[str, Plant], count: int) -> list[Twin]:
        planted = ((kind, plant(self.net, self.x)) for kind, plant in itertools.cycle(kinds.items()))
        return list(itertools.islice((self.submit(pool, kind, made) for kind, made in planted if made), count))


def share(twins: Sequence[Twin], test: Callable[[Twin], bool]) -> str:
    count = sum(map(test, twins))
    return f"{count} ({count / len(twins):.1%})" if twins else "-"


def print_results(faulty: Sequence[Twin], sound: Sequence[Twin], by_kind: bool) -> None:
    significant = [twin for twin in faulty if twin.size > SIGNIFICANT]
    groups = {f"faults over {SIGNIFICANT} times the rounding error": significant}
    groups[f"of those, up to {4 * SIGNIFICANT} times"] = [twin for twin in significant if twin.size <= 4 * SIGNIFICANT]
    for kind in FAULTS if by_kind else []:
        groups[f"of those, {kind}"] = [twin for twin in significant if twin.kind == kind]
    groups["smaller faults"] = [twin for twin in faulty if twin.size <= SIGNIFICANT]
    groups["sound twins"] = list(sound)
    print("| Twins | Count | `verify` rejects | and locates | `assert_close` rejects | at 1e-3 |")
    print("|---|---|---|---|---|---|")
    for name, twins in groups.items():
        located = share(twins, Twin.located) if name != "sound twins" else "-"
        peers = share(twins, lambda twin: twin.rejected_by_default), share(twins, lambda twin: twin.rejected_at_1e3)
        print(f"| {name} | {len(twins)} | {share(twins, Twin.caught)} | {located} | {peers[0]} | {peers[1]} |")
    print()
    for twin in [*(twin for twin in significant if not twin.located()), *itertools.filterfalse(Twin.passed, sound)]:
        verdict = twin.report.result()["verdict"]
        print(f"{twin.architecture}, {twin.kind} in {twin.layer}, size {twin.size:.3g}: {verdict} {twin.blamed()}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", default="build/bin/lockstep", help="the program")
    parser.add_argument("--faults", type=int, default=100, help="for each architecture")
    parser.add_argument("--sound", type=int, default=15, help="sound twins for each architecture")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--by-kind", action="store_true", help="add a row for each kind of fault")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    random.seed(arguments.seed)
    torch.manual_seed(arguments.seed)
    torch.set_num_threads(1)

    faulty: list[Twin] = []
    sound: list[Twin] = []
    for name, net, x in architectures():
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool, torch.no_grad():
            experiment = Experiment(name, net, x, Path(folder), arguments.lockstep)
            faulty += experiment.submit_many(pool, FAULTS, arguments.faults)
            sound += experiment.submit_many(pool, SOUND, arguments.sound)
    print_results(faulty, sound, arguments.by_kind)
    return int(not all(map(Twin.passed, sound)))


if __name__ == "__main__":
    sys.exit(main())
