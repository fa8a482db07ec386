"""Model calls: a cache keyed by the request's digest, so that none is paid for twice, and the retry
policy of appendix D, under which only a call that returned no media is repeated."""

import hashlib
import json
import os
import random
import re
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...errors import ModelError, UsageError
from ...io.output import write_atomically
from ..adapters.interfaces import (
    ACCOUNT_REFUSED,
    BAD_REQUEST,
    JOB_FAILED,
    NO_MEDIA,
    NOT_FOUND,
    POLICY_BLOCK,
    RATE_LIMITED,
    TIMEOUT,
    UNREACHABLE,
    VERSION,
    CallError,
    JobError,
    ModelRequest,
    NoMediaError,
)
from ..records.base import Record, Seconds
from ..records.experiment import Model
from ..records.files import parse_record, read_json
from ..records.results import Execution

CALLS = "calls"
_SUFFIXES = {"reasoner": ".txt", "editor": ".png", "generator": ".mp4"}

# These are not a model's failures, so they stop the run and do not count against it.
_NOT_MODEL_FAILURES = (RATE_LIMITED, UNREACHABLE, ACCOUNT_REFUSED, BAD_REQUEST)
_DURATION_OPTIONS = {"google": "duration_seconds", "ark": "duration"}
_MAX_WAIT, _MAX_MESSAGE_LENGTH = 600, 300
_SECRET_NAME = re.compile("key|token|secret|password", re.IGNORECASE)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class ModelCall:
    model: Model
    request: ModelRequest

    @cached_property
    def key(self) -> str:
        """The cache key. It omits timeouts and retries, and the data that a hosted model never
        sees."""
        model, request = self.model, self.request
        request_fields = [
            request.stage,
            request.prompt,
            request.seconds,
            request.size,
            request.seed,
        ]
        request_fields += [
            _digest(content) for content in (*request.images.values(), request.mask or b"")
        ]
        model_fields = model.model_dump(
            include={"adapter", "model", "command", "base_url", "options"}
        )
        identity = [
            VERSION,
            model_fields,
            request_fields,
            None if model.is_hosted else request.data,
        ]
        return _digest(json.dumps(identity, sort_keys=True, default=str).encode())[:32]


class CallState(Record):
    """A call's stored progress, from which a later run resumes."""

    record: Literal["call"] = "call"
    state: Literal["sent", "polling", "done", "failed"] = "sent"
    job: str | None = None
    retries: int = 0
    accessed: str
    began: float  # since 1970
    latency: Seconds | None = None
    error_code: str | None = None
    message: str = ""


class CallResult(NamedTuple):
    state: CallState
    path: Path  # the media file, which exists only if the call succeeded

    @property
    def is_ok(self) -> bool:
        return self.state.state == "done"


class CallStore:
    """The cache of calls, in a folder of results."""

    def __init__(self, results: Path) -> None:
        self.folder = results / CALLS

    def media_path(self, call: ModelCall) -> Path:
        return self.folder / (call.key + _SUFFIXES[call.request.stage])

    def state(self, call: ModelCall) -> CallState | None:
        path = self.folder / f"{call.key}.json"
        return parse_record(CallState, read_json(path), path) if path.exists() else None

    def result(self, call: ModelCall) -> CallResult | None:
        """None unless the call has ended. Stored media counts, even if the process was then
        killed."""
        if (state := self.state(call)) is None:
            return None
        if (path := self.media_path(call)).exists():
            return CallResult(state.model_copy(update={"state": "done", "error_code": None}), path)
        return CallResult(state, path) if state.state == "failed" else None

    def save(self, call: ModelCall, state: CallState, media: bytes | None = None) -> None:
        self.folder.mkdir(exist_ok=True)
        if media is not None:
            write_atomically(self.media_path(call), media)
        write_atomically(self.folder / f"{call.key}.json", state.model_dump_json() + "\n")


class StoppedError(Exception):
    """The run is stopping. The next run resumes this call."""


def may_be_retried(state: CallState) -> bool:
    """Whether --retry-failed repeats the call. A job that timed out is only polled again."""
    return state.error_code != POLICY_BLOCK and (state.error_code != TIMEOUT or bool(state.job))


def redact(text: str, key_env: str | None) -> str:
    """Removes keys, which providers quote in errors, and the query strings of signed URLs."""
    for name, value in os.environ.items():
        if (name == key_env or _SECRET_NAME.search(name)) and len(value := value.strip()) > 3:
            text = text.replace(value, f"[{name}]")
    text = re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", text)
    return " ".join(text.split())[:_MAX_MESSAGE_LENGTH].encode(errors="replace").decode()


def _fatal_error(call: ModelCall, code: str, message: str) -> ModelError | UsageError:
    label, seconds = call.model.label, call.request.seconds
    if code == BAD_REQUEST:
        hint = "check `size` and `options`"
        if seconds and "duration" in message.lower():
            option = _DURATION_OPTIONS.get(call.model.adapter, "seconds")
            hint = f"set `{option}` in `options` to one that it offers, of {seconds:g} s or more"
        return UsageError(f"{label}: does not offer what is asked ({message}); {hint}", code=code)
    cause, hint = f"is {code.replace('_', ' ')}", "the same command goes on from here"
    if code == ACCOUNT_REFUSED:
        cause, hint = "the provider refuses the account", f"settle that, and {hint}"
    return ModelError(f"{label}: {cause} ({message}); {hint}", code=code)


class CallRunner:
    """Runs one call to its end, resuming from its stored state."""

    def __init__(
        self, call: ModelCall, adapter: Any, store: CallStore, stop: threading.Event
    ) -> None:
        self._call, self._adapter, self._store, self._stop = call, adapter, store, stop
        self._model, now = call.model, datetime.now(UTC)
        self._state = CallState(accessed=now.isoformat(timespec="seconds"), began=now.timestamp())
        if earlier := store.state(call):
            retries = {"retries": earlier.retries + 1}
            self._state = earlier if earlier.job else self._state.model_copy(update=retries)

    def _save(self, media: bytes | None = None, **fields: object) -> None:
        self._state = self._state.model_copy(update=fields)
        self._store.save(self._call, self._state, media)

    def _wait(self, seconds: float) -> None:
        if self._stop.wait(min(seconds, _MAX_WAIT)):
            raise StoppedError

    def _poll(self, job: str) -> bytes:
        """Polls until the job ends. The job is paid for, so transient errors do not abandon it."""
        deadline, failures = time.monotonic() + self._model.timeout, 0
        while True:
            try:
                if (video := self._adapter.fetch(job)) is not None:
                    return bytes(video)
                failures, wait = 0, self._model.pause
            except CallError as error:
                is_transient = isinstance(error, NoMediaError) or error.code in (TIMEOUT, NOT_FOUND)
                if not is_transient or (failures := failures + 1) > self._model.retries:
                    raise
                wait = max(getattr(error, "wait", 0), self._model.pause * 2**failures)
            if time.monotonic() > deadline:
                raise CallError(TIMEOUT, f"its job is not done after {self._model.timeout:g} s")
            self._wait(wait)

    def _send(self) -> bytes:
        request, adapter = self._call.request, self._adapter
        if not self._state.job:
            self._save(state="sent")
            if request.stage == "reasoner":
                return str(adapter.answer(request)).encode(errors="replace")
            response = (
                adapter.edit(request) if request.stage == "editor" else adapter.submit(request)
            )
            if isinstance(response, bytes):
                return response
            self._save(state="polling", job=response)
        return self._poll(str(self._state.job))

    def _send_with_retries(self) -> bytes:
        attempt = 0
        while True:
            self._wait(0)
            try:
                if media := self._send():
                    return media
                empty = "it gave an empty file"
                raise JobError(None, empty) if self._state.job else CallError(NO_MEDIA, empty)
            except CallError as error:
                if error.code == NOT_FOUND and not self._state.job:
                    raise UsageError(
                        f"the provider does not know it ({error}); check `model` and `base_url`"
                    ) from None
                if isinstance(error, JobError) or error.code == NOT_FOUND:
                    self._save(job=None)
                is_retryable = error.code in (JOB_FAILED, RATE_LIMITED)
                if is_retryable := is_retryable or isinstance(error, NoMediaError):
                    self._wait(0)  # a command that we have killed has not failed
                if not is_retryable or self._state.job or attempt == self._model.retries:
                    raise
                pause = self._model.pause * 2**attempt * random.uniform(1, 1.5)
                self._wait(max(getattr(error, "wait", 0), pause))
            attempt += 1
            self._save(retries=self._state.retries + 1)

    def run(self) -> CallResult:
        model, media = self._model, None
        try:
            media = self._send_with_retries()
            end = {"state": "done", "error_code": None, "message": ""}
        except UsageError as error:
            raise UsageError(f"{model.label}: {redact(str(error), model.key_env)}") from None
        except CallError as error:
            message = redact(str(error), model.key_env)
            if error.code in _NOT_MODEL_FAILURES:
                raise _fatal_error(self._call, error.code, message) from None
            end = {"state": "failed", "error_code": error.code, "message": message}
        self._save(media, **end, latency=round(max(time.time() - self._state.began, 0), 3))
        return CallResult(self._state, self._store.media_path(self._call))


def execution_record(
    model: Model, call: ModelCall | None, result: CallResult | None, **fields: Any
) -> Execution:
    """Without a call, `fields` has the error code of the earlier stage that failed."""
    fields |= {"model": model.label, "model_identifier": model.model, "provider": model.adapter}
    if call and result:
        request, state = call.request, result.state
        fields |= {"call": call.key, "adapter_version": VERSION, "references": [*request.images]}
        fields |= {"requested_size": request.size, "requested_seconds": request.seconds}
        fields |= {"prompt_sha256": hashlib.sha256(request.prompt.encode()).hexdigest()}
        fields = state.model_dump(include={"accessed", "retries", "latency", "error_code"}) | fields
    status = "failed" if fields.get("error_code") else "ok"
    return Execution.model_validate(fields | {"status": status})
