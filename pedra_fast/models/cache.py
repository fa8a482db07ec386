"""The cache of ONNX exports: each is made once, in a subprocess, and then serves without torch."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from pydantic import TypeAdapter

from ..errors import MissingExtraError, ModelError, install_command
from ..io.output import PARTIAL_SUFFIX, staged_folder, write_atomically
from .depth.metadata import DEPTH_GRAPH_FILE, DEPTH_METADATA_FILE, DepthMetadata, DepthTask
from .detectors.metadata import (
    GRAPH_FILE,
    INT8_GRAPH_FILE,
    INT8_METADATA_FILE,
    METADATA_FILE,
    DetectorMetadata,
    Int8Metadata,
)
from .folders import EXPORT_VERSION, cache_errors, cache_folder, is_installed, locked, writable_path
from .hub import Checkpoint, find_checkpoint, read_config
from .record import has_checksums, require_complete

_Metadata = TypeVar("_Metadata")
_DETECTORS, _INT8, _DEPTH = (f"{kind}/v{EXPORT_VERSION}" for kind in ("detectors", "int8", "depth"))
_METADATA_OF_GRAPH: dict[str, tuple[type, str]] = {
    GRAPH_FILE: (DetectorMetadata, METADATA_FILE),
    INT8_GRAPH_FILE: (Int8Metadata, INT8_METADATA_FILE),
    DEPTH_GRAPH_FILE: (DepthMetadata, DEPTH_METADATA_FILE),
}
_CACHE_HINT = "set PEDRA_CACHE to a folder that is writable, or that pedra fetch has filled"


def _read_metadata(kind: type[_Metadata], path: Path) -> _Metadata:
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes())
    except (OSError, ValueError):
        raise ModelError(
            f"{path.parent}: this export is damaged; remove it to export again"
        ) from None


def _read_all_metadata(kind: type[_Metadata], root: str, file: str) -> list[_Metadata]:
    paths = sorted(cache_folder().glob(f"{root}/*/{file}"))
    return [_read_metadata(kind, path) for path in paths if path.parent.suffix != PARTIAL_SUFFIX]


def cached_detectors() -> list[DetectorMetadata]:
    return _read_all_metadata(DetectorMetadata, _DETECTORS, METADATA_FILE)


def cached_depth_networks() -> list[DepthMetadata]:
    return _read_all_metadata(DepthMetadata, _DEPTH, DEPTH_METADATA_FILE)


def _run_exporter(program: str, name: str, arguments: list[str]) -> None:
    """In a subprocess, so that torch's memory, threads and log output end with it."""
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
    entry: Path  # its folder, relative to a cache
    graph_file: str
    program: str  # the module that makes it
    options: tuple[str, ...]
    note: str

    @classmethod
    def of_detector(cls, checkpoint: Checkpoint) -> Self:
        note = f"Exporting {checkpoint.name} to ONNX; this takes up to a minute, once"
        entry = Path(_DETECTORS, checkpoint.key)
        return cls(checkpoint, entry, GRAPH_FILE, "detectors.export", (), note)

    @classmethod
    def of_int8(cls, checkpoint: Checkpoint, export: Path) -> Self:
        """`export` is the folder of the float32 export, which is quantised without the weights."""
        note = f"Quantising {checkpoint.name} to INT8; this takes half a minute, once"
        entry = Path(_INT8, checkpoint.key)
        return cls(checkpoint, entry, INT8_GRAPH_FILE, "detectors.quantize", (str(export),), note)

    @classmethod
    def of_depth(cls, checkpoint: Checkpoint, task: DepthTask, size: tuple[int, int]) -> Self:
        shape = "{}x{}".format(*size)
        note = f"Exporting {checkpoint.name} to ONNX for {shape}; this may take minutes, once"
        entry = Path(_DEPTH, f"{checkpoint.key}-{shape}")
        return cls(checkpoint, entry, DEPTH_GRAPH_FILE, "depth.export", (task, shape), note)

    def write(self, folder: Path, announce: Callable[[str], None]) -> None:
        checkpoint, program = self.checkpoint, self.program
        weights = "" if self.graph_file == INT8_GRAPH_FILE else str(checkpoint.folder)
        if self.graph_file == GRAPH_FILE and _exports_without_torch(checkpoint):
            program = "export_detr"
        announce(self.note)
        arguments = [checkpoint.revision, weights, str(folder), *self.options]
        _run_exporter(program, checkpoint.name, arguments)

    def check_metadata(self, folder: Path) -> None:
        kind, file = _METADATA_OF_GRAPH[self.graph_file]
        _read_metadata(kind, folder / file)


def _exports_without_torch(detector: Checkpoint) -> bool:
    """True for DETR where torch's exporter is missing. Any other detector is then an error."""
    has_exporter = is_installed("torch", "transformers", "onnxscript")
    if has_exporter and is_installed("timm"):
        return False
    is_detr = read_config(detector.folder).get("model_type") == "detr"
    if not (is_detr or has_exporter):
        raise MissingExtraError(
            f"{detector.name}: has no export in {cache_folder()}, and exporting it needs torch; "
            f"in a clone of pedra_fast, run: {install_command('video')}, or set PEDRA_CACHE to a "
            "folder that pedra fetch has filled on a machine with torch"
        )
    return is_detr


def _export_folder(export: Export) -> Path:
    """Where the export is, or else where it can be made."""
    cache = cache_folder()
    exists = (cache / export.entry).exists()
    return cache / export.entry if exists else writable_path(cache, export.entry)


def _export_once(export: Export, target: Path, announce: Callable[[str], None]) -> None:
    if not target.exists():
        with locked(target):
            if not target.exists():
                if target != cache_folder() / export.entry:
                    announce(
                        f"PEDRA_CACHE is read-only and lacks an export, which goes to {target}; "
                        "pedra fetch can store it for every node"
                    )
                with staged_folder(target) as staging:
                    export.write(staging, announce)
    if has_checksums(target):
        require_complete(target)


def exported_detector(
    name: str, announce: Callable[[str], None]
) -> tuple[Checkpoint, Path, DetectorMetadata]:
    """The checkpoint of `name`, and its export's folder and metadata.

    An existing export needs neither torch nor the checkpoint's weights.
    """
    checkpoint = find_checkpoint(name, "--detector", announce)
    with cache_errors(_CACHE_HINT):
        export = Export.of_detector(checkpoint)
        _export_once(export, target := _export_folder(export), announce)
    return checkpoint, target, _read_metadata(DetectorMetadata, target / METADATA_FILE)


def int8_graph(
    checkpoint: Checkpoint, export: Path, announce: Callable[[str], None]
) -> Path | None:
    """The quantised form of a detector's export, or None if that is too far from float32."""
    with cache_errors(_CACHE_HINT):
        quantised = Export.of_int8(checkpoint, export)
        _export_once(quantised, target := _export_folder(quantised), announce)
    metadata = _read_metadata(Int8Metadata, target / INT8_METADATA_FILE)
    if not metadata.accepted:
        announce(f"{checkpoint.name} runs in float32, since INT8 was rejected: {metadata.reason}")
    return target / INT8_GRAPH_FILE if metadata.accepted else None


def exported_depth_graph(
    checkpoint: Checkpoint,
    task: DepthTask,
    size: tuple[int, int],
    announce: Callable[[str], None],
    *,
    remember_failure: bool = False,
) -> Path:
    """The graph for inputs of one size. A failure costs minutes, so it can be remembered."""
    with cache_errors(_CACHE_HINT):
        export = Export.of_depth(checkpoint, task, size)
        target = _export_folder(export)
        rejection = target.with_suffix(".rejected")
        if remember_failure and rejection.exists() and not target.exists():
            reason = rejection.read_text("utf-8", "replace")
            raise ModelError(f"{reason}; to export again, remove {rejection}")
        try:
            _export_once(export, target, announce)
        except ModelError as error:
            if remember_failure and not target.exists():
                with suppress(OSError):
                    write_atomically(rejection, str(error))
            raise
    return target / export.graph_file
