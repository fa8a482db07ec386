"""Answers a repeated call from clips.parquet, if its inputs, options and run are unchanged."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..io.output import crc32
from ..pipeline.clip import ClipSpec
from .fingerprint import Stamp, digest
from .keys import camera_of
from .store.locations import read_inputs_file
from .store.schema import CLIPS_FILE, RUN_FILE
from .store.store import Store
from .store.view import View, decode_view

# A run of this size is checked byte for byte in less time than the command takes to start.
_ALWAYS_VERIFIED_BYTES = 64 << 20


def call_digest(clips: Sequence[ClipSpec], stamps: Sequence[Stamp], *options: object) -> str | None:
    """None while an input could still change unnoticed."""
    if not all(stamp.is_settled for stamp in stamps):
        return None
    lines = (
        f"{clip.id} {stamp.text} {clip.labels} {clip.fps} {digest(camera_of(clip))}"
        for clip, stamp in zip(clips, stamps, strict=True)
    )
    return digest("\n".join([*map(str, options), *lines]))


def _files_digest(store: Store, view: bytes) -> str:
    return digest(f"{store.files()} {crc32(view)} {crc32((store.folder / RUN_FILE).read_bytes())}")


def last_call_record(store: Store, call: str, rows: list[int]) -> dict[str, Any]:
    """For inputs.json. `rows` are the call's in clips.parquet."""
    files = _files_digest(store, (store.folder / CLIPS_FILE).read_bytes())
    return {"call": call, "files": files, "stamps": digest(str(store.stamps())), "rows": rows}


def unchanged_view(store: Store, call: str | None) -> tuple[View, list[int]] | None:
    """clips.parquet, and the call's rows in it."""
    last = read_inputs_file(store.folder).get("last_call")
    with suppress(FileNotFoundError, LookupError, TypeError):
        if last and last["call"] == call:
            view = (store.folder / CLIPS_FILE).read_bytes()
            is_small = sum(size for _, size in store.files()) <= _ALWAYS_VERIFIED_BYTES
            if is_small or last["stamps"] != digest(str(store.stamps())):
                store.verify()
            if last["files"] == _files_digest(store, view):
                table, metrics, _ = decode_view(view)
                return View(table, {}, {}, metrics), last["rows"]
    return None
