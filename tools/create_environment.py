"""Installs an environment.yml with py-rattler, for machines that have no conda client."""

from __future__ import annotations

import asyncio
import sys
from pathlib import Path

import rattler
import yaml


async def create(description: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(description.read_text(encoding="utf-8"))
    specs = [rattler.MatchSpec(spec, strict=False) for spec in wanted["dependencies"]]
    records = await rattler.solve(wanted["channels"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
