"""Whether an actor is missing where it should be seen."""

from typing import NamedTuple

import numpy as np

from ..cast import Role
from ..plane import first_spell, size_of
from ..site import distance_to
from .evidence import Evidence, Span
from .movers import Movers

# One who has come less far, in sizes, is still where it was.
_SAME_PLACE = 0.5
# Of its box, for an actor to count as within an output that is cropped.
_SHOWN = 0.75


class Absence(NamedTuple):
    span: Span
    excuse: str | None  # why that may be no fault of the output

    def told(self, actor: str) -> str:
        what = f"vanishes at {self.span[0]:.1f} s" if self.span[0] else "is not found at the start"
        return f"{actor} {what}" + (f", but {self.excuse}" if self.excuse else "")


def _unfound(movers: Movers, role: Role, evidence: Evidence) -> Absence:
    cast, excuse = movers.cast, None
    inside = np.clip(role.box, np.tile(movers.view[:2], 2), np.tile(movers.view[2:], 2))
    may_leave = cast.is_moving(role) is not False and role.id != cast.target
    is_leaving = may_leave and movers.room(role.box) < role.size / 2
    if role.size < cast.settings.min_size:
        excuse = "it is too small to follow"
    elif size_of(inside) ** 2 < _SHOWN * role.size**2 or is_leaving:
        excuse = "it is at the picture's edge"
    elif movers.cover(role.box, None, slice(0, 5)).any():
        excuse = "another actor is in front of it"
    elif distance_to(cast.site.occluders, role.foot)[0] == 0:
        excuse = "it is behind an occluder"
    elif evidence.pixels and role.id != cast.target and evidence.pixels.is_as_observed(role.box, 0):
        excuse = "the picture there is as observed"
    return Absence((0, float(movers.time[-1])), excuse)


def _while_standing(movers: Movers, place: int) -> Span | None:
    """A standing actor that something passes in front of must be there again afterwards."""
    last, box = movers.last[place], movers.box[place].copy()
    box[last:] = box[last]
    missing = ~movers.is_seen[place]
    missing[: movers.first[place]] = False
    missing &= ~movers.cover(box, place).any(axis=0)
    return first_spell(missing, movers.time, movers.cast.settings.persistent)


def absence_of(movers: Movers, role: Role, evidence: Evidence) -> Absence | None:
    """None for one that is there to the end, or that leaves as an actor may."""
    if (place := movers.places.get(role.id)) is None:
        return _unfound(movers, role, evidence)
    settings, time, last = movers.cast.settings, movers.time, int(movers.last[place])
    unseen = len(time) - movers.first[place] - np.count_nonzero(movers.is_seen[place])
    if unseen * movers.step < settings.persistent - 1e-6:
        return None
    if np.nanmax(movers.shift(place, movers.box[place, last])) < _SAME_PLACE and (
        movers.cast.is_moving(role) is not True
    ):
        span = _while_standing(movers, place)
        is_framed_out = movers.has_drifted and movers.is_open(place, last, to_leave=True)
        if span is None or is_framed_out or movers.size[place, last] < settings.min_size:
            return None
    elif time[-1] - time[last] < settings.persistent or movers.is_open(place, last, to_leave=True):
        return None
    else:
        span = float(time[last]), float(time[-1])
        if movers.cover(movers.box[place, last], place, slice(last, last + 3)).any():
            return Absence(span, "another actor is in front of it")
    if evidence.pixels and not movers.is_detected[place].any():
        return Absence(span, "the detector never saw it")
    return Absence(span, None)
