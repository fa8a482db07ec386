"""What the adapters of hosted models share: keys, pictures and downloads."""

import os
import time
from base64 import b64decode, b64encode
from http.client import HTTPException
from typing import Any
from urllib.request import urlopen

from ...errors import UsageError, first_line
from ..records.experiment import Model
from .failures import nothing_came
from .interfaces import DOWNLOAD_FAILED, NO_MEDIA, CallError, NoMediaError

_LARGEST_DOWNLOAD = 1 << 30


def as_base64(content: bytes) -> str:
    return b64encode(content).decode()


def data_url(png: bytes) -> str:
    return f"data:image/png;base64,{as_base64(png)}"


def key_of(model: Model, usual: str) -> str:
    """Another server gets a key only if `key_env` names one, so that none goes astray."""
    name = model.key_env or (None if model.base_url else usual)
    if name and not os.environ.get(name, "").strip():
        raise UsageError(f"{model.label} needs a key; set the environment variable {name}")
    return os.environ[name].strip() if name else "none"


def download(url: str | None, model: Model) -> bytes:
    """What is there is paid for, so only the download is repeated. Its address needs no key."""
    if not url or not url.startswith(("https://", "http://")):
        raise NoMediaError(NO_MEDIA, "the answer has no address to download from")
    for attempt in range(model.retries + 1):
        time.sleep(attempt * model.pause)
        try:
            with urlopen(url, timeout=model.timeout) as response:
                content: bytes = response.read(_LARGEST_DOWNLOAD)
                if not response.length:  # the rest of what it announced
                    return content
            cause = "it is cut short, or over 1 GiB"
        except (OSError, HTTPException) as error:
            cause = first_line(error)
    raise CallError(DOWNLOAD_FAILED, cause)


def picture_in(response: Any, model: Model) -> bytes:
    """Of an answer in the form of OpenAI's images API, which Ark's has too."""
    if not (first := next(iter(response.data or ()), None)) or not (first.b64_json or first.url):
        raise nothing_came(
            getattr(first, "error", None) or getattr(response, "error", "no picture")
        )
    return b64decode(first.b64_json) if first.b64_json else download(first.url, model)
