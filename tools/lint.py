"""Runs every linter, on the given files or on all. `./x lint` calls it."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import folder_order

ROOT = Path(__file__).resolve().parent.parent
CPP_SUFFIXES = (".h", ".hpp", ".c", ".cpp", ".cuh", ".cu")
# Clang cannot read GCC's precompiled headers. Doing without them also shows that each file includes what it needs.
GCC_ONLY = re.compile(r" -include \S+cmake_pch\.hxx| -f(?:no-)?sched\S+| -W\S+")


def passes(command: Sequence[str], files: Sequence[str]) -> bool:
    """Shows a tool's output only where it fails."""
    if not files:
        return True
    done = subprocess.run([*command, *files], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if done.returncode:
        print(done.stdout.decode(errors="replace"), end="", flush=True)
    return done.returncode == 0


def tidy(files: Sequence[str]) -> bool:
    """Headers are checked through the sources that include them. Clang cannot read this CUDA version's."""
    sources = [name for name in files if name.endswith(".cpp")]
    commands = (ROOT / "build" / "compile_commands.json").read_text(encoding="utf-8")
    if "lockstep_cuda" not in commands:
        sources = [name for name in sources if not name.startswith("ops/cuda/")]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(folder, "compile_commands.json").write_text(GCC_ONLY.sub("", commands), encoding="utf-8")
        command = ["clang-tidy", "-p", folder, "--quiet"]
        return all(list(pool.map(lambda name: passes(command, [name]), sources)))


def in_order(files: list[str]) -> bool:
    problems = folder_order.check(ROOT, files)
    sys.stdout.writelines(f"{problem}\n" for problem in problems)
    return not problems


def project_files() -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return [name for name in names if (ROOT / name).is_file()]


def main() -> int:
    files = sys.argv[1:] or project_files()
    cpp = [name for name in files if name.endswith(CPP_SUFFIXES)]
    python = [name for name in files if name.endswith((".py", ".pyi"))]
    checks: dict[str, Callable[[], bool]] = {
        "clang-format": lambda: passes(["clang-format", "--dry-run", "--Werror"], cpp),
        "folder order": lambda: in_order(cpp),
        "ruff check": lambda: passes(["ruff", "check"], python),
        "ruff format": lambda: passes(["ruff", "format", "--check"], python),
        "mypy": lambda: passes(["mypy"], [name for name in python if not name.startswith("tests/")]),
        "clang-tidy": lambda: tidy(cpp),
    }
    failures = 0
    for name, check in checks.items():
        passed = check()
        print(f"{name}: {'passed' if passed else 'FAILED'}", flush=True)
        failures += not passed
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
