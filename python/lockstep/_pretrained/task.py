"""What is converted of a model, and on which calls it is verified."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from lockstep._errors import BadInputError, UnsupportedError
from lockstep._example import Dynamic, Example
from lockstep._generation.settings import warnings_about
from lockstep._pretrained import is_transformers
from lockstep._pretrained.inputs import BATCH, Inputs, candidates_for, first_taken, image, takes, token_ids
from lockstep._pretrained.modules import ImageModel
from lockstep._sides.side import describe_error
from lockstep._sides.streams import borrowed_streams
from lockstep._torch.side import own_tensors
from lockstep._torch.twin import Original, Twin

TARGET_TOKENS = 5


class Calls:
    """Examples with names of their own, which the program takes as it does those of a data set."""

    def __init__(self, calls: Iterable[tuple[str, dict[str, Any]]] = (), axes: Dynamic | None = None) -> None:
        self.examples = [(name, Example(None, values, axes or {})) for name, values in calls]
        self.length = len(self.examples)
        self.rewind()

    def messages(self) -> list[dict[str, Any]]:
        return [{"name": name, "tensors": example.named_tensors()} for name, example in self.examples]

    def next(self) -> dict[str, Any]:
        return next(self._rest, {})

    def rewind(self) -> dict[str, Any]:
        self._rest = iter(self.messages())
        return {}


@dataclass
class Task:
    module: Any
    example: Example
    calls: Calls = field(default_factory=Calls)
    warnings: list[str] = field(default_factory=list)
    settings: dict[str, Any] | None = None
    """For a model that generates, as are the whole `generations` for the method `generation` of its module."""
    generations: Calls = field(default_factory=Calls)


def task_of(model: Any, seed: int) -> Task:
    """It takes a few calls to find out, which are made on a copy."""
    with own_tensors(), borrowed_streams(seed):
        twin = Twin(Original({"": model}))
        with twin.installed(), torch.no_grad():
            task = _transformers_task(model) if is_transformers(model) else _timm_task(model)
    if task.module is not model:
        task.module.adopt(model)  # It was made around the copy.
    return task


def _timm_task(model: Any) -> Task:
    config, weight = model.pretrained_cfg, next(model.parameters())
    pixels = image(tuple(config["input_size"]), weight.dtype, is_fixed=config.get("fixed_input_size", False))
    return _single_call(model, ImageModel(model), [pixels])


def _transformers_task(model: Any) -> Task:
    from lockstep._pretrained.decoders import uses_common_loop

    if model.can_generate() and uses_common_loop(model):
        return _generation(model)
    task = _single_call(model, model, (inputs | _further_arguments(model) for inputs in candidates_for(model)))
    if model.can_generate():
        task.warnings.append(f"{type(model).__name__} generates in a way of its own, so only one call is converted.")
    return task


def _further_arguments(model: Any) -> Inputs:
    further = Inputs({"use_cache": False} if takes(model, "use_cache") else {})
    if takes(model, "decoder_input_ids") and model.base_model is model:
        ids = token_ids(model.config.get_text_config(decoder=True), BATCH, TARGET_TOKENS)
        return Inputs({"decoder_input_ids": ids}, {"decoder_input_ids": {0: "batch", 1: "target"}}) | further
    return further


def _single_call(model: Any, module: Any, candidates: Iterable[Inputs]) -> Task:
    device = next(model.parameters()).device

    def on_device() -> Iterator[Inputs]:
        for inputs in candidates:
            yield inputs | Inputs({name: inputs.values[name].to(device) for name in inputs.axes})

    inputs = first_taken(model, on_device(), lambda inputs: module(**inputs.values))
    return Task(module, inputs.example(), Calls([("from the configuration", inputs.values)]))


def _generation(model: Any) -> Task:
    from lockstep._pretrained.decoders import Decoder, settings_of

    decoder, settings, name = Decoder(model), settings_of(model), type(model).__name__
    try:
        example, calls = decoder.example(), Calls(decoder.calls())
        settings |= {"prepends_start": decoder.prepends_start(), "recurs": decoder.cache.recurs}
    except Exception as error:  # A model refuses in many ways.
        raise BadInputError(f"{name} does not take the steps of a generation: {describe_error(error)}") from error
    if decoder.clamps_prompts_alone():
        raise UnsupportedError(f"{name} applies its time_step_limit to a prompt alone, which a file of steps cannot do")
    warnings = warnings_about(settings["config"])
    if not decoder.cache:
        warnings.append(f"{name} has no cache of a known kind, so each step reads all tokens again.")
    if unused := _left_out(model, ("pixel_values", "input_features", "input_values"), example):
        warnings.append(f"{name} is converted for text alone, without {' or '.join(unused)}.")
    return Task(
        decoder.step, example.example(), calls, warnings, settings, Calls(decoder.generations(), decoder.prompt_axes())
    )


def _left_out(model: Any, names: Sequence[str], example: Inputs) -> list[str]:
    return [name for name in names if takes(model, name) and name not in example.values]
