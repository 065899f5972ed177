"""The samples of PyTorch's operator database, each saved as a model of its tensors."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from bench.coverage.cases import Case, Groups
from bench.operator_database import RandomnessWatch, as_module, copies, database


@dataclass(frozen=True)
class Suite:
    dtypes: Sequence[torch.dtype]
    samples: int
    """The most for one operator and dtype. They are spread over the database's, from its last."""
    exported: bool = False
    gradients: bool = False

    def groups(self) -> Groups:
        return {
            f"{op.full_name} {str(dtype).removeprefix('torch.')}": partial(self.cases, op, dtype)
            for op in database()
            for dtype in self.dtypes
            if op.supports_dtype(dtype, "cpu") and (op.supports_gradgrad or not self.gradients)
        }

    def cases(self, op: Any, dtype: torch.dtype, folder: Path) -> Iterator[Case]:
        torch.manual_seed(0)
        samples = list(op.sample_inputs("cpu", dtype))[::-1]
        for sample in samples[:: max(len(samples) // self.samples, 1)][: self.samples]:
            try:
                with redirect_stderr(io.StringIO()):
                    case = self.save(op, sample, folder)
            except Exception:  # PyTorch cannot run or save it.
                continue
            if case:
                yield case

    def save(self, op: Any, sample: Any, folder: Path) -> Case | None:
        module, inputs = as_module(op, sample)
        with RandomnessWatch() as watch:
            outputs = with_gradients(module, inputs) if self.gradients else module(*copies(inputs))
        if not outputs or watch.has_drawn or any(y.layout != torch.strided for y in outputs):
            return None
        if self.exported:
            torch.export.save(torch.export.export(module, copies(inputs)), path := folder / "model.pt2")
        else:
            torch.jit.trace(module, copies(inputs), check_trace=False).save(path := folder / "model.pt")
        options = ["--grad", "2"] if self.gradients else []
        return Case(path, {str(place): x for place, x in enumerate(inputs)}, [y.detach() for y in outputs], options)


def with_gradients(module: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """What `lockstep run --grad 2` writes. It raises where no output has a gradient."""
    inputs = [x.requires_grad_(x.is_floating_point()) for x in copies(inputs)]
    variables = [x for x in inputs if x.requires_grad]
    outputs = module(*inputs)
    total = sum(y.sum() for y in outputs if y.is_floating_point())
    first = torch.autograd.grad(total, variables, create_graph=True, materialize_grads=True)
    squares = torch.stack([gradient.square().sum() for gradient in first]).sum()
    if not squares.requires_grad:
        return [*outputs, *first, *map(torch.zeros_like, variables)]
    return [*outputs, *first, *torch.autograd.grad(squares, variables, materialize_grads=True)]


SUITES = {
    "traced": Suite([torch.float32], samples=4),
    "exported": Suite([torch.float32], samples=1, exported=True),
    "dtypes": Suite([torch.int64, torch.bool, torch.float16, torch.bfloat16, torch.float64], samples=1),
    "gradients": Suite([torch.float64], samples=2, gradients=True),
}
