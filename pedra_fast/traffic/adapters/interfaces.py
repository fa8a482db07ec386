"""The interfaces of reasoners, editors and generators: their request, methods and errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

# Raise it when an adapter sends something else for the same request.
VERSION = "1"


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    stage: str
    prompt: str
    images: Mapping[str, bytes]  # PNG files by name, in order
    mask: bytes | None = None  # a PNG that is transparent where an editor may paint
    seconds: float | None = None
    size: tuple[int, int] | None = None
    seed: int = 1
    data: Mapping[str, Any] = field(
        default_factory=dict
    )  # the request as records, for local models

    @property
    def image(self) -> bytes:
        return next(iter(self.images.values()))


class CallError(Exception):
    """The call returned no media. The code says whether that counts against the model."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(message)
        self.code = code


class NoMediaError(CallError):
    """A transient failure, which may be retried. `wait` is the provider's Retry-After, in
    seconds."""

    def __init__(self, code: str, message: str = "", wait: float = 0) -> None:
        super().__init__(code, message)
        self.wait = wait


class JobError(CallError):
    """A job has ended without a video, so there is nothing left to poll."""

    def __init__(self, code: str | None, message: str) -> None:
        super().__init__(code or JOB_FAILED, message)


class Reasoner(Protocol):
    def answer(self, request: ModelRequest) -> str: ...


class Editor(Protocol):
    def edit(self, request: ModelRequest) -> bytes: ...


class Generator(Protocol):
    takes_seed: bool

    def submit(self, request: ModelRequest) -> str | bytes:
        """Returns a job's id, or the video itself."""

    def fetch(self, job: str) -> bytes | None:
        """The video, or None while the job runs. A failed job raises JobError."""


TIMEOUT, POLICY_BLOCK, REJECTED, JOB_FAILED = "timeout", "policy_block", "rejected", "job_failed"
RATE_LIMITED, UNREACHABLE, SERVER_ERROR = "rate_limited", "unreachable", "server_error"
NO_MEDIA, NOT_FOUND, DOWNLOAD_FAILED = "no_media", "not_found", "download_failed"
ACCOUNT_REFUSED, BAD_REQUEST = "account_refused", "bad_request"
