"""Exports a checkpoint to ONNX once, and keeps the result."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from ..errors import ModelError, needs_extra
from ..io.atomic import write_atomically
from .card import CARD_FILE, DetectorCard
from .depth import card as depth_card
from .folders import EXPORT_VERSION, cache_errors, cache_folder
from .hub import Checkpoint, find_checkpoint

_Card = TypeVar("_Card")
_DETECTORS, _DEPTH = (f"{shelf}/v{EXPORT_VERSION}" for shelf in ("detectors", "depth"))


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


def cached_detectors() -> list[DetectorCard]:
    return _read_cards(DetectorCard, _DETECTORS, CARD_FILE)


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


def _export_once(
    checkpoint: Checkpoint, target: Path, program: str, *options: str, warn: Callable[[], None]
) -> None:
    with needs_extra("video"):
        from filelock import FileLock

    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if target.exists():
            return
        warn()
        partial = target.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            arguments = [checkpoint.revision, str(checkpoint.folder), str(partial), *options]
            _run_exporter(program, checkpoint.name, arguments)
            partial.rename(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def exported_detector(
    name: str, announce: Callable[[str], None]
) -> tuple[Path, Path, DetectorCard]:
    """The folders of the checkpoint and the export of `name`, a model on the hub or a folder."""
    checkpoint = find_checkpoint(name, "--detector", announce)
    note = f"Exporting {name} to ONNX; this takes a minute, once"
    with cache_errors():
        target = cache_folder() / _DETECTORS / checkpoint.key
        _export_once(checkpoint, target, "export", warn=lambda: announce(note))
    return checkpoint.folder, target, _read_card(DetectorCard, target / CARD_FILE)


def exported_depth_graph(
    checkpoint: Checkpoint,
    task: depth_card.Task,
    size: tuple[int, int],
    announce: Callable[[str], None],
    *,
    only_once: bool = False,
) -> Path:
    """For inputs of one width and height. `only_once` remembers a failure, which cost minutes."""
    shape = "{}x{}".format(*size)
    note = f"Exporting {checkpoint.name} to ONNX for {shape}; this may take minutes, once"
    with cache_errors():
        target = cache_folder() / _DEPTH / f"{checkpoint.key}-{shape}"
        rejection = target.with_suffix(".rejected")
        if only_once and rejection.exists() and not target.exists():
            reason = rejection.read_text("utf-8", "replace")
            raise ModelError(f"{reason}; to export again, remove {rejection}")
        try:
            options = "depth.export", task, shape
            _export_once(checkpoint, target, *options, warn=lambda: announce(note))
        except ModelError as error:
            if only_once:
                write_atomically(rejection, str(error))
            raise
    return target / depth_card.GRAPH_FILE
