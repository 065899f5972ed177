"""Beam search for one input, with the scores and the stopping rules of `transformers`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lockstep._errors import BadInputError
from lockstep._generation.settings import Settings


class _Sequence(NamedTuple):
    score: Any
    tokens: Any


class Beams:
    """Each beam has a row of the decoder's batch. `start` and `end` are the lengths of the prompt, and of the longest
    result."""

    def __init__(self, settings: Settings, start: int, end: int) -> None:
        self._settings, self._start, self._end = settings, start, end
        self._width = settings.num_beams
        # All rows hold the same prompt, and only the first is a beam so far.
        self._totals = np.full(self._width, -np.inf, np.float32)
        self._totals[0] = 0
        self._finished: list[_Sequence] = []
        self.is_done = False

    def extend(self, scores: Any, tokens: Any) -> tuple[Any, Any]:
        """For each row, the row that it goes on from, and its next token. A row that others go on from keeps its own
        past. `scores` are the logarithms of the probabilities after `tokens`."""
        parents, chosen = np.arange(self._width), np.zeros(self._width, np.int64)
        if self.is_done:
            return parents, chosen
        totals, length = scores + self._totals[:, None], tokens.shape[1] + 1
        going_on = []
        for rank, (row, token) in enumerate(self._candidates(totals, length)):
            if length < self._end and token not in self._settings.eos_token_id:
                going_on.append((row, token))
            elif rank < self._width:
                score = self._per_length(totals[row, token], length)
                self._finished.append(_Sequence(score, np.append(tokens[row], token)))
        self._finished = sorted(self._finished, key=lambda sequence: -sequence.score)[: self._width]

        going_on = going_on[: self._width]
        unclaimed = {row for row, _ in going_on}
        free = [row for row in range(self._width) if row not in unclaimed]
        self._totals.fill(-np.inf)
        for parent, token in going_on:
            row = parent if parent in unclaimed else free.pop()
            unclaimed.discard(parent)
            parents[row], chosen[row], self._totals[row] = parent, token, totals[parent, token]
        self.is_done = not going_on or not self._may_improve(length)
        return parents, chosen

    def best(self) -> list[Any]:
        wanted = self._settings.num_return_sequences
        if len(self._finished) < wanted:
            raise BadInputError(f"num_return_sequences is {wanted}, but the settings allow only {len(self._finished)}")
        return [sequence.tokens for sequence in self._finished[:wanted]]

    def _candidates(self, totals: Any, length: int) -> list[tuple[int, int]]:
        """Rows and tokens, best first. There are enough to fill the beams even if each could stop."""
        flat = totals.ravel()
        if not np.isfinite(flat.max()):
            raise BadInputError(f"no token can be chosen after {length - 1}: the highest score is {flat.max()}")
        count = min(self._width * (1 + len(self._settings.eos_token_id)), flat.size)
        places = np.sort(np.argpartition(flat, -count)[-count:])
        places = places[np.argsort(-flat[places], kind="stable")]
        return [divmod(int(place), totals.shape[1]) for place in places if flat[place] > -np.inf]

    def _per_length(self, total: Any, length: int) -> Any:
        return total / np.float32((length - self._start) ** float(self._settings.length_penalty))

    def _may_improve(self, length: int) -> bool:
        if len(self._finished) < self._width:
            return True
        if self._settings.early_stopping is True:
            return False
        is_exact = self._settings.early_stopping == "never" and self._settings.length_penalty > 0
        return bool(self._per_length(self._totals.max(), self._end if is_exact else length) > self._finished[-1].score)
