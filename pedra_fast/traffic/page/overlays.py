"""Chooses the outputs that the page shows, and lays their corridors and tracks over the scene."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...errors import InputError, input_errors
from ...kernels.arrays import NDArray
from ...report.page.picture import Picture
from ..cast import Cast
from ..detecting import picture_at
from ..marking import as_jpeg
from ..records.files import checksum_of
from ..records.results import Score
from ..site import Shape
from ..summary.slots import Results, Slot

WIDTH, _PICTURE_WIDTH = 1000, 640
_CARDS_A_MODEL, MOST_CARDS = 12, 120


def _points(placed: NDArray) -> str:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in placed * WIDTH)


def _outlines(shape: Shape) -> list[str]:
    rings = shapely.get_exterior_ring(shapely.get_parts(shape.simplify(1e-3)))
    return [_points(shapely.get_coordinates(ring)) for ring in rings]


def _background(cast: Cast) -> Picture | None:
    try:
        with input_errors():
            if cast.scenario.image.sha256 not in (None, checksum_of(cast.image_path)):
                return None
            return as_jpeg(picture_at(cast.image_path), _PICTURE_WIDTH)
    except InputError:
        return None


@dataclass(frozen=True)
class Stage:
    """A scenario's picture and plan, which all its cards share."""

    number: int
    cast: Cast

    @property
    def height(self) -> int:
        return round(WIDTH * float(self.cast.site.extent[1]))

    @property
    def background(self) -> Picture | None:
        return _background(self.cast)

    @property
    def areas(self) -> Iterator[tuple[str, str]]:
        cast = self.cast
        shapes = [("lane", own) for own in cast.site.lanes.values()]
        moving = (own for own in cast.programs.values() if own.mode != "stationary")
        shapes += [("corridor", cast.way_of(own.route).corridor) for own in moving]
        shapes += [("zone", own) for own in cast.site.zones.values()]
        if cast.target:
            shapes.append(("target", shapely.box(*cast.roles[cast.target].box)))
        return ((kind, points) for kind, shape in shapes for points in _outlines(shape))


class Trail(NamedTuple):
    name: str
    kind: str
    points: str
    end: tuple[int, int]


class Card(NamedTuple):
    slot: Slot
    stage: Stage | None

    @property
    def trails(self) -> Iterator[Trail]:
        assert self.stage
        score, cast = self.slot.score, self.stage.cast
        blamed = {own.actor for own in score.findings if own.outcome == "fail"}
        for name, shares in score.paths.items():
            if len(placed := cast.site.placed(np.reshape(shares, (-1, 2)))):
                is_faulty = name in blamed or name not in cast.roles
                kind = "faulty" if is_faulty else "controlled" if name in cast.programs else "other"
                x, y = (placed[-1].clip(0.01, cast.site.extent - 0.01) * WIDTH).round().tolist()
                yield Trail(name, kind, _points(placed), (int(x), int(y)))


def _varied(slots: Sequence[Slot], most: int) -> list[Slot]:
    """Each kind of failure has its turn, and then the undecided and the passes."""
    groups: dict[tuple[int, str], list[Slot]] = defaultdict(list)
    for own in slots:
        outcome, kind = own.outcome("success"), own.score.dominant
        if kind == "unclassified":
            kind = next((finding.cause for finding in own.score.findings), None)
        groups[("fail", "undecided", "pass").index(outcome), kind or ""].append(own)
    rounds = zip_longest(*(own for _, own in sorted(groups.items())))
    return [own for own in chain.from_iterable(rounds) if own][:most]


def cards_of(results: Results) -> tuple[dict[str, list[Card]], list[Stage]]:
    stages: dict[str, Stage | None] = {}

    def stage_of(id: str) -> Stage | None:
        cast = results.cast_of(id)
        return stages.setdefault(id, Stage(len(stages), cast) if cast else None)

    models: dict[str, list[Any]] = defaultdict(list)
    for slot in results.slots.values():
        if isinstance(slot.score, Score) and slot.decided_by in ("automatic", "people"):
            models[slot.execution.model].append(slot)
    most = min(_CARDS_A_MODEL, max(MOST_CARDS // max(len(models), 1), 1))
    cards = {
        model: [Card(own, stage_of(own.execution.scenario)) for own in _varied(slots, most)]
        for model, slots in sorted(models.items())
    }
    return cards, [own for own in stages.values() if own]
