"""Writes a program statement by statement, running each to see that PyTorch accepts it."""

from __future__ import annotations

import itertools
import math
import random
import re
import types
import warnings
from typing import Any

import torch

from tools.programs import templates
from tools.programs.program import EXAMPLE_SIZES, NAMESPACE, Input, Program

# A statement must run at these as well, which also tells the fixed sizes from the dynamic ones.
SECOND_SIZES = {"b": 3, "n": 10, "m": 8}
SHAPES: list[tuple[int | str, ...]] = [
    ("n", 8), ("n", "m"), ("b", "n", 4), ("b", "n", 8), ("b", 4, "n"), ("b", "n", "m"), (3, "n", 2),
    ("b", 4, "n", "m"), ("b", 16, "n", "m"), (1, 3, "n", 4), ("b", "n", "m", 4), ("b", 2, "n", 8),
]  # fmt: skip
FLOATS = ["float32"] * 9 + ["float64", "float64", "float16", "bfloat16"]
DTYPES = ["float32"] * 4 + ["float64", "float16", "bfloat16", "int64", "int64", "int32", "int8", "uint8", "bool"]
NUMBERS = ["2", "3", "-1", "0", "1", "0.5", "-1.5", "2.5"]
CHOICE = re.compile(r"<<(.*?)>>(?!>)")
FEWEST_STATEMENTS, MOST_STATEMENTS = 3, 12
MOST_ELEMENTS, HIGHEST_RANK = 60_000, 5
TRIES_FOR_A_TEMPLATE = 6


class Misfit(Exception):
    """The statement does not suit its tensors."""


class Writer:
    def __init__(self, seed: int, attempt: int) -> None:
        self.seed = seed
        self.random = random.Random(f"{seed}.{attempt}")
        self.values = torch.Generator().manual_seed(seed)
        self.inputs = self.choose_inputs()
        self.statements: list[str] = []
        self.parameters: dict[str, torch.Tensor] = {}
        self.buffers: dict[str, torch.Tensor] = {}
        self.weights = types.SimpleNamespace()
        self.runs: list[dict[str, Any]] = [
            {**NAMESPACE, "self": self.weights, **{x.name: x.draw(sizes, "normal", self.values) for x in self.inputs}}
            for sizes in (EXAMPLE_SIZES, SECOND_SIZES)
        ]
        self.roots = {each.name: each.name for each in self.inputs}
        """For each tensor, the one whose memory it may share."""
        self.unread: set[str] = set()
        self.written_roots: set[str] = set()
        if self.random.random() < 0.15:
            self.add_buffer()

    def choose_inputs(self) -> tuple[Input, ...]:
        shape = self.random.choice(SHAPES)
        inputs = [Input("x", self.random.choice(FLOATS), shape)]
        for name in "yz"[: self.random.choice([0, 1, 1, 2])]:
            broadcast = tuple(1 if self.random.random() < 0.2 else size for size in shape)
            inputs.append(Input(name, self.random.choice(DTYPES), broadcast[self.random.choice([0, 0, 0, 1, 2]) :]))
        return tuple(inputs)

    def add_buffer(self) -> None:
        shape = [1 if isinstance(size, str) else size for size in self.inputs[0].shape]
        self.buffers["state"] = torch.randn(shape, generator=self.values)
        self.statements.append("state = self.state")
        self.roots["state"] = "state"
        for run in self.runs:
            run["state"] = self.buffers["state"].clone()

    def write(self) -> Program:
        wanted = len(self.statements) + self.random.randint(FEWEST_STATEMENTS, MOST_STATEMENTS)
        kinds, shares = zip(*templates.KINDS, strict=True)
        while len(self.statements) < wanted:
            kind = self.random.choices(kinds, shares)[0]
            template = self.random.choice(kind)
            any(self.try_statement(template, kind) for _ in range(TRIES_FOR_A_TEMPLATE))
        # A write shows in the tensors that may share its memory.
        shown = [name for name, root in self.roots.items() if name in self.unread or root in self.written_roots]
        return Program(self.seed, self.inputs, tuple(self.statements), tuple(shown), self.parameters, self.buffers)

    def try_statement(self, template: str, kind: list[str]) -> bool:
        fields = Fields(self)
        result = f"v{len(self.statements)}"
        try:
            text = CHOICE.sub(lambda choice: self.random.choice(choice[1].split("|")), template).format_map(fields)
            statement = text if kind is templates.WRITES else f"{result} = {text}"
            self.run(statement, fields["a"] if kind is templates.WRITES else None, result)
        except (Misfit, RuntimeError, IndexError, TypeError, ValueError, AssertionError, ZeroDivisionError):
            return False
        self.statements.append(statement)
        self.parameters |= fields.parameters
        if kind is templates.WRITES:
            self.written_roots.add(self.roots[fields["a"]])
        else:
            self.unread = (self.unread - set(re.findall(r"\w+", text))) | {result}
            self.roots[result] = self.roots[fields["a"]] if kind is templates.VIEWS else result
        return True

    def run(self, statement: str, target: str | None, result: str) -> None:
        for run in self.runs:
            # What a write leaves in elements that are one in memory is not defined.
            if target and 0 in run[target].stride():
                raise Misfit
            exec(statement, run)
            if not target and (not 0 < run[result].numel() <= MOST_ELEMENTS or run[result].dim() > HIGHEST_RANK):
                raise Misfit
        if not target and self.runs[0][result].dim() != self.runs[1][result].dim():
            raise Misfit


class Fields(dict[str, str]):
    """Fills the fields of one statement as they are asked for."""

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self.writer, self.random = writer, writer.random
        self.parameters: dict[str, torch.Tensor] = {}
        names = list(writer.roots)
        self["a"] = names[-1] if self.random.random() < 0.5 else self.random.choice(names)
        self.tensor = writer.runs[0][self["a"]]

    def __missing__(self, field: str) -> str:
        self[field] = self.choose(field)
        return self[field]

    def choose(self, field: str) -> str:
        rank, roots = self.tensor.dim(), self.writer.roots
        match field:
            case "b" | "c":
                alike = [name for name in roots if self.writer.runs[0][name].shape == self.tensor.shape]
                return self.random.choice(alike if self.random.random() < 0.5 else list(roots))
            case "other":
                return self["b"] + (".clone()" if roots[self["b"]] == roots[self["a"]] else "")
            case "d":
                return str(self.random.randrange(-rank, rank))
            case "e":
                return str(self.random.choice([axis for axis in range(rank) if axis != int(self["d"]) % rank]))
            case "s":
                return self.random.choice(NUMBERS)
            case "T":
                # What a float that no integer holds is cast to is not defined.
                is_float = self.tensor.is_floating_point()
                return "torch." + self.random.choice([name for name in DTYPES if not is_float or "int" not in name])
            case "w" | "u":
                return self.weight([self.fixed_size(-1)])
            case "W" | "V":
                return self.weight([self.fixed_size(-1)] * 2)
            case "g" | "h":
                return self.weight([self.fixed_size(1)], positive=True)
            case _:
                channels, window = self.fixed_size(1), self.random.choice([1, 3, 3])
                return self.weight([channels, channels if field == "K" else 1, *[window] * (rank - 2)])

    def fixed_size(self, axis: int) -> int:
        first, second = (int(run[self["a"]].shape[axis]) for run in self.writer.runs)
        if first != second or first > 64 or not self.tensor.is_floating_point():
            raise Misfit
        return first

    def weight(self, shape: list[int], positive: bool = False) -> str:
        values = torch.randn(shape, generator=self.writer.values) / math.sqrt(math.prod(shape[1:]))
        name = f"p{len(self.writer.parameters) + len(self.parameters)}"
        self.parameters[name] = (values.abs() + 0.5 if positive else values).to(self.tensor.dtype)
        setattr(self.writer.weights, name, self.parameters[name])
        return f"self.{name}"


def generate(seed: int) -> Program:
    """A program of 3 to 12 statements, which runs on its example. A seed gives the same one in one PyTorch."""
    with warnings.catch_warnings(action="ignore"):
        for attempt in itertools.count():
            program = Writer(seed, attempt).write()
            try:
                program.module()(*program.example())
            except (RuntimeError, IndexError, ValueError):
                continue  # A size that depends on data is another now.
            break
    return program
