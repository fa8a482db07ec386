"""Each call with its score and its relations, from one folder or several."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import realpath
from pathlib import Path
from typing import Any, TypeVar

from ...errors import UsageError
from ...settings import TrafficSettings
from ..cast import Cast
from ..folder import Folder, topology_key
from ..records.base import Record
from ..records.behavior import Answer
from ..records.ratings import QUESTIONS
from ..records.results import (
    NOT_APPLICABLE,
    EditScore,
    Execution,
    Outcome,
    Relation,
    Score,
)
from ..records.scenario import Scenario
from ..records.topology import Topology
from ..site import Site
from ..validation import name_problems, topology_problems

R = TypeVar("R", bound=Record)

_STAND_INS = {"route": "behavior", "interaction": "relation"}


@dataclass(frozen=True)
class Slot:
    execution: Execution
    score: Any  # a Score or an EditScore, if it has one
    relation: Relation

    @cached_property
    def decided_by(self) -> str:
        if self.execution.status == "failed":
            return "failed"
        if self.score and self.score.by_people:
            return "people"
        return "automatic" if self.score and self.score.automatic else "unscored"

    def outcome(self, name: str) -> Outcome:
        """People's decision where there is one. What they do not rate is taken from the rest."""
        if self.decided_by == "failed":
            return NOT_APPLICABLE if name in getattr(self.score, "not_applicable", ()) else "fail"
        if self.decided_by == "unscored":
            return "undecided"
        people, automatic = self.score.by_people, self.score.automatic
        if name in _STAND_INS and getattr(automatic, name, None) == NOT_APPLICABLE:
            return NOT_APPLICABLE
        verdict = people or automatic
        found = getattr(verdict, name) or getattr(verdict, _STAND_INS.get(name, name))
        outcome: Outcome = found or getattr(automatic, name, None) or "undecided"
        return outcome

    @property
    def has_hallucination(self) -> bool | None:
        """None where nobody has looked."""
        if self.decided_by in ("failed", "unscored"):
            return None
        verdicts = filter(None, (self.score.by_people, self.score.automatic))
        return next(
            (verdict.hallucination for verdict in verdicts if verdict.hallucination is not None),
            None,
        )

    @property
    def questions(self) -> list[str]:
        """That raters are asked."""
        is_removal = self.execution.intervention == "removal"
        return [
            own for own in QUESTIONS[self.execution.stage] if own != "geometry" or not is_removal
        ]

    @property
    def is_plain(self) -> bool:
        """A first pass, on the chain's own program and anchor."""
        return not self.relation.parent and not self.relation.substituted


class Results:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.folders = [Folder(path) for path in {realpath(own): own for own in paths}.values()]
        scores: dict[str, Any] = {"generator": self._all(Score), "editor": self._all(EditScore)}
        relations = self._all(Relation)
        self.slots = {
            id: Slot(own, scores[own.stage].get(id), relations.get(id) or Relation(id=id))
            for id, own in self._all(Execution).items()
            if own.stage != "reasoner"
        }
        self._casts: dict[str, Cast | None] = {}
        self.answers = [*self._all(Answer).values()]
        if not self.slots and not self.answers:
            raise UsageError(f"{paths[0]}: holds no results yet; verify or grade something first")

    @cached_property
    def _scenarios(self) -> dict[str, tuple[Scenario, Topology | None, Path]]:
        found = {}
        for folder in self.folders:
            sites = folder.read(Topology)
            for id, own in folder.read(Scenario).items():
                found[id] = (
                    own,
                    sites.get(topology_key(own.site, own.topology.revision)),
                    folder.path,
                )
        return found

    def cast_of(self, id: str) -> Cast | None:
        """None where the folders lack the scenario, as those that other programs write may."""
        if id not in self._casts:
            self._casts[id] = None
            scenario, topology, folder = self._scenarios.get(id, (None, None, Path()))
            if scenario and topology and not topology_problems(topology):
                site = Site(topology)
                if not any(name_problems(scenario, site)):
                    self._casts[id] = Cast(scenario, site, TrafficSettings(), folder)
        return self._casts[id]

    def _all(self, kind: type[R]) -> dict[str, R]:
        records: dict[str, R] = {}
        for folder in self.folders:
            for id, own in folder.read(kind).items():
                if records.setdefault(id, own) != own:
                    raise UsageError(
                        f"{folder.path}: has another record for {id} than an earlier folder; "
                        "give the models different names, or leave out one folder",
                        code="bad_run",
                    )
        return records
