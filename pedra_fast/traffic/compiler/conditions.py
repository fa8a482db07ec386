"""The five groups of conditions, from which the prompt and the reference images are made."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ...errors import UsageError
from ...kernels.arrays import NDArray
from ..records.base import normalize_word, suggestion
from ..records.results import REPAIRABLE, SINGLE_ACTOR_RULES, VARIANTS
from ..scenario.actors import SceneActor, TrafficScene
from ..site.topology import Shape

GROUPS = ("anchor", "program", "binding", "routes", "invariants")
_REPAIR_NARROWING = 0.25  # of an actor's size, on each side


@dataclass(frozen=True)
class RouteGuide:
    """A controlled actor's corridor and anchors, as a generator is shown them."""

    corridor: Shape
    line: NDArray  # from its first anchor to its last
    anchors: list[tuple[str, list[float]]]  # name and normalized position


def _choice(flag: str, given: str, known: tuple[str, ...]) -> str:
    if (word := normalize_word(given)) not in known:
        raise UsageError(f"{flag}: there is no {given[:40]!r}; {suggestion(word, known)}")
    return str(word)


class Conditions:
    """A variant's conditions. Each variant of table 4 adds groups to the one before it."""

    def __init__(self, scene: TrafficScene, variant: str, repair: str | None) -> None:
        self.scene, self.variant = scene, _choice("--variant", variant, VARIANTS)
        self.groups = GROUPS if self.variant == "full" else GROUPS[: VARIANTS.index(self.variant)]
        rule, _, actor_id = (repair or "").partition(":")
        self.rule = _choice("--repair", rule, REPAIRABLE) if repair is not None else None
        self.repaired = actor_id.strip() or None
        if self.rule:
            self._check_repair()

    def _check_repair(self) -> None:
        scene = self.scene
        if self.variant != "full":
            raise UsageError("--repair is for the full variant; leave out --variant")
        if self.rule == "scale_or_heading" and not scene.insertion:
            raise UsageError("--repair: scale_or_heading is for an insertion; choose another")
        if self.rule not in SINGLE_ACTOR_RULES:
            if self.repaired:
                raise UsageError(f"--repair: {self.rule} takes no actor; leave the actor out")
            return
        actor_ids = [*scene.programs] if self.rule == "route_drift" else [*scene.actors]
        if self.repaired not in actor_ids:
            hint = suggestion(self.repaired or "", actor_ids)
            raise UsageError(f"--repair: expected {self.rule}:ACTOR; for the actor, {hint}")

    @property
    def present(self) -> list[SceneActor]:
        """The actors at time zero, after the edit."""
        scene = self.scene
        return [
            actor
            for actor in scene.actors.values()
            if not scene.removal or actor.id != scene.target
        ]

    @property
    def bound(self) -> list[SceneActor]:
        """The actors whose boxes the generator is given: all but the preserve set."""
        return [actor for actor in self.present if actor.id not in self.scene.preserve]

    def guide(self, actor: SceneActor) -> RouteGuide:
        assert actor.program
        movement, site = self.scene.movement_of(actor.program.route), self.scene.site
        is_repaired = self.rule == "route_drift" and self.repaired == actor.id
        anchors = movement.anchors(float(movement.arc_length(actor.foot)), is_dense=is_repaired)
        corridor = movement.corridor
        if is_repaired:
            core = movement.line.buffer(_REPAIR_NARROWING * actor.size).intersection(corridor)
            corridor = corridor.buffer(-_REPAIR_NARROWING * actor.size).union(core)
        line = movement.point_at(np.linspace(anchors[0][1], anchors[-1][1]))
        return RouteGuide(
            corridor,
            line,
            [
                (name, site.to_normalized(movement.point_at(arc_length)[0], 3))
                for name, arc_length in anchors
            ],
        )

    @property
    def guides(self) -> dict[str, RouteGuide]:
        moving = (id for id, record in self.scene.programs.items() if record.mode != "stationary")
        return {id: self.guide(self.scene.actors[id]) for id in moving if "routes" in self.groups}

    def to_dict(self) -> dict[str, Any]:
        scene, site = self.scene, self.scene.site
        groups = {
            "anchor": {"edited": scene.target is not None},
            "program": [record.model_dump(mode="json") for record in scene.scenario.program],
            "binding": {actor.id: site.to_normalized(actor.box) for actor in self.bound},
            "routes": {
                id: {
                    "corridor": [
                        site.to_normalized(shapely.get_coordinates(part.exterior))
                        for part in shapely.get_parts(guide.corridor)
                    ],
                    "anchors": [{"name": name, "point": point} for name, point in guide.anchors],
                }
                for id, guide in self.guides.items()
            },
            "invariants": {
                "horizon": scene.scenario.horizon,
                "preserve": scene.preserve,
                "removed": scene.removal and scene.target,
                "constraints": scene.scenario.constraints,
            },
        }
        return {
            "scenario": scene.scenario.id,
            "variant": self.variant,
            "repair": self.rule and {"rule": self.rule, "actor": self.repaired},
            "interacting": scene.interacting,
            "preserve": scene.preserve,
            "groups": {name: groups[name] for name in self.groups},
        }
