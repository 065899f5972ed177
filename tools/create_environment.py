"""Installs an environment.yml with py-rattler, for machines that have no conda client."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Iterable
from pathlib import Path

import rattler
import yaml


async def create(channels: list[str], packages: Iterable[str], prefix: Path) -> None:
    specs = [rattler.MatchSpec(package, strict=False) for package in packages]
    records = await rattler.solve(channels, specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    wanted = yaml.safe_load(Path(sys.argv[1]).read_text(encoding="utf-8"))
    asyncio.run(create(wanted["channels"], wanted["dependencies"], Path(sys.argv[2])))
