"""From the logits of one step to its tokens, by the rules of `transformers` and in their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lockstep._errors import BadInputError
from lockstep._generation.settings import Settings


class Chooser:
    """`start` and `end` are the lengths of the prompt, and of the longest result."""

    def __init__(self, settings: Settings, start: int, end: int) -> None:
        self._settings, self._start, self._end = settings, start, end
        self._shortest = settings.min_length if settings.min_new_tokens is None else start + settings.min_new_tokens
        self._random = np.random.default_rng(settings.seed)

    def choose(self, scores: Any, tokens: Any) -> Any:
        """One token for each row of `tokens`, which are all so far. It writes to `scores`."""
        self._discourage_repeats(scores, tokens)
        self._constrain(scores, tokens)
        best = scores.argmax(1)
        highest = scores[np.arange(len(best)), best]
        if not np.isfinite(highest).all():
            raise BadInputError(f"no token can be chosen after {tokens.shape[1]}: the highest scores are {highest}")
        return np.array([self._sample(row) for row in scores]) if self._settings.do_sample else best

    def log_probabilities(self, logits: Any, tokens: Any) -> Any:
        """What beams add up. Here the rules apply after the softmax, and not before it."""
        scores = _log_softmax(logits)
        self._discourage_repeats(scores, tokens)
        self._constrain(scores, tokens)
        return _log_softmax(scores) if self._settings.renormalize_logits else scores

    def _discourage_repeats(self, scores: Any, tokens: Any) -> None:
        if (penalty := self._settings.repetition_penalty) != 1:
            seen = np.take_along_axis(scores, tokens, 1)
            np.put_along_axis(scores, tokens, np.where(seen < 0, seen * penalty, seen / penalty), 1)
        if 0 < (size := self._settings.no_repeat_ngram_size) <= tokens.shape[1]:
            grams = sliding_window_view(tokens, size, axis=1)
            rows, places = (grams[:, :, :-1] == grams[:, -1:, 1:]).all(2).nonzero()
            scores[rows, grams[rows, places, -1]] = -np.inf

    def _constrain(self, scores: Any, tokens: Any) -> None:
        settings, length = self._settings, tokens.shape[1]
        for *before, last in settings.bad_words_ids:
            if len(before) < length and (before or last not in settings.eos_token_id):
                is_begun = (tokens[:, length - len(before) :] == before).all(1)
                scores[is_begun, _known(scores, "bad_words_ids", last)] = -np.inf
        if length < self._shortest:
            _forbid(scores, settings.eos_token_id)
        if length == 1 and settings.forced_bos_token_id is not None:
            _force(scores, "forced_bos_token_id", [settings.forced_bos_token_id])
        if length == self._end - 1 and settings.forced_eos_token_id:
            _force(scores, "forced_eos_token_id", settings.forced_eos_token_id)
        if settings.remove_invalid_values:
            np.nan_to_num(scores, copy=False)
        _forbid(scores, settings.suppress_tokens)
        if length == self._start + (self._start == 1 and settings.forced_bos_token_id is not None):
            _forbid(scores, settings.begin_suppress_tokens)

    def _sample(self, scores: Any) -> int:
        settings = self._settings
        least = np.partition(scores, -settings.top_k)[-settings.top_k] if 0 < settings.top_k < len(scores) else -np.inf
        (tokens,) = (scores >= least).nonzero()
        tokens = tokens[np.argsort(-scores[tokens], kind="stable")]
        weights = np.exp((scores[tokens].astype(np.float64) - scores[tokens[0]]) / settings.temperature)
        totals = weights.cumsum()
        count = min(np.searchsorted(totals, settings.top_p * totals[-1]) + 1, (weights >= settings.min_p).sum())
        return int(tokens[np.searchsorted(totals[:count], self._random.random() * totals[count - 1])])


def _log_softmax(scores: Any) -> Any:
    """A row in which every token is forbidden stays so."""
    highest = np.maximum(scores.max(1, keepdims=True), np.finfo(scores.dtype).min)
    shifted = scores - highest
    return shifted - np.log(np.maximum(np.exp(shifted).sum(1, keepdims=True), 1))


def _known(scores: Any, setting: str, token: int) -> int:
    if token >= scores.shape[1]:
        raise BadInputError(f"{setting} has the token {token}, but the model has only {scores.shape[1]}")
    return token


def _forbid(scores: Any, tokens: Sequence[int]) -> None:
    if tokens:
        scores[:, [token for token in tokens if token < scores.shape[1]]] = -np.inf


def _force(scores: Any, setting: str, tokens: Sequence[int]) -> None:
    scores.fill(-np.inf)
    scores[:, [_known(scores, setting, token) for token in tokens]] = 0
