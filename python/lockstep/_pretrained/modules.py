"""Modules around a model, which take and give nothing but named tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from unittest import mock

import torch
from torch.nn.functional import pad
from torch.utils._pytree import tree_map

from lockstep._pretrained.inputs import takes

if TYPE_CHECKING:
    from lockstep._pretrained.cache import CacheForm


class Adapter(torch.nn.Module):
    """It holds the model's own parts, so weights and layers keep their paths."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.adopt(model)

    def adopt(self, model: Any) -> None:
        shared = ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set", "training")
        self.__dict__.update({key: vars(model)[key] for key in shared}, _model=model, __name__=type(model).__name__)


class ImageModel(Adapter):
    def forward(self, pixel_values: Any) -> dict[str, Any]:
        return {"logits" if getattr(self._model, "num_classes", 0) else "features": self._model(pixel_values)}


def _undo_for_padding(layers: dict[str, Any], past: dict[str, Any], is_padding: Any) -> None:
    """In the library, padding before a prompt leaves the states zero, but a single token is never taken for padding."""

    def chosen(new: Any, old: Any) -> Any:
        return torch.where(is_padding.view(-1, *[1] * (new.dim() - 1)), old, new)

    for index, layer in layers.items():
        for name in layer.keys() - {"key", "value"}:
            layer[name] = tree_map(chosen, layer[name], past[index][name])


class DecoderStep(Adapter):
    """One call of a generation, on its new tokens. What it gives as `present` is the next call's `past`.

    That holds the tokens and the mask so far, and what each layer keeps in the `cache`. Where that is false, each call
    reads all tokens again. Where it recurs, a call takes one token.
    """

    def __init__(self, model: Any, cache: CacheForm) -> None:
        super().__init__(model)
        self._cache = cache
        self._tokens = "decoder_input_ids" if model.config.is_encoder_decoder else "input_ids"

    def forward(
        self,
        *,
        input_ids: Any = None,
        pixel_values: Any = None,
        input_values: Any = None,
        input_features: Any = None,
        attention_mask: Any = None,
        decoder_input_ids: Any = None,
        logits_to_keep: Any,
        past: dict[str, Any],
    ) -> dict[str, Any]:
        """Export cannot give dynamic sizes to what a `**` collects."""
        inputs = {name: value for name, value in locals().items() if isinstance(value, torch.Tensor)}
        return self._step(inputs.pop("logits_to_keep"), past, inputs)

    def _step(self, kept: Any, past: dict[str, Any], inputs: dict[str, Any]) -> dict[str, Any]:
        tokens, seen = inputs[self._tokens], past[self._tokens].shape[1]
        for size in (*tokens.shape, kept.shape[0]):
            torch._check(size > 0, lambda: "a step needs tokens, and keeps the logits of at least one")
        for name in inputs.keys() & past.keys():
            # Otherwise export learns this late, and by then has guards that exclude an empty past.
            torch._check(inputs[name].shape[1] == tokens.shape[1], lambda: "the mask is not as long as the tokens")
        present = {name: torch.cat([past[name], inputs[name]], dim=1) for name in inputs if name in past}
        if not torch.compiler.is_exporting() and "attention_mask" in present:
            self._check_padding(present["attention_mask"], tokens.shape[1])
        if self._cache:
            logits, layers = self._with_cache(kept, past, inputs, present.get("attention_mask"))
            return {"logits": logits, "present": present | layers}
        positions = torch.arange(seen, seen + tokens.shape[1], device=tokens.device)
        arguments = inputs | present | self._positions(present.get("attention_mask"), 0)
        return {"logits": self._logits(positions[kept], **arguments, use_cache=False), "present": present}

    def _check_padding(self, mask: Any, new: int) -> None:
        """Keeps generated trials from masks that no generation has, and on which the library's own ways differ."""
        if not self._cache and not mask.any(1).all():
            raise ValueError("a row is all padding, which models treat in ways that depend on its length")
        if self._cache.has_states and not self._cache.recurs and new == 1 and not mask[:, -1].all():
            raise ValueError("a single token is padding, which the library does not expect")

    def _with_cache(self, kept: Any, past: dict[str, Any], inputs: dict[str, Any], mask: Any) -> tuple[Any, Any]:
        form, arguments = self._cache, dict(inputs)
        if mask is not None:
            arguments |= self._positions(inputs["attention_mask"], past["attention_mask"].sum(1, keepdim=True))
            # The library asks whether the mask is longer than a sliding layer's keys. Export keeps only one answer.
            arguments["attention_mask"] = pad(mask, (0, 1)) if any(form.windows.values()) else mask
        if not form.windows:
            arguments.pop("attention_mask", None)
        cache = form.filled(self._model.config, past, past[self._tokens].shape[1])
        logits = self._logits(kept, **arguments, **{form.argument: cache}, use_cache=True)
        layers = form.contents_of(cache)
        if form.recurs and mask is not None:
            _undo_for_padding(layers, past, inputs["attention_mask"][:, 0] == 0)
        return logits, layers

    def _positions(self, mask: Any, start: Any) -> dict[str, Any]:
        """Padding takes up none."""
        if mask is None or not takes(self._model, "position_ids"):
            return {}
        return {"position_ids": (start + mask.cumsum(1) - 1).masked_fill(mask == 0, 0)}

    def _logits(self, kept: Any, **arguments: Any) -> Any:
        if takes(self._model, "logits_to_keep"):
            return self._model(**arguments, logits_to_keep=kept, return_dict=True).logits.float()
        return self._model(**arguments, return_dict=True).logits[:, kept].float()

    def generation(self, continuation: Any, **prompt: Any) -> dict[str, Any]:
        """The logits of the library's own loop, with its own cache, where it is made to choose `continuation`."""
        from transformers import GenerationConfig, GenerationMixin

        model, start = self._model, prompt[self._tokens].shape[1]
        # The last choice is never fed.
        choices = pad(continuation, (0, 1))

        def choose(tokens: Any, scores: Any) -> Any:
            return torch.zeros_like(scores).scatter(1, choices[:, tokens.shape[1] - start, None], 1.0)

        config = GenerationConfig(
            max_new_tokens=choices.shape[1],
            decoder_start_token_id=int(prompt[self._tokens][0, 0]),
            use_cache=model.generation_config.use_cache is not False,
            return_dict_in_generate=True,
            output_logits=True,
        )
        with mock.patch.object(model, "generation_config", config):
            result = GenerationMixin.generate(model, generation_config=config, logits_processor=[choose], **prompt)
        return {f"step {step}" if step else "prompt": logits[:, None] for step, logits in enumerate(result.logits)}
