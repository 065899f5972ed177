"""Counts the test cases of the installed PyTorch and ONNX that Lockstep converts and computes correctly.

An operator counts as the worst of its samples.
"""

from __future__ import annotations

import argparse
import logging
import re
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import onnx
import torch

from bench.coverage import onnx_cases, torch_cases
from bench.coverage.cases import Groups, Judge, Outcome
from bench.cpu import print_table

SUITES = {name: suite.groups for name, suite in torch_cases.SUITES.items()} | {"onnx": onnx_cases.groups}


def tally(suite: str, groups: Groups, judge: Judge) -> Counter[Outcome]:
    """Prints the reason for each group whose answers are not the same."""
    found: Counter[Outcome] = Counter()
    for name, cases in groups.items():
        with tempfile.TemporaryDirectory() as folder:
            results = [judge(case) for case in cases(Path(folder))]
        if results:
            outcome, reason = max(results)
            found[outcome] += 1
            if outcome != Outcome.SAME:
                print(f"{suite}: {name}: {outcome.name.lower()}: {reason[:200]}", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.coverage", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="of operators' or tests' names")
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the program and convert_each")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    torch.set_num_threads(1)
    judge = Judge(options.build)
    tallies = {
        suite: tally(suite, {name: each for name, each in SUITES[suite]().items() if options.only.search(name)}, judge)
        for suite in options.suites
    }
    print_table(
        f"PyTorch {torch.__version__} and ONNX {onnx.__version__}:",
        ["Suite", *(outcome.name.capitalize() for outcome in Outcome)],
        ([suite, *(found[outcome] for outcome in Outcome)] for suite, found in tallies.items()),
    )


main()
