"""Loads a transformers checkpoint from a folder. No pickle is read, and no remote code is run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from ..errors import ModelError
from .hub import read_config

_SAFE_OPTIONS = {"local_files_only": True, "trust_remote_code": False}


@contextmanager
def _silenced() -> Iterator[None]:
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _offline_config(checkpoint: Path) -> dict[str, Any]:
    """transformers asks the hub whether a timm backbone with options is a model there, even for
    local files. It is given the config that it would make if the hub had no such model."""
    config = read_config(checkpoint)
    name, options = config.get("backbone"), config.get("backbone_kwargs")
    is_timm = config.get("use_timm_backbone") and isinstance(name, str) and "/" not in name
    if not (is_timm and options) or config.get("backbone_config"):
        return {}
    config["backbone_config"] = {"model_type": "timm_backbone", "backbone": name, **options}
    return {"config": transformers.AutoConfig.for_model(**config)}


def load_model(
    model_class: Any, checkpoint: Path, purpose: str, attention: str | None = None
) -> Any:
    with _silenced():
        model, report = model_class.from_pretrained(
            checkpoint,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation=attention,
            output_loading_info=True,
            **_offline_config(checkpoint),
            **_SAFE_OPTIONS,
        )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"has no weights for {missing[0]}; choose a trained {purpose} checkpoint")
    return model


def load_processor(checkpoint: Path) -> Any:
    with _silenced():
        options = _offline_config(checkpoint) | _SAFE_OPTIONS
        return transformers.AutoImageProcessor.from_pretrained(checkpoint, **options)
