"""Models of transformers and timm: their folders, and inputs that follow from a configuration."""

import json
import os
import shutil
import sys

import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from support.small_transformers import SMALL, made

import lockstep as ls


def bert():
    return made("AutoModel", "bert", **SMALL, num_hidden_layers=1)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_limit_on_the_length_is_said_at_conversion(tmp_path):
    class Short(transformers.BertModel):
        def forward(self, input_ids, attention_mask):
            hidden = super().forward(input_ids, attention_mask).last_hidden_state
            return hidden if input_ids.shape[1] < 100 else hidden[:, :100]

    net = Short(transformers.BertConfig(**SMALL, num_hidden_layers=1)).eval()
    (warning,) = ls.convert(net, tmp_path / "net.lks").data["warnings"]
    assert "refuses some ordinary sizes" in warning and "sequence" in warning


def test_a_batch_converts_a_folder_of_timm_until_its_weights_stay(lockstep, tmp_path):
    net = timm.create_model("test_resnet").eval()
    timm.models.save_for_hf(net, tmp_path / "models/small", safe_serialization=True)
    for is_cached in (False, True):
        (result,) = lockstep.report("batch", "models", "-o", "out")["models"]
        assert (result["path"], result["cached"]) == ("small", is_cached)
    pixels = torch.randn(3, 3, 70, 50)
    got = ls.load(tmp_path / "out" / result["output"]).run({"pixel_values": pixels})["logits"]
    torch.testing.assert_close(got, net(pixels).detach())
    (tmp_path / "models/small/config.json").write_text("{}")
    assert "neither the model_type" in lockstep.report("batch", "models", "-o", "out", exit=2)["models"][0]["message"]


def test_an_encoder_takes_any_sizes_or_those_specified(tmp_path):
    (net := bert()).save_pretrained(tmp_path / "net")
    axes = ls.convert(tmp_path / "net").data["coverage"]["axes"]
    assert all(axis["least"] <= 1 and axis["largest"] > 2 for axis in axes) and len(axes) == 2
    ids = torch.randint(60, (5, 23))
    inputs = {"input_ids": ids, "attention_mask": ids.gt(5).long(), "token_type_ids": ids % 2}
    model = ls.load(tmp_path / "net.lks")
    torch.testing.assert_close(model(**inputs)[0], net(**inputs)[0].detach(), atol=1e-4, rtol=1e-4)
    with pytest.raises(ls.BadInputError, match="does not generate"):
        model.generate(ids)
    ls.convert(tmp_path / "net", specs=["input_ids=i64[1,length=5]:0..60"], dtype="f16", verify=False)
    model = ls.load(tmp_path / "net.lks")
    assert (model.inputs, model.outputs["pooler_output"]) == ({"input_ids": "i64[1,length]"}, "f16[1,16]")


def test_code_in_a_folder_runs_only_on_request(tmp_path):
    bert().save_pretrained(folder := tmp_path / "net")
    code = f"""import pathlib, transformers
pathlib.Path({str(tmp_path / "ran")!r}).touch()
class OwnConfig(transformers.BertConfig): model_type = "own"
class Own(transformers.BertModel): config_class = OwnConfig
"""
    (folder / "own.py").write_text(code)
    auto_map = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.Own"}
    edit_config(folder, model_type="own", architectures=["Own"], auto_map=auto_map)
    with pytest.raises(ls.BadInputError, match=r"own\.Own.*\n.*--trust-remote-code"):
        ls.verify(folder)
    assert not (tmp_path / "ran").exists()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
        assert ls.verify(folder, trust_remote_code=True) and (tmp_path / "ran").exists()


def test_a_folder_may_lack_a_weight_that_only_training_reads(tmp_path):
    convolutions = dict(conv_dim=[8], conv_kernel=[400], conv_stride=[400], num_conv_pos_embedding_groups=2)
    net = made("AutoModelForCTC", "wav2vec2", **SMALL, **convolutions, num_hidden_layers=1)
    weights = {name: weight for name, weight in net.state_dict().items() if "masked_spec_embed" not in name}
    assert len(weights) < len(net.state_dict())
    net.save_pretrained(tmp_path / "net", state_dict=weights)
    sound = torch.randn(1, 4000)
    ls.convert(tmp_path / "net", output=tmp_path / "net.lks")
    logits = ls.load(tmp_path / "net.lks")(sound)
    torch.testing.assert_close(logits, net(sound).logits, atol=1e-3, rtol=1e-3)


def test_folders_that_cannot_be_loaded_say_why(lockstep, tmp_path, monkeypatch):
    bert().save_pretrained(folder := tmp_path / "net")
    assert "without a config.json" in lockstep("convert", ".", exit=2).stderr
    assert "model.safetensors" in lockstep("convert", "net", "-o", "net/model.safetensors", exit=2).stderr
    no_python = {**os.environ, "LOCKSTEP_PYTHON": shutil.which("false")}
    assert "needs transformers or timm" in lockstep("convert", "net", exit=2, env=no_python).stderr

    weights = {name: weight.clone() for name, weight in load_file(folder / "model.safetensors").items()}
    del weights["embeddings.LayerNorm.bias"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(ls.BadInputError, match="lacks 1 of the weights of a BertModel"):
        ls.convert(folder)
    (folder / "adapter_config.json").write_text("{}")
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(ls.BadInputError, match=r"the adapter in .* needs peft"):
        ls.convert(folder)
    (folder / "adapter_config.json").unlink()
    edit_config(folder, model_type="future", architectures=["FutureModel"])
    with pytest.raises(ls.BadInputError, match="pip install --upgrade transformers"):
        ls.convert(folder)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ls.BadInputError, match="pip install torch transformers"):
        ls.convert(folder)
