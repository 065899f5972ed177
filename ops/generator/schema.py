"""What an ops.yaml file may say, and the reading of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64")
COMPLEX = ("c64", "c128")
DTYPES = ("bool", *INTEGERS, *FLOATS, *COMPLEX)
DTYPE_GROUPS = {
    "all": DTYPES,
    "real": ("bool", *INTEGERS, *FLOATS),
    "numbers": (*INTEGERS, *FLOATS),
    "integers": INTEGERS,
    "floats": FLOATS,
    "complex": COMPLEX,
}
ATTRIBUTE_TYPES = (
    "bool", "int", "float", "ints", "floats", "size", "sizes", "number", "numbers", "dtype", "choice", "text",
)  # fmt: skip
FLAGS = ("elementwise", "view", "control", "internal", "compares", "has_bodies")


class SchemaError(Exception):
    """An ops.yaml file says something that it may not."""


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str
    doc: str
    default: Any
    optional: bool
    choices: tuple[str, ...]
    older_names: tuple[str, ...]

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional


@dataclass(frozen=True)
class Input:
    name: str
    optional: bool
    variadic: bool


@dataclass(frozen=True)
class Op:
    name: str
    doc: str
    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    attributes: tuple[Attribute, ...]
    cpu: tuple[str, ...]
    cuda: tuple[str, ...]
    typed_by: int  # an input's position, or -1 for the first output
    gradient: str
    kinks: tuple[float, ...]
    flags: frozenset[str]


@dataclass(frozen=True)
class Family:
    name: str
    ops: tuple[Op, ...]
    cases: Mapping[str, Any]


def read_yaml(path: Path) -> Any:
    return yaml.load(path.read_text(encoding="utf-8"), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def check_keys(entry: Mapping[str, Any], required: Iterable[str], allowed: Iterable[str]) -> None:
    if missing := set(required) - set(entry):
        raise SchemaError(f"missing {sorted(missing)}")
    if unknown := set(entry) - set(required) - set(allowed):
        raise SchemaError(f"unknown keys {sorted(map(str, unknown))}; quote a text that has commas")


def expand_dtypes(names: Iterable[str]) -> tuple[str, ...]:
    wanted = {dtype for name in names for dtype in DTYPE_GROUPS.get(name, (name,))}
    if unknown := wanted - set(DTYPES):
        raise SchemaError(f"unknown dtypes {sorted(unknown)}")
    return tuple(dtype for dtype in DTYPES if dtype in wanted)


def parse_attribute(name: str, entry: Mapping[str, Any]) -> Attribute:
    check_keys(entry, ("type", "doc"), ("default", "optional", "choices", "older_names"))
    attribute = Attribute(
        name=name,
        type=entry["type"],
        doc=entry["doc"].strip(),
        default=entry.get("default"),
        optional=entry.get("optional", False),
        choices=tuple(entry.get("choices", ())),
        older_names=tuple(entry.get("older_names", ())),
    )
    if attribute.type not in ATTRIBUTE_TYPES:
        raise SchemaError(f"{name} has the unknown type {attribute.type}")
    if attribute.optional and (attribute.default is not None or attribute.type.endswith(("s", "text"))):
        raise SchemaError(f"{name}: only a single number, dtype or choice with no default can be optional")
    if attribute.type == "choice" and attribute.default not in (None, *attribute.choices):
        raise SchemaError(f"{name}: the default {attribute.default} is not among {attribute.choices}")
    return attribute


def parse_op(entry: Mapping[str, Any]) -> Op:
    allowed = ("outputs", "attributes", "optional", "variadic", "typed_by", "gradient", "kinks", *FLAGS)
    check_keys(entry, ("op", "doc", "inputs", "dtypes"), allowed)
    check_keys(entry["dtypes"], ("cpu",), ("cuda",))
    names: list[str] = entry["inputs"]
    if unknown := set(entry.get("optional", ())) - set(names):
        raise SchemaError(f"{sorted(unknown)} are optional but no inputs")
    if entry.get("variadic") not in (None, *names[-1:]):
        raise SchemaError("only the last input can be variadic")
    typed_by = entry.get("typed_by", names[0] if names else "output")
    if typed_by not in (*names, "output"):
        raise SchemaError(f"typed_by is {typed_by}, which is neither an input nor 'output'")
    gradient = entry.get("gradient", "rule")
    if gradient not in ("rule", "zero", "missing"):
        raise SchemaError(f"gradient is {gradient}, not rule, zero or missing")
    return Op(
        name=entry["op"],
        doc=entry["doc"].strip(),
        inputs=tuple(Input(n, n in entry.get("optional", ()), n == entry.get("variadic")) for n in names),
        outputs=tuple(entry.get("outputs", ("y",))),
        attributes=tuple(parse_attribute(*item) for item in entry.get("attributes", {}).items()),
        cpu=expand_dtypes(entry["dtypes"]["cpu"]),
        cuda=expand_dtypes(entry["dtypes"].get("cuda", ())),
        typed_by=names.index(typed_by) if typed_by in names else -1,
        gradient=gradient,
        kinks=tuple(map(float, entry.get("kinks", ()))),
        flags=frozenset(flag for flag in FLAGS if entry.get(flag)),
    )


def read_family(folder: Path) -> Family:
    ops = []
    for entry in read_yaml(folder / "ops.yaml"):
        try:
            ops.append(parse_op(entry))
        except SchemaError as error:
            raise SchemaError(f"{folder / 'ops.yaml'}: op {entry.get('op')}: {error}") from None
    cases: dict[str, list[Any]] = {op.name: [] for op in ops}
    for path in sorted(folder.glob("cases*.yaml")):
        for name, rows in read_yaml(path).items():
            if name not in cases:
                raise SchemaError(f"{path}: {name} is not an op of this family")
            cases[name] += rows
    return Family(folder.name, tuple(ops), cases)


def read_families(root: Path) -> list[Family]:
    return [read_family(path.parent) for path in sorted(root.glob("*/ops.yaml"))]
