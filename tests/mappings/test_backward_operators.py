"""Models whose gradient was traced into the graph, as exported force fields have it."""

import pytest
import torch
import torch.nn.functional as F
from support.own_rule import assert_same_gradients
from torch.fx.experimental.proxy_tensor import make_fx

KERNEL = torch.arange(36.0, dtype=torch.float64).view(2, 2, 3, 3).sin()
SCALES = torch.arange(1.0, 5.0, dtype=torch.float64)
FAMILIES = {
    "smooth": [F.silu, F.gelu, F.mish, F.softplus, F.logsigmoid, torch.tanh, torch.sigmoid, F.elu, F.glu,
               lambda x: F.selu(x * 1, inplace=True), lambda x: x.sigmoid().logit(0.2)],
    "kinked": [F.relu, F.leaky_relu, F.hardtanh, F.hardswish, F.softshrink, F.hardshrink,
               lambda x: F.prelu(x, SCALES[:2])],
    "lanes": [lambda x: x.softmax(1), lambda x: x.log_softmax(-1), lambda x: F.layer_norm(x, [4], SCALES, SCALES, 0.1),
              lambda x: F.mse_loss(x, x.flip(0)), lambda x: F.huber_loss(x, x.flip(1), reduction="none"),
              lambda x: F.smooth_l1_loss(x, x.flip(1))],
    "views": [lambda x: x[:, -1], lambda x: x[..., 1::2], lambda x: x.diagonal(1, 2, 3), lambda x: x.unfold(3, 2, 1)],
    "images": [lambda x: F.conv2d(x, KERNEL, stride=2, padding=1), lambda x: F.conv_transpose2d(x, x[..., :2, :2]),
               lambda x: F.avg_pool2d(x, 3, 2, 1), lambda x: F.pad(x, [1, 2, 0, 1], "reflect"),
               lambda x: F.pad(x, [1, 2, 0, 1], "replicate"), lambda x: F.interpolate(x, scale_factor=2),
               lambda x: F.interpolate(x, [5, 3], mode="bilinear"), lambda x: F.interpolate(x, [5, 3], mode="bicubic"),
               lambda x: F.grid_sample(x, x[..., :2], align_corners=False)],
}  # fmt: skip


@pytest.mark.parametrize("family", FAMILIES)
def test_a_traced_gradient_and_its_own_follow_pytorch(lockstep, save_model, family):
    def slopes(x):
        return [torch.autograd.grad(f(x).sin().sum(), x, create_graph=True)[0] for f in FAMILIES[family]]

    x = torch.randn(2, 2, 4, 4, dtype=torch.float64, requires_grad=True)
    graph = make_fx(slopes)(x)
    assert_same_gradients(lockstep, save_model(graph, x.detach(), form="pt2"), graph, x, 1)
