"""A call's gradients, named and weighted as the native runtime's are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from lockstep._sides.side import Named


def gradients_of(terms: list[Any], variables: Named, request: Mapping[str, Any]) -> Named:
    """Of the weighted sum of `terms`, and for the second order of the sum of the squares of the first."""
    weights = [torch.from_dlpack(weight).to(term) for term, weight in zip(terms, request["cotangents"], strict=True)]
    names, leaves = [name for name, _ in variables], [leaf for _, leaf in variables]
    named: Named = []
    for order in range(1, request["order"] + 1):
        terms = _differentiate(terms, weights, leaves, again=order < request["order"])
        named += [(f"grad{order if order > 1 else ''}.{name}", term) for name, term in zip(names, terms, strict=True)]
        weights = [2 * term.detach() for term in terms]
    return named


def _differentiate(terms: list[Any], weights: list[Any], leaves: list[Any], again: bool) -> list[Any]:
    """Zeros where there is no gradient."""
    live = [(term, weight) for term, weight in zip(terms, weights, strict=True) if term.requires_grad]
    found = [None] * len(leaves)
    if live and leaves:
        outputs, cotangents = zip(*live, strict=True)
        found = torch.autograd.grad(outputs, leaves, cotangents, create_graph=again, allow_unused=True)
    return [
        torch.zeros_like(leaf) if gradient is None or gradient._is_zerotensor() else gradient.to_dense()
        for leaf, gradient in zip(leaves, found, strict=True)
    ]
