"""The HTML report: the tables, and some outputs' corridors and tracks over the observed frame."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...errors import InputError, input_errors
from ...kernels.arrays import NDArray
from ...report.page import EmbeddedImage
from ...report.page.document import write_page
from ..records.files import file_sha256
from ..records.results import PREDICATES, Score
from ..results.slots import ResultSet, Slot
from ..scenario.actors import TrafficScene
from ..scenario.drawing import encode_jpeg
from ..scenario.readers import read_image
from ..site.topology import Shape
from .tables import summary_tables, verdict_note

WIDTH, _IMAGE_WIDTH = 1000, 640
_PANELS_PER_MODEL, _MAX_PANELS = 12, 120

_MAX_LISTED = 50


def _points(points: NDArray) -> str:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in points * WIDTH)


def _outlines(shape: Shape) -> list[str]:
    rings = shapely.get_exterior_ring(shapely.get_parts(shape.simplify(1e-3)))
    return [_points(shapely.get_coordinates(ring)) for ring in rings]


def _background(scene: TrafficScene) -> EmbeddedImage | None:
    try:
        with input_errors():
            if scene.scenario.image.sha256 not in (None, file_sha256(scene.image_path)):
                return None
            return encode_jpeg(read_image(scene.image_path), _IMAGE_WIDTH)
    except InputError:
        return None


@dataclass(frozen=True)
class Backdrop:
    """A scenario's image, lanes and corridors, which all its panels share."""

    number: int
    scene: TrafficScene

    @property
    def height(self) -> int:
        return round(WIDTH * float(self.scene.site.extent[1]))

    @property
    def background(self) -> EmbeddedImage | None:
        return _background(self.scene)

    @property
    def areas(self) -> Iterator[tuple[str, str]]:
        scene = self.scene
        shapes = [("lane", lane) for lane in scene.site.lanes.values()]
        moving = (record for record in scene.programs.values() if record.mode != "stationary")
        shapes += [("corridor", scene.movement_of(record.route).corridor) for record in moving]
        shapes += [("zone", zone) for zone in scene.site.zones.values()]
        if scene.target:
            shapes.append(("target", shapely.box(*scene.actors[scene.target].box)))
        return ((kind, points) for kind, shape in shapes for points in _outlines(shape))


class TrackOverlay(NamedTuple):
    name: str
    kind: str
    points: str
    end: tuple[int, int]


class OutputPanel(NamedTuple):
    slot: Slot
    backdrop: Backdrop | None

    @property
    def tracks(self) -> Iterator[TrackOverlay]:
        assert self.backdrop
        score, scene = self.slot.score, self.backdrop.scene
        at_fault = {finding.actor for finding in score.findings if finding.outcome == "fail"}
        for name, normalized in score.paths.items():
            if len(points := scene.site.from_normalized(np.reshape(normalized, (-1, 2)))):
                is_faulty = name in at_fault or name not in scene.actors
                kind = (
                    "faulty" if is_faulty else "controlled" if name in scene.programs else "other"
                )
                x, y = (points[-1].clip(0.01, scene.site.extent - 0.01) * WIDTH).round().tolist()
                yield TrackOverlay(name, kind, _points(points), (int(x), int(y)))


def _varied(slots: Sequence[Slot], limit: int) -> list[Slot]:
    """Picks outputs round-robin from each kind of failure, then the undecided, then the passes."""
    groups: dict[tuple[int, str], list[Slot]] = defaultdict(list)
    for slot in slots:
        outcome, kind = slot.outcome("success"), slot.score.dominant
        if kind == "unclassified":
            kind = next((finding.cause for finding in slot.score.findings), None)
        groups[("fail", "undecided", "pass").index(outcome), kind or ""].append(slot)
    rounds = zip_longest(*(group for _, group in sorted(groups.items())))
    return [slot for slot in chain.from_iterable(rounds) if slot][:limit]


def _panels(results: ResultSet) -> tuple[dict[str, list[OutputPanel]], list[Backdrop]]:
    backdrops: dict[str, Backdrop | None] = {}

    def backdrop_of(id: str) -> Backdrop | None:
        scene = results.scene_of(id)
        return backdrops.setdefault(id, Backdrop(len(backdrops), scene) if scene else None)

    models: dict[str, list[Any]] = defaultdict(list)
    for slot in results.slots.values():
        if isinstance(slot.score, Score) and slot.decided_by in ("automatic", "people"):
            models[slot.execution.model].append(slot)
    limit = min(_PANELS_PER_MODEL, max(_MAX_PANELS // max(len(models), 1), 1))
    panels = {
        model: [
            OutputPanel(slot, backdrop_of(slot.execution.scenario))
            for slot in _varied(slots, limit)
        ]
        for model, slots in sorted(models.items())
    }
    return panels, [backdrop for backdrop in backdrops.values() if backdrop]


def write_report(out: Path, results: ResultSet, summary: dict[str, Any]) -> None:
    panels, backdrops = _panels(results)
    slots = results.slots.values()
    edits = (slot for slot in slots if slot.execution.stage == "editor" and slot.score)
    write_page(
        out,
        __package__,
        "traffic",
        summary=summary,
        whose=verdict_note(summary),
        grids=summary_tables(summary),
        panels=panels,
        backdrops=backdrops,
        width=WIDTH,
        predicates=PREDICATES,
        failed=[slot.execution for slot in slots if slot.decided_by == "failed"],
        edits=[slot for slot in edits if slot.score.findings],
        max_listed=_MAX_LISTED,
    )
