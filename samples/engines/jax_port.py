"""A block that was ported to JAX by hand, with a classic slip, which Lockstep locates. It needs `pip install jax`."""

import sys
from collections import OrderedDict
from typing import Any

import jax
import jax.numpy as jnp
import torch

import lockstep


class JaxBlock(lockstep.Engine):
    name = f"JAX {jax.__version__}"

    def __init__(self, block: torch.nn.Module, approximate_gelu: bool) -> None:
        self._weights = {name: jnp.asarray(value.numpy()) for name, value in block.state_dict().items()}
        self._approximate_gelu = approximate_gelu
        self._compiled = jax.jit(lambda x: self.step({"x": x}, lambda name, value, sources=(): value))

    def run(self, inputs: dict[str, Any]) -> Any:
        return self._compiled(*inputs.values())

    def step(self, inputs: dict[str, Any], visit: lockstep.Visit) -> Any:
        """Each value goes by the path of the module that gives it in PyTorch."""
        (x,), w = inputs.values(), self._weights
        x = visit("norm", jax.nn.standardize(x, epsilon=1e-5) * w["norm.weight"] + w["norm.bias"])
        x = visit("up", x @ w["up.weight"].T + w["up.bias"])
        x = visit("gelu", jax.nn.gelu(x, approximate=self._approximate_gelu))
        return visit("down", x @ w["down.weight"].T + w["down.bias"])


def main() -> int:
    torch.manual_seed(0)
    nn = torch.nn
    block = nn.Sequential(OrderedDict(norm=nn.LayerNorm(32), up=nn.Linear(32, 128), gelu=nn.GELU()))
    block.down = nn.Linear(128, 32)
    x = torch.randn(4, 32)

    # By default JAX approximates the GELU, and PyTorch does not.
    slipped = lockstep.verify(block, JaxBlock(block, approximate_gelu=True), inputs=x)
    mended = lockstep.verify(block, JaxBlock(block, approximate_gelu=False), inputs=x)
    print(slipped, mended, sep="\n")
    return 0 if mended and not slipped and slipped.data["first_divergence"]["module"] == "gelu" else 1


if __name__ == "__main__":
    sys.exit(main())
