"""How pip's build fits a library to an older compiler's runtimes. `tools.check_install` tries the whole install."""

import ctypes
import os
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

ELF = pytest.importorskip("lief").ELF
runtimes = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "tools/wheel/runtimes.py"))

COMPILER = os.environ.get("CXX", "c++")
# Floats in to_chars came with this version.
NEWER = "GLIBCXX_3.4.29"
SOURCE = """
#include <omp.h>
#include <charconv>
#include <stdexcept>
extern "C" long digits(double x) {
  char text[32];
  if (omp_in_parallel()) throw std::logic_error("in a parallel region");
  return std::to_chars(text, text + 32, x).ptr - text;
}
"""


@pytest.fixture
def library(tmp_path):
    """It needs LLVM's OpenMP, as conda-forge's LibTorch does."""
    command = [COMPILER, "-shared", "-fPIC", "-xc++", "-", "-lomp", f"-Wl,-rpath,{tmp_path}", "-o", "original.so"]
    subprocess.run(command, input=SOURCE, text=True, cwd=tmp_path, check=True)
    return ELF.parse(tmp_path / "original.so")


def required_versions(library):
    return {each.name for file in library.symbols_version_requirement for each in file.get_auxiliary_symbols()}


def test_a_fitted_library_asks_only_for_what_the_compiler_has_and_still_runs(library, tmp_path):
    available = runtimes.cxx_versions(COMPILER) - {NEWER}
    assert {NEWER, "VERSION"} <= required_versions(library)
    assert runtimes.needs_fitting(library, available)

    assert runtimes.fit(library, available) == {"_ZSt8to_charsPcS_d"}
    library.write(tmp_path / "fitted.so")

    fitted = ELF.parse(tmp_path / "fitted.so")
    assert not {NEWER, "VERSION"} & required_versions(fitted)
    assert {runtimes.GNU_OPENMP, runtimes.SUPPLEMENT} <= set(fitted.libraries)
    assert not runtimes.needs_fitting(fitted, available)
    # This machine's libstdc++ has the function after all, so an empty supplement will do.
    subprocess.run([COMPILER, "-shared", "-xc++", os.devnull, "-o", tmp_path / runtimes.SUPPLEMENT], check=True)
    assert ctypes.CDLL(tmp_path / "fitted.so").digits(ctypes.c_double(0.125)) == len("0.125")
