"""The generated headers. They hold no documentation, so that a change of words rebuilds next to nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from . import spelling
from .schema import Family, Op
from .spelling import camel


def header(includes: Sequence[str], lines: Iterable[str]) -> str:
    included = "".join(f"#include {name}\n" for name in includes)
    body = "\n".join(lines)
    return f"{spelling.BANNER}#pragma once\n\n{included}\nnamespace lockstep::ops {{\n\n{body}\n}}\n"


def attributes_struct(op: Op) -> Iterator[str]:
    name = spelling.attributes_struct(op)
    yield f"struct {name} {{"
    for attribute in op.attributes:
        if attribute.choices:
            yield f"  enum class {camel(attribute.name)} {{ {', '.join(map(camel, attribute.choices))} }};"
    for attribute in op.attributes:
        yield f"  {spelling.member_type(attribute)} {attribute.name} = {spelling.member_default(attribute)};"
    yield f"  static {name} of(const Node& node);"
    yield "  Attributes encode() const;"
    yield "};"


def builders(family: Family) -> str:
    """ops/FAMILY/ops.h: what those who build graphs need."""

    def lines() -> Iterator[str]:
        for op in family.ops:
            yield f"const OpDef& {op.name}_op();"
            if op.attributes:
                yield from attributes_struct(op)
            if len(op.outputs) > 1:
                yield f"struct {spelling.builder_result(op)} {{ Value {', '.join(op.outputs)}; }};"
            if "has_bodies" not in op.flags:
                parameters = spelling.builder_parameters(op, with_defaults=True)
                yield f"{spelling.builder_result(op)} {op.name}({parameters});"
            yield ""

    return header(["<limits>", "<optional>", '"core/graph/graph.h"', '"ops/operand.h"'], lines())


def rules(family: Family) -> str:
    """ops/FAMILY/rules.h: the functions that the family's own files must define."""

    def lines() -> Iterator[str]:
        if any("elementwise" in op.flags for op in family.ops):
            yield "TensorTypes elementwise_shape(const Node&);"
            yield "void elementwise_plain(const KernelCall&);"
        for op in family.ops:
            if spelling.has_own_rules(op):
                yield f"TensorTypes {op.name}_shape({spelling.rule_parameters(op, 'Node')});"
            if spelling.has_own_kernel(op):
                yield f"void {op.name}_plain({spelling.rule_parameters(op, 'KernelCall')});"
            if op.gradient == "rule":
                yield f"Gradients {op.name}_gradient({spelling.rule_parameters(op, 'GradientCall')});"

    return header(['"ops/gradient_rule.h"', '"ops/kernel.h"', f'"ops/{family.name}/ops.h"'], lines())


def formula_list(families: Sequence[Family]) -> str:
    """ops/formula_list.h: the elementwise ops as an enum, and the way from there to their formulas."""
    names = [camel(op.name) for family in families for op in family.ops if "elementwise" in op.flags]
    lines = [
        f"enum class Formula : uint8_t {{ {', '.join(names)} }};",
        "/// The formula of an elementwise op of Lockstep's own.",
        "Formula formula_of(const OpDef& op);",
        "namespace formulas {",
        *(f"struct {name};" for name in names),
        "}",
        "template <typename... Formulas> struct FormulaList {};",
        "/// In the order of `Formula`.",
        f"using AllFormulas = FormulaList<{', '.join(f'formulas::{name}' for name in names)}>;",
    ]
    return header(["<cstdint>", '"core/graph/op_def.h"'], lines)
