"""The loop of the benchmarks that try one model after another, and print a Markdown row for each."""

from __future__ import annotations

import argparse
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import torch
import transformers

Maker = TypeVar("Maker")
# Whether a model passes, and the cells that follow its name.
Row = tuple[bool, Sequence[str]]


def checklist_parser(description: str | None, pretrained_help: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", help="a regular expression that names must match")
    parser.add_argument("--pretrained", action="store_true", help=pretrained_help)
    parser.add_argument("--keep", type=Path, help="an existing folder to leave each model's file in")
    return parser


def run_checklist(
    arguments: argparse.Namespace,
    columns: Sequence[str],
    models: Iterable[tuple[str, Maker]],
    check: Callable[[argparse.Namespace, str, Maker, Path], Row],
) -> int:
    """Gives the exit code. `check` gets a model's name, what makes it, and a scratch folder."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    results = []
    print(f"| Model | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name, make in models:
        if not re.search(arguments.only, name):
            continue
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch:
            passed, cells = check(arguments, name, make, Path(scratch))
        results.append(passed)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\n{sum(results)} of {len(results)} pass.")
    return 0 if results and all(results) else 1
