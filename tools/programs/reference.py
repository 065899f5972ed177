"""What eager PyTorch gives for one call, and the rule by which another answer counts as the same.

An element must be close to PyTorch's, with NaN and the infinities in the same places. Failing that, it must be what
another of PyTorch's kernels gives, float64's among them, or lie within the spread of runs that have a few ULP of
noise put into each operator that rounds. Those runs also take the freedoms that IEEE 754 leaves: the sign of a NaN,
and which of two zeros is the larger. Nothing here uses Lockstep's own verdict.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from tools.programs.program import Program

Results = Mapping[str, torch.Tensor]

TOLERANCE_IN_ULP = {torch.float64: 1000, torch.float32: 100, torch.float16: 2, torch.bfloat16: 2}
NOISE_IN_ULP = 2
NOISY_RUNS = 24
SPREADS = 4
# These only move or choose elements.
EXACT = re.compile(
    r"_unsafe_view|abs|a?(max|min)(imum)?|arange|cat|ceil|clamp.*|clone|.*_pad.*|copy|cum(max|min)|embedding|fill|flip"
    r"|floor|fmax|fmin|frac|full|gather|hardtanh|index|index_(fill|put|select)|lift_fresh|masked_.*|.*max_pool.*|median"
    r"|nan_to_num|neg|(ones|zeros)_like|pixel_.*|relu|repeat|roll|round|scalar_tensor|sign|sort|stack|threshold|topk"
    r"|tri[lu]|trunc|_?upsample_nearest.*|where|zero"
)
# To these, the two zeros tie.
CHOOSING = re.compile(r"a?(max|min)(imum)?|cum(max|min)|.*max_pool.*|median|sort|topk")
# The error of these is relative to each element. That of the others is relative to the tensor as a whole.
RELATIVE = re.compile(r"_to_copy|add|div|exp|mul|pow|reciprocal|r?sqrt|r?sub")


def call(program: Program, module: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
    """All that a call does: its outputs by position, and its inputs and buffers afterwards."""
    arguments = [tensor.clone() for tensor in inputs]
    results = {f"output {place}": output for place, output in enumerate(module(*arguments))}
    results |= {f"input {each.name}": tensor for each, tensor in zip(program.inputs, arguments, strict=True)}
    return results | {f"buffer {name}": getattr(module, name) for name in program.buffers if hasattr(module, name)}


class Noise(TorchDispatchMode):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)
        self.sign = 1 if seed % 2 else -1
        # Noise never gives the exact zero that a more careful kernel may.
        self.cancels = seed < 2

    def __torch_dispatch__(self, op: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name = op.overloadpacket.__name__.removesuffix("_")
        if name.startswith("grid_sampler"):  # It rounds on the way from the grid to a position.
            arguments = (arguments[0], self._disturbed(arguments[1], arguments[1].abs() + 1), *arguments[2:])
        results = op(*arguments, **(keywords or {}))
        y = results[0] if isinstance(results, (tuple, list)) and results else results
        if op.is_view or not isinstance(y, torch.Tensor) or not y.numel():
            return results
        y = torch.view_as_real(y) if y.is_complex() else y
        if not y.is_floating_point() or (name == "_to_copy" and y.element_size() > arguments[0].element_size()):
            return results
        if CHOOSING.fullmatch(name):
            y.masked_fill_(y == 0, math.copysign(0, self.sign))
        if EXACT.fullmatch(name):
            return results
        size = y.double().nan_to_num(0, 0, 0).abs()
        if not RELATIVE.fullmatch(name):
            operands = [x.double().nan_to_num(0, 0, 0).abs().mean() for x in arguments[:1] if torch.is_tensor(x)]
            size = size + max([size.mean(), *operands])
        y.copy_(self._disturbed(y, size))
        y.copy_(torch.where(y.isnan(), y.copysign(self.sign), y))
        return results

    def _disturbed(self, y: torch.Tensor, size: torch.Tensor) -> torch.Tensor:
        noise = size * NOISE_IN_ULP * torch.finfo(y.dtype).eps
        if self.cancels:
            return y.masked_fill(y.abs() < noise, 0)
        shares = torch.rand(y.shape, generator=self.generator, dtype=torch.float64) * 2 - 1
        return (y.double() + noise * shares).to(y.dtype)


class Float32Bounds(TorchDispatchMode):
    """Has a float64 run replace infinities with the numbers that the float32 run does."""

    def __torch_dispatch__(self, op: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        if op.overloadpacket.__name__.startswith("nan_to_num") and len(arguments) == 1:
            arguments = (*arguments, 0, torch.finfo(torch.float32).max, torch.finfo(torch.float32).min)
        return op(*arguments, **(keywords or {}))


def agrees(got: torch.Tensor, want: torch.Tensor, slack: torch.Tensor | float = 0) -> torch.Tensor:
    """Element by element."""
    same = (got == want) | (got.isnan() & want.isnan())
    tolerance = TOLERANCE_IN_ULP[got.dtype] * torch.finfo(got.dtype).eps if got.is_floating_point() else 0
    error = (got.double() - want.double()).abs()
    return same | (error.isfinite() & (error > 0) & (error <= tolerance * (want.double().abs() + 0.1) + slack))


def all_agree(got: torch.Tensor, want: torch.Tensor) -> bool:
    return not _misfit(got, want) and bool(agrees(got, want).all())


class Reference:
    def __init__(self, program: Program, inputs: Sequence[torch.Tensor]) -> None:
        """Raises where PyTorch does."""
        self.program, self.inputs = program, inputs
        self.results = call(program, program.module(), inputs)

    def difference(self, results: Results) -> str | None:
        """The first thing in `results` that rounding and PyTorch's choice of kernels do not explain."""
        for name, got in results.items():
            want = self.results[name]
            if all_agree(got, want):
                continue
            noisy = [run[name] for run in self._noisy_runs]
            others = [*noisy, *(run[name] for run in self._other_kernels)]
            if got.dtype == want.dtype and any(other.shape != want.shape for other in others):
                continue  # Rounding or the kernel decides its size.
            if _misfit(got, want):
                return f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
            spread = torch.stack([(other.double() - want.double()).abs().nan_to_num(0, torch.inf) for other in noisy])
            explained = torch.stack([agrees(got, other, SPREADS * spread.amax(0)) for other in (want, *others)]).any(0)
            if not explained.all():
                place = tuple((~explained).nonzero()[0].tolist())
                count = f"{int((~explained).sum())} of {got.numel()} differ"
                return f"{name}{list(place)} is {got[place].item()}, not {want[place].item()} ({count})"
        return None

    @cached_property
    def _noisy_runs(self) -> list[Results]:
        runs: list[Results] = []
        for seed in range(NOISY_RUNS):
            module = self.program.module()
            with Noise(seed):
                runs += self._try(module, self.inputs)
        return runs or [self.results]

    @cached_property
    def _other_kernels(self) -> list[Results]:
        with torch.backends.mkldnn.flags(enabled=False), sdpa_kernel(SDPBackend.MATH):
            plain = self._try(self.program.module(), self.inputs)
        wide = [x.double() if x.is_floating_point() else x for x in self.inputs]
        with nullcontext() if any(x.dtype == torch.float64 for x in self.inputs) else Float32Bounds():
            return plain + self._try(self.program.module().double(), wide)

    def _try(self, module: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> list[Results]:
        try:
            return [call(self.program, module, inputs)]
        except (RuntimeError, IndexError, ValueError):
            return []


def _misfit(got: torch.Tensor, want: torch.Tensor) -> bool:
    return bool(got.dtype != want.dtype or got.shape != want.shape)
