"""The generated source files: each family's definitions and builders, the registry, and the test cases."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from . import spelling
from .schema import Attribute, Family, Op
from .spelling import camel, quoted


def source(includes: Sequence[str], lines: Iterable[str]) -> str:
    included = "".join(f'#include "{name}"\n' for name in includes)
    body = "\n".join(lines)
    return f"{spelling.BANNER}{included}\nnamespace lockstep::ops {{\n\n{body}\n}}\n"


def braced(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"


def attribute_def(attribute: Attribute) -> str:
    kind = "DType" if attribute.type == "dtype" else camel(attribute.type)
    fields = [
        quoted(attribute.name),
        f"AttributeType::{kind}",
        spelling.number(attribute.optional),
        spelling.number(attribute.required),
        braced(map(quoted, attribute.choices)),
        braced(map(quoted, attribute.older_names)),
        quoted(attribute.doc),
    ]
    return f"declare_attribute(op, {', '.join(fields)});"


def rule(op: Op, field: str, suffix: str, argument_type: str) -> str:
    """Points a field of the OpDef at the family's function, which takes the attributes as a struct."""
    if not op.attributes:
        return f"op.{field} = {op.name}_{suffix};"
    node = "from" if argument_type == "Node" else "from.node()"
    call = f"{op.name}_{suffix}(from, {spelling.attributes_struct(op)}::of({node}))"
    return f"op.{field} = [](const {argument_type}& from) {{ return {call}; }};"


def definition_statements(family: Family, op: Op) -> Iterator[str]:
    outputs = braced(map(quoted, op.outputs))
    yield f"OpDef op = declare_op({quoted(op.name)}, {quoted(family.name)}, {quoted(op.doc)}, {outputs});"
    for item in op.inputs:
        flags = ", ".join(map(spelling.number, (item.optional, item.variadic)))
        yield f"declare_input(op, {quoted(item.name)}, {flags});"
    yield from map(attribute_def, op.attributes)
    if op.attributes:
        yield f"declare_defaults(op, {spelling.attributes_struct(op)}().encode());"
    yield f"op.typed_by = {op.typed_by};"
    yield f"op.cpu_dtypes = {braced(map(spelling.dtype, op.cpu))};"
    yield f"op.cuda_dtypes = {braced(map(spelling.dtype, op.cuda))};"
    yield from (f"op.{flag} = true;" for flag in sorted(op.flags - {"has_bodies"}))
    if op.kinks:
        yield f"op.kinks = {braced(map(repr, op.kinks))};"
    if "elementwise" in op.flags:
        yield "op.shape_rule = elementwise_shape;"
        yield "op.plain_kernel = elementwise_plain;"
    if "view" in op.flags:
        yield "op.plain_kernel = copy_bytes;"
    if spelling.has_own_rules(op):
        yield rule(op, "shape_rule", "shape", "Node")
    if spelling.has_own_kernel(op):
        yield rule(op, "plain_kernel", "plain", "KernelCall")
    yield f"op.gradient_kind = GradientKind::{camel(op.gradient)};"
    if op.gradient == "rule":
        yield rule(op, "gradient", "gradient", "GradientCall")


def definition(family: Family, op: Op) -> Iterator[str]:
    yield f"const OpDef& {op.name}_op() {{"
    yield "  static const OpDef definition = [] {"
    yield from (f"    {statement}" for statement in definition_statements(family, op))
    yield "    return op;\n  }();\n  return definition;\n}"


def codec(op: Op) -> Iterator[str]:
    name = spelling.attributes_struct(op)
    yield f"{name} {name}::of(const Node& node) {{"
    yield f"  const Attributes& stored = attributes_of(node, {op.name}_op());"
    yield f"  {name} decoded;"
    yield from (f"  decode(stored[{i}], decoded.{a.name});" for i, a in enumerate(op.attributes))
    yield "  return decoded;\n}"
    yield f"Attributes {name}::encode() const {{"
    yield f"  Attributes encoded({len(op.attributes)});"
    yield from (f"  encode_into(encoded[{i}], this->{a.name});" for i, a in enumerate(op.attributes))
    yield "  return encoded;\n}"


def builder(op: Op) -> Iterator[str]:
    operands = braced(item.name for item in op.inputs if not item.variadic)
    if "elementwise" in op.flags:
        operands = f"materialize({operands}, {op.typed_by})"
    elif op.inputs and op.inputs[-1].variadic:
        operands = f"followed_by({operands}, {op.inputs[-1].name})"
    attributes = "attributes.encode()" if op.attributes else "{}"
    add = "graph.add" if spelling.takes_graph(op) else "add_node"
    node = f"{add}({op.name}_op(), {operands}, {attributes})"
    yield f"{spelling.builder_result(op)} {op.name}({spelling.builder_parameters(op, with_defaults=False)}) {{"
    if len(op.outputs) > 1:
        yield f"  const Values added = {node}.outputs();"
        yield f"  return {braced(f'added[{i}]' for i in range(len(op.outputs)))};"
    else:
        yield f"  return {node}.output();" if op.outputs else f"  {node};"
    yield "}"


def definitions(family: Family) -> str:
    def lines() -> Iterator[str]:
        for op in family.ops:
            yield from definition(family, op)
            if op.attributes:
                yield from codec(op)
            if "has_bodies" not in op.flags:
                yield from builder(op)
            yield ""

    return source([f"ops/{family.name}/rules.h", "ops/declare.h"], lines())


def registry(families: Sequence[Family]) -> str:
    ops = [op for family in families for op in family.ops]
    elementwise = [op for op in ops if "elementwise" in op.flags]
    lines = [
        *(f"const OpDef& {op.name}_op();" for op in ops),
        f"std::vector<const OpDef*> declared_ops() {{ return {braced(f'&{op.name}_op()' for op in ops)}; }}",
        "Formula formula_of(const OpDef& op) {",
        f"  static const std::vector<const OpDef*> ops = {braced(f'&{op.name}_op()' for op in elementwise)};",
        "  return static_cast<Formula>(position_of(op, ops));",
        "}",
    ]
    return source(["ops/declare.h", "ops/formula_list.h"], lines)


def spell_infinities(value: Any) -> Any:
    """JSON has no numbers that are not finite, so those become text."""
    if isinstance(value, dict):
        return {key: spell_infinities(item) for key, item in value.items()}
    if isinstance(value, list):
        return [spell_infinities(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def cases(families: Sequence[Family]) -> str:
    merged = spell_infinities({name: rows for family in families for name, rows in family.cases.items()})
    function = f"std::string_view cases_json() {{ return {quoted(json.dumps(merged))}; }}"
    return source(["ops/registry.h"], [function])
