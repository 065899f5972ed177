"""Checks that each folder includes only those before it, and that outside code stays where it belongs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

LAYERS = ("core", "ops", "runtime", "mappings", "converter", "writer", "parity", "app", "cli", "python")
# The native side never calls a reference, and only a module may need a library that can be absent.
CONFINED = {
    r"(torch|ATen|c10|caffe2)/": ("converter/torch/", "parity/engines/libtorch/"),
    r"onnx/|google/protobuf/": ("converter/onnx/", "writer/protobuf/", "parity/engines/onnxruntime/"),
    r"onnxruntime": ("parity/engines/onnxruntime/",),
}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def violations(name: str, text: str) -> Iterator[str]:
    """What is wrong with the file at `name`, a path from the project's root."""
    layer = name.split("/")[0]
    if layer not in LAYERS:
        return
    for number, line in enumerate(text.splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        bracket, header = match.groups()
        if bracket == '"' and header.split("/")[0] in LAYERS[LAYERS.index(layer) + 1 :]:
            yield f"{name}:{number}: {layer}/ comes before {header}, and may not include it"
        for pattern, homes in CONFINED.items():
            if re.match(pattern, header) and not name.startswith(homes):
                yield f"{name}:{number}: {header} belongs in {' or '.join(homes)}"


def check(root: Path, names: list[str]) -> list[str]:
    return [problem for name in names for problem in violations(name, (root / name).read_text(encoding="utf-8"))]
