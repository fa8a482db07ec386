"""`pedra traffic run`: the chain of the paper's equation 1."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice, product
from pathlib import Path
from typing import Any

from ...data import Notice
from ...errors import InputError, UsageError
from ...kernels.arrays import NDArray
from ..adapters.interfaces import Request
from ..behavior.answers import answer_of, labels_in
from ..cast import Cast
from ..compiler.conditions import Conditions
from ..compiler.package import as_anchor, references_of
from ..compiler.prompt import prompt_of
from ..detecting import named_picture, picture_at
from ..folder import Folder
from ..marking import resized
from ..outputs import Output, slot_of
from ..records.base import Record
from ..records.results import Execution, Score
from ..storing import Verified
from ..taxonomy import as_option
from .calls import Call, Outcome
from .dispatch import Dispatcher
from .experiment import Setup
from .jobs import Job, execution_of, jobs_of
from .questions import (
    edit_request,
    program_request,
    records_of,
    sample_request,
    with_program,
)

# Requests hold pictures, so only so many are kept at once.
_AT_A_TIME = 128
_NO_PROGRAM, _NO_ANCHOR = "no_program", "no_anchor"


def _batches(items: Any) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(islice(rest, _AT_A_TIME)):
        yield batch


class _NothingToAskError(Exception):
    """An earlier stage has failed. Its argument is the error code."""


class Chain:
    """`folder` is None in a dry run on a new folder. `verify` stores what it is given."""

    def __init__(
        self,
        setup: Setup,
        dispatcher: Dispatcher,
        folder: Folder | None,
        verify: Callable[[list[Output]], tuple[list[Verified], list[Notice]]],
        *,
        replace: bool,
    ) -> None:
        self._setup, self._dispatcher = setup, dispatcher
        self._folder, self._verify = folder, verify
        self._earlier = folder.read(Execution) if folder and not replace else {}
        # By scenario. None is a stage that failed, and a dry run leaves out what is still to come.
        self._programs: dict[Cast, Cast | None] = {}
        self._anchors: dict[Cast, Path | None] = {}
        self._warnings: list[Notice] = []

    def _require_free(self, id: str, key: str | None) -> None:
        old = self._earlier.get(id)
        if old and old.output and old.output.sha256 and old.call != key:
            raise UsageError(
                f"{id} has an output from another request, since its model, its scenario, or the "
                "first reasoner or editor has changed; give the model another name, choose "
                "another --out, or pass --replace",
                code="slot_taken",
            )

    def _outcomes(self, calls: Sequence[tuple[str, Call]]) -> list[Outcome | None]:
        for id, call in calls:
            self._require_free(id, call.key)
        outcomes = self._dispatcher.outcomes(calls)
        for (id, _), own in zip(calls, outcomes, strict=True):
            if own and not own.is_ok:
                told = f"{id}: {own.state.error_code} ({own.state.message})"
                self._warnings.append(Notice("failed_call", told))
        return outcomes

    def _store(self, records: Sequence[Record]) -> None:
        if self._folder and not self._dispatcher.is_dry:
            with self._folder.locked():
                self._folder.add(records)

    def _answer_samples(self) -> None:
        setup, records = self._setup, list[Record]()
        clips = setup.clips()
        for samples in _batches(setup.samples):
            requests = [
                sample_request(own, clips.get(own.clip), setup.connections) for own in samples
            ]
            asked = [*product(setup.models("reasoner"), zip(samples, requests, strict=True))]
            calls = [(slot_of(m.label, "answer", s.id, 1), Call(m, r)) for m, (s, r) in asked]
            for (model, (sample, _)), (id, call), own in zip(
                asked, calls, self._outcomes(calls), strict=True
            ):
                if own:
                    said = labels_in(own.path.read_text("utf-8")) if own.is_ok else None
                    fields = {"id": id, "stage": "reasoner", "scenario": sample.clip[-200:]}
                    records += [
                        answer_of(sample, model.label, said),
                        execution_of(model, call, own, **fields),
                    ]
        self._store(records)

    def _write_programs(self) -> None:
        if not (self._setup.models("reasoner") and self._setup.models("generator")):
            return
        model, records = self._setup.models("reasoner")[0], []
        for casts in _batches(self._setup.casts):
            ids = [slot_of(model.label, "program", cast.scenario.id, 1) for cast in casts]
            calls = [
                (id, Call(model, program_request(cast)))
                for id, cast in zip(ids, casts, strict=True)
            ]
            for cast, (id, call), own in zip(casts, calls, self._outcomes(calls), strict=True):
                if not own:
                    continue
                fields, self._programs[cast] = {"id": id, "stage": "reasoner"}, None
                try:
                    if own.is_ok:
                        self._programs[cast] = with_program(cast, own.path.read_text("utf-8"))
                except InputError as error:
                    fields["error_code"] = "invalid_program"
                    self._warnings.append(Notice("invalid_program", f"{id}: {error}"))
                records.append(execution_of(model, call, own, scenario=cast.scenario.id, **fields))
        self._store(records)

    def _output(self, job: Job, call: Call | None, own: Outcome | None, **fields: Any) -> Output:
        scenario = job.cast.scenario
        fields |= {"id": job.id, "scenario": scenario.id, "repeat": job.repeat}
        fields |= {"intervention": scenario.intervention and scenario.intervention.type}
        fields |= {"input_size": scenario.image.size}
        fields |= {"seed": job.repeat if call and self._dispatcher.takes_seed(job.model) else None}
        path = own.path if own else self._dispatcher.store.folder / "none"
        return Output(
            path, None, None, job.cast, execution_of(job.model, call, own, **fields), None
        )

    def _edit(self) -> Iterator[Output]:
        setup, repeats = self._setup, range(1, self._setup.experiment.edit_repeats + 1)
        cases = product((own for own in setup.casts if own.target), setup.models("editor"), repeats)
        for jobs in _batches(Job(cast, model, "edit", repeat) for cast, model, repeat in cases):
            calls = [
                (own.id, Call(own.model, edit_request(own.cast, own.model, own.repeat)))
                for own in jobs
            ]
            for job, (_, call), own in zip(jobs, calls, self._outcomes(calls), strict=True):
                if own:
                    if job.model is setup.models("editor")[0] and job.repeat == 1:
                        self._anchors[job.cast] = own.path if own.is_ok else None
                    yield self._output(job, call, own, stage="editor")

    def _is_edited(self, job: Job) -> bool:
        """Whether its anchor is the first editor's."""
        is_audited = "anchor" in job.substituted or not self._setup.models("editor")
        return job.takes_anchor and not is_audited

    def _is_waiting(self, job: Job) -> bool:
        """For a program or an edit that a dry run has not called for."""
        is_reasoned = job.takes_program and bool(self._setup.models("reasoner"))
        lacks_program = is_reasoned and job.cast not in self._programs
        return lacks_program or (self._is_edited(job) and job.cast not in self._anchors)

    def _anchor_of(self, job: Job) -> Path | None:
        if not job.takes_anchor:
            return None
        if not self._is_edited(job):
            return job.cast.anchor_path
        if job.cast in self._anchors and not self._anchors[job.cast]:
            raise _NothingToAskError(_NO_ANCHOR)
        return self._anchors.get(job.cast)

    def _first_frame(self, job: Job) -> NDArray:
        observed = named_picture(job.cast.image_path)
        if not (path := self._anchor_of(job)):
            return observed
        try:
            anchor = as_anchor(observed, picture := picture_at(path))
        except InputError as error:
            if not self._is_edited(job):
                raise UsageError(f"{path}: {error}") from None
            raise _NothingToAskError(_NO_ANCHOR) from None
        size = picture.shape[1::-1]
        if self._is_edited(job) and self._setup.models("editor")[0].size not in (None, size):
            raise _NothingToAskError(_NO_ANCHOR)
        return anchor

    def _request(self, job: Job) -> Request:
        cast = job.cast
        repair = as_option(job.repair.rule, job.repair.actor) if job.repair else None
        if job.takes_program:
            if (predicted := self._programs.get(cast, cast)) is None:
                raise _NothingToAskError(_NO_PROGRAM)
            cast = predicted
        conditions = Conditions(cast, job.variant, repair)
        # The baseline moves pixels, and would move the marks too.
        is_single = job.model.images == 1 and job.model.adapter != "baseline"
        program = cast.scenario.program if "program" in conditions.groups else []
        first = self._first_frame(job)
        if job.model.size and job.model.is_hosted:  # some refuse a picture of another size
            first = resized(first, job.model.size)
        return Request(
            stage="generator",
            prompt=prompt_of(conditions, is_single=is_single),
            images=references_of(conditions, first, is_single=is_single),
            seconds=cast.scenario.horizon,
            size=job.model.size,
            seed=job.repeat,
            data=records_of(cast, program) | {"conditions": conditions.to_dict()},
        )

    def _generate(self, every: Sequence[Job]) -> Iterator[Output]:
        for jobs in _batches(every):
            asked = []
            for job in jobs:
                if self._is_waiting(job):
                    self._require_free(job.id, None)
                try:
                    asked.append((job, Call(job.model, self._request(job))))
                except _NothingToAskError as error:
                    self._require_free(job.id, None)
                    fields = {"variant": job.variant, "error_code": error.args[0]}
                    yield self._output(job, None, None, **fields)._replace(relation=job.relation)
            outcomes = self._outcomes([(job.id, call) for job, call in asked])
            for (job, call), own in zip(asked, outcomes, strict=True):
                if own:
                    output = self._output(job, call, own, variant=job.variant)
                    yield output._replace(relation=job.relation, anchor=self._anchor_of(job))

    def _repairs(self, jobs: Sequence[Job], scores: dict[str, Any]) -> Iterator[Job]:
        for job in jobs:
            if isinstance(score := scores.get(job.id), Score) and (repair := score.repair):
                program = (self._programs.get(job.cast) or job.cast).programs
                if repair.rule == "route_drift" and repair.actor not in program:
                    message = f"{job.id} is not repaired: the reasoner gave {repair.actor} no route"
                    self._warnings.append(Notice("not_repaired", message))
                else:
                    yield job._replace(repair=repair)

    def _verified(self, outputs: list[Output]) -> dict[str, Any]:
        """Each one's score. A dry run has those of an earlier run."""
        if self._dispatcher.is_dry or not outputs:
            stored = self._folder.read(Score) if self._folder else {}
            return {own.execution.id: stored.get(own.execution.id) for own in outputs}
        verified, warnings = self._verify(outputs)
        self._warnings += warnings
        return {own.execution.id: own.score for own in verified}

    def require_free_slots(self) -> None:
        """With a dry dispatcher, so that a late stage's slot is refused before an early one pays.
        Repairs are left out, since they follow from verdicts that are yet to be renewed."""
        if self._earlier:
            self._write_programs()
            held = [job for job in jobs_of(self._setup) if job.id in self._earlier]
            _ = [*self._edit(), *self._generate(held)]

    def run(self) -> dict[str, Any]:
        setup, dispatcher, own = self._setup, self._dispatcher, self._setup.experiment
        self._answer_samples()
        self._write_programs()
        jobs = [*jobs_of(setup)]
        scores = self._verified([*self._edit(), *self._generate(jobs)])
        firsts = [job for job in jobs if own.repair and job.is_plain and job.cast.target]
        self._verified([*self._generate([*self._repairs(firsts, scores)])])
        return {
            "schema": 1,
            "requests": [*dispatcher.new.values()],
            "reused": len(dispatcher.reused),
            "possible_repairs": sum(not scores.get(job.id) for job in firsts),
            "warnings": [*map(asdict, self._warnings)],
        }
