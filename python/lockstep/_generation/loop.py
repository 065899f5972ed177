"""One generation: the prompt, and then a token a step."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lockstep import _native
from lockstep._arrays import is_torch_tensor, shareable
from lockstep._errors import BadInputError, UnsupportedError
from lockstep._generation.beams import Beams
from lockstep._generation.choosing import Chooser
from lockstep._generation.settings import settings_from
from lockstep._generation.transcripts import opening, transcripts

DEFAULT_NEW_TOKENS = 20


class Generation:
    """`stored` is what the file keeps of the model's configuration. `arguments` are inputs and settings by name."""

    def __init__(
        self, decoder: _native.Decoder, stored: Mapping[str, Any], main: Any, arguments: Mapping[str, Any]
    ) -> None:
        arguments, source = dict(arguments), decoder.source()
        name = source[0] if source else "input_ids"
        if (main is None) == (name not in arguments):
            raise BadInputError(f"generate takes {name} once, as its first argument or by name")
        main, mask = arguments.pop(name, main), arguments.pop("attention_mask")
        given_start = arguments.pop("decoder_input_ids", None) if source else None
        self._as_given = sys.modules["torch"].from_numpy if is_torch_tensor(main) else np.asarray
        self._stored, self._settings = stored, settings_from(stored["config"], arguments)
        stops, pad = self._settings.eos_token_id, self._settings.pad_token_id
        self._pad = next(iter(stops), 0) if pad is None else pad
        if not stored["transcribes"] and (self._settings.language or self._settings.task):
            raise BadInputError("language and task are for a model that transcribes speech")
        if stored["transcribes"] and min(self._settings.num_beams, self._settings.num_return_sequences) > 1:
            raise UnsupportedError(
                "for this model the beams of transformers give one transcript, so pass num_return_sequences=1"
            )

        main = _matrix(name, main) if name == "input_ids" else shareable(name, main)
        mask = self._mask_for(main, name == "input_ids", bool(source), mask)
        self._fed = 0
        copies = max(self._settings.num_beams, self._settings.num_return_sequences)
        if source:
            if "attention_mask" not in source and not stored["transcribes"] and not mask.all():
                raise BadInputError("the model takes no attention_mask, so its inputs cannot be padded")
            inputs = {name: main, "attention_mask": mask}
            self._rows = decoder.start([(key, inputs[key]) for key in source], len(mask), copies)
            self._mask, self._tokens = None, self._decoder_prompt(len(mask), given_start).repeat(copies, 0)
            if stored["transcribes"] and given_start is None:
                self._tokens = opening(stored["config"], self._settings, self._tokens, self._advance)
        else:
            if not mask[:, -1].all():
                raise BadInputError(f"row {mask[:, -1].argmin()} of the prompt ends in padding; pad on the left")
            if stored["recurs"] and (are_gaps := (np.diff(mask) < 0).any(1)).any():
                raise UnsupportedError(
                    f"row {are_gaps.argmax()} of the prompt has padding between its tokens, "
                    "which a model with a recurrent state does not take"
                )
            self._rows = decoder.start([], len(mask), copies)
            self._mask, self._tokens = mask.repeat(copies, 0), main.repeat(copies, 0)
        self._start = self._tokens.shape[1]
        self._end = self._longest()

    def steps(self) -> Iterator[Any]:
        if (beams := self._settings.num_beams) > 1:
            raise UnsupportedError(f"with num_beams={beams} no token is final before the last; stream with num_beams=1")
        return map(self._as_given, self._choices())

    def result(self) -> Any:
        if self._settings.num_beams > 1:
            self._search()
        else:
            for _ in self._choices():
                pass
        if not self._stored["transcribes"]:
            return self._as_given(self._tokens)
        new = self._tokens[:, self._start :]
        return self._as_given(transcripts(self._stored["config"], new, self._settings.eos_token_id, self._pad))

    def _choices(self) -> Iterator[Any]:
        chooser, stops = Chooser(self._settings, self._start, self._end), self._settings.eos_token_id
        has_ended = np.zeros(len(self._tokens), bool)
        while self._tokens.shape[1] < self._end and not has_ended.all():
            chosen = np.where(has_ended, self._pad, chooser.choose(self._advance(), self._tokens))
            has_ended |= (chosen[:, None] == stops).any(1)
            self._tokens = np.column_stack([self._tokens, chosen])
            yield chosen

    def _search(self) -> None:
        settings, width = self._settings, self._settings.num_beams
        chooser = Chooser(settings, self._start, self._end)
        searches = {first: Beams(settings, self._start, self._end) for first in range(0, len(self._tokens), width)}
        while not all(beams.is_done for beams in searches.values()):
            scores = chooser.log_probabilities(self._advance(), self._tokens)
            parents, chosen = np.empty((2, len(scores)), np.int64)
            for first, beams in searches.items():
                rows = slice(first, first + width)
                parents[rows], chosen[rows] = beams.extend(scores[rows], self._tokens[rows])
                parents[rows] += first
            self._rows.branch(parents.tolist())
            self._tokens = np.column_stack([self._tokens[parents], chosen])
        best = [tokens for beams in searches.values() for tokens in beams.best()]
        # The beams of transformers take a pad token of 0 for none.
        filler, longest = self._pad or next(iter(settings.eos_token_id), 0), max(map(len, best))
        self._tokens = np.stack([np.pad(row, (0, longest - len(row)), constant_values=filler) for row in best])

    def _advance(self) -> Any:
        """Feeds the tokens that the model has not seen, and gives the logits after the last."""
        new = self._tokens[:, self._fed :]
        if self._mask is None:
            inputs = [("decoder_input_ids", new)]
        else:
            inputs = [("input_ids", new), ("attention_mask", np.ones_like(new) if self._fed else self._mask)]
        self._fed = self._tokens.shape[1]
        return self._rows.feed(inputs)[:, 0]

    def _mask_for(self, main: Any, is_text: bool, is_encoded: bool, given: Any) -> Any:
        if len(main.shape) < 2:
            raise BadInputError(f"the input has the shape {tuple(main.shape)}, but a batch of inputs is expected")
        if given is None:
            pad = self._settings.pad_token_id
            # As in transformers, an encoder's input has no padding unless a mask says so.
            marks_padding = is_text and not is_encoded and pad is not None and pad not in self._settings.eos_token_id
            return (main != pad).astype(np.int64) if marks_padding else np.ones(main.shape[:2], np.int64)
        mask = _matrix("attention_mask", given, may_be_real=True)
        if len(mask) != main.shape[0] or (is_text and mask.shape != main.shape):
            raise BadInputError(f"attention_mask has the shape {mask.shape}, but the input has {tuple(main.shape)}")
        if not np.isin(mask, (0, 1)).all():
            raise BadInputError(f"attention_mask has values from {mask.min()} to {mask.max()}, but it takes 0 and 1")
        return mask

    def _decoder_prompt(self, batch: int, given: Any) -> Any:
        settings = self._settings
        first = settings.bos_token_id if settings.decoder_start_token_id is None else settings.decoder_start_token_id
        if first is None:
            raise BadInputError("the model names no token to start from, so give decoder_start_token_id")
        start = np.full((batch, 1), first, np.int64)
        if given is None:
            return start
        given = _matrix("decoder_input_ids", given)
        if len(given) != batch:
            raise BadInputError(f"decoder_input_ids has {len(given)} rows, but the input has {batch}")
        is_whole = not self._stored["prepends_start"] or (given[:, 0] == first).any()
        return given if is_whole else np.concatenate([start, given], axis=1)

    def _longest(self) -> int:
        settings, positions = self._settings, self._stored["positions"]
        start: int = self._start
        if settings.max_new_tokens is not None:
            return start + settings.max_new_tokens
        end = settings.max_length
        if end is None or self._stored["transcribes"]:
            end = min(start + (end or DEFAULT_NEW_TOKENS), positions or sys.maxsize)
        if end <= start:
            raise BadInputError(f"the prompt has {start} tokens, and the limit is {end} in all; give max_new_tokens")
        return end


def _matrix(name: str, value: Any, may_be_real: bool = False) -> Any:
    try:
        array = np.asarray(shareable(name, value) if is_torch_tensor(value) else value)
    except (TypeError, ValueError) as error:
        raise BadInputError(f"{name} is no matrix of integers: {error}") from error
    is_whole = array.dtype.kind in "biu" or (may_be_real and array.dtype.kind == "f" and np.isin(array, (0, 1)).all())
    if array.ndim != 2 or array.size == 0 or not is_whole:
        raise BadInputError(f"{name} is {array.dtype}{list(array.shape)}, but it takes integers as [batch, tokens]")
    return array.astype(np.int64)
