"""`torch.autocast` and `torch.vmap`, which an export keeps as regions. The reference reads them as the conversion does,
so these tests compare with the module itself."""

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.linear = nn.Conv1d(2, 3, 1), nn.LayerNorm(4), nn.Linear(4, 4)

    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            narrow = self.linear(x)
            with torch.autocast("cpu", enabled=False):
                wide = self.linear(x)
            joined = torch.cat([narrow, x])
            summed = torch.einsum("bij,bkj->bik", x, narrow)
            return (
                self.conv(x),
                self.norm(narrow),
                wide,
                joined,
                summed,
                functional.mse_loss(narrow, x),
                narrow.prod(-1),
            )


def test_autocast_casts_where_pytorch_does(lockstep, save_model):
    torch.manual_seed(0)
    net, x = Mixed(), torch.randn(3, 2, 4)
    lockstep("convert", save_model(net, x, form="pt2"), "-o", "m.lks")
    # Float32 results that are computed from bfloat16 ones agree only if the same casts were made.
    torch.testing.assert_close(tuple(lockstep.run("m.lks", [x]).values()), net(x))


class Mapped(nn.Module):
    def forward(self, x, y):
        def of_row(row, column):
            scaled = row.softmax(0) * (y.sum(1) * 2) + column.dot(row)
            return scaled, torch.vmap(lambda a: a * column.sum() + row)(column)

        return torch.vmap(of_row, in_dims=(0, 1))(x, y)


@pytest.mark.parametrize("dynamic", [False, True])
def test_vmap_maps_nested_and_along_any_axis(lockstep, save_model, dynamic):
    net, shapes = Mapped(), [{0: Dim.DYNAMIC}, {1: Dim.DYNAMIC}] if dynamic else None
    lockstep("convert", save_model(net, torch.randn(3, 5), torch.randn(5, 3), form="pt2", dynamic_shapes=shapes))
    rows = 6 if dynamic else 3
    inputs = torch.randn(rows, 5), torch.randn(5, rows)
    torch.testing.assert_close(tuple(lockstep.run("model.lks", inputs).values()), net(*inputs))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        return torch.vmap(lambda row: row * self.calls.add_(1))(x)


def test_vmap_writes_to_a_shared_tensor_once(lockstep, save_model):
    x = torch.randn(4, 2)
    lockstep("convert", save_model(Counting(), x, form="pt2"))
    torch.testing.assert_close(lockstep.run("model.lks", [x])["0"], x)


class Noisy(nn.Module):
    def forward(self, x):
        return torch.vmap(lambda row: row + torch.rand_like(row), randomness="same")(x)


def test_vmap_with_draws_is_refused(lockstep, save_model):
    assert "randomness='same'" in lockstep("convert", save_model(Noisy(), torch.ones(4, 2), form="pt2"), exit=3).stderr
