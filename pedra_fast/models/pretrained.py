"""Reads a transformers checkpoint from a folder, with no pickle and none of its own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from ..errors import ModelError

_SAFELY = {"local_files_only": True, "trust_remote_code": False}


@contextmanager
def _quietly() -> Iterator[None]:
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


def load_model(family: Any, checkpoint: Path, purpose: str, attention: str | None = None) -> Any:
    with _quietly():
        model, report = family.from_pretrained(
            checkpoint,
            use_safetensors=True,
            dtype=torch.float32,
            attn_implementation=attention,
            output_loading_info=True,
            **_SAFELY,
        )
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"has no weights for {missing[0]}; choose a trained {purpose} checkpoint")
    return model


def load_processor(checkpoint: Path) -> Any:
    with _quietly():
        return transformers.AutoImageProcessor.from_pretrained(checkpoint, **_SAFELY)
