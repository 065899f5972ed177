"""A generated program: its source, its weights, and inputs for it."""

from __future__ import annotations

import linecache
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import torch

Sizes = Mapping[str, int]
Values = Literal["normal", "whole", "not finite"]

EXAMPLE_SIZES: Sizes = {"b": 2, "n": 6, "m": 4}
NAMESPACE = {"torch": torch, "F": torch.nn.functional}


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    """As PyTorch names it: "float32"."""
    shape: tuple[int | str, ...]
    """A name stands for a dynamic size."""

    @property
    def spec(self) -> str:
        sizes = ",".join(f"{size}={EXAMPLE_SIZES[size]}" if isinstance(size, str) else str(size) for size in self.shape)
        limits = "" if "float" in self.dtype or self.dtype == "bool" else ":0..7" if self.dtype == "uint8" else ":-3..4"
        return f"{self.name}={self.dtype}[{sizes}]{limits}"

    @property
    def dynamic_axes(self) -> dict[int, str]:
        return {axis: size for axis, size in enumerate(self.shape) if isinstance(size, str)}

    def draw(self, sizes: Sizes, values: Values, generator: torch.Generator) -> torch.Tensor:
        shape = [sizes[size] if isinstance(size, str) else size for size in self.shape]
        dtype = getattr(torch, self.dtype)
        if not dtype.is_floating_point or values == "whole":
            low, high = {torch.bool: (0, 2), torch.uint8: (0, 7)}.get(dtype, (-3, 4))
            return torch.randint(low, high, shape, generator=generator).to(dtype)
        x = torch.randn(shape, generator=generator, dtype=torch.float64)
        if values == "not finite" and x.numel():
            # Few enough that most results stay finite, and so show how far these spread.
            places = torch.randint(x.numel(), [3], generator=generator)
            kinds = torch.randint(3, [3], generator=generator)
            x.view(-1)[places] = x.new_tensor([torch.nan, torch.inf, -torch.inf])[kinds]
        return x.to(dtype)


@dataclass(frozen=True)
class Program:
    seed: int
    inputs: tuple[Input, ...]
    statements: tuple[str, ...]
    outputs: tuple[str, ...]
    parameters: Mapping[str, torch.Tensor]
    buffers: Mapping[str, torch.Tensor]

    @property
    def source(self) -> str:
        lines = [*self.statements, f"return {', '.join(self.outputs)},"]
        header = f"def forward(self, {', '.join(each.name for each in self.inputs)}):"
        return "\n    ".join([header, *lines]) + "\n"

    @property
    def specs(self) -> list[str]:
        """What `--input` takes."""
        return [each.spec for each in self.inputs]

    def module(self) -> torch.nn.Module:
        """A new module in its first state. It may write to its buffers and to its inputs."""
        module = self._class()
        for name, tensor in self.parameters.items():
            module.register_parameter(name, torch.nn.Parameter(tensor.clone(), requires_grad=False))
        for name, tensor in self.buffers.items():
            module.register_buffer(name, tensor.clone())
        return module.eval()

    def example(self) -> tuple[torch.Tensor, ...]:
        return self.draw(EXAMPLE_SIZES)

    def draw(self, sizes: Sizes, values: Values = "normal") -> tuple[torch.Tensor, ...]:
        """New tensors, whose values depend on the arguments and the seed alone."""
        generator = torch.Generator().manual_seed(self.seed)
        return tuple(each.draw(sizes, values, generator) for each in self.inputs)

    @cached_property
    def _class(self) -> Any:
        # TorchScript reads a function's source, which it finds in this cache.
        file = f"<program {self.seed}>"
        linecache.cache[file] = (len(self.source), None, self.source.splitlines(keepends=True), file)
        namespace: dict[str, Any] = dict(NAMESPACE)
        exec(compile(self.source, file, "exec"), namespace)
        return type(f"Program{self.seed}", (torch.nn.Module,), {"forward": namespace["forward"]})
