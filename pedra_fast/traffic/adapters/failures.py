"""Classifies a provider's errors: the model's failure, a policy block, or the account's and the
experiment's trouble, which counts against nobody. Providers share no codes, so it reads words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...errors import PedraError, UsageError, first_line
from .interfaces import (
    ACCOUNT_REFUSED,
    BAD_REQUEST,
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


def _code_in(message: str) -> str | None:
    """The first that its words fit. The order matters."""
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
    if (code := _code_in(told := str(finish_reason))) in (POLICY_BLOCK, ACCOUNT_REFUSED):
        raise CallError(str(code), told)


def nothing_came(reason: object) -> CallError:
    """A reason that is not known may be tried again."""
    if _OUT_OF_TOKENS.search(told := str(reason)):
        return CallError(
            NO_MEDIA, "it ran out of tokens before it answered; allow more in `options`"
        )
    if (code := _code_in(told)) in (None, RATE_LIMITED):
        return NoMediaError(code or NO_MEDIA, told)
    return CallError(str(code), told)


def job_failure(reason: object) -> JobError:
    return JobError(_code_in(str(reason)), str(reason))


def of_status(status: int, message: str, headers: Any = None) -> Exception:
    if _ACCOUNT_CLOSED.search(message) or status == 402:
        return CallError(ACCOUNT_REFUSED, message)
    if status in (408, 504):
        return CallError(TIMEOUT, message)
    if status >= 500:
        return NoMediaError(SERVER_ERROR, message)
    if (code := _code_in(message)) == RATE_LIMITED or status == 429:
        wait = str((headers or {}).get("retry-after", ""))
        return NoMediaError(RATE_LIMITED, message, float(wait) if wait.isdecimal() else 0)
    if code != POLICY_BLOCK and (status in (401, 403) or re.search("(?i)api.?key", message)):
        return UsageError(f"the provider refuses the key ({message}); check it, and the account")
    return CallError(NOT_FOUND if status == 404 else code or REJECTED, message)


@contextmanager
def translating() -> Iterator[None]:
    """The SDKs share no classes of error, but they do share their names and attributes."""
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
