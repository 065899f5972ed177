"""Example inputs from a model's configuration. Where that allows several, the model takes its pick."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from lockstep._errors import BadInputError
from lockstep._example import Example
from lockstep._sides.side import describe_error

BATCH = 2
TOKENS = 7
PADDING = 3
"""Of the last row."""
IMAGE_SIDE = 224
SAMPLES = 8000
FRAMES = 100


@dataclass(frozen=True)
class Inputs:
    """Arguments by name, and the names of the dynamic axes of the tensors among them, by path."""

    values: dict[str, Any] = field(default_factory=dict)
    axes: dict[str, dict[int, str]] = field(default_factory=dict)

    def __or__(self, other: Inputs) -> Inputs:
        return Inputs(self.values | other.values, self.axes | other.axes)

    def example(self) -> Example:
        return Example(None, self.values, self.axes)


def takes(model: Any, argument: str) -> bool:
    return argument in inspect.signature(model.forward).parameters


def token_ids(config: Any, *shape: int) -> Any:
    """Special tokens lie at either end of a vocabulary."""
    margin = config.vocab_size // 16
    return torch.randint(margin, config.vocab_size - margin, shape)


def padding_mask(length: int, *, on_left: bool = False) -> Any:
    mask = torch.ones(BATCH, length, dtype=torch.long)
    mask[-1, -PADDING:] = 0
    return mask.flip(1) if on_left else mask


def first_taken(model: Any, candidates: Iterator[Inputs], call: Callable[[Inputs], object]) -> Inputs:
    refusals = []
    try:
        for inputs in candidates:
            try:
                call(inputs)
            except Exception as error:  # A model refuses in many ways.
                refusals.append(f"  {', '.join(inputs.example().specs())}: {describe_error(error)}")
            else:
                return inputs
    except AttributeError as error:  # The configuration lacks a size.
        refusals.append(f"  {describe_error(error)}")
    summary = f"the inputs of {type(model).__name__} do not follow from its configuration"
    advice = "  Describe them by name, as in --input 'input_ids=i64[batch=2,sequence=8]:0..100'."
    raise BadInputError("\n".join([summary, *refusals[:1], advice]))


def candidates_for(model: Any, length: str = "sequence") -> Iterator[Inputs]:
    """With every kind of input that the model names, and then with the main one alone."""
    named = [name for name in _KINDS if takes(model, name)]
    choices = [named, [model.main_input_name]] if len(named) > 1 and model.main_input_name in named else [named]
    for names in choices if named else []:
        for parts in itertools.product(*(_KINDS[name](model, name, length) for name in names)):
            inputs = parts[0]
            for name, part in zip(names[1:], parts[1:], strict=True):
                # An image and a text need not come in pairs.
                own = f"{name}_batch"
                inputs |= Inputs(part.values, {path: {**axes, 0: own} for path, axes in part.axes.items()})
            yield inputs


def image(shape: tuple[int, ...], dtype: Any, *, is_fixed: bool) -> Inputs:
    sides = {} if is_fixed else {len(shape) - 1: "height", len(shape): "width"}
    return Inputs({"pixel_values": torch.randn(BATCH, *shape).to(dtype)}, {"pixel_values": {0: "batch", **sides}})


def _part_of(model: Any, *names: str) -> Any:
    """The configuration of one tower, where the model has several."""
    return next((part for name in names if (part := getattr(model.config, name, None))), model.config)


def _text(model: Any, name: str, length: str) -> Iterator[Inputs]:
    config = _part_of(model, "text_config", "encoder")
    values = {name: token_ids(config, BATCH, TOKENS)}
    if isinstance(end := getattr(config, "eos_token_id", None), int) and end < config.vocab_size:
        values[name][:, -PADDING - 1] = end  # Some heads read their answer there.
    if takes(model, "attention_mask"):
        values["attention_mask"] = padding_mask(TOKENS)
    if takes(model, "token_type_ids") and getattr(model.config, "type_vocab_size", 0) > 1:
        values["token_type_ids"] = torch.arange(TOKENS).ge(TOKENS // 2).long().repeat(BATCH, 1)
    yield Inputs(values, {path: {0: "batch", 1: length} for path in values})


def _images(model: Any, name: str, length: str) -> Iterator[Inputs]:
    config = _part_of(model, "vision_config", "encoder")
    size = getattr(config, "image_size", None)
    sides = tuple(size) if isinstance(size, (list, tuple)) else (size or IMAGE_SIDE,) * 2
    shape = (getattr(config, "num_channels", 3), *sides)
    yield image(shape, model.dtype, is_fixed=size is not None)
    if frames := getattr(config, "num_frames", None):
        yield image((frames, *shape), model.dtype, is_fixed=True)


def _sounds(model: Any, name: str, length: str) -> Iterator[Inputs]:
    config = _part_of(model, "audio_config", "encoder")

    def fixed(*shape: int) -> Inputs:
        return Inputs({name: torch.randn(BATCH, *shape).to(model.dtype)}, {name: {0: "batch"}})

    def of_any_length(axis: str, count: int, *features: int) -> Inputs:
        values = fixed(count, *features).values
        # A norm over time sees the padding all the same, so such models are used without a mask.
        if takes(model, "attention_mask") and getattr(config, "feat_extract_norm", None) != "group":
            values["attention_mask"] = padding_mask(count)
        return Inputs(values, {path: {0: "batch", 1: axis} for path in values})

    widths = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")
    bins = next((getattr(config, width) for width in widths if hasattr(config, width)), None)
    if bins is None:
        yield of_any_length("samples", SAMPLES)
        return
    if positions := getattr(config, "max_source_positions", None):
        yield fixed(bins, 2 * positions)
    if frames := getattr(config, "max_length", None):
        yield fixed(frames, bins)
    yield of_any_length("frames", FRAMES, bins)


_KINDS = {"input_ids": _text, "pixel_values": _images, "input_values": _sounds, "input_features": _sounds}
