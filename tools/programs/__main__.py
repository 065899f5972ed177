"""Checks generated programs against eager PyTorch. The exit code is 1 on any wrong result or crash."""

from __future__ import annotations

import argparse
import collections
import faulthandler
import gc
import importlib.util
import logging
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
import typing
import warnings
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path

import torch

BUILD = Path(os.environ.get("LOCKSTEP_BUILD", Path(__file__).resolve().parents[2] / "build"))
sys.path.insert(0, str(BUILD / "python"))

from tools.programs import FORMS, generate  # noqa: E402
from tools.programs.checking import FAULTS, Finding, Outcome, check  # noqa: E402
from tools.programs.converter import Converter  # noqa: E402

CONVERT_EACH = BUILD / "bin" / "convert_each"
SECONDS_FOR_A_PROGRAM = 120


def work(parent: Connection, forms: Sequence[str], folder: Path) -> None:
    converter = Converter(CONVERT_EACH)
    # Exporters print whole graphs where they fail.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
    faulthandler.enable()
    while (seed := parent.recv()) is not None:
        signal.alarm(SECONDS_FOR_A_PROGRAM)
        parent.send(list(check(generate(seed), forms, converter, folder)))
        gc.freeze()  # PyTorch keeps much of each capture, which the collector would go through again and again.


def findings_of(seeds: Sequence[int], forms: Sequence[str], jobs: int, scratch: Path) -> Iterator[Finding]:
    """Each job is one process for many programs. Where it dies, its program counts as a crash and another goes on."""
    waiting = collections.deque(seeds)
    busy: dict[Connection, tuple[int, Path]] = {}

    def start() -> tuple[Connection, Path]:
        ours, theirs = multiprocessing.Pipe()
        folder = Path(tempfile.mkdtemp(dir=scratch))
        multiprocessing.get_context("fork").Process(target=work, args=(theirs, forms, folder), daemon=True).start()
        theirs.close()
        return ours, folder

    def give(job: Connection, folder: Path) -> None:
        seed = waiting.popleft() if waiting else None
        job.send(seed)
        if seed is not None:
            busy[job] = seed, folder

    for _ in range(min(jobs, len(seeds))):
        give(*start())
    while busy:
        for job in typing.cast(list[Connection], wait(list(busy))):
            seed, folder = busy.pop(job)
            try:
                yield from job.recv()
            except EOFError:
                said = (folder / "log").read_text(errors="replace")[-6000:]
                yield Finding(seed, "any", "crashed", f"its process ended or ran out of time\n{said}")
                job, folder = start()
            give(job, folder)


def why_left_out(form: str) -> str | None:
    module = "onnx" if form == "onnx" else "torch"
    if not (BUILD / "lib" / f"liblockstep_{module}.so").exists():
        return f"this build has no {module} module"
    lacking = [name for name in ("onnx", "onnxruntime") if form == "onnx" and not importlib.util.find_spec(name)]
    return f"Python has no {lacking[0]}" if lacking else None


def print_table(findings: Sequence[Finding], forms: Sequence[str]) -> None:
    counts = collections.Counter((finding.form, finding.outcome) for finding in findings)
    print(f"{'':16}" + "".join(f"{form:>12}" for form in forms))
    for outcome in typing.get_args(Outcome):
        print(f"{outcome:16}" + "".join(f"{counts[form, outcome]:12}" for form in forms))
    print("`not saved` and `not converted` count programs, and the others calls.")


def print_reasons(findings: Sequence[Finding]) -> None:
    seeds = collections.defaultdict(list)
    for finding in findings:
        if finding.outcome in ("refused", "undecided", "not converted", "not saved"):
            reason = re.sub(r"\[.*?\]|<.*?>|\(at .*|\d+", "", " ".join(finding.detail.split()))
            reason = re.sub("converted for .* because", "", reason)
            seeds[finding.outcome, finding.form, reason[:170]].append(finding.seed)
    for (outcome, form, reason), some in sorted(seeds.items(), key=lambda item: (item[0][:2], -len(item[1]))):
        print(f"{outcome}, {form}, {len(some)} times, as for the seeds {list(dict.fromkeys(some))[:6]}: {reason}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.programs", description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="how many programs")
    parser.add_argument("--seed", type=int, default=0, help="that of the first program; the others count on from it")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--reasons", action="store_true", help="list why programs and calls were refused")
    options = parser.parse_args()
    if not CONVERT_EACH.exists():
        parser.error(f"{CONVERT_EACH} is missing; run ./x build python_package convert_each")

    forms = []
    for form in options.forms:
        if reason := why_left_out(form):
            print(f"Skipped the form {form}: {reason}.")
        else:
            forms.append(form)
    if not forms:
        parser.error("no form is left to check")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable()

    started, findings, reported = time.monotonic(), [], set()
    with tempfile.TemporaryDirectory(prefix="lockstep-programs-") as scratch:
        seeds = range(options.seed, options.seed + options.count)
        for finding in findings_of(seeds, forms, options.jobs, Path(scratch)):
            findings.append(finding)
            if finding.outcome in FAULTS and finding.seed not in reported:
                reported.add(finding.seed)
                program = generate(finding.seed)
                print(f"Seed {finding.seed} as {finding.form} is {finding.outcome}: {finding.detail}")
                print(" ".join(program.specs), program.source, sep="\n", flush=True)
    if options.reasons:
        print_reasons(findings)
    print_table(findings, forms)
    print(f"{options.count} programs in {time.monotonic() - started:.0f} s: {len(reported)} wrong or crashed.")
    return 1 if reported else 0


if __name__ == "__main__":
    sys.exit(main())
