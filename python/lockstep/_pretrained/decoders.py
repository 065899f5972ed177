"""A model that generates text: its step, and the generations that verify it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils._pytree import tree_map
from transformers import GenerationConfig, GenerationMixin

from lockstep._arrays import leaves
from lockstep._pretrained.cache import CacheForm
from lockstep._pretrained.inputs import BATCH, TOKENS, Inputs, candidates_for, first_taken, padding_mask, token_ids
from lockstep._pretrained.modules import DecoderStep

STEPS = 2
GENERATED = 8
CHUNK = 3
LONG_PROMPT = 150
"""The library scans it in several chunks, and the file token by token."""
LIMIT, NO_LIMIT = "time_step_limit", (0, math.inf)
AFFORDABLE_PRODUCTS = 2e11
"""For a prompt that fills a sliding window."""


def transcribes(model: Any) -> bool:
    """Its `generate` puts the language and the task before the text."""
    return {"language", "task", "return_timestamps"} <= inspect.signature(model.generate).parameters.keys()


def uses_common_loop(model: Any) -> bool:
    is_common = getattr(model.generate, "__func__", None) is GenerationMixin.generate
    return (is_common or transcribes(model)) and (
        model.config.is_encoder_decoder or model.main_input_name == "input_ids"
    )


def settings_of(model: Any) -> dict[str, Any]:
    """What the converted file keeps for `generate`. The common loop passes over keys that it does not know."""
    known = GenerationConfig().to_dict()
    config = model.generation_config.to_diff_dict()
    positions = getattr(model.config, "max_target_positions" if transcribes(model) else "max_position_embeddings", None)
    if transcribes(model):
        config.setdefault("forced_decoder_ids", getattr(model.config, "forced_decoder_ids", None))
    else:
        config = {key: value for key, value in config.items() if key in known}
    return {"config": config, "positions": positions, "transcribes": transcribes(model)}


class Decoder:
    def __init__(self, model: Any) -> None:
        self._model, self._config = model, model.config.get_text_config(decoder=True)
        self._has_encoder = model.config.is_encoder_decoder
        self._source = Inputs()
        if self._has_encoder:
            self._source = first_taken(model, candidates_for(model, "source"), self._learn_cache)
        else:
            first_taken(model, iter([self._source]), self._learn_cache)
        self.step = DecoderStep(model, self.cache)

    def example(self) -> Inputs:
        """A call in the middle of a generation, in which no size is 0 or 1."""
        past = self.step(**self._first_call(self._prompt(TOKENS)))["present"]
        count, kept = (1, [-1, -1]) if self.cache.recurs else (CHUNK, [0, -1])
        values = self._call(self._source.values | self._tokens(BATCH, count), past, kept)
        axes = {path: {0: "batch"} for path, _ in leaves("past", past)}
        for name, of_prompt in self.prompt_axes().items():
            axes |= {name: {0: "batch"} if self.cache.recurs else of_prompt, f"past.{name}": {0: "batch", 1: "past"}}
        for index, window in self.cache.windows.items():
            held = {0: "batch", 2: "past" if window is None else "recent"}
            axes |= {f"past.{index}.key": held, f"past.{index}.value": held}
        return Inputs(values, self._source.axes | axes | {"logits_to_keep": {0: "kept"}})

    def clamps_prompts_alone(self) -> bool:
        """Some recurrent layers limit their time step in a prompt but not in a step, and the file has only steps.
        Whether a trial reaches that limit is luck."""
        parts = [part for part in self._model.modules() if tuple(getattr(part, LIMIT, NO_LIMIT)) != NO_LIMIT]
        if not parts or not self.cache.recurs:
            return False
        call = self._first_call(self._prompt(TOKENS))
        with mock.patch.object(parts[0], LIMIT, (1.0, 1.0)):
            clamped = self.step(**call)["logits"]
        return bool(torch.equal(clamped, self.step(**call)["logits"]))

    def prepends_start(self) -> bool:
        """Whether the library puts the start token before `decoder_input_ids` that lack it. For some it does not."""
        if not self._has_encoder or transcribes(self._model):
            return False
        given = self._on_device(self._source.values | {"decoder_input_ids": torch.ones(BATCH, 1, dtype=torch.long)})
        config = GenerationConfig(max_new_tokens=1, decoder_start_token_id=0)
        with mock.patch.object(self._model, "generation_config", config):
            return bool(self._model.generate(generation_config=config, **given).shape[1] > 2)

    def prompt_axes(self) -> dict[str, dict[int, str]]:
        return {name: {0: "batch", 1: "sequence"} for name in self._tokens(1, 1)}

    def calls(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Consecutive calls under their names, each with the cache that the live model has left."""
        call = self._first_call(self._prompt(TOKENS))
        yield "the prompt", call
        for step in range(1, 1 + STEPS):
            call = self._next_call(call, 1)
            yield f"step {step}", call

        alone = {name: value[:1] for name, value in self._source.values.items()}
        if self.cache.recurs:
            yield "a token of padding", self._first_call(self._columns(self._prompt(TOKENS), 0))
        else:
            yield f"a step of {CHUNK} tokens", self._next_call(call, CHUNK)
            # The library drops a mask that hides nothing, but not in an export.
            yield "an unpadded prompt", (call := self._first_call(alone | self._tokens(1, TOKENS)))
            yield f"an unpadded step of {CHUNK} tokens", self._next_call(call, CHUNK)
        yield "a prompt of one token", (call := self._first_call(alone | self._tokens(1, 1)))
        yield "the step after one token", (call := self._next_call(call, 1))
        if self._window is not None:
            yield "a step beyond the sliding window", call | {"past": self._lengthened(call["past"], self._window + 2)}

    def generations(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Prompts, each followed by the tokens to feed after it."""
        lengths = {"a generation": TOKENS}
        if self.cache.recurs:
            lengths["a generation after a long prompt"] = LONG_PROMPT
        window = self._window or 0
        if window > TOKENS + GENERATED // 2 and window * self._model.num_parameters() <= AFFORDABLE_PRODUCTS:
            lengths["a generation across the sliding window"] = window - GENERATED // 2
        for name, length in lengths.items():
            yield (
                name,
                self._prompt(length) | self._on_device({"continuation": token_ids(self._config, BATCH, GENERATED)}),
            )

    @property
    def _window(self) -> int | None:
        """None where no layer slides within the model's positions."""
        window = max(filter(None, self.cache.windows.values()), default=None)
        positions = getattr(self._config, "max_position_embeddings", None)
        return window if window and (not positions or window + GENERATED < positions) else None

    def _learn_cache(self, source: Inputs) -> None:
        result = self._model(
            **self._on_device(source.values | self._tokens(BATCH, CHUNK)), use_cache=True, return_dict=True
        )
        self.cache = CacheForm(result)
        self._layers = self.cache.contents_of(result.get(self.cache.argument))

    def _tokens(self, batch: int, count: int) -> dict[str, Any]:
        ids = token_ids(self._config, batch, count)
        if self._has_encoder:
            return {"decoder_input_ids": ids}
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    def _prompt(self, length: int) -> dict[str, Any]:
        padded = {} if self._has_encoder else {"attention_mask": padding_mask(length, on_left=True)}
        return self._on_device(self._source.values | self._tokens(BATCH, length) | padded)

    def _columns(self, prompt: dict[str, Any], place: int) -> dict[str, Any]:
        return prompt | {name: prompt[name][:, place, None] for name in self.prompt_axes()}

    def _first_call(self, prompt: dict[str, Any]) -> dict[str, Any]:
        """The call that gives the logits after a prompt."""
        batch, length = prompt[next(iter(self.prompt_axes()))].shape
        past: dict[str, Any] = self._tokens(batch, 0)
        for index, layer in self._layers.items():
            past[index] = tree_map(lambda state: torch.zeros_like(state[:batch]), layer)
            past[index] |= {name: layer[name][:batch, :, :0] for name in ("key", "value") if name in layer}
        if not self.cache.recurs:
            return self._call(prompt, past, [-1])
        for place in range(length - 1):
            past = self.step(**self._call(self._columns(prompt, place), past, [-1]))["present"]
        return self._call(self._columns(prompt, -1), past, [-1])

    def _next_call(self, last: dict[str, Any], count: int) -> dict[str, Any]:
        source = {name: last[name] for name in self._source.values}
        tokens = self._tokens(len(next(iter(last.values()))), count)
        return self._call(source | tokens, self.step(**last)["present"], list(range(-count, 0)))

    def _call(self, inputs: dict[str, Any], past: dict[str, Any], kept: list[int]) -> dict[str, Any]:
        return self._on_device(inputs | {"logits_to_keep": torch.tensor(kept), "past": past})

    def _lengthened(self, past: dict[str, Any], length: int) -> dict[str, Any]:
        """Made up rows stand in for a long prompt, which would take long."""

        def rows(like: Any, window: int | None) -> Any:
            count = length if window is None else window - 1
            return like * (1 + torch.randn(*like.shape[:2], count, like.shape[3]).to(like) / 2)

        layers = {
            str(index): past[str(index)] | {name: rows(past[str(index)][name], window) for name in ("key", "value")}
            for index, window in self.cache.windows.items()
        }
        return self._on_device(past | self._tokens(1, length) | layers)

    def _on_device(self, values: dict[str, Any]) -> dict[str, Any]:
        return dict(tree_map(lambda tensor: tensor.to(self._model.device), values))
