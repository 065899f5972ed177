"""The tokens around a transcript, for a speech model whose generation config names languages and tasks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lockstep._errors import BadInputError, UnsupportedError
from lockstep._generation.settings import Settings


def opening(config: Mapping[str, Any], settings: Settings, start: Any, logits_after: Callable[[], Any]) -> Any:
    """`start`, then the language, the task and that no timestamps are wanted. The language is detected unless given."""
    languages, tasks = config.get("lang_to_id", {}), config.get("task_to_id", {})
    tokens: list[Any] = [None]
    if settings.language is None and settings.task is None:
        forced = config.get("forced_decoder_ids") or []
        if [place for place, _ in forced] != list(range(1, len(forced) + 1)):
            raise UnsupportedError(f"the model's forced_decoder_ids, {forced}, do not follow its first token in a row")
        tokens = [token for _, token in forced] or tokens
    else:
        tokens.append(_token_of("task", settings.task or "transcribe", tasks))
    if settings.language is not None:
        codes = {name.strip("<|>"): token for name, token in languages.items()}
        tokens[0] = _token_of("language", settings.language.lower().strip("<|>"), codes)
    if (untimed := config.get("no_timestamps_token_id")) != tokens[-1]:
        tokens.append(untimed)
    if tokens[0] is None and languages:
        known = np.array(sorted(languages.values()))
        tokens[0] = known[logits_after()[:, known].argmax(1)]
    return np.column_stack([start, *(np.broadcast_to(token, len(start)) for token in tokens if token is not None)])


def transcripts(config: Mapping[str, Any], tokens: Any, stops: Sequence[int], pad: int) -> Any:
    """The new `tokens` without those that end them."""
    if (untimed := config.get("no_timestamps_token_id")) is not None:
        are_times = tokens > untimed
        if (are_times[:, 1:] & are_times[:, :-1]).any():
            raise UnsupportedError("the model has cut its transcript into timed segments, which generate cannot follow")
    has_ended = np.isin(tokens, stops).cumsum(1) > 0
    return np.where(has_ended, pad, tokens)[:, ~has_ended.all(0)]


def _token_of(setting: str, name: str, tokens: Mapping[str, int]) -> int:
    if name not in tokens:
        raise BadInputError(f"{setting} is {name!r}, but the model knows {', '.join(sorted(tokens)) or 'none'}")
    return tokens[name]
