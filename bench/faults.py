"""Plants small faults at random layers of three architectures, and counts those that `verify` catches and locates.

Each faulty or sound twin is compared with the original on one input: by `lockstep verify A B` with no tolerance
given, and by `torch.testing.assert_close` on PyTorch's outputs for both. A fault's size is how far it moves the
float64 output, over the RMS rounding error of PyTorch's own float32 run.
"""

from __future__ import annotations

import argparse
import copy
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

SIGNIFICANT = 10
WEIGHTED = (nn.Conv2d, nn.Linear)
NORMS = (nn.BatchNorm2d, nn.LayerNorm)
ACTIVATIONS = (nn.ReLU, nn.Hardswish, nn.GELU)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 512}
        self.bert = transformers.BertModel(transformers.BertConfig(vocab_size=1000, **sizes), add_pooling_layer=False)
        for layer in self.bert.encoder.layer:
            layer.intermediate.intermediate_act_fn = nn.GELU()

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.bert(input_ids=ids).last_hidden_state


class Rescaled(nn.Module):
    """The same layer with other rounding: three times the weights, and a third of the result."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer
        for parameter in layer.parameters():
            parameter.mul_(3)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layer(x) / 3


class SpelledOut(nn.Module):
    """The same norm with other rounding: a batch norm as one product and sum, a layer norm from the mean square."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        norm = self.layer
        if isinstance(norm, nn.BatchNorm2d):
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            return x * gain[:, None, None] + (norm.bias - norm.running_mean * gain)[:, None, None]
        mean = x.mean(-1, keepdim=True)
        return (x - mean) * (
            x.square().mean(-1, keepdim=True) - mean.square() + norm.eps
        ).rsqrt() * norm.weight + norm.bias


def move_by_one_place(layer: nn.Module, _size: float) -> None:
    layer.weight.copy_(layer.weight.nextafter(torch.randn_like(layer.weight) * 100))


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
class Fault:
    layers: tuple[type[nn.Module], ...]
    plant: Callable[[nn.Module, float], object]  # changes the layer by about that share, or returns its stand-in
    in_weights: bool = True  # so the original's trace serves


def nudge_one(tensor: torch.Tensor, size: float) -> None:
    tensor.view(-1)[random.randrange(tensor.numel())] += size * tensor.abs().max()


def other_activation(layer: nn.Module, size: float) -> nn.Module:
    if isinstance(layer, nn.GELU):
        return nn.GELU("tanh")
    return nn.LeakyReLU(size) if isinstance(layer, nn.ReLU) else nn.Sequential(layer, nn.Softshrink(size))


FAULTS = {
    "scaled weights": Fault(WEIGHTED, lambda layer, size: layer.weight.mul_(1 + size)),
    "noisy weights": Fault(WEIGHTED, lambda layer, size: layer.weight.mul_(1 + size * torch.randn_like(layer.weight))),
    "one weight": Fault(WEIGHTED, lambda layer, size: nudge_one(layer.weight, 100 * size)),
    "float16 weights": Fault(WEIGHTED, lambda layer, _: layer.weight.copy_(layer.weight.half())),
    "one bias": Fault((nn.Linear, *NORMS), lambda layer, size: nudge_one(layer.bias, 100 * size)),
    "scaled gain": Fault(NORMS, lambda layer, size: layer.weight.mul_(1 + size)),
    "stale statistics": Fault((nn.BatchNorm2d,), lambda layer, size: layer.running_mean.mul_(1 + 10 * size)),
    "epsilon": Fault(NORMS, lambda layer, size: setattr(layer, "eps", layer.eps + size), in_weights=False),
    "activation": Fault(ACTIVATIONS, other_activation, in_weights=False),
    "padding mode": Fault((nn.Conv2d,), lambda layer, _: setattr(layer, "padding_mode", "replicate"), in_weights=False),
}
SOUND = {
    "rescaled": Fault(WEIGHTED, lambda layer, _: Rescaled(layer), in_weights=False),
    "spelled out": Fault(NORMS, lambda layer, _: SpelledOut(layer), in_weights=False),
    "weights rounded otherwise": Fault(WEIGHTED, move_by_one_place),
}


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
        return self.report.result()["verdict"] not in ("exact", "close", "rounding")

    def blamed(self) -> str:
        divergence = self.report.result()["first_divergence"]
        return str(divergence["module"]) if isinstance(divergence, dict) else ""

    def located(self) -> bool:
        return f"{self.blamed()}.".startswith(f"{self.layer}.")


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


class Experiment:
    """The twins of one architecture."""

    def __init__(self, name: str, net: nn.Module, x: torch.Tensor, folder: Path, program: str) -> None:
        self.name, self.net, self.x, self.folder, self.program = name, enlivened(net, x), x, folder, program
        self.expected, self.exact = net(x), self.in_float64(net)
        self.traced = torch.jit.trace(copy.deepcopy(net), x, check_trace=False)
        self.traced.save(folder / "original.pt")
        save_file({"0": x}, folder / "inputs.safetensors")
        self.count = 0

    def in_float64(self, net: nn.Module) -> torch.Tensor:
        return copy.deepcopy(net).double()(self.x.double() if self.x.is_floating_point() else self.x)

    def layers(self, kinds: tuple[type[nn.Module], ...]) -> list[str]:
        return [path for path, layer in self.net.named_modules() if isinstance(layer, kinds)]

    def submit(self, pool: ThreadPoolExecutor, kind: str, fault: Fault) -> Twin:
        twin, path = copy.deepcopy(self.net), random.choice(self.layers(fault.layers))
        stand_in = fault.plant(twin.get_submodule(path), 10 ** random.uniform(-5, -2))
        if isinstance(stand_in, nn.Module):
            twin.set_submodule(path, stand_in)
        if fault.in_weights:
            self.traced.load_state_dict(twin.state_dict(), strict=False)
        self.count += 1
        file = self.folder / f"twin{self.count}.pt"
        (self.traced if fault.in_weights else torch.jit.trace(twin, self.x, check_trace=False)).save(file)
        report = pool.submit(
            verify, self.program, self.folder / "original.pt", file, self.folder / "inputs.safetensors"
        )
        size = float((self.in_float64(twin) - self.exact).norm() / (self.expected - self.exact).norm())
        actual = twin(self.x)
        loose = rejects(self.expected, actual, rtol=1e-3, atol=1e-3)
        return Twin(self.name, kind, path, size, rejects(self.expected, actual), loose, report)

    def submit_many(self, pool: ThreadPoolExecutor, kinds: Mapping[str, Fault], count: int) -> list[Twin]:
        possible = [(kind, fault) for kind, fault in kinds.items() if self.layers(fault.layers)]
        return [self.submit(pool, *possible[index % len(possible)]) for index in range(count)]


def share(twins: Sequence[Twin], test: Callable[[Twin], bool]) -> str:
    count = sum(map(test, twins))
    return f"{count} ({count / len(twins):.1%})" if twins else "-"


def print_results(faulty: Sequence[Twin], sound: Sequence[Twin]) -> None:
    significant = [twin for twin in faulty if twin.size > SIGNIFICANT]
    groups = {f"faults over {SIGNIFICANT} times the rounding error": significant}
    for name in dict.fromkeys(twin.architecture for twin in faulty):
        groups[f"of those, in {name}"] = [twin for twin in significant if twin.architecture == name]
    groups["smaller faults"] = [twin for twin in faulty if twin.size <= SIGNIFICANT]
    groups["sound twins"] = list(sound)
    print("| Twins | Count | `verify` rejects | and locates | `assert_close` rejects | at 1e-3 |")
    print("|---|---|---|---|---|---|")
    for name, twins in groups.items():
        located = share(twins, Twin.located) if name != "sound twins" else "-"
        peers = share(twins, lambda twin: twin.rejected_by_default), share(twins, lambda twin: twin.rejected_at_1e3)
        print(f"| {name} | {len(twins)} | {share(twins, Twin.caught)} | {located} | {peers[0]} | {peers[1]} |")
    print()
    for twin in [*(twin for twin in significant if not twin.located()), *filter(Twin.caught, sound)]:
        verdict = twin.report.result()["verdict"]
        print(f"{twin.architecture}, {twin.kind} in {twin.layer}, size {twin.size:.3g}: {verdict} {twin.blamed()}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", default="build/bin/lockstep", help="the program")
    parser.add_argument("--faults", type=int, default=70, help="for each architecture")
    parser.add_argument("--sound", type=int, default=15, help="sound twins for each architecture")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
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
    print_results(faulty, sound)
    return int(any(map(Twin.caught, sound)))


if __name__ == "__main__":
    sys.exit(main())
