"""Where a function has no derivative, the gradient is a convention. Random inputs never land there, so these do."""

from __future__ import annotations

import torch
import torch.nn.functional as F

POINTS = torch.tensor([[-3.0, -1.0, 0.0, 0.0], [0.5, 1.0, 3.0, 3.0], [0.0, 0.0, 0.0, 0.0], [6.0, 6.0, -800.0, 800.0]])
FUNCTIONS = {
    "abs": torch.abs,
    "relu": torch.relu,
    "relu6": F.relu6,
    "hardtanh": F.hardtanh,
    "hardsigmoid": lambda x: F.hardsigmoid(x) * 6,
    "hardswish": F.hardswish,
    "leaky_relu": F.leaky_relu,
    "elu": lambda x: F.elu(x, 0.5),
    "softplus": F.softplus,
    "log_sigmoid": F.logsigmoid,
    "logits_loss": lambda x: F.binary_cross_entropy_with_logits(x, torch.ones_like(x)),
    "softshrink": F.softshrink,
    "hardshrink": F.hardshrink,
    "clamp": lambda x: x.clamp(0, 3),
    "clamp_min": lambda x: x.clamp_min(0),
    "clamp_by_tensors": lambda x: x[0].clamp(x[2], x[1]),
    "maximum": lambda x: torch.maximum(x[0], x[2]),
    "fmin": lambda x: torch.fmin(x[0], x[2]),
    "amax": lambda x: x.amax(1),
    "max_along": lambda x: x.max(1).values,
    "min_of_all": lambda x: x[1:3].min(),
    "median_of_all": torch.median,
    "cummax": lambda x: x.cummax(1).values,
    "prod": lambda x: x[:3].prod(1),
    "cumprod": lambda x: x[:3].cumprod(1),
    "std": lambda x: x.std(1),
    "norm_2": lambda x: torch.linalg.vector_norm(x, dim=1),
    "norm_half": lambda x: torch.linalg.vector_norm(x, 0.5, dim=1),
    "norm_inf": lambda x: torch.linalg.vector_norm(x, torch.inf, dim=1),
    "pow": lambda x: x[:3].abs() ** x[:3].abs(),
    "xlogy": lambda x: torch.xlogy(x[0], x[1]),
    "sinc": torch.sinc,
    "zeta": lambda x: torch.special.zeta(3.0, x.abs() + 1),
    "igamma": lambda x: torch.igamma(torch.tensor(2.5), x.abs() + 1),
    "igammac": lambda x: torch.igammac(torch.tensor(2.5), x.abs() + 1),
    "bessel": lambda x: torch.special.bessel_j0(x) * x + torch.special.legendre_polynomial_p(x[1], 2),
    "scatter_max": lambda x: x[1].scatter_reduce(
        0, torch.tensor([2, 2, 0, 0]), x[1].flip(0), "amax", include_self=False
    ),
    "complex_abs": lambda x: torch.complex(x[0], x[2]).abs(),
    "fake_quantize": lambda x: torch.fake_quantize_per_tensor_affine(x, 0.25, 4, 0, 16),
}


class EachOnItsOwnInput(torch.nn.Module):
    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(function(x) for function, x in zip(FUNCTIONS.values(), inputs, strict=True))


def test_gradients_follow_pytorch(lockstep, save_model):
    inputs = [POINTS.clone().requires_grad_() for _ in FUNCTIONS]
    expected = torch.autograd.grad(sum(y.sum() for y in EachOnItsOwnInput()(*inputs)), inputs)

    lockstep("convert", save_model(EachOnItsOwnInput(), *inputs), "-o", "m.lks", "--no-verify")
    found = list(lockstep.run("m.lks", inputs, "--grad", 1).values())[len(FUNCTIONS) :]

    differing = {
        name: (got, want)
        for name, got, want in zip(FUNCTIONS, found, expected, strict=True)
        if not torch.allclose(got, want, atol=1e-5)
    }
    assert not differing


class Determinant(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.det(x)


def test_the_gradient_of_a_singular_determinant_is_its_cofactors(lockstep, save_model):
    x = torch.tensor([[[1.0, 2.0], [2.0, 4.0]], [[0.0, 3.0], [0.0, 5.0]], [[0.0, 0.0], [0.0, 0.0]], [[1.0, 2], [3, 4]]])
    lockstep("convert", save_model(Determinant(), x), "-o", "m.lks", "--no-verify")
    _, gradient = lockstep.run("m.lks", [x], "--grad", 1).values()
    torch.testing.assert_close(gradient, x.flip(1, 2) * torch.tensor([[1, -1], [-1, 1]]))


def test_soft_activations_curve_at_any_distance(lockstep, save_model):
    x = torch.tensor([-800.0, 0.0, 800.0])
    lockstep("convert", save_model(torch.nn.LogSigmoid(), x), "-o", "m.lks", "--no-verify")
    *_, second = lockstep.run("m.lks", [x], "--grad", 2).values()
    # Twice the slope, 1/2, times the curvature, -1/4.
    torch.testing.assert_close(second, torch.tensor([0.0, -0.25, 0.0]))


def test_a_perfect_cross_entropy_is_a_negative_zero(lockstep, save_model):
    class Loss(torch.nn.Module):
        def forward(self, x):
            return 1 / F.cross_entropy(x, x.softmax(1))

    x = torch.ones(3, 1)
    lockstep("convert", save_model(Loss(), x), "-o", "m.lks", "--no-verify")
    (result,) = lockstep.run("m.lks", [x]).values()
    assert result == Loss()(x) == -torch.inf
