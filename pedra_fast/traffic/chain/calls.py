"""Calls to models, each stored under a digest of its request, so that none is paid for twice."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from ...io.output import write_atomically
from ..adapters.interfaces import VERSION, Request
from ..records.base import Record, Seconds
from ..records.experiment import Model
from ..records.files import parsed, read_json

CALLS = "calls"
_SUFFIXES = {"reasoner": ".txt", "editor": ".png", "generator": ".mp4"}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Call:
    model: Model
    request: Request

    @cached_property
    def key(self) -> str:
        """A hosted model sees no data, and no model sees how patiently it is called."""
        model, request = self.model, self.request
        asked = [request.stage, request.prompt, request.seconds, request.size, request.seed]
        asked += [_digest(own) for own in (*request.images.values(), request.mask or b"")]
        whom = model.model_dump(include={"adapter", "model", "command", "base_url", "options"})
        whole = [VERSION, whom, asked, None if model.is_hosted else request.data]
        return _digest(json.dumps(whole, sort_keys=True, default=str).encode())[:32]


class State(Record):
    record: Literal["call"] = "call"
    state: Literal["sent", "polling", "done", "failed"] = "sent"
    job: str | None = None
    retries: int = 0
    accessed: str
    began: float  # since 1970
    latency: Seconds | None = None
    error_code: str | None = None
    message: str = ""


class Outcome(NamedTuple):
    state: State
    path: Path  # of what came, if anything did

    @property
    def is_ok(self) -> bool:
        return self.state.state == "done"


class CallStore:
    def __init__(self, results: Path) -> None:
        self.folder = results / CALLS

    def media_path(self, call: Call) -> Path:
        return self.folder / (call.key + _SUFFIXES[call.request.stage])

    def state(self, call: Call) -> State | None:
        path = self.folder / f"{call.key}.json"
        return parsed(State, read_json(path), path) if path.exists() else None

    def outcome(self, call: Call) -> Outcome | None:
        """None unless the call has ended. What came counts, even if its job was killed then."""
        if (state := self.state(call)) is None:
            return None
        if (path := self.media_path(call)).exists():
            return Outcome(state.model_copy(update={"state": "done", "error_code": None}), path)
        return Outcome(state, path) if state.state == "failed" else None

    def save(self, call: Call, state: State, media: bytes | None = None) -> None:
        self.folder.mkdir(exist_ok=True)
        if media is not None:
            write_atomically(self.media_path(call), media)
        write_atomically(self.folder / f"{call.key}.json", state.model_dump_json() + "\n")
