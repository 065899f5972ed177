"""How the names, types and values of ops.yaml are spelled in C++."""

from __future__ import annotations

import json
import math
from typing import Any

from .schema import Attribute, Op

BANNER = "// Generated from ops.yaml. Do not edit.\n"
MEMBER_TYPES = {
    "bool": "bool",
    "int": "int64_t",
    "float": "double",
    "ints": "std::vector<int64_t>",
    "floats": "std::vector<double>",
    "size": "Expr",
    "sizes": "Shape",
    "number": "Expr",
    "numbers": "std::vector<Expr>",
    "dtype": "DType",
    "text": "std::string",
}


def camel(name: str) -> str:
    return "".join(part.capitalize() for part in name.split("_"))


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def dtype(name: str) -> str:
    return "DType::" + ("Bool" if name == "bool" else name.upper())


def attributes_struct(op: Op) -> str:
    return camel(op.name) + "Attributes"


def member_type(attribute: Attribute) -> str:
    plain = MEMBER_TYPES.get(attribute.type) or camel(attribute.name)
    return f"std::optional<{plain}>" if attribute.optional else plain


def number(value: Any) -> str:
    if isinstance(value, float) and math.isinf(value):
        return ("-" if value < 0 else "") + "std::numeric_limits<double>::infinity()"
    return str(value).lower()


def member_default(attribute: Attribute) -> str:
    value = attribute.default
    if value is None:
        return "{}"
    if attribute.type == "choice":
        return f"{camel(attribute.name)}::{camel(value)}"
    if attribute.type == "dtype":
        return dtype(value)
    if attribute.type == "text":
        return quoted(value)
    return "{" + ", ".join(map(number, value)) + "}" if isinstance(value, list) else number(value)


def builder_result(op: Op) -> str:
    return {0: "void", 1: "Value"}.get(len(op.outputs), camel(op.name) + "Outputs")


def builder_parameters(op: Op, *, with_defaults: bool) -> str:
    operand = "const Operand&" if "elementwise" in op.flags else "Value"
    parameters = [f"{'const Values&' if item.variadic else operand} {item.name}" for item in op.inputs]
    if takes_graph(op):
        parameters.insert(0, "Graph& graph")
    if op.attributes:
        default = " = {}" if with_defaults and not any(a.required for a in op.attributes) else ""
        parameters.append(f"const {attributes_struct(op)}& attributes{default}")
    return ", ".join(parameters)


def takes_graph(op: Op) -> bool:
    """Whether a call can lack an operand to reach the graph through."""
    return all(item.optional for item in op.inputs)


def rule_parameters(op: Op, first: str) -> str:
    return f"const {first}&" + (f", const {attributes_struct(op)}&" if op.attributes else "")


def has_own_rules(op: Op) -> bool:
    return not op.flags & {"elementwise", "has_bodies"}


def has_own_kernel(op: Op) -> bool:
    return has_own_rules(op) and not op.flags & {"view", "control"}
