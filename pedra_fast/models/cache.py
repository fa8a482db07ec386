"""Exports a checkpoint to ONNX once, and keeps the result."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from pydantic import TypeAdapter

from ..errors import ModelError
from ..io.output import write_atomically
from .depth import card as depth_card
from .detectors.metadata import (
    GRAPH_FILE,
    INT8_GRAPH_FILE,
    INT8_METADATA_FILE,
    METADATA_FILE,
    DetectorMetadata,
    Int8Metadata,
)
from .folders import EXPORT_VERSION, cache_errors, cache_folder, locked, staged, writable_place
from .hub import Checkpoint, find_checkpoint
from .record import has_record, require_whole

_Card = TypeVar("_Card")
_DETECTORS, _INT8, _DEPTH = (f"{kind}/v{EXPORT_VERSION}" for kind in ("detectors", "int8", "depth"))
_CARDS: dict[str, tuple[type, str]] = {
    GRAPH_FILE: (DetectorMetadata, METADATA_FILE),
    INT8_GRAPH_FILE: (Int8Metadata, INT8_METADATA_FILE),
    depth_card.GRAPH_FILE: (depth_card.DepthCard, depth_card.CARD_FILE),
}
_MEND = "set PEDRA_CACHE to a folder that is writable, or that pedra fetch has filled"


def _read_card(kind: type[_Card], path: Path) -> _Card:
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except (OSError, ValueError):
        raise ModelError(
            f"{path.parent}: this export is damaged; remove it to export again"
        ) from None


def _read_cards(kind: type[_Card], shelf: str, file: str) -> list[_Card]:
    paths = sorted(cache_folder().glob(f"{shelf}/*/{file}"))
    return [_read_card(kind, path) for path in paths if path.parent.suffix != ".partial"]


def cached_detectors() -> list[DetectorMetadata]:
    return _read_cards(DetectorMetadata, _DETECTORS, METADATA_FILE)


def cached_depth_networks() -> list[depth_card.DepthCard]:
    return _read_cards(depth_card.DepthCard, _DEPTH, depth_card.CARD_FILE)


def _run_exporter(program: str, name: str, arguments: list[str]) -> None:
    """In a process of its own, so that torch's memory, threads and chatter end with it."""
    command = [sys.executable, "-P", "-m", f"{__package__}.{program}", name, *arguments]
    result = subprocess.run(command, capture_output=True, errors="replace")
    if result.returncode:
        cause = result.stdout.strip().rpartition("\n")[2]
        killed = f"the export ended with status {result.returncode}, perhaps out of memory"
        raise ModelError(f"{name}: {cause or killed}")


@dataclass(frozen=True)
class Export:
    """One export of a checkpoint, whether or not it has been made."""

    checkpoint: Checkpoint
    entry: Path  # its folder, within a cache
    graph_file: str
    program: str
    options: tuple[str, ...]
    note: str

    @classmethod
    def of_detector(cls, checkpoint: Checkpoint) -> Self:
        note = f"Exporting {checkpoint.name} to ONNX; this takes a minute, once"
        return cls(
            checkpoint, Path(_DETECTORS, checkpoint.key), GRAPH_FILE, "detectors.export", (), note
        )

    @classmethod
    def of_int8(cls, checkpoint: Checkpoint, export: Path) -> Self:
        """`export` is the folder of the detector's float32 export."""
        note = f"Quantising {checkpoint.name} to INT8; this takes half a minute, once"
        entry = Path(_INT8, checkpoint.key)
        return cls(checkpoint, entry, INT8_GRAPH_FILE, "detectors.quantize", (str(export),), note)

    @classmethod
    def of_depth(cls, checkpoint: Checkpoint, task: depth_card.Task, size: tuple[int, int]) -> Self:
        shape = "{}x{}".format(*size)
        note = f"Exporting {checkpoint.name} to ONNX for {shape}; this may take minutes, once"
        entry = Path(_DEPTH, f"{checkpoint.key}-{shape}")
        return cls(checkpoint, entry, depth_card.GRAPH_FILE, "depth.export", (task, shape), note)

    def write(self, folder: Path, announce: Callable[[str], None]) -> None:
        announce(self.note)
        source = self.checkpoint
        arguments = [source.revision, str(source.folder), str(folder), *self.options]
        _run_exporter(self.program, source.name, arguments)

    def check_card(self, folder: Path) -> None:
        kind, file = _CARDS[self.graph_file]
        _read_card(kind, folder / file)


def _place_of(export: Export) -> Path:
    """Where it is, or else where it can be made."""
    cache = cache_folder()
    is_there = (cache / export.entry).exists()
    return cache / export.entry if is_there else writable_place(cache, export.entry)


def _export_once(export: Export, target: Path, announce: Callable[[str], None]) -> None:
    if not target.exists():
        with locked(target):
            if not target.exists():
                if target != cache_folder() / export.entry:
                    announce(
                        f"PEDRA_CACHE is read-only and lacks an export, which goes to {target}; "
                        "pedra fetch can store it for every node"
                    )
                with staged(target) as partial:
                    export.write(partial, announce)
    if has_record(target):
        require_whole(target)


def exported_detector(
    name: str, announce: Callable[[str], None]
) -> tuple[Checkpoint, Path, DetectorMetadata]:
    """The checkpoint of `name`, on the hub or in a folder, and its export's folder and card."""
    checkpoint = find_checkpoint(name, "--detector", announce)
    with cache_errors(_MEND):
        export = Export.of_detector(checkpoint)
        _export_once(export, target := _place_of(export), announce)
    return checkpoint, target, _read_card(DetectorMetadata, target / METADATA_FILE)


def int8_graph(
    checkpoint: Checkpoint, export: Path, announce: Callable[[str], None]
) -> Path | None:
    """The quantised form of a detector's export, or None if that is too far from float32."""
    with cache_errors(_MEND):
        quantised = Export.of_int8(checkpoint, export)
        _export_once(quantised, target := _place_of(quantised), announce)
    card = _read_card(Int8Metadata, target / INT8_METADATA_FILE)
    if not card.accepted:
        announce(f"{checkpoint.name} runs in float32, since INT8 was rejected: {card.reason}")
    return target / INT8_GRAPH_FILE if card.accepted else None


def exported_depth_graph(
    checkpoint: Checkpoint,
    task: depth_card.Task,
    size: tuple[int, int],
    announce: Callable[[str], None],
    *,
    only_once: bool = False,
) -> Path:
    """For inputs of one width and height. `only_once` remembers a failure, which cost minutes."""
    with cache_errors(_MEND):
        export = Export.of_depth(checkpoint, task, size)
        target = _place_of(export)
        rejection = target.with_suffix(".rejected")
        if only_once and rejection.exists() and not target.exists():
            reason = rejection.read_text("utf-8", "replace")
            raise ModelError(f"{reason}; to export again, remove {rejection}")
        try:
            _export_once(export, target, announce)
        except ModelError as error:
            if only_once and not target.exists():
                with suppress(OSError):
                    write_atomically(rejection, str(error))
            raise
    return target / export.graph_file
