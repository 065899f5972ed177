"""torchvision's operators, whose PyTorch side comes from its own library."""

from pathlib import Path

import pytest
import torch

torchvision = pytest.importorskip("torchvision")
ops = torchvision.ops
LIBRARIES = [word for path in Path(torchvision.__file__).parent.glob("_C*.so") for word in ("--torch-library", path)]


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def boxes(corners):
    """Boxes of many sizes, some of which leave an image of 12 by 12."""
    start = corners[:, :2] * 4 + 4
    return torch.cat([start, start + corners[:, 2:].abs() * 6], 1)


def regions(corners):
    return torch.cat([(corners[:, :1] > 0).to(corners.dtype), boxes(corners)], 1).detach()


IMAGES_AND_CORNERS = [(2, 3, 12, 12), (9, 4)]
CASES = {
    "nms": (lambda corners, scores: torch.ops.torchvision.nms(boxes(corners), scores, 0.2), [(40, 4), (40,)], 0),
    "roi_align": (lambda x, c: ops.roi_align(x, regions(c), (2, 3), 0.8, 2), IMAGES_AND_CORNERS, 1),
    "roi_align_adaptive": (lambda x, c: ops.roi_align(x, regions(c), (3, 2), aligned=True), IMAGES_AND_CORNERS, 1),
    "roi_pool": (lambda x, c: ops.roi_pool(x, regions(c), (2, 3), 0.8), IMAGES_AND_CORNERS, 1),
    "deform_conv2d": (
        lambda x, offset, weight, bias, mask: ops.deform_conv2d(x, offset, weight, bias, (2, 1), (1, 0), (1, 2), mask),
        [(2, 6, 5, 6), (2, 36, 3, 4), (4, 3, 3, 2), (4,), (2, 18, 3, 4)],
        1,
    ),
    "deform_conv2d_unmasked": (ops.deform_conv2d, [(1, 2, 4, 4), (1, 8, 3, 3), (3, 2, 2, 2)], 0),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_torchvision(name, lockstep, save_model):
    function, shapes, order = CASES[name]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    lockstep("convert", save_model(Function(function), *inputs), "-o", "model.lks", "--no-verify", *LIBRARIES)
    want = [function(*inputs)]
    if order:
        want += torch.autograd.grad(want[0].sum(), inputs, materialize_grads=True)
    torch.testing.assert_close(list(lockstep.run("model.lks", inputs, *["--grad", 1] * order).values()), want)
