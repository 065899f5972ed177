"""Converts a program in each form, and compares it with eager PyTorch at several sizes and values."""

from __future__ import annotations

import random
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

import lockstep
from tools.programs.converter import Converter
from tools.programs.forms import CaptureError, Saved, save
from tools.programs.program import EXAMPLE_SIZES, Program, Sizes, Values
from tools.programs.reference import Reference, Results, all_agree, call

Outcome = Literal[
    "same",
    "rounding",
    "refused",
    # The file itself parts from the program: a trace freezes sizes, and exporters lose writes.
    "same as the file",
    # It does so, and has no answer of its own or another than the conversion, for a reason that the rule cannot tell.
    "undecided",
    "not saved",
    "not converted",
    "wrong",
    "crashed",
]
FAULTS: tuple[Outcome, ...] = ("wrong", "crashed")
REFUSALS = ("2", "3")
# On empty operands these return early, with a shape that does not follow their own rule: the first does not
# unshuffle, and the second does not broadcast.
ODD_WHEN_EMPTY = re.compile(r"pixel_unshuffle|scaled_dot_product_attention")


@dataclass(frozen=True)
class Finding:
    """How one call ended, or a form that got no further than saving or converting."""

    seed: int
    form: str
    outcome: Outcome
    detail: str = ""


def trials(seed: int) -> Iterator[tuple[Sizes, Values]]:
    choices = random.Random(seed)
    odd = {"b": 3, "n": 7, "m": 5}
    for sizes in (EXAMPLE_SIZES, odd):
        yield sizes, "normal"
        yield sizes, "not finite"
    yield {name: choices.randint(2, 12) for name in odd}, "whole"
    yield {**odd, "n": choices.choice([17, 33, 70])}, "normal"
    yield dict.fromkeys(odd, 1), "normal"
    for name in odd:
        yield {**EXAMPLE_SIZES, name: 1}, "normal"
        yield {**EXAMPLE_SIZES, name: 0}, "normal"


def references(program: Program) -> dict[str, Reference]:
    """By a description of their trials. Those that PyTorch refuses are left out."""
    used = {size for each in program.inputs for size in each.dynamic_axes.values()}
    found = {}
    for sizes, values in trials(program.seed):
        trial = ", ".join([*(f"{name}={size}" for name, size in sizes.items() if name in used), values])
        if 0 in sizes.values() and ODD_WHEN_EMPTY.search(program.source):
            continue
        try:
            if trial not in found:
                found[trial] = Reference(program, program.draw(sizes, values))
        except (RuntimeError, IndexError, ValueError, ZeroDivisionError):
            continue
    return found


def check(program: Program, forms: Sequence[str], converter: Converter, folder: Path) -> Iterator[Finding]:
    expected = references(program)
    for form in forms:
        try:
            saved = save(program, form, folder)
        except CaptureError as error:
            yield Finding(program.seed, form, "not saved", str(error))
            continue
        code, message = converter.convert(saved.path, saved.specs, folder / "model.lks")
        if code != "0":
            yield Finding(program.seed, form, "not converted" if code in REFUSALS else "crashed", message)
            continue
        model = lockstep.load(folder / "model.lks", threads=1)
        for trial, reference in expected.items():
            outcome, detail = judge(model, saved, reference)
            yield Finding(program.seed, form, outcome, f"{detail} (at {trial})")


def judge(model: lockstep.Model, saved: Saved, reference: Reference) -> tuple[Outcome, str]:
    try:
        results = run(model, saved, reference)
    except (lockstep.BadInputError, lockstep.UnsupportedError) as error:
        return "refused", str(error)
    except lockstep.LockstepError as error:
        return "crashed", str(error)
    if all(all_agree(got, reference.results[name]) for name, got in results.items()):
        return "same", ""
    difference = reference.difference(results)
    if difference is None:
        return "rounding", ""
    of_file = run_file(saved, reference, results)
    if of_file is None:
        return "undecided", "the file does not run"
    if reference.difference(of_file) is None:
        return "wrong", difference
    apart = [name for name in of_file if not all_agree(results[name], of_file[name])]
    return ("undecided", f"{apart[0]} is not the file's") if apart else ("same as the file", "")


def run(model: lockstep.Model, saved: Saved, reference: Reference) -> Results:
    program = reference.program
    model.reset()
    inputs = {each.name: tensor.clone() for each, tensor in zip(program.inputs, reference.inputs, strict=True)}
    outputs = model.run({name: inputs[name] for name in model.inputs})
    results = {f"output {place}": torch.from_dlpack(output) for place, output in enumerate(outputs.values())}
    if len(results) != len(program.outputs):
        raise lockstep.LockstepError(f"it gives {len(results)} outputs, not {len(program.outputs)}")
    if saved.keeps_writes:
        results |= {f"input {name}": tensor for name, tensor in inputs.items()}
        state = {**program.buffers, **model.state}
        results |= {f"buffer {name}": torch.from_dlpack(state[name]) for name in program.buffers}
    return results


def run_file(saved: Saved, reference: Reference, wanted: Collection[str]) -> Results | None:
    try:
        with torch.jit.optimized_execution(False):
            results = call(reference.program, saved.load(), reference.inputs)
    except Exception:  # Each runtime has errors of its own.
        return None
    return {name: tensor for name, tensor in results.items() if name in wanted}
