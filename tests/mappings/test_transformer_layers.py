"""PyTorch's transformer layers, whose fast paths appear only in some forms of a model."""

import pytest
import torch
from torch import nn


class PaddedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 4, 32, batch_first=True), 2)

    def forward(self, x, padding):
        return self.encoder(x, src_key_padding_mask=padding)


@pytest.mark.parametrize("form", ["trace", "script", "pt2"])
def test_encoder_with_a_padding_mask(form, lockstep, save_model):
    # Without gradients a trace takes the path through nested tensors.
    model = PaddedEncoder().eval().requires_grad_(form != "trace")
    x = torch.randn(3, 5, 16)
    padding = torch.arange(5) >= torch.tensor([[5], [3], [1]])
    path = save_model(model, x, padding, form=form)
    lockstep("convert", path, "-o", "model.lks", "--no-verify", "--input", "f32[3,5,16]", "--input", "bool[3,5]")
    (got,) = lockstep.run("model.lks", [x, padding]).values()
    saved = torch.export.load(path).module() if form == "pt2" else torch.jit.load(path)
    torch.testing.assert_close(torch.as_tensor(got), saved(x, padding), rtol=1e-4, atol=1e-5)


def test_scripted_encoder_takes_padding_anywhere(lockstep, save_model):
    model, x = PaddedEncoder().eval(), torch.randn(1, 3, 16)
    path = save_model(model, form="script")
    lockstep("convert", path, "-o", "model.lks", "--no-verify", "--input", "f32[1,3,16]", "--input", "bool[1,3]")
    for padding in torch.tensor([[[True, False, False]], [[False, False, True]]]):
        got = lockstep.run("model.lks", [x, padding])["0"]
        torch.testing.assert_close(got, model(x, padding), rtol=1e-4, atol=1e-5)


def test_scripted_encoder_on_its_fast_path_refuses_padding_in_front(lockstep, save_model):
    path = save_model(PaddedEncoder().eval().requires_grad_(False), form="script")
    lockstep("convert", path, "-o", "model.lks", "--no-verify", "--input", "f32[1,3,16]", "--input", "bool[1,3]")
    x, padding = torch.randn(1, 3, 16), torch.tensor([[False, False, True]])
    torch.testing.assert_close(
        lockstep.run("model.lks", [x, padding])["0"], torch.jit.load(path)(x, padding), rtol=1e-4, atol=1e-5
    )
    with pytest.raises(AssertionError, match="aligned"):
        lockstep.run("model.lks", [x, padding.flip(1)])
