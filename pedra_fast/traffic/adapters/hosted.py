"""What the adapters of hosted models share: keys, errors and downloads."""

import os
import re
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import Any
from urllib.request import urlopen

from ...errors import PedraError, UsageError, first_line
from ..records.experiment import Model
from .interfaces import (
    DOWNLOAD_FAILED,
    JOB_FAILED,
    NO_MEDIA,
    NOT_FOUND,
    POLICY_BLOCK,
    RATE_LIMITED,
    REJECTED,
    SERVER_ERROR,
    TIMEOUT,
    UNREACHABLE,
    CallError,
    NoMediaError,
)

# Each provider has its own words for it.
_BLOCKED = re.compile(
    "moderation|content.?(policy|filter)|safety|sensitive|inspection|prohibited|blocklist|recitation"
    "|infringement|responsible ai",
    re.IGNORECASE,
)
_BAD_OPTION = re.compile("(invalid|unknown).?(value|parameter|name)", re.IGNORECASE)
_OUT_OF_TOKENS = re.compile("^length$|max_tokens$", re.IGNORECASE)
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


def nothing_came(reason: object, code: str = NO_MEDIA) -> CallError:
    """A block and the limit of tokens are final, and anything else may be tried again."""
    if _BLOCKED.search(told := str(reason)):
        return CallError(POLICY_BLOCK, told)
    if _OUT_OF_TOKENS.search(told):
        return CallError(code, "it ran out of tokens before it answered; allow more in `options`")
    return CallError(code, told) if code == JOB_FAILED else NoMediaError(code, told)


def of_status(status: int, message: str, headers: Any = None) -> Exception:
    if status == 429:
        wait = str((headers or {}).get("retry-after", ""))
        return NoMediaError(RATE_LIMITED, message, float(wait) if wait.isdecimal() else 0)
    if status in (408, 504):
        return CallError(TIMEOUT, message)
    if status >= 500:
        return NoMediaError(SERVER_ERROR, message)
    if _BLOCKED.search(message) and not _BAD_OPTION.search(message):
        return CallError(POLICY_BLOCK, message)
    if status in (401, 402, 403) or re.search("api.?key", message, re.IGNORECASE):
        return UsageError(f"the provider refuses the key ({message}); check it, and the account")
    return CallError(NOT_FOUND if status == 404 else REJECTED, message)


@contextmanager
def translating() -> Iterator[None]:
    """The SDKs share no classes of error, but they do share their names and attributes."""
    try:
        yield
    except (CallError, PedraError):
        raise
    except Exception as error:
        causes = filter(None, (error, error.__cause__, getattr(error, "reason", None)))
        names = " ".join(kind.__name__ for own in causes for kind in type(own).__mro__)
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if isinstance(status, int):
            headers = getattr(getattr(error, "response", error), "headers", None)
            told = f"{getattr(error, 'code', None) or ''} {error}"
            raise of_status(status, " ".join(told.split()), headers) from None
        if "Timeout" in names and "ConnectTimeout" not in names:
            raise CallError(TIMEOUT, first_line(error)) from None
        if re.search("Connect|Transport|Protocol|URLError|IncompleteRead", names):
            raise NoMediaError(UNREACHABLE, first_line(error)) from None
        if isinstance(error, TypeError | ValueError) and not re.search("JSON|^Error", names):
            cause = " ".join(str(error).split())
            raise UsageError(f"the SDK refuses the request ({cause}); check `options`") from None
        raise NoMediaError(SERVER_ERROR, f"an answer of an unknown form: {error!r}") from None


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
