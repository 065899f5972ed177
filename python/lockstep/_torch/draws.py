"""Records a module's random draws with the program, or replays the other side's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from lockstep._torch.modes import Mode, by_name, is_dense, overwrite, tensors_in

# The operators in which all others draw, each with its distribution in the native `random` op and the arguments that
# decide it. They are those at which the LibTorch engine listens, so that the draws of the two pair up.
INNERMOST = {
    "uniform_": ("uniform", "from", "to"),
    "normal_": ("normal", "mean", "std"),
    "log_normal_": ("log_normal", "mean", "std"),
    "random_": ("integer",),
    "randperm": ("permutation",),
    "exponential_": ("exponential", "lambd"),
    "cauchy_": ("cauchy", "median", "sigma"),
    "geometric_": ("geometric", "p"),
    "bernoulli_": ("bernoulli", "p"),
    "bernoulli": ("bernoulli", "self"),
    "poisson": ("poisson", "self"),
    "_standard_gamma": ("gamma", "self"),
    "_sample_dirichlet": ("dirichlet", "self"),
    "binomial": ("binomial", "count", "prob"),
    "multinomial": ("categorical", "self"),
}


class Draws(Mode):
    """The real kernel always runs, so that it checks its arguments. A replay then overwrites what it drew."""

    def __init__(self, ask: Callable[..., Any], place: Callable[[], dict[str, str]]) -> None:
        super().__init__()
        self._ask, self._place, self._count = ask, place, 0

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if torch.Tag.nondeterministic_seeded not in op.tags or op.namespace != "aten":
            return op(*args, **kwargs)
        name, given = op._opname, by_name(op, args, kwargs)
        if not all(is_dense(value) for value in given.values() if isinstance(value, torch.Tensor)):
            return op(*args, **kwargs)
        if name == "normal" and (is_dense(given["mean"]) or is_dense(given["std"])):
            return self._shifted_normal(op(*args, **kwargs), given["mean"], given["std"])
        if name == "native_dropout" and given["train"] is not False and 0 < given["p"] < 1:
            result, mask = op(*args, **kwargs)
            if self._settle("bernoulli", [1 - given["p"]], mask):
                overwrite(result, given["input"] * mask * (1 / (1 - given["p"])))
            return result, mask
        if name.startswith("rrelu_with_noise") and given["training"]:
            before, result = given["self"].clone(), op(*args, **kwargs)
            if self._settle("leak", [given["lower"], given["upper"]], given["noise"]):
                overwrite(result, before * given["noise"])
            return result
        return self._descend(op, args, kwargs, given)

    def _descend(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        """Runs the kernel with this mode on. Unless something in it has drawn, it has drawn itself."""
        distribution, *deciding = INNERMOST.get(op._opname, ("",))
        arguments = [given[name].clone() if is_dense(given[name]) else given[name] for name in deciding]
        devices = [given.get("device"), *(tensor.device for tensor in tensors_in(list(given.values())))]
        kind = next((device.type for device in devices if device), "cpu")
        backend = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, torch._C._dispatch_key_for_device(kind)))
        before = self._count
        with self:
            result = op.redispatch(backend, *args, **kwargs)
        if self._count != before or not distribution:
            return result
        if distribution == "integer" and given.get("to") is not None:
            arguments = [given.get("from", 0), given["to"] - 1]
        if distribution == "normal" and result.is_complex():
            arguments[1] /= math.sqrt(2)
        self._settle(distribution, arguments, torch.view_as_real(result) if result.is_complex() else result)
        return result

    def _shifted_normal(self, result: Any, mean: Any, deviation: Any) -> Any:
        """The kernel hides its draw, so one that can be seen takes its place."""
        scale = 1 if is_dense(deviation) else deviation
        drawn = torch.empty_like(result).normal_(0, scale)
        self._settle("normal", [0, scale], drawn)
        overwrite(result, (drawn * deviation if is_dense(deviation) else drawn) + mean)
        return result

    def _settle(self, distribution: str, arguments: list[Any], drawn: Any) -> bool:
        """Whether `drawn` now holds recorded values."""
        self._count += 1
        recorded = self._ask(
            "draw",
            distribution=distribution,
            parameters=torch.tensor([a for a in arguments if not is_dense(a)], dtype=torch.float64, device="cpu"),
            operands=list(tensors_in(arguments)),
            value=drawn,
            **self._place(),
        )
        if recorded is not None:
            overwrite(drawn, torch.from_dlpack(recorded))
        return recorded is not None
