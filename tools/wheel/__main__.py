"""cmake/Carried.cmake runs this while it configures. It prints the libraries to install, as a CMake list."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import lief
from lief import ELF

from tools.wheel import packages, runtimes

# What Lockstep links, what users' operator libraries link, and the kernels that MKL loads by name.
ROOTS = [
    *("libtorch_cpu.so", "libonnx.so", "libonnx_proto.so", "libonnxruntime.so.?", "libdnnl.so.?", "libhwy.so.?"),
    "libtorch.so",
    *("libmkl_def.so.?", "libmkl_mc*.so.?", "libmkl_avx*.so.?", "libmkl_vml_*.so.?"),
]
FROM_THE_SYSTEM = {runtimes.CXX_RUNTIME, runtimes.GNU_OPENMP, runtimes.LLVM_OPENMP, "libgcc_s.so.1", "libz.so.1"}


def with_dependencies(folder: Path) -> Iterator[tuple[Path, ELF.Binary]]:
    if absent := [pattern for pattern in ROOTS if not any(folder.glob(pattern))]:
        raise FileNotFoundError(f"the packages have no {', '.join(absent)}")
    pending = [path for pattern in ROOTS for path in folder.glob(pattern)]
    seen = set(pending)
    while pending:
        path = pending.pop()
        library = ELF.parse(path)
        needed = {folder / name for name in library.libraries if name not in FROM_THE_SYSTEM}
        pending += [file for file in needed - seen if file.exists()]
        seen |= needed
        yield path, library


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", required=True)
    parser.add_argument("--prefix", type=Path, required=True, help="gets the packages, to compile and link against")
    parser.add_argument("--libraries", type=Path, required=True, help="gets the libraries to carry")
    parser.add_argument("--licenses", type=Path, required=True, help="gets their licenses")
    options = parser.parse_args()

    lief.logging.disable()  # It complains of the hash tables of MKL, which is only read.
    packages.fetch(options.prefix)
    (options.prefix / "lib" / runtimes.GNU_OPENMP).unlink(missing_ok=True)  # It would hide the compiler's.
    options.libraries.mkdir(parents=True, exist_ok=True)
    available = runtimes.cxx_versions(options.compiler)
    carried: list[Path] = []
    missing: set[str] = set()
    for path, library in with_dependencies(options.prefix / "lib"):
        carried.append(path)
        copy = options.libraries / path.name
        copy.unlink(missing_ok=True)  # It may be a link into the package cache.
        if runtimes.needs_fitting(library, available):
            missing |= runtimes.fit(library, available)
            library.write(copy)
        else:
            copy.hardlink_to(path.resolve())
    packages.copy_licenses(options.prefix, carried, options.licenses)

    installed = [options.libraries / path.name for path in carried]
    if missing:
        [archive] = options.prefix.glob("lib/gcc/*/*/libstdc++.a")
        installed.append(options.libraries / runtimes.SUPPLEMENT)
        runtimes.link_supplement(options.compiler, sorted(missing), archive, installed[-1])
    print(*installed, sep=";")


main()
