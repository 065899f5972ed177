"""A function on tensors as a module, which PyTorch can capture."""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from types import CodeType, ModuleType
from typing import Any

import torch

from lockstep._arrays import named_outputs
from lockstep._torch.twin import PLAIN

LIBRARIES = ("torch", "math")
REACHING_OUT = {"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "IMPORT_NAME"}


def is_self_contained(value: Any, modules: Collection[int], callers: tuple[Any, ...] = ()) -> bool:
    """Whether a function names nothing but PyTorch, constants, other such functions and the modules with these ids.

    A capture calls it with tensors that have no elements. Any other might keep one in a cache of the user's, or hand
    it to foreign code.
    """
    if isinstance(value, (*PLAIN, torch.Tensor, torch.dtype, torch.device)) or id(value) in modules:
        return True
    if isinstance(value, ModuleType):
        return _is_library(value.__name__)
    if isinstance(value, tuple):
        parts = list(value)
    elif isinstance(value, functools.partial):
        parts = [value.func, *value.args, *value.keywords.values()]
    elif inspect.ismethod(value):
        parts = [value.__self__]
    elif not inspect.isfunction(value):
        return inspect.isbuiltin(value) and _is_library(value.__module__ or "")
    elif _is_library(value.__globals__.get("__name__", "")):
        parts = [getattr(value, "__wrapped__", None)]
    else:
        steps, own = list(_instructions(value.__code__)), value.__code__.co_freevars
        if any(step.opname in REACHING_OUT or (step.opname == "STORE_DEREF" and step.argval in own) for step in steps):
            return False
        parts = [value.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"]
        parts += [cell.cell_contents for cell in value.__closure__ or ()]
        parts += [value.__defaults__, *(value.__kwdefaults__ or {}).values()]
    callers = (*callers, id(value))
    return all(id(part) in callers or is_self_contained(part, modules, callers) for part in parts)


def as_module(function: Callable[..., Any], modules: Sequence[Any]) -> Any:
    """`modules` are those that it calls."""

    def forward(*arguments: Any, **keywords: Any) -> Any:
        return dict(named_outputs(function(*arguments, **keywords)))

    if not inspect.isbuiltin(function):
        vars(forward)["__signature__"] = inspect.signature(function)
    module = torch.nn.Module()
    module.forward, module.called = forward, torch.nn.ModuleList(modules)
    return module


def _is_library(name: str) -> bool:
    return name.partition(".")[0] in LIBRARIES


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
