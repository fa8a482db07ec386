"""Appendix D's policy: only a call that gave no media is made again."""

import os
import random
import re
import threading
import time
from datetime import UTC, datetime
from typing import Any

from ...errors import ModelError, UsageError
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
    CallError,
    JobError,
    NoMediaError,
)
from .calls import Call, CallStore, Outcome, State

# These say nothing about a model, so they stop the run and do not count against it.
_NOT_THE_MODELS = (RATE_LIMITED, UNREACHABLE, ACCOUNT_REFUSED, BAD_REQUEST)
_DURATION_OPTIONS = {"google": "duration_seconds", "ark": "duration"}
_LONGEST_WAIT, _LONGEST_MESSAGE = 600, 300
_SECRET_NAME = re.compile("key|token|secret|password", re.IGNORECASE)


class StoppedError(Exception):
    """The run is ending, and this call goes on in the next."""


def may_be_retried(state: State) -> bool:
    """By --retry-failed. A job that timed out is only polled again."""
    return state.error_code != POLICY_BLOCK and (state.error_code != TIMEOUT or bool(state.job))


def without_secrets(text: str, key_env: str | None) -> str:
    """Providers quote keys in their errors, and signed addresses are keys too."""
    for name, value in os.environ.items():
        if (name == key_env or _SECRET_NAME.search(name)) and len(value := value.strip()) > 3:
            text = text.replace(value, f"[{name}]")
    text = re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", text)
    return " ".join(text.split())[:_LONGEST_MESSAGE].encode(errors="replace").decode()


def _stopping(call: Call, code: str, message: str) -> ModelError | UsageError:
    label, seconds = call.model.label, call.request.seconds
    if code == BAD_REQUEST:
        fix = "check `size` and `options`"
        if seconds and "duration" in message.lower():
            option = _DURATION_OPTIONS.get(call.model.adapter, "seconds")
            fix = f"set `{option}` in `options` to one that it offers, of {seconds:g} s or more"
        return UsageError(f"{label}: does not offer what is asked ({message}); {fix}", code=code)
    cause, fix = f"is {code.replace('_', ' ')}", "the same command goes on from here"
    if code == ACCOUNT_REFUSED:
        cause, fix = "the provider refuses the account", f"settle that, and {fix}"
    return ModelError(f"{label}: {cause} ({message}); {fix}", code=code)


class Caller:
    """Takes one call to its end, from wherever an earlier run has left it."""

    def __init__(self, call: Call, adapter: Any, store: CallStore, stop: threading.Event) -> None:
        self._call, self._adapter, self._store, self._stop = call, adapter, store, stop
        self._model, now = call.model, datetime.now(UTC)
        self._state = State(accessed=now.isoformat(timespec="seconds"), began=now.timestamp())
        if earlier := store.state(call):
            retries = {"retries": earlier.retries + 1}
            self._state = earlier if earlier.job else self._state.model_copy(update=retries)

    def _note(self, media: bytes | None = None, **fields: object) -> None:
        self._state = self._state.model_copy(update=fields)
        self._store.save(self._call, self._state, media)

    def _wait(self, seconds: float) -> None:
        if self._stop.wait(min(seconds, _LONGEST_WAIT)):
            raise StoppedError

    def _poll(self, job: str) -> bytes:
        """The job is paid for, so no trouble in asking after it gives it up."""
        deadline, troubles = time.monotonic() + self._model.timeout, 0
        while True:
            try:
                if (video := self._adapter.fetch(job)) is not None:
                    return bytes(video)
                troubles, wait = 0, self._model.pause
            except CallError as error:
                may_pass = isinstance(error, NoMediaError) or error.code in (TIMEOUT, NOT_FOUND)
                if not may_pass or (troubles := troubles + 1) > self._model.retries:
                    raise
                wait = max(getattr(error, "wait", 0), self._model.pause * 2**troubles)
            if time.monotonic() > deadline:
                raise CallError(TIMEOUT, f"its job is not done after {self._model.timeout:g} s")
            self._wait(wait)

    def _ask(self) -> bytes:
        request, adapter = self._call.request, self._adapter
        if not self._state.job:
            self._note(state="sent")
            if request.stage == "reasoner":
                return str(adapter.answer(request)).encode(errors="replace")
            given = adapter.edit(request) if request.stage == "editor" else adapter.submit(request)
            if isinstance(given, bytes):
                return given
            self._note(state="polling", job=given)
        return self._poll(str(self._state.job))

    def _until_media(self) -> bytes:
        attempt = 0
        while True:
            self._wait(0)
            try:
                if media := self._ask():
                    return media
                empty = "it gave an empty file"
                raise JobError(None, empty) if self._state.job else CallError(NO_MEDIA, empty)
            except CallError as error:
                if error.code == NOT_FOUND and not self._state.job:
                    raise UsageError(
                        f"the provider does not know it ({error}); check `model` and `base_url`"
                    ) from None
                if isinstance(error, JobError) or error.code == NOT_FOUND:
                    self._note(job=None)
                may_come = error.code in (JOB_FAILED, RATE_LIMITED)
                if may_come := may_come or isinstance(error, NoMediaError):
                    self._wait(0)  # a command that we have killed has not failed
                if not may_come or self._state.job or attempt == self._model.retries:
                    raise
                pause = self._model.pause * 2**attempt * random.uniform(1, 1.5)
                self._wait(max(getattr(error, "wait", 0), pause))
            attempt += 1
            self._note(retries=self._state.retries + 1)

    def run(self) -> Outcome:
        model, media = self._model, None
        try:
            media, end = self._until_media(), {"state": "done", "error_code": None, "message": ""}
        except UsageError as error:
            raise UsageError(
                f"{model.label}: {without_secrets(str(error), model.key_env)}"
            ) from None
        except CallError as error:
            message = without_secrets(str(error), model.key_env)
            if error.code in _NOT_THE_MODELS:
                raise _stopping(self._call, error.code, message) from None
            end = {"state": "failed", "error_code": error.code, "message": message}
        self._note(media, **end, latency=round(max(time.time() - self._state.began, 0), 3))
        return Outcome(self._state, self._store.media_path(self._call))
