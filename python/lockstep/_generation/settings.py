"""The settings of one generation, under the names that `transformers` gives them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from lockstep._errors import BadInputError, UnsupportedError


@dataclass(frozen=True)
class Settings:
    """The defaults are the library's."""

    max_new_tokens: int | None = None
    max_length: int | None = None
    min_new_tokens: int | None = None
    min_length: int = 0

    eos_token_id: Sequence[int] = ()
    pad_token_id: int | None = None
    bos_token_id: int | None = None
    decoder_start_token_id: int | None = None

    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    bad_words_ids: Sequence[Sequence[int]] = ()
    forced_bos_token_id: int | None = None
    forced_eos_token_id: Sequence[int] = ()
    remove_invalid_values: bool = False
    suppress_tokens: Sequence[int] = ()
    begin_suppress_tokens: Sequence[int] = ()

    do_sample: bool = False
    seed: int = 0
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    min_p: float = 0.0

    num_beams: int = 1
    num_return_sequences: int = 1
    length_penalty: float = 1.0
    early_stopping: bool | str = False
    renormalize_logits: bool = False

    language: str | None = None
    task: str | None = None


SUPPORTED = {field.name: field.default for field in fields(Settings)}

OFF: Mapping[str, object] = {
    **dict.fromkeys(("num_beam_groups", "guidance_scale", "typical_p", "encoder_repetition_penalty"), 1),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff", "penalty_alpha", "diversity_penalty"), 0),
    "encoder_no_repeat_ngram_size": 0,
}
"""The value at which a setting that is not supported asks for nothing. For any other that is None or False."""

OF_SAMPLING = {"seed", "temperature", "top_k", "top_p", "min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"}

CHANGE_NO_TOKEN = {
    *("transformers_version", "_from_model_config", "_commit_hash", "low_memory", "use_cache"),
    *("max_cache_len", "prefill_chunk_size", "compile_config", "disable_compile"),
    # These serve only an assistant or timestamps, which are refused.
    *("num_assistant_tokens", "num_assistant_tokens_schedule"),
    *("assistant_confidence_threshold", "assistant_lookbehind", "target_lookbehind"),
    *("alignment_heads", "max_initial_timestamp_index", "prev_sot_token_id"),
}
OF_THE_MODEL = {
    *("output_attentions", "output_hidden_states", "output_scores", "output_logits", "return_dict_in_generate"),
    *("forced_decoder_ids", "is_multilingual", "lang_to_id", "task_to_id", "no_timestamps_token_id"),
}
"""In a model's configuration these ask for nothing that its tokens lack, but a caller could expect more of them."""


def settings_from(config: Mapping[str, Any], given: Mapping[str, Any]) -> Settings:
    """What is `given` prevails over the model's `config`, and None takes a setting back."""
    merged = {**config, "do_sample": False, **given}
    if "max_length" in given and "max_new_tokens" not in given:
        merged.pop("max_new_tokens", None)
    if not merged["do_sample"]:
        if idle := [name for name in given if name in OF_SAMPLING and given[name] is not None]:
            raise BadInputError(f"{idle[0]} has no effect without do_sample=True")
        merged = {name: value for name, value in merged.items() if name not in OF_SAMPLING}
    for name, value in merged.items():
        if name in given and _is_refused(name, value):
            raise UnsupportedError(f"generate does not support {name}={value!r}\n  It takes {', '.join(SUPPORTED)}.")
        if name not in OF_THE_MODEL and _is_refused(name, value):
            raise UnsupportedError(
                f"the model's generation config asks for {name}={value!r}, which generate does not support\n"
                f"  Pass {name}={OFF.get(name)} to go without it."
            )
    values = {name: _checked(name, value) for name, value in merged.items() if name in SUPPORTED and value is not None}
    settings = Settings(**values)
    beams, returned = settings.num_beams, settings.num_return_sequences
    if settings.do_sample and beams > 1:
        raise UnsupportedError(f"generate does not sample with num_beams={beams}; pass num_beams=1")
    if not settings.do_sample and returned > beams:
        raise BadInputError(f"num_return_sequences={returned} needs do_sample=True or as many beams, not {beams}")
    return settings


def warnings_about(config: Mapping[str, Any]) -> list[str]:
    """Where a plain `generate` will not do what the model's configuration asks for."""
    warnings = [
        f"The generation config asks for {name}={value!r}, so generate refuses without {name}={OFF.get(name)}."
        for name, value in config.items()
        if name not in OF_THE_MODEL | OF_SAMPLING and _is_refused(name, value)
    ]
    if config.get("do_sample"):
        warnings.append("The generation config asks for sampling, and generate is greedy without do_sample=True.")
    return warnings


def _is_refused(name: str, value: object) -> bool:
    if name == "cache_implementation":
        return value == "quantized"
    is_off = value is None or value is False or (name in OFF and value == OFF[name])
    return not is_off and name not in SUPPORTED and name not in CHANGE_NO_TOKEN


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_count(value: Any) -> bool:
    return _is_integer(value) and value >= 0


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def _are(is_one: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda values: isinstance(values, (list, tuple)) and all(map(is_one, values))


_POSITIVE_COUNTS = ("max_new_tokens", "max_length", "num_beams", "num_return_sequences")
_SWITCHES = ("do_sample", "remove_invalid_values", "renormalize_logits")
_TOKEN_LISTS = ("eos_token_id", "forced_eos_token_id", "suppress_tokens", "begin_suppress_tokens")
_KINDS: Mapping[tuple[str, ...], tuple[str, Callable[[Any], bool]]] = {
    _POSITIVE_COUNTS: ("a positive integer", lambda value: _is_count(value) and value > 0),
    ("length_penalty",): ("a number", lambda value: isinstance(value, Real) and math.isfinite(value)),
    ("early_stopping",): ("True, False or 'never'", lambda value: isinstance(value, bool) or value == "never"),
    ("temperature", "repetition_penalty"): ("a positive number", _is_positive),
    ("top_p", "min_p"): ("a number from 0 to 1", lambda value: isinstance(value, Real) and 0 <= float(value) <= 1),
    _SWITCHES: ("True or False", lambda value: isinstance(value, bool)),
    ("language", "task"): ("a string", lambda value: isinstance(value, str)),
    ("pad_token_id", "bos_token_id"): ("a token", _is_integer),
    _TOKEN_LISTS: ("a token or a list of tokens", _are(_is_count)),
    ("bad_words_ids",): ("lists of tokens", _are(lambda word: _are(_is_count)(word) and len(word) > 0)),
}


def _checked(name: str, value: Any) -> Any:
    kinds = (kind for names, kind in _KINDS.items() if name in names)
    expected, is_right = next(kinds, ("an integer from 0 up", _is_count))
    taken = [value] if name in _TOKEN_LISTS and _is_integer(value) else value
    if not is_right(taken):
        raise BadInputError(f"{name} is {value!r}, but it takes {expected}")
    return taken
