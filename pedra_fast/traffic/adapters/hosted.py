"""What the adapters of hosted models share: API keys, downloads and error classification.

An error is the model's failure, a policy block, or a fault of the account or the experiment, which
does not count against the model. Providers share no error codes, so messages are matched.
"""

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
    ACCOUNT_REFUSED,
    BAD_REQUEST,
    DOWNLOAD_FAILED,
    NO_MEDIA,
    NOT_FOUND,
    POLICY_BLOCK,
    RATE_LIMITED,
    REJECTED,
    SERVER_ERROR,
    TIMEOUT,
    UNREACHABLE,
    CallError,
    JobError,
    NoMediaError,
)

_MAX_DOWNLOAD_BYTES = 1 << 30


def as_base64(content: bytes) -> str:
    return b64encode(content).decode()


def data_url(png: bytes) -> str:
    return f"data:image/png;base64,{as_base64(png)}"


def api_key(model: Model, default_variable: str) -> str:
    """A custom `base_url` gets a key only if `key_env` names one, so that no key leaks to it."""
    name = model.key_env or (None if model.base_url else default_variable)
    if name and not os.environ.get(name, "").strip():
        raise UsageError(f"{model.label} needs a key; set the environment variable {name}")
    return os.environ[name].strip() if name else "none"


def download(url: str | None, model: Model) -> bytes:
    """Retries only the download, since the media is paid for. The URL needs no key."""
    if not url or not url.startswith(("https://", "http://")):
        raise NoMediaError(NO_MEDIA, "the answer has no address to download from")
    for attempt in range(model.retries + 1):
        time.sleep(attempt * model.pause)
        try:
            with urlopen(url, timeout=model.timeout) as response:
                content: bytes = response.read(_MAX_DOWNLOAD_BYTES)
                if not response.length:  # the rest of what it announced
                    return content
            cause = "it is cut short, or over 1 GiB"
        except (OSError, HTTPException) as error:
            cause = first_line(error)
    raise CallError(DOWNLOAD_FAILED, cause)


def response_image(response: Any, model: Model) -> bytes:
    """The image in a response of OpenAI's images API, or of Ark's, which has the same form."""
    if not (first := next(iter(response.data or ()), None)) or not (first.b64_json or first.url):
        raise empty_response_error(
            getattr(first, "error", None) or getattr(response, "error", "no image")
        )
    return b64decode(first.b64_json) if first.b64_json else download(first.url, model)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_ACCOUNT_CLOSED = _any_of(
    "arrear|overdue|credit.balance|insufficient.?(quota|balance|credit|funds)|spend(ing)?.limit",
    "billing.(hard.limit|not.active|error|disabled)|suspended|deactivated|pup_limited",
    r"(account|organi[sz]ation|project|billing)\b[^.]{0,40}(disabled|banned|terminated|frozen)",
)
# Too loose to come first: Gemini's plain rate limit speaks of billing, and a block may name the
# account.
_ACCOUNT = _any_of(
    "account|billing|payment|balance|credits|quota|subscription|usage.limit|unpurchased|api.?key",
    "permission.?denied|access.?denied|unauthenticated|failed.precondition",
)
_BLOCKED = _any_of(
    "moderation|content.?(policy|filter)|safety|sensitive|inspection|prohibited|blocklist",
    "recitation|infringement|responsible ai|usage.(guideline|polic)|policy.?violation|cyber.policy",
    r"inappropriate|risk.?detection|support codes?:|model.armor|jailbreak|\bspii\b",
)
# It may name an option such as `moderation`, so it comes before the blocks.
_BAD_OPTION = _any_of("(invalid|unknown|unsupported|missing).?(value|parameter|name)")
_BAD_REQUEST = _any_of(
    "invalid.?(argument|size|duration|resolution)|unsupported|not.supported|out.of.range",
    "unimplemented|must be (one of|between)",
)
_RATE_LIMIT = _any_of("rate.?limit|throttl|resource.exhausted|too many requests")
_OUT_OF_TOKENS = _any_of("^length$|max_tokens$|context_window_exceeded$")


def _classify_message(message: str) -> str | None:
    """The error code of the first pattern that matches. The order matters."""
    rules = (
        (_ACCOUNT_CLOSED, ACCOUNT_REFUSED),
        (_BAD_OPTION, BAD_REQUEST),
        (_BLOCKED, POLICY_BLOCK),
        (_RATE_LIMIT, RATE_LIMITED),
        (_ACCOUNT, ACCOUNT_REFUSED),
        (_BAD_REQUEST, BAD_REQUEST),
    )
    return next((code for pattern, code in rules if pattern.search(message)), None)


def require_not_blocked(finish_reason: object) -> None:
    """A block may come with the beginning of an answer."""
    if (code := _classify_message(message := str(finish_reason))) in (
        POLICY_BLOCK,
        ACCOUNT_REFUSED,
    ):
        raise CallError(str(code), message)


def empty_response_error(reason: object) -> CallError:
    """The error for a response without content. An unknown reason may be retried."""
    if _OUT_OF_TOKENS.search(message := str(reason)):
        return CallError(
            NO_MEDIA, "it ran out of tokens before it answered; allow more in `options`"
        )
    if (code := _classify_message(message)) in (None, RATE_LIMITED):
        return NoMediaError(code or NO_MEDIA, message)
    return CallError(str(code), message)


def job_failure(reason: object) -> JobError:
    return JobError(_classify_message(str(reason)), str(reason))


def error_from_status(status: int, message: str, headers: Any = None) -> Exception:
    if _ACCOUNT_CLOSED.search(message) or status == 402:
        return CallError(ACCOUNT_REFUSED, message)
    if status in (408, 504):
        return CallError(TIMEOUT, message)
    if status >= 500:
        return NoMediaError(SERVER_ERROR, message)
    if (code := _classify_message(message)) == RATE_LIMITED or status == 429:
        wait = str((headers or {}).get("retry-after", ""))
        return NoMediaError(RATE_LIMITED, message, float(wait) if wait.isdecimal() else 0)
    if code != POLICY_BLOCK and (status in (401, 403) or re.search("(?i)api.?key", message)):
        return UsageError(f"the provider refuses the key ({message}); check it, and the account")
    return CallError(NOT_FOUND if status == 404 else code or REJECTED, message)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Turns SDKs' exceptions into ours, by class name and attributes, since they share no
    classes."""
    try:
        yield
    except (CallError, PedraError):
        raise
    except Exception as error:
        causes = filter(None, (error, error.__cause__, getattr(error, "reason", None)))
        names = " ".join(kind.__name__ for failure in causes for kind in type(failure).__mro__)
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if isinstance(status, int):
            headers = getattr(getattr(error, "response", error), "headers", None)
            message = f"{getattr(error, 'code', None) or ''} {error}"
            raise error_from_status(status, " ".join(message.split()), headers) from None
        if "Timeout" in names and "ConnectTimeout" not in names:
            raise CallError(TIMEOUT, first_line(error)) from None
        if re.search("Connect|Transport|Protocol|URLError|IncompleteRead", names):
            raise NoMediaError(UNREACHABLE, first_line(error)) from None
        if isinstance(error, TypeError | ValueError) and not re.search("JSON|^Error", names):
            cause = " ".join(str(error).split())
            raise UsageError(f"the SDK refuses the request ({cause}); check `options`") from None
        raise NoMediaError(SERVER_ERROR, f"an answer of an unknown form: {error!r}") from None
