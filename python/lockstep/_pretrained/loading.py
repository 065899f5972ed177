"""Loads a model from its folder or from the Hub, with the library that saved it."""

from __future__ import annotations

import importlib
import json
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

from lockstep._errors import BadInputError
from lockstep._pretrained import HUB, is_saved
from lockstep._program import AnyPath
from lockstep._sides.side import describe_error
from lockstep._sides.streams import borrowed_streams

DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
CONFIG = "config.json"
ADAPTER = "adapter_config.json"


def load_saved(models: Sequence[Any], dtype: str | None, trust_remote_code: bool) -> list[Any]:
    """Each folder or name becomes a model in eval mode, in the dtype that it was saved in unless one is given."""
    if dtype not in (None, *DTYPES):
        raise BadInputError(f"dtype is {dtype!r}, but it takes one of {list(DTYPES)}")
    with borrowed_streams():
        return [_load(model, dtype, trust_remote_code) if is_saved(model) else model for model in models]


def _load(source: AnyPath, dtype: str | None, trust_remote_code: bool) -> Any:
    is_remote = isinstance(source, str) and source.startswith(HUB)
    name, _, revision = str(source).removeprefix(HUB).partition("@") if is_remote else (os.fspath(source), "", "")
    try:
        config = _read_config(source, _download_config(name, revision) if is_remote else Path(name, CONFIG))
        library = "transformers" if "model_type" in config else "timm"
        torch, _ = _require(source, "torch", library)
        wanted = dtype and getattr(torch, DTYPES[dtype])
        # A model may fetch parts of itself, such as a backbone.
        with nullcontext() if is_remote else mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", True):
            if library == "timm":
                place = f"hf-hub:{str(source).removeprefix(HUB)}" if is_remote else f"local-dir:{name}"
                return _load_timm(place, wanted)
            return _load_transformers(name, revision or None, config, wanted, trust_remote_code)
    except (BadInputError, MemoryError):
        raise
    except Exception as error:  # The libraries refuse in many ways.
        raise BadInputError(f"cannot load {source}: {describe_error(error)}") from error


def _require(source: AnyPath, *packages: str) -> list[Any]:
    try:
        return [importlib.import_module(package) for package in packages]
    except ImportError as error:
        raise BadInputError(
            f"{source} needs {' and '.join(packages)}, but {sys.executable} says: {error}\n"
            f"  Try `pip install {' '.join(packages)}`. LOCKSTEP_PYTHON names another Python for the command."
        ) from error


def _download_config(name: str, revision: str) -> Path:
    (hub,) = _require(HUB + name, "huggingface_hub")
    return Path(hub.hf_hub_download(name, CONFIG, revision=revision or None))


def _read_config(source: AnyPath, path: Path) -> dict[str, Any]:
    if not path.is_file() and path.with_name(ADAPTER).is_file():
        raise BadInputError(f"{source} holds only an adapter\n  Save the model after peft's `merge_and_unload()`.")
    if not path.is_file():
        raise BadInputError(f"{source} is a folder without a {CONFIG}, so it is no model of transformers or timm")
    config = json.loads(path.read_bytes())
    if not isinstance(config, dict) or not {"model_type", "architecture"} & config.keys():
        raise BadInputError(
            f"the {CONFIG} of {source} has neither the model_type of transformers nor the architecture of timm"
        )
    return config


def _load_timm(name: str, dtype: Any) -> Any:
    import timm

    return timm.create_model(name, pretrained=True).to(dtype=dtype).eval()


def _load_transformers(name: str, revision: str | None, config: dict[str, Any], dtype: Any, is_trusted: bool) -> Any:
    from transformers.utils import cached_file

    from lockstep._pretrained.missing import needed_among

    # Without peft the library leaves an adapter out in silence.
    if cached_file(name, ADAPTER, revision=revision, _raise_exceptions_for_missing_entries=False):
        _require(f"the adapter in {name}", "peft")
    loader = _loader_of(name, config, is_trusted)
    options = {"revision": revision, "dtype": dtype or "auto", "trust_remote_code": is_trusted}
    model, found = loader.from_pretrained(name, output_loading_info=True, **options)
    if found["missing_keys"] and all(key.startswith("pooler.") for key in found["missing_keys"]):
        model, found = loader.from_pretrained(name, output_loading_info=True, add_pooling_layer=False, **options)
    if missing := needed_among(model.eval(), found["missing_keys"]):
        raise BadInputError(
            f"{name} lacks {len(missing)} of the weights of a {type(model).__name__}, such as {missing[0]}\n"
            "  transformers would fill them with random numbers."
        )
    return model


def _loader_of(name: str, config: dict[str, Any], is_trusted: bool) -> Any:
    """The class that the model was saved from, or the automatic one that leads to it."""
    import transformers

    saved = (config.get("architectures") or ["AutoModel"])[0]
    own_code = {auto: place for auto, place in config.get("auto_map", {}).items() if auto.startswith("AutoModel")}
    if own_code and is_trusted:
        auto = next((auto for auto, place in own_code.items() if place.endswith(f".{saved}")), next(iter(own_code)))
        return getattr(transformers, auto)
    if config["model_type"] in transformers.CONFIG_MAPPING and hasattr(transformers, saved):
        return getattr(transformers, saved)
    if own_code:
        raise BadInputError(
            f"{name} needs code of its own ({', '.join(sorted(set(own_code.values())))}), which runs only on request\n"
            "  Read it, and then add --trust-remote-code."
        )
    raise BadInputError(
        f"{name} is a {saved} of the type {config['model_type']}, which transformers {transformers.__version__} lacks\n"
        "  Try `pip install --upgrade transformers`."
    )
