"""Loops and decoders from each format, against PyTorch."""

import pytest
import torch
from torch import Tensor

import lockstep as ls


class WindowOfPositions(torch.nn.Module):
    """A cache of [layer, batch, position, head, size], written and read through slices at a position from the data."""

    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(2, 1, 300, 2, 8))

    def forward(self, x, position):
        start = int(position)
        end = start + x.size(1)
        for layer in range(2):
            self.cache[layer][:, start:end] = x
            keys = self.cache[layer][:, :end].transpose(1, 2)
            x = (torch.softmax(x.transpose(1, 2) @ keys.transpose(2, 3) / 3, -1) @ keys).transpose(1, 2)
        return x


class Growing(torch.nn.Module):
    def forward(self, x, past):
        present = torch.cat((past, x), 2)
        heads = present[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2)
        return torch.nn.functional.scaled_dot_product_attention(torch.cat((x, -x), 1), heads, heads), present


class Recurrence(torch.nn.Module):
    def forward(self, x):
        table, rows, h = torch.zeros_like(x), torch.jit.annotate(list[Tensor], []), x[0]
        for i in range(x.size(0)):
            h = torch.tanh(h * 0.5 + x[i])
            table[i] = h
            rows.append(-h)
        return table, torch.stack(rows)


def test_a_cache_in_a_buffer(tmp_path):
    net = WindowOfPositions()
    torch.jit.script(net).save(tmp_path / "net.pt")
    ls.convert(tmp_path / "net.pt", specs=["f32[1,tokens=2,2,8]", "i64[]"], verify=False)
    model = ls.load(tmp_path / "net.lks")
    for position in range(0, 300, 2):
        inputs = torch.randn(1, 2, 2, 8), torch.tensor(position)
        torch.testing.assert_close(model(*inputs), net(*inputs))
    with pytest.raises(ls.BadInputError):
        model(torch.randn(1, 2, 2, 8), torch.tensor(300))
    torch.testing.assert_close(torch.as_tensor(model.state["cache"]), net.cache)


@pytest.mark.parametrize("suffix", ["pt2", "onnx"])
def test_a_cache_that_comes_back(tmp_path, suffix):
    net, source = Growing(), tmp_path / f"net.{suffix}"
    example = torch.randn(1, 2, 1, 8), torch.randn(1, 2, 5, 8)
    if suffix == "onnx":
        torch.onnx.export(
            net, example, source, input_names=["x", "past"], dynamic_axes={"past": {2: "n"}}, dynamo=False
        )
    else:
        torch.export.save(torch.export.export(net, example, dynamic_shapes=({}, {2: torch.export.Dim.DYNAMIC})), source)
    ls.convert(source, tmp_path / "net.lks", verify=False)
    model = ls.load(tmp_path / "net.lks")
    chat = model.carrying({list(model.outputs)[1]: "past"})
    past = example[1]
    for step in range(260):
        x = torch.randn(1, 2, 1, 8)
        wanted = net(x, past)
        torch.testing.assert_close(model(x, past), wanted)
        torch.testing.assert_close(chat(x) if step else chat(x, past), wanted[0])
        past = wanted[1]
    assert torch.equal(torch.as_tensor(chat.carried["past"]), past)
    chat.reset()
    with pytest.raises(ls.BadInputError, match="'past' is missing"):
        chat(x)


@pytest.mark.parametrize("suffix", ["pt", "onnx"])
def test_a_long_loop(tmp_path, suffix):
    net, source = torch.jit.script(Recurrence()), tmp_path / f"net.{suffix}"
    if suffix == "onnx":
        torch.onnx.export(
            net, torch.randn(4, 6), source, input_names=["x"], dynamic_axes={"x": {0: "rows"}}, dynamo=False
        )
    else:
        net.save(source)
    ls.convert(source, tmp_path / "net.lks", specs=["f32[rows=4,6]"], verify=False)
    x = torch.randn(600, 6)
    torch.testing.assert_close(ls.load(tmp_path / "net.lks")(x), Recurrence()(x))
