"""The packages of environment.yml that a wheel is built from, so that it runs the versions that the tests run."""

from __future__ import annotations

import asyncio
import platform
import shutil
from collections.abc import Collection
from pathlib import Path

import rattler
import yaml

from tools.create_environment import create

ENVIRONMENT = Path(__file__).parents[2] / "environment.yml"
WITH_LIBRARIES = ["libtorch", "libonnx", "onnxruntime-cpp", "onednn", "libhwy", "zlib"]
WITH_HEADERS_ONLY = ["eigen", "cli11", "nlohmann_json", "fmt", "xxhash"]


def fetch(prefix: Path) -> None:
    environment = yaml.safe_load(ENVIRONMENT.read_text(encoding="utf-8"))
    versions = {name: sign + rest for name, sign, rest in (line.partition("=") for line in environment["dependencies"])}
    versions["libtorch"] = versions["pytorch"]
    wanted = [name + versions[name] for name in WITH_LIBRARIES + WITH_HEADERS_ONLY]
    static_cxx_library = f"libstdcxx-devel_linux-{platform.machine().removeprefix('x86_')}"
    asyncio.run(create(environment["channels"], [*wanted, static_cxx_library], prefix))


def copy_licenses(prefix: Path, libraries: Collection[Path], destination: Path) -> None:
    """Of each package that has one of the libraries, or whose code is compiled into Lockstep's own."""
    for description in prefix.glob("conda-meta/*.json"):
        package = rattler.PrefixRecord.from_path(description)
        name = package.name.normalized
        if name in WITH_HEADERS_ONLY or any(prefix / file in libraries for file in package.files):
            shutil.copytree(package.extracted_package_dir / "info/licenses", destination / name, dirs_exist_ok=True)
