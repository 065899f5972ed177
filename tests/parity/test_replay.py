"""Both sides get the same random draws, and a replay hides no fault."""

from __future__ import annotations

import pytest
import torch
from parity_models import Function
from torch import nn
from torch.nn import functional as F

DISTRIBUTIONS = {"uniform", "normal", "log_normal", "integer", "permutation", "exponential", "cauchy", "geometric",
                 "bernoulli", "poisson", "gamma", "dirichlet", "binomial", "categorical", "leak"}  # fmt: skip


def every_draw(x):
    share, plane = x.sigmoid(), x[0, 0]
    dropouts = (F.dropout, F.dropout2d, F.alpha_dropout, F.feature_alpha_dropout)
    return (
        *(dropout(x, 0.3, training=True) for dropout in dropouts),
        torch.native_dropout(x, 0.3, True)[0],
        F.scaled_dot_product_attention(x, x, x, dropout_p=0.2),
        F.rrelu(x, training=True),
        F.gumbel_softmax(x),
        torch.rand_like(x) + torch.randn(6) + torch.randint(2, 9, (6,)),
        x[..., torch.randperm(6)],
        torch.bernoulli(share) + torch.bernoulli(x, 0.2),
        torch.normal(x, 2.0) + torch.normal(1.0, share) + torch.normal(x, share),
        x.clone().log_normal_() + x.clone().cauchy_() + x.clone().geometric_(0.3) + x.clone().uniform_(-2, 3),
        torch.poisson(share * 5) + torch.binomial(share.ceil() * 9, share),
        torch._standard_gamma(share + 1) + torch._sample_dirichlet(share + 1),
        torch.multinomial(plane.exp(), 3),
        torch.multinomial(plane.exp(), 9, replacement=True),
    )


@pytest.mark.parametrize("form", ["trace", "pt2"])
def test_every_random_operator_is_replayed(lockstep, save_model, form):
    report = lockstep.report("verify", save_model(Function(every_draw), torch.randn(2, 3, 5, 6), form=form), "--layers")
    assert {site["distribution"] for site in report["random_sites"]} == DISTRIBUTIONS
    assert {site["pinned"] for site in report["random_sites"]} == {"replayed"}
    assert {layer["status"] for layer in report["layers"]} <= {"agrees", "unpaired"}


class RandomWalk(nn.Module):
    def forward(self, x):
        while bool(x.abs().max() < 8):
            x = x + torch.randn_like(x)
        return x


def test_draws_in_a_loop_are_replayed_round_by_round(lockstep, save_model):
    report = lockstep.report("verify", save_model(RandomWalk(), form="script"), "--input", "f32[5]")
    (site,) = report["random_sites"]
    assert site["draws"] > len(report["trials"])
    assert report["verdict"] == "exact"


def test_another_distribution_is_a_mismatch_though_its_values_are_replayed(compare):
    report = compare(lambda x: x.clone().uniform_(0, 1), lambda x: x.clone().uniform_(0, 2), torch.randn(9), exit=1)
    assert report["first_divergence"]["cause"] == "draw"


def test_draws_that_cannot_be_paired_make_it_inconclusive(compare):
    report = compare(lambda x: x + torch.rand(9), lambda x: x + torch.randn(9), torch.randn(9), exit=4)
    assert {site["pinned"] for site in report["random_sites"]} == {"unpaired"}


def test_a_mismatch_that_no_draw_reaches_outranks_that(compare):
    report = compare(
        lambda x: (x + torch.rand(9), x * 2), lambda x: (x + torch.randn(9), x * 3), torch.randn(9), exit=1
    )
    assert [output["verdict"] for output in report["outputs"]] == ["inconclusive", "mismatch"]
