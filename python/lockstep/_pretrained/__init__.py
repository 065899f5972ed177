"""Models of `transformers` and `timm`, whose configuration says how they are called."""

from __future__ import annotations

import os
import sys

HUB = "hf:"


def is_saved(model: object) -> bool:
    """A folder, or a name on the Hugging Face Hub."""
    return (isinstance(model, str) and model.startswith(HUB)) or (
        isinstance(model, (str, os.PathLike)) and os.path.isdir(model)
    )


def is_transformers(model: object) -> bool:
    modeling = sys.modules.get("transformers.modeling_utils")
    return modeling is not None and isinstance(model, modeling.PreTrainedModel)


def is_pretrained(model: object) -> bool:
    return is_transformers(model) or ("timm" in sys.modules and hasattr(model, "pretrained_cfg"))
