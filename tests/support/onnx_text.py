"""Short ONNX models, written in ONNX's text format."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import yaml

PASSES = ("exact", "close", "rounding")


@dataclass
class Net:
    """`inputs` may go on with `<constants>`. The outputs are the values named y, y1, y2 and so on.

    `functions` are in the domain `local`.
    """

    opset: int
    inputs: str
    nodes: str
    functions: Sequence[str] = ()

    def proto(self) -> onnx.ModelProto:
        inputs, mark, constants = self.inputs.partition("<")
        outputs = ", ".join(dict.fromkeys(re.findall(r"\by\d*\b", self.nodes)))
        imports = f'"" : {self.opset}, "local" : 1, "lockstep" : 1, "com.microsoft" : 1'
        text = f"<ir_version: 10, opset_import: [{imports}]> net ({inputs}) => ({outputs}) {mark}{constants}"
        functions = "".join(f'<domain: "local", opset_import: [{imports}]> {body}' for body in self.functions)
        return onnx.parser.parse_model(f"{text} {{ {self.nodes} }} {functions}")

    def save(self, folder: Path, name: str = "net.onnx") -> Path:
        return save(self.proto(), folder / name)


def read_nets(path: Path) -> dict[str, Net]:
    return {name: Net(**fields) for name, fields in yaml.safe_load(path.read_text()).items()}


def save(model: onnx.ModelProto, path: Path) -> Path:
    """Unlike `onnx.save`, this leaves external data as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path
