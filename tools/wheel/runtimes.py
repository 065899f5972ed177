"""Fits conda-forge's libraries to the C++ and OpenMP runtimes of the compiler that builds the wheel.

A wheel cannot bring those runtimes along. Python may have loaded the system's libstdc++ already, and in a process with
two OpenMP runtimes a parallel loop can start in one and ask the other for its thread's number.
"""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lief import ELF

CXX_RUNTIME = "libstdc++.so.6"
GNU_OPENMP = "libgomp.so.1"
LLVM_OPENMP = "libomp.so"
# Holds the few functions that the compiler's libstdc++ is too old to have.
SUPPLEMENT = "liblockstep_cxx.so"


def cxx_versions(compiler: str) -> set[str]:
    """The symbol versions that the compiler's libstdc++ defines, such as GLIBCXX_3.4.30."""
    path = subprocess.check_output([compiler, f"-print-file-name={CXX_RUNTIME}"], text=True).strip()
    runtime = ELF.parse(path)  # Its parts do not keep it alive.
    return {name.name for version in runtime.symbols_version_definition for name in version.auxiliary_symbols}


def needs_fitting(library: ELF.Binary, available: set[str]) -> bool:
    return LLVM_OPENMP in library.libraries or bool(_too_new(library, available))


def fit(library: ELF.Binary, available: set[str]) -> set[str]:
    """Returns the functions that the library now takes from the supplement."""
    if LLVM_OPENMP in library.libraries:
        # GCC compiled the library, so it makes only calls that GNU's runtime has too.
        library.remove_version_requirement(LLVM_OPENMP)
        library.remove_library(LLVM_OPENMP)
        if GNU_OPENMP not in library.libraries:
            library.add_library(GNU_OPENMP)

    too_new = _too_new(library, available)
    missing = set()
    for symbol in library.dynamic_symbols:
        version = symbol.symbol_version
        if version.has_auxiliary_version and version.symbol_version_auxiliary.name in too_new:
            missing.add(symbol.name)
            version.as_global()
    for name in too_new:
        library.find_version_requirement(CXX_RUNTIME).remove_aux_requirement(name)
    if missing:
        library.add_library(SUPPLEMENT)
    return missing


def link_supplement(compiler: str, functions: Sequence[str], archive: Path, output: Path) -> None:
    """Takes from a newer, static libstdc++ only what the shared one lacks, as Red Hat's toolsets do."""
    with tempfile.NamedTemporaryFile("w") as exports:
        exports.write(f"{{ global: {'; '.join(functions)}; local: *; }};")
        exports.flush()
        options = [f"-Wl,--version-script={exports.name},--gc-sections,--no-undefined,--strip-all"]
        options += [f"-Wl,--require-defined={function}" for function in functions]
        subprocess.run([compiler, "-shared", *options, f"-l:{CXX_RUNTIME}", archive, "-o", output], check=True)


def _too_new(library: ELF.Binary, available: set[str]) -> set[str]:
    required = library.find_version_requirement(CXX_RUNTIME)
    return {version.name for version in required.get_auxiliary_symbols()} - available if required else set()
