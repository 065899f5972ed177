"""Installs the checkout's last commit as users do, and converts a model in each format with it.

First from the git URL beside the newest PyTorch, with no tool but git and the compiler. Then the wheel that this built,
repaired by auditwheel, beside the oldest PyTorch and with none, and with no compiler. Use the system's Python. It takes
one full build and about 25 GB, and needs `unshare` to hide the caches.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
OLDEST_TORCH = "torch==2.8.*"
BUILD_TOOLS = ["git", "gcc", "g++", "as", "ld", "ar", "ranlib", "strip"]
# Covers each folder before the `--` with an empty one, and runs the command after it.
HIDE_AND_RUN = 'while [ "$1" != -- ]; do /bin/mount -t tmpfs hidden "$1" || exit; shift; done; shift; exec "$@"'
# What would lead a build or a program to libraries that a bare machine lacks.
HINTS = {"CC", "CXX", "CMAKE_PREFIX_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH", "PYTHONPATH"}


@dataclass
class Environment:
    """A new virtual environment. Its commands find no programs but its own and `tools`, and cannot see `hidden`."""

    folder: Path
    hidden: Sequence[Path]
    tools: Sequence[str] = ()

    def __post_init__(self) -> None:
        venv.create(self.folder, clear=True, with_pip=True, symlinks=True)
        for tool in self.tools:
            (self.folder / "bin" / tool).symlink_to(shutil.which(tool) or sys.exit(f"error: {tool} is not installed"))

    def python(self, *arguments: str | Path) -> None:
        print(f"\n[{self.folder.name}] python", *arguments, flush=True)
        variables = {name: value for name, value in os.environ.items() if name not in HINTS}
        variables |= {"PATH": str(self.folder / "bin"), "PIP_CACHE_DIR": str(self.folder.parent / "pip")}
        variables.pop("PIP_NO_CACHE_DIR", None)
        hidden = [folder for folder in self.hidden if folder.exists()]
        shell = ["/usr/bin/unshare", "--map-root-user", "--mount", "/bin/sh", "-c", HIDE_AND_RUN, "sh"]
        subprocess.run([*shell, *hidden, "--", "python", *arguments], cwd=self.folder.parent, env=variables, check=True)

    def install(self, *requirements: str | Path) -> None:
        self.python("-m", "pip", "install", "--quiet", "--no-compile", *requirements)


def check(folder: Path) -> None:
    caches = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    projects_cache = Path(os.environ.get("LOCKSTEP_CACHE", caches / "lockstep"))
    both_caches = [projects_cache, caches / "rattler"]
    # pip keeps the wheel that it builds for a URL with a commit in it.
    url = f"git+{ROOT.as_uri()}@{subprocess.check_output(['git', 'rev-parse', 'HEAD'], cwd=ROOT, text=True).strip()}"

    # The newest PyTorch cannot write TorchScript.
    oldest = Environment(folder / "oldest-torch", both_caches)
    oldest.install(OLDEST_TORCH, "onnx")
    oldest.python(HERE / "net.py", "models")

    newest = Environment(folder / "newest-torch", [projects_cache], BUILD_TOOLS)
    newest.install("torch")
    newest.install(url)
    newest.python(HERE / "use.py", "models", "--with-torch")

    [built] = folder.glob("pip/wheels/**/lockstep-*.whl")
    newest.install("auditwheel", "patchelf")
    newest.python("-m", "auditwheel", "repair", "--wheel-dir", "dist", built)
    [wheel] = folder.glob("dist/*manylinux*.whl")

    oldest.install(wheel)
    oldest.python(HERE / "use.py", "models", "--with-torch")

    bare = Environment(folder / "no-torch", both_caches)
    bare.install(wheel)
    bare.python(HERE / "use.py", "models")
    print(f"\nAll three installs work. {wheel.name} has {wheel.stat().st_size / 1e6:.0f} MB.")


parser = argparse.ArgumentParser(prog="python3 -m tools.check_install", description=__doc__)
parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this folder; the wheel stays in its dist/")
if kept := parser.parse_args().keep:
    for earlier_wheels in ("pip/wheels", "dist"):
        shutil.rmtree(kept / earlier_wheels, ignore_errors=True)
    check(kept.resolve())
else:
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
