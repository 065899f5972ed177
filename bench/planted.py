"""The faults that `faults.py` plants in a model, and the changes that leave one sound."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

WEIGHTED = (nn.Conv2d, nn.Linear)
NORMS = (nn.BatchNorm2d, nn.LayerNorm)
ACTIVATIONS = (nn.ReLU, nn.Hardswish, nn.GELU)


@dataclass
class Planted:
    """A model and its twin, which differ in `layer`."""

    original: nn.Module
    twin: nn.Module
    layer: str
    witness: torch.Tensor
    """An input on which the difference shows. It gives the fault its size, and `verify` never sees it."""
    in_weights: bool = False
    """The original's trace serves for the twin too."""
    shown: Callable[[nn.Module, torch.Tensor], torch.Tensor] = lambda net, x: net(x)
    """The values that the fault changes."""


Plant = Callable[[nn.Module, torch.Tensor], Planted | None]
"""Takes a model and its input. It gives nothing where the model has no place for such a fault."""


def pick(net: nn.Module, kinds: tuple[type[nn.Module], ...]) -> str | None:
    paths = [path for path, layer in net.named_modules() if isinstance(layer, kinds)]
    return random.choice(paths) if paths else None


def some_size() -> float:
    return float(10 ** random.uniform(-6, -2))


def in_layer(
    kinds: tuple[type[nn.Module], ...], change: Callable[[nn.Module, float], object], *, in_weights: bool = True
) -> Plant:
    """`change` alters a layer by about the given share, or returns its stand-in."""

    def plant(net: nn.Module, x: torch.Tensor) -> Planted | None:
        if (path := pick(net, kinds)) is None:
            return None
        twin = copy.deepcopy(net)
        if isinstance(stand_in := change(twin.get_submodule(path), some_size()), nn.Module):
            twin.set_submodule(path, stand_in)
        return Planted(net, twin, path, x, in_weights)

    return plant


def wrapped(net: nn.Module, path: str, wrap: Callable[[nn.Module], nn.Module]) -> nn.Module:
    copied = copy.deepcopy(net)
    copied.set_submodule(path, wrap(copied.get_submodule(path)))
    return copied


def followed_by(net: nn.Module, path: str, after: nn.Module) -> nn.Module:
    return wrapped(net, path, lambda layer: nn.Sequential(layer, after))


def largest_result(net: nn.Module, path: str, x: torch.Tensor) -> float:
    seen: list[float] = []
    with net.get_submodule(path).register_forward_hook(lambda _, __, y: seen.append(float(y.abs().max()))):
        net(x)
    return max(seen)


def with_token(ids: torch.Tensor, token: int) -> torch.Tensor:
    return ids.index_fill(1, torch.tensor([1]), token)


def word_table(net: nn.Module) -> str | None:
    return next((path for path, layer in net.named_modules() if isinstance(layer, nn.Embedding)), None)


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
        variance = x.square().mean(-1, keepdim=True) - mean.square()
        return (x - mean) * (variance + norm.eps).rsqrt() * norm.weight + norm.bias


class HalvedAbove(nn.Module):
    def __init__(self, limit: float) -> None:
        super().__init__()
        self.limit = limit

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x / 2 if bool(x.abs().max() > self.limit) else x


class HalvedAtToken(nn.Module):
    def __init__(self, table: nn.Module, token: int) -> None:
        super().__init__()
        self.table, self.token = table, token

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        rows = self.table(ids)
        return rows / 2 if bool((ids == self.token).any()) else rows


class Tracker(nn.Module):
    """Keeps a running mean that no output shows."""

    def __init__(self, tracks: bool) -> None:
        super().__init__()
        self.tracks = tracks
        self.register_buffer("mean", torch.zeros(()))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.tracks:
            self.mean.mul_(0.9).add_(x.abs().mean() * 0.1)
        return x


class Scaling(nn.Module):
    def __init__(self, in_place: bool) -> None:
        super().__init__()
        self.in_place = in_place

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.mul_(0.9) if self.in_place else x * 0.9


class WithSmallHead(nn.Module):
    """Puts a few tiny values beside the model's own."""

    def __init__(self, body: nn.Module, width: int, scale: float) -> None:
        super().__init__()
        self.body, self.head, self.scale = body, nn.Linear(width, 4), scale

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.body(x)
        return torch.cat([self.head(y) * self.scale, y], -1)


def nudge_one(tensor: torch.Tensor, size: float) -> None:
    tensor.view(-1)[random.randrange(tensor.numel())] += size * tensor.abs().max()


def other_activation(layer: nn.Module, size: float) -> nn.Module:
    if isinstance(layer, nn.GELU):
        return nn.GELU("tanh")
    return nn.LeakyReLU(size) if isinstance(layer, nn.ReLU) else nn.Sequential(layer, nn.Softshrink(size))


def move_by_one_place(layer: nn.Module, _size: float) -> None:
    layer.weight.copy_(layer.weight.nextafter(torch.randn_like(layer.weight) * 100))


def lost_branch(net: nn.Module, x: torch.Tensor) -> Planted | None:
    if table := word_table(net):
        token = random.randrange(net.get_submodule(table).num_embeddings)
        return Planted(
            wrapped(net, table, lambda layer: torch.jit.script(HalvedAtToken(layer, token))),
            net,
            table,
            with_token(x, token),
        )
    path = pick(net, NORMS) or ""
    branch = torch.jit.script(HalvedAbove(largest_result(net, path, x) * random.uniform(1.5, 10)))
    return Planted(followed_by(net, path, branch), followed_by(net, path, nn.Identity()), path, x * 32)


def changed_clamp(net: nn.Module, x: torch.Tensor) -> Planted | None:
    path = pick(net, ACTIVATIONS) or ""
    limit = largest_result(net, path, x) * (
        random.uniform(0.7, 5) if x.is_floating_point() else random.uniform(0.5, 0.9)
    )
    original, twin = (followed_by(net, path, nn.Hardtanh(-bound, bound)) for bound in (limit, limit * 1.05))
    return Planted(original, twin, path, x * 32 if x.is_floating_point() else x)


def lost_state(net: nn.Module, x: torch.Tensor) -> Planted | None:
    path = pick(net, NORMS) or ""

    def state_after(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
        model = copy.deepcopy(model)
        model(x)
        return model.get_submodule(path)[1].mean

    return Planted(
        followed_by(net, path, Tracker(True)), followed_by(net, path, Tracker(False)), path, x, shown=state_after
    )


def lost_write(net: nn.Module, x: torch.Tensor) -> Planted | None:
    def input_after(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
        model(x := x.clone())
        return x

    original, twin = (nn.Sequential(Scaling(in_place), net) for in_place in (True, False))
    return Planted(original, twin, "0", x, shown=input_after) if x.is_floating_point() else None


def wrong_rows(net: nn.Module, x: torch.Tensor) -> Planted | None:
    if (path := word_table(net)) is None:
        return None
    twin = copy.deepcopy(net)
    table = twin.get_submodule(path).weight
    rows = random.sample(range(len(table)), random.choice([1, 1, 10]))
    table[rows] += 100 * some_size() * table.std() * torch.randn_like(table[rows])
    return Planted(net, twin, path, with_token(x, rows[0]), in_weights=True)


def in_small_output(net: nn.Module, x: torch.Tensor) -> Planted | None:
    original = WithSmallHead(net, net(x).shape[-1], 10 ** random.uniform(-12, -4))
    twin = copy.deepcopy(original)
    twin.head.weight.mul_(1 + 100 * some_size())
    return Planted(original, twin, "head", x, shown=lambda model, x: model(x)[..., :4])


FAULTS: dict[str, Plant] = {
    "scaled weights": in_layer(WEIGHTED, lambda layer, size: layer.weight.mul_(1 + size)),
    "noisy weights": in_layer(
        WEIGHTED, lambda layer, size: layer.weight.mul_(1 + size * torch.randn_like(layer.weight))
    ),
    "one weight": in_layer(WEIGHTED, lambda layer, size: nudge_one(layer.weight, 100 * size)),
    "float16 weights": in_layer(WEIGHTED, lambda layer, _: layer.weight.copy_(layer.weight.half())),
    "one bias": in_layer((nn.Linear, *NORMS), lambda layer, size: nudge_one(layer.bias, 100 * size)),
    "scaled gain": in_layer(NORMS, lambda layer, size: layer.weight.mul_(1 + size)),
    "stale statistics": in_layer((nn.BatchNorm2d,), lambda layer, size: layer.running_mean.mul_(1 + 10 * size)),
    "epsilon": in_layer(NORMS, lambda layer, size: setattr(layer, "eps", layer.eps + size), in_weights=False),
    "activation": in_layer(ACTIVATIONS, other_activation, in_weights=False),
    "padding mode": in_layer(
        (nn.Conv2d,), lambda layer, _: setattr(layer, "padding_mode", "replicate"), in_weights=False
    ),
    "lost branch": lost_branch,
    "lost state": lost_state,
    "lost write": lost_write,
    "wrong rows": wrong_rows,
    "changed clamp": changed_clamp,
    "small output": in_small_output,
}
SOUND: dict[str, Plant] = {
    "rescaled": in_layer(WEIGHTED, lambda layer, _: Rescaled(layer), in_weights=False),
    "spelled out": in_layer(NORMS, lambda layer, _: SpelledOut(layer), in_weights=False),
    "weights rounded otherwise": in_layer(WEIGHTED, move_by_one_place),
}
