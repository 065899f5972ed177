"""The reference page of the op set."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from .schema import DTYPE_GROUPS, Attribute, Family, Op

INTRODUCTION = """\
# Native ops

Generated from the `ops.yaml` files by `./x docs`. An input marked `?` may be left out, and one marked `...`
repeats. [adding-ops.md](adding-ops.md) explains the attribute types and the dtype groups.
"""
GRADIENTS = {"rule": "", "zero": " Its gradient is zero.", "missing": " It has no gradient rule."}


def dtype_list(dtypes: Sequence[str]) -> str:
    remaining, groups = list(dtypes), []
    for name, members in DTYPE_GROUPS.items():
        if set(members) <= set(remaining):
            groups.append(name)
            remaining = [dtype for dtype in remaining if dtype not in members]
    return ", ".join(groups + remaining)


def attribute_row(attribute: Attribute) -> str:
    kind = ", ".join(f"`{choice}`" for choice in attribute.choices) or attribute.type
    default = "none" if attribute.optional else f"`{json.dumps(attribute.default)}`"
    older = "".join(f" Older name: `{name}`." for name in attribute.older_names)
    doc = " ".join(attribute.doc.split()).replace("|", "\\|")
    return f"| `{attribute.name}` | {kind} | {'required' if attribute.required else default} | {doc}{older} |"


def section(op: Op) -> Iterator[str]:
    inputs = ", ".join(item.name + "?" * item.optional + "..." * item.variadic for item in op.inputs)
    yield f"### `{op.name}({inputs})`" + (f" → {', '.join(op.outputs)}" if op.outputs else "") + "\n"
    internal = " Only the planner makes it." if "internal" in op.flags else ""
    gradient = GRADIENTS[op.gradient] if op.outputs and "has_bodies" not in op.flags else ""
    yield f"{op.doc}{internal}{gradient}\n"
    if "control" not in op.flags:
        yield f"CPU: {dtype_list(op.cpu)}. CUDA: {dtype_list(op.cuda) or 'runs on the host'}.\n"
    if op.attributes:
        yield "| Attribute | Type | Default | Meaning |\n|---|---|---|---|"
        yield from map(attribute_row, op.attributes)
        yield ""


def page(families: Sequence[Family]) -> str:
    lines = [INTRODUCTION]
    for family in families:
        lines.append(f"## {family.name.capitalize()}\n")
        lines.extend(line for op in family.ops for line in section(op))
    return "\n".join(lines)
