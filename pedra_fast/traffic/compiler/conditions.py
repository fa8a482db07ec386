"""The five groups of conditions, before they are put into words and pictures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ...errors import UsageError
from ...kernels.arrays import NDArray
from ..cast import Cast, Role
from ..records.base import as_word, suggestion
from ..records.results import REPAIRABLE, VARIANTS
from ..site import Shape
from ..taxonomy import OF_ONE_ACTOR

GROUPS = ("anchor", "program", "binding", "routes", "invariants")
_NARROWED = 0.25  # of an actor's size, on each side


@dataclass(frozen=True)
class Guide:
    corridor: Shape
    line: NDArray  # from its first anchor to its last
    anchors: list[tuple[str, list[float]]]  # each one's name, and its shares of the picture


def _choice(flag: str, given: str, known: tuple[str, ...]) -> str:
    if (word := as_word(given)) not in known:
        raise UsageError(f"{flag}: there is no {given[:40]!r}; {suggestion(word, known)}")
    return str(word)


class Conditions:
    """Each variant of table 4 has the groups of the one before, and the full one has all."""

    def __init__(self, cast: Cast, variant: str, repair: str | None) -> None:
        self.cast, self.variant = cast, _choice("--variant", variant, VARIANTS)
        self.groups = GROUPS if self.variant == "full" else GROUPS[: VARIANTS.index(self.variant)]
        rule, _, actor = (repair or "").partition(":")
        self.rule = _choice("--repair", rule, REPAIRABLE) if repair is not None else None
        self.repaired = actor.strip() or None
        if self.rule:
            self._check_repair()

    def _check_repair(self) -> None:
        cast = self.cast
        if self.variant != "full":
            raise UsageError("--repair is for the full variant; leave out --variant")
        if self.rule == "scale_or_heading" and not cast.insertion:
            raise UsageError("--repair: scale_or_heading is for an insertion; choose another")
        if self.rule not in OF_ONE_ACTOR:
            if self.repaired:
                raise UsageError(f"--repair: {self.rule} is of no one actor; leave that out")
            return
        actors = [*cast.programs] if self.rule == "route_drift" else [*cast.roles]
        if self.repaired not in actors:
            told = suggestion(self.repaired or "", actors)
            raise UsageError(f"--repair: expected {self.rule}:ACTOR; for the actor, {told}")

    @property
    def present(self) -> list[Role]:
        """At time zero, after the edit."""
        cast = self.cast
        return [own for own in cast.roles.values() if not cast.removal or own.id != cast.target]

    @property
    def bound(self) -> list[Role]:
        return [own for own in self.present if own.id not in self.cast.preserve]

    def guide(self, role: Role) -> Guide:
        assert role.program
        way, site = self.cast.way_of(role.program.route), self.cast.site
        is_repaired = self.rule == "route_drift" and self.repaired == role.id
        anchors = way.anchors(float(way.place_of(role.foot)), is_dense=is_repaired)
        corridor = way.corridor
        if is_repaired:
            core = way.line.buffer(_NARROWED * role.size).intersection(corridor)
            corridor = corridor.buffer(-_NARROWED * role.size).union(core)
        line = way.at(np.linspace(anchors[0][1], anchors[-1][1]))
        return Guide(
            corridor, line, [(name, site.shares(way.at(at)[0], 3)) for name, at in anchors]
        )

    @property
    def guides(self) -> dict[str, Guide]:
        moving = (id for id, own in self.cast.programs.items() if own.mode != "stationary")
        return {id: self.guide(self.cast.roles[id]) for id in moving if "routes" in self.groups}

    def to_dict(self) -> dict[str, Any]:
        cast, site = self.cast, self.cast.site
        groups = {
            "anchor": {"edited": cast.target is not None},
            "program": [own.model_dump(mode="json") for own in cast.scenario.program],
            "binding": {own.id: site.shares(own.box) for own in self.bound},
            "routes": {
                id: {
                    "corridor": [
                        site.shares(shapely.get_coordinates(part.exterior))
                        for part in shapely.get_parts(guide.corridor)
                    ],
                    "anchors": [{"name": name, "point": point} for name, point in guide.anchors],
                }
                for id, guide in self.guides.items()
            },
            "invariants": {
                "horizon": cast.scenario.horizon,
                "preserve": cast.preserve,
                "removed": cast.removal and cast.target,
                "constraints": cast.scenario.constraints,
            },
        }
        return {
            "scenario": cast.scenario.id,
            "variant": self.variant,
            "repair": self.rule and {"rule": self.rule, "actor": self.repaired},
            "interacting": cast.interacting,
            "preserve": cast.preserve,
            "groups": {name: groups[name] for name in self.groups},
        }
