"""What PyTorch's two exporters write, and models that were exported elsewhere."""

import numpy as np
import pytest
import torch
from support.onnx_text import PASSES
from torch import nn


class Reader(nn.Module):
    """A convolution and attention, joined by reshapes that depend on the sizes."""

    def __init__(self, slope=0.1):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, stride=2, padding=1), nn.LeakyReLU(slope), nn.GroupNorm(2, 8))
        self.head = nn.Linear(8, 8)

    def forward(self, image):
        tokens = self.stem(image).flatten(2).transpose(1, 2)
        heads = tokens.reshape(tokens.shape[0], tokens.shape[1], 2, -1).transpose(1, 2)
        attended = nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return self.head(attended.transpose(1, 2).flatten(2))[:, 1:]


IMAGE = torch.ones(2, 3, 6, 8)
SPEC = "f32[batch=2,3,6,width=8]"


@pytest.fixture(params=["torchscript", "dynamo"])
def export(request, tmp_path):
    def write(module):
        path = tmp_path / "net.onnx"
        if request.param == "dynamo":
            pytest.importorskip("onnxscript", reason="PyTorch's newer exporter needs onnxscript from PyPI")
            sizes = dict.fromkeys([0, 3], torch.export.Dim.AUTO)
            torch.onnx.export(module.eval(), (IMAGE,), path, dynamic_shapes=[sizes], verbose=False)
        else:
            axes = {"image": {0: "batch", 3: "width"}}
            torch.onnx.export(module.eval(), (IMAGE,), path, dynamo=False, input_names=["image"], dynamic_axes=axes)
        return path

    return write


def test_an_export_agrees_with_its_source(lockstep, save_model, export):
    report = lockstep.report("verify", save_model(Reader().eval(), IMAGE), export(Reader()), "--input", SPEC)
    assert report["verdict"] in PASSES
    sizes = {"1,3,6,1", "2,3,6,8", "3,3,6,11", "2,3,6,600"}
    assert {trial["inputs"][0] for trial in report["trials"]} == {f"image=f32[{each}]" for each in sizes}


def test_a_faulty_export_is_blamed_on_its_module(lockstep, save_model, export):
    files = save_model(Reader().eval(), IMAGE), export(Reader(slope=0.11))
    report = lockstep.report("verify", *files, "--engine", "onnxruntime", "--input", SPEC, exit=1)
    assert report["first_divergence"]["module"] == report["first_divergence"]["other"]["module"] == "stem.1"


def tokens(length):
    ids = np.random.default_rng(0).integers(1000, 30000, (2, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def phonemes(length):
    ids = np.random.default_rng(0).integers(1, 150, (1, length))
    return {"input": ids, "input_lengths": np.int64([length]), "scales": np.float32([0.667, 1, 0.8])}


PUBLISHED = {
    "Xenova/all-MiniLM-L6-v2": ("onnx/model.onnx", tokens),
    # It draws noise, and the length of its speech depends on that noise.
    "rhasspy/piper-voices": ("en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", phonemes),
}


@pytest.mark.parametrize("repository", PUBLISHED)
def test_a_published_model_converts_for_two_lengths(lockstep, tmp_path, repository):
    hub = pytest.importorskip("huggingface_hub")
    name, inputs_of = PUBLISHED[repository]
    try:
        path = hub.hf_hub_download(repository, name)
    except Exception as error:  # Its errors have no common base.
        pytest.skip(f"{repository} could not be downloaded: {error}")
    for length in (7, 16):
        np.savez(tmp_path / f"{length}.npz", **inputs_of(length))
    report = lockstep.report("convert", path, "-o", "net.lks", "--inputs", "7.npz", "--inputs", "16.npz")
    assert report["verdict"] in PASSES
    assert [trial["values"] for trial in report["trials"][:2]] == ["7.npz", "16.npz"]
