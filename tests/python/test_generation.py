"""Language models of transformers: their steps, their verification, and generating from them."""

import copy
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from support.small_transformers import SMALL, made

import lockstep as ls

GROUPED = dict(**SMALL, num_key_value_heads=1, head_dim=8, pad_token_id=0, bos_token_id=1, eos_token_id=None)
PROMPT = torch.tensor([[0, 0, 0, 14, 33, 9], [41, 7, 7, 52, 20, 18]])


@pytest.fixture(scope="module")
def net():
    """Its first layer has a sliding window."""
    layers = dict(layer_types=["sliding_attention", "full_attention"], use_sliding_window=True, sliding_window=12)
    return made("AutoModelForCausalLM", "qwen2", **GROUPED, **layers, num_hidden_layers=2)


@pytest.fixture(scope="module")
def converted(net, module_lockstep):
    net.save_pretrained(module_lockstep.folder / "net.v1")
    return module_lockstep.folder / "net.v1.lks", module_lockstep.report("convert", "net.v1/")


@pytest.fixture(scope="module")
def model(converted):
    return ls.load(converted[0])


def test_the_command_verifies_steps_and_whole_generations(converted):
    tried = {trial["values"] for trial in converted[1]["trials"]}
    assert tried >= {
        "the prompt",
        "step 2",
        "a step beyond the sliding window",
        "a generation across the sliding window",
    }


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_new_tokens": 30},
        {"max_length": 9},
        {"eos_token_id": list(range(20, 30)), "pad_token_id": 3},
        {"eos_token_id": list(range(20, 30)), "min_new_tokens": 9},
        {"eos_token_id": list(range(20, 30)), "min_length": 17},
        {"repetition_penalty": 3.0},
        {"no_repeat_ngram_size": 1},
        {"no_repeat_ngram_size": 2, "suppress_tokens": list(range(5, 80))},
        {"bad_words_ids": [[7], *([first, second] for first in range(1, 30) for second in range(30, 60))]},
        {"begin_suppress_tokens": list(range(55)), "forced_eos_token_id": 4},
        {"num_beams": 3, "max_new_tokens": 30},
        {"num_beams": 4, "num_return_sequences": 3, "eos_token_id": list(range(20, 24))},
        {"num_beams": 4, "eos_token_id": list(range(20, 24)), "length_penalty": -1.0, "pad_token_id": 3},
        {"num_beams": 3, "eos_token_id": list(range(20, 30)), "length_penalty": 2.0, "early_stopping": True},
        {"num_beams": 3, "eos_token_id": list(range(20, 30)), "length_penalty": 2.0, "early_stopping": "never"},
        {"num_beams": 2, "repetition_penalty": 3.0, "no_repeat_ngram_size": 2, "forced_eos_token_id": 4},
        {"num_beams": 2, "suppress_tokens": list(range(5, 50)), "renormalize_logits": True},
    ],
    ids=lambda settings: ",".join(settings),
)
def test_it_generates_what_transformers_does(net, model, settings):
    mask = PROMPT.ne(0).long()
    want = net.generate(PROMPT, attention_mask=mask, **settings)
    assert model.generate(PROMPT, mask, **settings).tolist() == want.tolist()
    assert not settings or want.tolist() != net.generate(PROMPT, attention_mask=mask).tolist()


def test_streams_go_on_side_by_side(model):
    first, second = (model.stream(input_ids=row[None], max_new_tokens=5) for row in PROMPT)
    steps = torch.stack([torch.cat(pair) for pair in zip(first, second, strict=True)], dim=1)
    assert torch.equal(steps, model.generate(PROMPT, max_new_tokens=5)[:, -5:])


@pytest.mark.parametrize(
    "settings", [{"temperature": 3.0, "top_k": 4}, {"top_p": 0.8, "temperature": 2.0}, {"min_p": 0.1, "top_k": 0}]
)
def test_samples_have_the_distribution_of_transformers(net, model, settings):
    settings = {"do_sample": True, "max_new_tokens": 1, **settings}
    scores = net.generate(PROMPT[1:], **settings, return_dict_in_generate=True, output_scores=True).scores[0]
    want, rows = scores[0].softmax(0).numpy(), PROMPT[1:].repeat(4000, 1).numpy()
    drawn = model.generate(rows, **settings, seed=1)[:, -1]
    shares = np.bincount(drawn, minlength=len(want)) / len(drawn)
    assert (want > 0).sum() > 1 and ((shares > 0) == (want > 0)).all()
    np.testing.assert_allclose(shares, want, atol=0.03)
    assert (model.generate(rows, **settings, seed=1)[:, -1] == drawn).all()
    assert (model.generate(rows, **settings, seed=2)[:, -1] != drawn).any()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"num_beams": 2, "do_sample": True}, ls.UnsupportedError, "does not sample with num_beams=2"),
        ({"num_return_sequences": 2}, ls.BadInputError, "needs do_sample=True or as many beams"),
        ({"output_scores": True}, ls.UnsupportedError, "does not support output_scores"),
        ({"max_tokens": 2}, ls.UnsupportedError, "It takes max_new_tokens"),
        ({"temperature": 0.5}, ls.BadInputError, "no effect without do_sample"),
        ({"do_sample": True, "temperature": 0}, ls.BadInputError, "takes a positive number"),
        ({"max_length": 6}, ls.BadInputError, "the prompt has 6 tokens"),
        ({"suppress_tokens": list(range(60))}, ls.BadInputError, "no token can be chosen"),
        ({"attention_mask": PROMPT.ne(0).flip(1)}, ls.BadInputError, "row 0 of the prompt ends in padding"),
        ({"ids": [1, 2]}, ls.BadInputError, r"int64\[2\], but it takes integers as \[batch, tokens\]"),
        ({"ids": [[1, 60]]}, ls.BadInputError, "60"),
    ],
)
def test_generate_refuses(model, arguments, error, message):
    with pytest.raises(error, match=message):
        model.generate(**{"ids": PROMPT, **arguments})


def test_generating_needs_neither_torch_nor_transformers(converted, model, build):
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None); import lockstep;"
        f"print(lockstep.load(sys.argv[1]).generate({PROMPT.tolist()}).tolist())"
    )
    environment = {**os.environ, "PYTHONPATH": str(build / "python")}
    printed = subprocess.check_output([sys.executable, "-c", script, converted[0]], env=environment)
    assert json.loads(printed) == model.generate(PROMPT).tolist()


def test_a_call_without_a_past_gives_all_logits(net, model, converted, lockstep):
    inputs = {"input_ids": PROMPT[1:], "attention_mask": torch.ones_like(PROMPT[1:])}
    want = net(**inputs).logits.detach()
    torch.testing.assert_close(model.run(inputs)["logits"], want, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(lockstep.run(converted[0], inputs)["logits"], want, atol=1e-4, rtol=1e-4)


def test_a_mismatch_names_the_first_step_and_layer(net, converted):
    other = copy.deepcopy(net)
    other.model.layers[1].mlp.register_forward_hook(lambda _, __, y: y * 1.01 if y.shape[1] == 1 else y)
    report = ls.verify(other, converted[0])
    assert report.verdict == "mismatch" and "It first shows in step 1." in report.text
    assert report.data["first_divergence"]["module"].startswith("model.layers.1")


def test_a_model_that_goes_another_way_without_padding_is_a_mismatch():
    class Eager(transformers.LlamaForCausalLM):
        def forward(self, input_ids, attention_mask, position_ids=None, logits_to_keep=0, **others):
            if not torch.compiler.is_exporting() and attention_mask.all():
                input_ids = input_ids.flip(1)
            return super().forward(input_ids, attention_mask, position_ids, logits_to_keep=logits_to_keep, **others)

    report = ls.verify(Eager(transformers.LlamaConfig(**GROUPED, num_hidden_layers=1)).eval())
    assert report.verdict == "mismatch" and "It first shows in an unpadded prompt." in report.text


def test_a_model_whose_own_loop_feeds_it_otherwise_is_not_converted(tmp_path):
    class Skipping(transformers.LlamaForCausalLM):
        def prepare_inputs_for_generation(self, input_ids, **kwargs):
            inputs = super().prepare_inputs_for_generation(input_ids, **kwargs)
            return inputs | {"position_ids": inputs["position_ids"] + (input_ids.shape[1] >= 10)}

    net = Skipping(transformers.LlamaConfig(**GROUPED, num_hidden_layers=1)).eval()
    with pytest.raises(ls.VerificationError, match="Single calls agree, but a generation does not, first in step 3"):
        ls.convert(net, tmp_path / "net.lks")
    assert not list(tmp_path.iterdir())


def test_an_encoder_s_input_is_not_masked_by_its_pad_token(tmp_path):
    sizes = {"vocab_size": 60, "d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    net = made("AutoModelForSeq2SeqLM", "t5", **sizes, decoder_start_token_id=0, initializer_factor=4.0)
    ls.convert(net, tmp_path / "net.lks", verify=False)
    ids = torch.randint(2, 60, (16, 9)) * (torch.arange(9) < 4)
    wanted = net.generate(ids, max_new_tokens=4)
    assert not torch.equal(wanted, net.generate(ids, attention_mask=ids.ne(0).long(), max_new_tokens=4))
    model = ls.load(tmp_path / "net.lks")
    assert torch.equal(model.generate(ids, max_new_tokens=4), wanted)
    beams = {"attention_mask": ids.ne(0).long(), "num_beams": 3, "max_new_tokens": 6, "eos_token_id": [1, 2, 3, 4]}
    assert torch.equal(model.generate(ids, **beams), net.generate(ids, **beams))


def test_a_live_model_without_a_cache_keeps_its_generation_config(tmp_path):
    net = made(
        "AutoModelForCausalLM", "openai-gpt", vocab_size=60, n_embd=16, n_head=2, n_layer=1, initializer_range=1.0
    )
    net.generation_config.update(num_beams=3, do_sample=True, guidance_scale=2.0, max_new_tokens=7)
    before = dict(vars(net))
    warnings = " ".join(ls.convert(net, tmp_path / "net.lks").data["warnings"])
    assert vars(net) == before
    assert "guidance_scale=2.0" in warnings and "asks for sampling" in warnings and "reads all tokens again" in warnings
    model = ls.load(tmp_path / "net.lks")
    with pytest.raises(ls.UnsupportedError, match="generation config asks for guidance_scale=2"):
        model.generate(PROMPT)
    with pytest.raises(ls.UnsupportedError, match="stream with num_beams=1"):
        model.stream(PROMPT, guidance_scale=1)
    wanted = net.generate(PROMPT, guidance_scale=1, do_sample=False)
    assert torch.equal(model.generate(PROMPT, guidance_scale=1), wanted)


def test_a_branch_on_a_value_is_held_to_one_side_by_a_check(tmp_path):
    rope = dict(rope_type="longrope", rope_theta=100.0, short_factor=[1.0, 1.1, 1.2, 1.3], long_factor=[1.0, 2.0, 3, 4])
    lengths = dict(max_position_embeddings=400, original_max_position_embeddings=100)
    net = made("AutoModelForCausalLM", "phi3", **GROUPED, **lengths, num_hidden_layers=1, rope_parameters=rope)
    (warning,) = ls.convert(net, tmp_path / "net.lks").data["warnings"]
    assert "`if seq_len > original_max_position_embeddings:`" in warning
    model = ls.load(tmp_path / "net.lks")
    assert torch.equal(model.generate(PROMPT, max_length=101), net.generate(PROMPT, max_length=101))
    with pytest.raises(ls.BadInputError, match="another way at `if seq_len > original_max_position_embeddings:`"):
        model.generate(PROMPT, max_length=102)


def test_a_model_that_export_fixes_to_one_length_is_refused(tmp_path):
    net = made("AutoModelForCausalLM", "rwkv", vocab_size=60, hidden_size=8, num_hidden_layers=2)
    with pytest.raises(ls.UnsupportedError, match="its capture does not hold at every step"):
        ls.convert(net, tmp_path / "net.lks")


LINEAR = dict(linear_key_head_dim=4, linear_value_head_dim=4, linear_num_key_heads=1, linear_num_value_heads=2)


@pytest.mark.parametrize(
    ("family", "sizes", "tokens"),
    [
        ("mamba", {"state_size": 2, "use_bias": True}, "i64[batch,1]"),
        ("qwen3_5_text", {**LINEAR, "layer_types": ["linear_attention", "full_attention"]}, "i64[batch,1]"),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, "i64[batch,sequence]"),
    ],
)
def test_the_states_of_layers_are_carried(tmp_path, family, sizes, tokens):
    net = made("AutoModelForCausalLM", family, **GROUPED, **sizes, num_hidden_layers=2, tie_word_embeddings=False)
    assert not ls.convert(net, tmp_path / "net.lks").data["warnings"]
    model = ls.load(tmp_path / "net.lks")
    assert model.inputs["input_ids"] == tokens and "past.0.conv_states.0" in model.inputs
    for beams in (1, 3):
        settings = {"attention_mask": PROMPT.ne(0).long(), "max_new_tokens": 70, "num_beams": beams}
        assert torch.equal(model.generate(PROMPT, **settings), net.generate(PROMPT, **settings))


def test_a_recurrent_model_refuses_padding_between_tokens(tmp_path):
    net = made("AutoModelForCausalLM", "mamba", **GROUPED, state_size=2, num_hidden_layers=1)
    ls.convert(net, tmp_path / "net.lks", verify=False)
    with pytest.raises(ls.UnsupportedError, match="row 1 of the prompt has padding between"):
        ls.load(tmp_path / "net.lks").generate([[0, 5, 6], [5, 0, 6]])


def test_a_limit_that_only_a_prompt_has_is_refused_though_no_trial_reaches_it():
    sizes = dict(num_heads=4, state_size=4, n_groups=1, chunk_size=8, num_hidden_layers=1, time_step_limit=(0.0, 50.0))
    with pytest.raises(ls.UnsupportedError, match="time_step_limit to a prompt alone"):
        ls.verify(made("AutoModelForCausalLM", "mamba2", **GROUPED, **sizes))


def test_experts_that_tie_pass_on_proof_and_run_in_float64():
    net = made("AutoModelForCausalLM", "mixtral", **GROUPED, num_hidden_layers=1, num_local_experts=8).model
    net.layers[0].mlp.gate.weight.data.zero_()
    report = ls.verify(net)
    assert report.data["rule"] == "near tie" and not report.data["warnings"]


def test_a_generation_in_half_precision_is_compared_in_float32_too(tmp_path):
    class Drifting(transformers.LlamaForCausalLM):
        def prepare_inputs_for_generation(self, *args, **kwargs):
            inputs = super().prepare_inputs_for_generation(*args, **kwargs)
            embedded = self.model.embed_tokens(inputs.pop("input_ids"))
            return inputs | {"inputs_embeds": embedded * self.drift}

    net = Drifting(transformers.LlamaConfig(**GROUPED, num_hidden_layers=1)).eval().bfloat16()
    net.drift = 1.0
    assert ls.verify(net)
    net.drift = 1.001
    assert "Single calls agree, but a generation does not" in ls.verify(net).text


def test_a_start_token_is_added_only_where_the_library_adds_it(tmp_path):
    encoder = transformers.DonutSwinConfig(image_size=16, embed_dim=16, depths=[1], num_heads=[2], window_size=4)
    sizes = dict(d_model=16, decoder_layers=1, decoder_attention_heads=2, decoder_ffn_dim=8, init_std=0.5)
    decoder = transformers.MBartConfig(vocab_size=60, **sizes)
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder)
    config.decoder_start_token_id, config.pad_token_id = 1, 0
    net = transformers.VisionEncoderDecoderModel(config).eval()
    ls.convert(net, tmp_path / "net.lks", verify=False)
    pixels, settings = torch.randn(1, 3, 16, 16), {"decoder_input_ids": torch.tensor([[50]]), "max_new_tokens": 4}
    tokens = ls.load(tmp_path / "net.lks").generate(pixels, **settings)
    assert tokens[0, 0] == 50 and torch.equal(tokens, net.generate(pixels, **settings))


def test_speech_is_transcribed_in_the_language_that_is_given_or_detected(tmp_path):
    layers = {f"{side}_{key}": 2 for side in ("encoder", "decoder") for key in ("attention_heads", "ffn_dim")}
    sizes = dict(vocab_size=60, d_model=16, encoder_layers=1, decoder_layers=1, num_mel_bins=4, max_source_positions=5)
    tokens = dict(pad_token_id=0, bos_token_id=0, eos_token_id=0, decoder_start_token_id=50)
    net = made(
        "AutoModelForSpeechSeq2Seq", "whisper", **layers, **sizes, **tokens, init_std=1.0, tie_word_embeddings=False
    )
    net.generation_config = transformers.GenerationConfig(
        **tokens,
        lang_to_id={"<|en|>": 51, "<|de|>": 52, "<|fr|>": 53},
        task_to_id={"translate": 57, "transcribe": 58},
        no_timestamps_token_id=59,
        forced_decoder_ids=[[1, None], [2, 58]],
        is_multilingual=True,
    )
    ls.convert(net, tmp_path / "net.lks")
    model, sound = ls.load(tmp_path / "net.lks"), torch.randn(6, 4, 10)
    choices = [
        {},
        {"language": "de"},
        {"language": "<|en|>", "task": "translate"},
        {"task": "translate"},
        {"num_beams": 3},
    ]
    wanted = [net.generate(sound, **choice).tolist() for choice in choices]
    assert [model.generate(sound, **choice).tolist() for choice in choices] == wanted
    assert all(wanted.count(tokens) == 1 for tokens in wanted)
