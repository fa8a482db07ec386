"""The outputs of one call to `verify`, each with its slot."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, UsageError
from ..io.discovery import IMAGE_SUFFIXES, find_clips, is_footage
from ..io.manifest import is_manifest, read_manifest
from ..io.text import MISSING, with_decimal_point
from ..report.text import printable
from .cast import Cast
from .loading import Loader
from .records.base import as_word
from .records.experiment import as_size
from .records.files import parsed
from .records.results import Execution, Relation

_AS_GIVEN = ("model", "variant", "repeat", "provider", "accessed", "seed", "retries")
_COLUMNS = (
    *_AS_GIVEN,
    *("scenario", "tracks", "error", "substituted", "repair", "prompt"),
    *("latency", "requested_size", "adapter_version", "status", "anchor"),
)
_BESIDE = "tracks", "anchor"
_ALSO_NAMED = {"error_code": "error", "repair_rule": "repair", "rule": "repair"}
_NO_ERROR = ("ok", "none", "no", "false", "0", "success", "succeeded", "completed", "done")


class Output(NamedTuple):
    path: Path
    tracks: Path | None
    fps: float | None
    cast: Cast
    execution: Execution  # without what only the file can tell
    relation: Relation | None
    anchor: Path | None = None  # the edited picture that it was generated from


class _Row(NamedTuple):
    place: str
    path: Path
    folder: Path  # where its other paths start
    fps: float | None
    cells: dict[str, str]


def _is_picture(path: Path) -> bool:
    if path.suffix.lower() == ".webp" and path.is_file():
        with path.open("rb") as file:
            return b"ANIM" not in file.read(1 << 16)
    return path.suffix.lower() in IMAGE_SUFFIXES


def _rows_of_manifest(path: Path) -> Iterator[_Row]:
    for entry in read_manifest(path):
        place, labels = f"{path}, line {entry.line}", entry.labels.items()
        named = ((as_word(name), cell) for name, cell in labels if cell not in MISSING)
        cells = {_ALSO_NAMED.get(name, name): cell for name, cell in named}
        for name in cells.keys() - _COLUMNS:
            if near := get_close_matches(name, _COLUMNS, 1, 0.8):
                cause = f"the column {name[:40]!r} is not known; did you mean {near[0]}?"
                raise UsageError(f"{place}: {cause}", code="bad_manifest")
        yield _Row(place, path.parent / entry.path, path.parent, entry.fps, cells)


def _rows(inputs: Sequence[Path]) -> Iterator[_Row]:
    for given in inputs:
        if is_manifest(given):
            yield from _rows_of_manifest(given)
        else:
            is_file = given.is_file()
            paths = [given] if is_file else [Path(own.source) for own in find_clips([given]).clips]
            yield from (_Row(str(path), path, Path(), None, {}) for path in paths)


def slot_of(model: str, variant: str, scenario: str, repeat: object, *others: str) -> str:
    parts = (str(own).replace("%", "%25").replace("/", "%2F") for own in (model, scenario))
    return "/".join([next(parts), variant, next(parts), str(repeat), *others])


def _execution(row: _Row, cast: Cast, counts: Counter[str]) -> Execution:
    cells, change = row.cells, cast.scenario.intervention
    fields: dict[str, Any] = {name: cells[name] for name in _AS_GIVEN if name in cells}
    fields |= {"id": "?", "scenario": cast.scenario.id, "intervention": change and change.type}
    fields |= {"stage": "editor" if _is_picture(row.path) else "generator"}
    fields |= {
        "adapter_version": cells.get("adapter_version"),
        "input_size": cast.scenario.image.size,
    }
    if fields["stage"] == "generator":
        fields["requested_seconds"] = cast.scenario.horizon
    elif not change:
        raise InputError(f"{row.place}: is a picture, but {cast.scenario.id} asks for no edit")
    told = (cells.get(name, "ok") for name in ("error", "status"))
    if error := next((own for own in told if own.lower() not in _NO_ERROR), None):
        fields |= {"status": "failed", "error_code": printable(" ".join(error.split()))[:200]}
    if "prompt" in cells:
        fields["prompt_sha256"] = hashlib.sha256(
            cells["prompt"].encode(errors="replace")
        ).hexdigest()
    if "latency" in cells:
        fields["latency"] = with_decimal_point(cells["latency"])
    if "requested_size" in cells:
        fields["requested_size"] = as_size(cells["requested_size"])
    execution = parsed(Execution, fields, row.place)
    if "repeat" in cells:
        return execution
    if "repair" in cells:
        raise InputError(f"{row.place}: a repair needs the `repeat` of the output that it repairs")
    kind = f"{execution.stage} {execution.variant} {cells.get('substituted')}"
    counts[group := slot_of(execution.model, kind, execution.scenario, 0)] += 1
    return execution.model_copy(update={"repeat": counts[group]})


def _output(row: _Row, loader: Loader, counts: Counter[str]) -> Output:
    cast = loader.cast(row.folder / row.cells["scenario"])
    own = _execution(row, cast, counts)
    words = re.findall(r"[^\s,;+|&]+", row.cells.get("substituted", "").lower())
    given: dict[str, Any] = {"substituted": sorted({*words} - {"and", "none"})}
    if "repair" in row.cells:
        given |= {"parent": "?", "rule": row.cells["repair"].partition(":")[0]}
    relation = parsed(Relation, {"id": "?", "repeat": own.repeat, **given}, row.place)
    variant = "edit" if own.stage == "editor" else own.variant
    audited = [f"audited-{part}" for part in relation.substituted]
    id = slot_of(own.model, variant, own.scenario, own.repeat, *audited)
    links: dict[str, str] = {}
    if relation.rule:
        links["parent"], id = id, f"{id}/repair"
    elif (partner := cast.scenario.factual) and own.stage == "generator":
        links["factual_partner"] = slot_of(own.model, variant, partner, own.repeat, *audited)
    related = relation.model_copy(update={"id": id, **links}) if links or audited else None
    tracks, anchor = (row.cells.get(key) and row.folder / row.cells[key] for key in _BESIDE)
    if tracks and not is_footage(row.path):
        raise InputError(f"{row.place}: is tracks itself; leave out `tracks`, or give the video")
    execution = own.model_copy(update={"id": id})
    return Output(row.path, tracks or None, row.fps, cast, execution, related, anchor or None)


def list_outputs(inputs: Sequence[Path], defaults: dict[str, Any], loader: Loader) -> list[Output]:
    """`defaults` stand in for a manifest's columns. Every scenario is checked before any output."""
    outputs: dict[str, Output] = {}
    counts: Counter[str] = Counter()
    rows = list(_rows(inputs))
    if defaults.get("tracks") and len(rows) > 1:
        raise UsageError("--tracks is for one output; give each its `tracks` in a manifest")
    given = {
        name: str(Path(own).absolute() if name in ("scenario", "tracks") else own)
        for name, own in defaults.items()
        if own is not None
    }
    for row in rows:
        if "scenario" not in (cells := {"model": "unnamed"} | given | row.cells):
            raise UsageError(
                f"{row.place}: has no scenario; pass --scenario, or a manifest with that column"
            )
        try:
            output = _output(row._replace(cells=cells), loader, counts)
        except InputError as error:
            raise UsageError(str(error), code=error.code) from None
        if (first := outputs.setdefault(output.execution.id, output)) is not output:
            cause = f"has the slot {output.execution.id}, as {first.path} does"
            raise UsageError(f"{row.place}: {cause}; give it another repeat", code="bad_manifest")
    casts: dict[str, Cast] = {}
    for cast in dict.fromkeys(output.cast for output in outputs.values()):
        if casts.setdefault(cast.scenario.id, cast).scenario != cast.scenario:
            raise UsageError(f"two scenarios have the id {cast.scenario.id}; give each its own")
    return [*outputs.values()]
