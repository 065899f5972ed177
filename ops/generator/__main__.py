"""python -m ops.generator FOLDER: writes the generated files under FOLDER."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from . import headers, reference, sources
from .schema import SchemaError, read_families


def generate(root: Path) -> dict[str, str]:
    families = read_families(root)
    files = {
        "ops/formula_list.h": headers.formula_list(families),
        "ops/declared.cpp": sources.registry(families),
        "ops/cases.cpp": sources.cases(families),
        "ops.md": reference.page(families),
    }
    for family in families:
        files[f"ops/{family.name}/ops.h"] = headers.builders(family)
        files[f"ops/{family.name}/rules.h"] = headers.rules(family)
        files[f"ops/{family.name}/ops.cpp"] = sources.definitions(family)
    return files


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    try:
        files = generate(Path(__file__).parent.parent)
    except SchemaError as error:
        sys.exit(f"error: {error}")
    for name, text in files.items():
        write_if_changed(folder / name, text)


if __name__ == "__main__":
    main()
