"""Lists the outputs to verify, from paths and manifests, and assigns each its slot."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError, UsageError
from ...io.discovery import IMAGE_SUFFIXES, find_clips, is_footage
from ...io.manifest import is_manifest, read_manifest
from ...io.text import MISSING, with_decimal_point
from ...report.text import printable
from ..records.base import normalize_word
from ..records.experiment import parse_size
from ..records.files import parse_record
from ..records.results import Execution, Relation, slot_id
from ..scenario.actors import TrafficScene
from ..scenario.loader import SceneLoader

_COPIED_COLUMNS = ("model", "variant", "repeat", "provider", "accessed", "seed", "retries")
_COLUMNS = (
    *_COPIED_COLUMNS,
    *("scenario", "tracks", "error", "substituted", "repair", "prompt"),
    *("latency", "requested_size", "adapter_version", "status", "anchor"),
)
_SIDECAR_COLUMNS = "tracks", "anchor"
_COLUMN_ALIASES = {"error_code": "error", "repair_rule": "repair", "rule": "repair"}
_NO_ERROR = ("ok", "none", "no", "false", "0", "success", "succeeded", "completed", "done")


class ModelOutput(NamedTuple):
    path: Path
    tracks: Path | None
    fps: float | None
    scene: TrafficScene
    execution: Execution  # without the fields that come from the file
    relation: Relation | None
    anchor: Path | None = None  # the edited image that it was generated from


class _Row(NamedTuple):
    location: str
    path: Path
    folder: Path  # that its other paths are relative to
    fps: float | None
    cells: dict[str, str]


def _is_image(path: Path) -> bool:
    if path.suffix.lower() == ".webp" and path.is_file():
        with path.open("rb") as file:
            return b"ANIM" not in file.read(1 << 16)
    return path.suffix.lower() in IMAGE_SUFFIXES


def _rows_of_manifest(path: Path) -> Iterator[_Row]:
    for entry in read_manifest(path):
        location, labels = f"{path}, line {entry.line}", entry.labels.items()
        named = ((normalize_word(name), cell) for name, cell in labels if cell not in MISSING)
        cells = {_COLUMN_ALIASES.get(name, name): cell for name, cell in named}
        for name in cells.keys() - _COLUMNS:
            if near := get_close_matches(name, _COLUMNS, 1, 0.8):
                cause = f"the column {name[:40]!r} is not known; did you mean {near[0]}?"
                raise UsageError(f"{location}: {cause}", code="bad_manifest")
        yield _Row(location, path.parent / entry.path, path.parent, entry.fps, cells)


def _rows(inputs: Sequence[Path]) -> Iterator[_Row]:
    for given in inputs:
        if is_manifest(given):
            yield from _rows_of_manifest(given)
        else:
            is_file = given.is_file()
            paths = (
                [given] if is_file else [Path(clip.source) for clip in find_clips([given]).clips]
            )
            yield from (_Row(str(path), path, Path(), None, {}) for path in paths)


def _execution(row: _Row, scene: TrafficScene, counts: Counter[str]) -> Execution:
    cells, intervention = row.cells, scene.scenario.intervention
    fields: dict[str, Any] = {name: cells[name] for name in _COPIED_COLUMNS if name in cells}
    fields |= {
        "id": "?",
        "scenario": scene.scenario.id,
        "intervention": intervention and intervention.type,
    }
    fields |= {"stage": "editor" if _is_image(row.path) else "generator"}
    fields |= {
        "adapter_version": cells.get("adapter_version"),
        "input_size": scene.scenario.image.size,
    }
    if fields["stage"] == "generator":
        fields["requested_seconds"] = scene.scenario.horizon
    elif not intervention:
        raise InputError(f"{row.location}: is an image, but {scene.scenario.id} asks for no edit")
    statuses = (cells.get(name, "ok") for name in ("error", "status"))
    if error := next((status for status in statuses if status.lower() not in _NO_ERROR), None):
        fields |= {"status": "failed", "error_code": printable(" ".join(error.split()))[:200]}
    if "prompt" in cells:
        fields["prompt_sha256"] = hashlib.sha256(
            cells["prompt"].encode(errors="replace")
        ).hexdigest()
    if "latency" in cells:
        fields["latency"] = with_decimal_point(cells["latency"])
    if "requested_size" in cells:
        fields["requested_size"] = parse_size(cells["requested_size"])
    execution = parse_record(Execution, fields, row.location)
    if "repeat" in cells:
        return execution
    if "repair" in cells:
        raise InputError(
            f"{row.location}: a repair needs the `repeat` of the output that it repairs"
        )
    kind = f"{execution.stage} {execution.variant} {cells.get('substituted')}"
    counts[group := slot_id(execution.model, kind, execution.scenario, 0)] += 1
    return execution.model_copy(update={"repeat": counts[group]})


def _output(row: _Row, loader: SceneLoader, counts: Counter[str]) -> ModelOutput:
    scene = loader.load(row.folder / row.cells["scenario"])
    execution = _execution(row, scene, counts)
    words = re.findall(r"[^\s,;+|&]+", row.cells.get("substituted", "").lower())
    given: dict[str, Any] = {"substituted": sorted({*words} - {"and", "none"})}
    if "repair" in row.cells:
        given |= {"parent": "?", "rule": row.cells["repair"].partition(":")[0]}
    relation = parse_record(
        Relation, {"id": "?", "repeat": execution.repeat, **given}, row.location
    )
    variant = "edit" if execution.stage == "editor" else execution.variant
    audited = [f"audited-{part}" for part in relation.substituted]
    id = slot_id(execution.model, variant, execution.scenario, execution.repeat, *audited)
    links: dict[str, str] = {}
    if relation.rule:
        links["parent"], id = id, f"{id}/repair"
    elif (partner := scene.scenario.factual) and execution.stage == "generator":
        links["factual_partner"] = slot_id(
            execution.model, variant, partner, execution.repeat, *audited
        )
    related = relation.model_copy(update={"id": id, **links}) if links or audited else None
    tracks, anchor = (
        row.cells.get(key) and row.folder / row.cells[key] for key in _SIDECAR_COLUMNS
    )
    if tracks and not is_footage(row.path):
        raise InputError(f"{row.location}: is tracks itself; leave out `tracks`, or give the video")
    execution = execution.model_copy(update={"id": id})
    return ModelOutput(row.path, tracks or None, row.fps, scene, execution, related, anchor or None)


def list_outputs(
    inputs: Sequence[Path], defaults: dict[str, Any], loader: SceneLoader
) -> list[ModelOutput]:
    """`defaults` fill a manifest's missing columns. All scenarios are validated first."""
    outputs: dict[str, ModelOutput] = {}
    counts: Counter[str] = Counter()
    rows = list(_rows(inputs))
    if defaults.get("tracks") and len(rows) > 1:
        raise UsageError("--tracks is for one output; give each its `tracks` in a manifest")
    given = {
        name: str(Path(value).absolute() if name in ("scenario", "tracks") else value)
        for name, value in defaults.items()
        if value is not None
    }
    for row in rows:
        if "scenario" not in (cells := {"model": "unnamed"} | given | row.cells):
            raise UsageError(
                f"{row.location}: has no scenario; pass --scenario, or a manifest with that column"
            )
        try:
            output = _output(row._replace(cells=cells), loader, counts)
        except InputError as error:
            raise UsageError(str(error), code=error.code) from None
        if (first := outputs.setdefault(output.execution.id, output)) is not output:
            cause = f"has the slot {output.execution.id}, as {first.path} does"
            raise UsageError(
                f"{row.location}: {cause}; give it another repeat", code="bad_manifest"
            )
    scenes: dict[str, TrafficScene] = {}
    for scene in dict.fromkeys(output.scene for output in outputs.values()):
        if scenes.setdefault(scene.scenario.id, scene).scenario != scene.scenario:
            raise UsageError(f"two scenarios have the id {scene.scenario.id}; give each its own")
    return [*outputs.values()]
