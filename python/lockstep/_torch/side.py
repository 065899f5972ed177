"""A live module, or a function on PyTorch's tensors, as a side."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from lockstep._arrays import in_layout_of, named_outputs, outline_of, shareable
from lockstep._errors import BAD_INPUT, INCONCLUSIVE
from lockstep._example import Arguments, Example
from lockstep._sides.function import label_of
from lockstep._sides.side import Call, Instance, Named, Refusal, Result, Side, describe_error, users_code
from lockstep._sides.streams import borrowed_streams
from lockstep._torch.draws import Draws
from lockstep._torch.gradients import gradients_of
from lockstep._torch.modes import is_dense, modes_hide_compiled_code
from lockstep._torch.observing import Observing, Squaring, current_place
from lockstep._torch.state import Carried
from lockstep._torch.twin import Original, Twin
from lockstep._torch.widening import Exits, OwnDtypes, Widening

WIDE = {None: None, "f32": torch.float32, "f64": torch.float64}
RECOMPILE_LIMIT = 256
"""Beyond its limit, which is 8 unless it is raised, PyTorch runs the source in the place of compiled code."""


class TorchSide(Side):
    """Sides on one module may share its `original`, and so the copies of its weights."""

    def __init__(
        self,
        function: Callable[..., Any],
        example: Example | None,
        is_reference: bool,
        original: Original | None = None,
    ) -> None:
        self.function = function
        owner = getattr(function, "__self__", function)
        is_module = isinstance(owner, torch.nn.Module)
        self.original = original or Original({"": owner} if is_module else _modules_used_by(function))
        self.paths = {id(module): path for path, module in self.original.modules}
        parts = [function, *(module for _, module in self.original.modules)]
        self.is_compiled = any(map(_is_compiled, parts)) or modes_hide_compiled_code()
        self.label = label_of(getattr(function, "_orig_mod", function))
        self.name = f"PyTorch {torch.__version__}, {'compiled' if self.is_compiled else 'live'}"

        self.carried = Carried(self.original, self._probe)
        self.example = example and example.with_tensors([_as_torch(value) for _, value, _ in example.tensors])
        if self.example and not is_reference:
            self._adapt_example(self.example)

        # The operators of compiled code cannot be seen, and its source says nothing of what the compiler made of it.
        # Only a reference, whose float64 run and intermediates are a yardstick, may let its source stand in.
        shows_operators = is_reference or not self.is_compiled
        is_in_pytorch = is_module or (is_reference and self._stays_in_pytorch())
        self.abilities = [
            "differentiates",
            *([] if self.is_compiled else ["draws"]),
            *(["observes", "replaces"] if shows_operators and (is_in_pytorch or self.original.modules) else []),
            *(["widens"] if shows_operators and is_in_pytorch else []),
        ]

    def start(self, widen_to: str | None) -> Instance:
        with own_tensors():
            return _TorchInstance(self, Twin(self.original, WIDE[widen_to]))

    def _probe(self, twin: Twin, inputs: Mapping[str, Any], watcher: Any) -> list[Any]:
        try:
            result = _TorchInstance(self, twin, [watcher]).run_quietly(Call(inputs, 0, False, None, _keep))
        except Refusal:
            return []
        return [output for _, output in result.outputs]

    def _adapt_example(self, example: Example) -> None:
        """A port to another dtype or device gets its inputs there, unless it takes them as they are."""
        weights = [leaf for leaf in self.original.leaves.values() if isinstance(leaf, torch.nn.Parameter)]
        like = max((weight for weight in weights if weight.is_floating_point()), key=torch.numel, default=None)
        if like is None:
            return
        tensors = [tensor for _, tensor, _ in example.tensors]
        moved = [tensor.to(like) if tensor.is_floating_point() else tensor.to(like.device) for tensor in tensors]
        if all(new is old for new, old in zip(moved, tensors, strict=True)):
            return
        if not self.takes_example():
            self.example = example.with_tensors(moved)

    def _stays_in_pytorch(self) -> bool:
        exits = Exits()
        return not self.is_compiled and self.takes_example(exits) and not exits.any

    def takes_example(self, *watchers: Any) -> bool:
        named = self.example.named_tensors() if self.example else []
        call = Call({name: shareable(name, tensor) for name, tensor in named}, 0, False, None, _keep)
        try:
            with own_tensors():
                _TorchInstance(self, Twin(self.original), watchers).run_quietly(call)
        except Refusal:
            return False
        return True


class _TorchInstance(Instance):
    def __init__(self, side: TorchSide, twin: Twin, watchers: Sequence[Any] = ()) -> None:
        self._side, self._twin, self._widths, self._watchers = side, twin, twin.widths, watchers

    def call(self, call: Call) -> Result:
        with own_tensors():
            try:
                result = self._run(call)
            except Refusal as refusal:
                raise self._attributed(refusal, call) from refusal.__cause__
            changes = self._twin.changes()
            carried, registered = self._side.carried, self._side.original.registered
            carried.judge(changes, call.inputs)
        kept = {path: leaf for path, leaf in changes.items() if path in registered or path in carried}
        if unchanged := carried.paths - changes.keys():
            kept |= {path: leaf for path, leaf in self._twin.leaves().items() if path in unchanged}
        state = {path: value for path, leaf in kept.items() if (value := _as_state(leaf)) is not None}
        result.state, result.has_hidden_state = list(state.items()), not changes.keys() <= state.keys()
        return result

    def state(self, name: str) -> Any:
        return _as_state(self._twin.leaves().get(name))

    def run_quietly(self, call: Call) -> Result:
        return self._run(dataclasses.replace(call, observed=False, gradients=None, ask=_keep))

    def _attributed(self, refusal: Refusal, call: Call) -> Refusal:
        """A call that fails only when it is widened or differentiated does not reject its inputs."""
        if refusal.code != BAD_INPUT or not (self._widths.wide or call.gradients):
            return refusal
        _TorchInstance(self._side, Twin(self._side.original)).run_quietly(call)
        task = f"run in {self._widths.wide}" if self._widths.wide else "be differentiated"
        return Refusal(INCONCLUSIVE, f"{self._side.label} cannot {task}: {refusal}")

    def _run(self, call: Call) -> Result:
        request, variables, given = call.gradients, [], []

        def adopt(name: str, value: Any, like: Any) -> Any:
            tensor = torch.from_dlpack(value)
            device = self._device() if like is None else like.device
            own_dtype = like.dtype if like is not None and self._widths.wide else tensor.dtype
            tensor = tensor.to(device, self._widths.widened(tensor.dtype), copy=True)
            tensor = tensor if like is None else in_layout_of(like, tensor)
            if request and request["by_inputs"] and tensor.is_floating_point():
                variables.append((name, tensor.requires_grad_()))
                tensor = tensor.clone()  # The model may write to its input.
            elif like is not None and like.requires_grad:
                tensor = tensor.requires_grad_() if like.is_leaf else tensor.requires_grad_().clone()
            given.append(tensor)
            return self._widths.note(tensor, own_dtype)

        with torch.set_grad_enabled(torch.is_grad_enabled() or bool(request)), borrowed_streams(call.seed):
            arguments = Arguments(self._side.example, call.inputs, adopt)
            variables.sort(key=lambda variable: list(call.inputs).index(variable[0]))
            if request and request["by_parameters"]:
                variables += self._trained()
            with self._twin.installed(), self._settings(call):
                outputs, outline, terms = self._forward(arguments, given, call)
                gradients = self._backward(terms, variables, call) if request else []
        return Result(outputs, arguments.written(self._as_given), gradients, outline=outline)

    def _forward(self, arguments: Arguments, given: list[Any], call: Call) -> tuple[Named, Named, list[Any]]:
        """The outputs, their outline, and what a gradient is to be taken of."""
        place = partial(current_place, self._side.paths, self._forward.__code__)
        squared = call.gradients["squared"] if call.gradients else None
        squaring = Squaring(observing := Observing(call.ask, place, given, squared))
        with users_code(), ExitStack() as modes:
            if not self._side.is_compiled or self._runs_source(call):
                modes.enter_context(self._twin.writes)
                modes.enter_context(Draws(call.ask, place))
            for watcher in self._watchers:
                modes.enter_context(watcher)
            if self._widths.wide:
                modes.enter_context(Widening(self._widths, modes.enter_context(Exits())))
                modes.enter_context(OwnDtypes(self._widths))
            if call.observed:
                modes.enter_context(observing)
            if squared is not None:
                modes.enter_context(squaring)
            result = self._side.function(*arguments.positional, **arguments.keywords)
        with users_code():
            outputs = [(name, _as_torch(value)) for name, value in named_outputs(result)]
        for _, output in outputs:
            self._widths.require_wide(output)
        if squared is None:
            return outputs, outline_of(result), [value for _, value in outputs if value.is_floating_point()]
        if squaring.square is None:
            raise Refusal(INCONCLUSIVE, "the run took another way this time")
        return outputs, outline_of(result), [squaring.square]

    def _backward(self, terms: list[Any], variables: Named, call: Call) -> Named:
        assert call.gradients is not None
        if not self._side.original.modules and not any(term.requires_grad for term in terms):
            raise Refusal(INCONCLUSIVE, f"autograd cannot follow {self._side.label} from its inputs to its outputs")
        try:
            return gradients_of(terms, variables, call.gradients)
        except Exception as error:
            raise Refusal(
                INCONCLUSIVE, f"{self._side.label} cannot be differentiated: {describe_error(error)}"
            ) from error

    def _runs_source(self, call: Call) -> bool:
        return self._side.is_compiled and bool(call.observed or self._widths.wide)

    @contextmanager
    def _settings(self, call: Call) -> Iterator[None]:
        with ExitStack() as settings:
            if self._runs_source(call):
                settings.enter_context(torch.compiler.set_stance("force_eager"))
            elif self._side.is_compiled:
                settings.enter_context(torch._dynamo.config.patch(recompile_limit=RECOMPILE_LIMIT))
            if call.observed:
                # The fast path makes one operator of a whole transformer layer.
                settings.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
                torch.backends.mha.set_fastpath_enabled(False)
            if call.gradients and call.gradients["order"] > 1:
                settings.enter_context(sdpa_kernel(SDPBackend.MATH))  # Fused attention has no second derivative.
            yield

    def _trained(self) -> Named:
        found: dict[int, tuple[str, Any]] = {}
        for path, leaf in self._twin.leaves().items():
            if isinstance(leaf, torch.nn.Parameter) and leaf.requires_grad and leaf.is_floating_point():
                found.setdefault(id(leaf), (path, leaf))
        return list(found.values())

    def _as_given(self, value: Any) -> Any:
        tensor = torch.from_dlpack(value)
        return tensor.to(self._widths.widened(tensor.dtype))

    def _device(self) -> Any:
        return next((leaf.device for leaf in self._side.original.leaves.values() if is_dense(leaf)), "cpu")


@contextmanager
def own_tensors() -> Iterator[None]:
    """Tensors that are made in inference mode have no version, and take no part in a gradient."""
    had_gradients = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(had_gradients):
        yield


def _keep(question: str, **details: Any) -> None:
    return None


def _modules_used_by(function: Any) -> dict[str, Any]:
    """The modules that a callable names, as in `lambda x: model(x).logits`. A lone one is the root of all paths."""
    if inspect.isfunction(function := inspect.unwrap(function)):
        variables = inspect.getclosurevars(function)
        used = {**variables.globals, **variables.nonlocals}
    elif isinstance(function, partial):
        used = {"func": getattr(function.func, "__self__", function.func), **function.keywords}
        used |= {str(position): value for position, value in enumerate(function.args)}
    else:
        used = getattr(getattr(function, "__self__", function), "__dict__", {})
    modules = {name: value for name, value in used.items() if isinstance(value, torch.nn.Module)}
    return {"": next(iter(modules.values()))} if len(modules) == 1 else modules


def _is_compiled(value: object) -> bool:
    own = getattr(value, "__dict__", {})
    wrapped = (own.get("_compiled_call_impl"), own.get("forward"), value)
    return "dynamo_ctx" in own or any(hasattr(part, "_torchdynamo_orig_callable") for part in wrapped)


def _as_torch(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    shared = shareable("a result", value)
    return torch.from_dlpack(shared.copy("K") if isinstance(shared, np.ndarray) else shared)


def _as_state(leaf: Any) -> Any:
    """A tensor or a number as an array; None for anything else."""
    if is_dense(leaf):
        return leaf
    array = np.asarray(leaf) if isinstance(leaf, (int, float, complex, np.ndarray, np.generic)) else None
    return array if array is not None and array.dtype.kind in "biufc" else None
