"""`pedra traffic run`: reasoner, editor, generator, verifier and repair (equation 1 of the
paper)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

from ...data import Notice
from ...errors import InputError, UsageError
from ...kernels.arrays import NDArray
from ..adapters import STAGES
from ..adapters.interfaces import ModelRequest
from ..behavior.answers import answer_record, parse_labels
from ..compiler.conditions import Conditions
from ..compiler.prompt import video_prompt
from ..compiler.references import as_anchor, reference_images
from ..records.base import Record
from ..records.results import Execution, Score, repair_option, slot_id
from ..results.folder import MARKER, ResultsFolder, VerifiedOutput, require_rated_tasks_unchanged
from ..scenario.actors import TrafficScene
from ..scenario.drawing import resized
from ..scenario.readers import read_image, read_named_image
from ..verifier.batch import Verifier
from ..verifier.outputs import ModelOutput
from .calls import CallResult, CallStore, ModelCall, execution_record
from .config import ExperimentConfig, OutputJob, generator_jobs
from .dispatch import CallDispatcher
from .prompts import (
    edit_request,
    model_visible_records,
    program_request,
    sample_request,
    with_program,
)

# Requests hold images, so only so many are kept at once.
_BATCH_SIZE = 128
_NO_PROGRAM, _NO_ANCHOR = "no_program", "no_anchor"


def _batches(items: Any) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(islice(rest, _BATCH_SIZE)):
        yield batch


class _MissingInputError(Exception):
    """An earlier stage has failed, so there is no request. The argument is the error code."""


class ExperimentRunner:
    """`folder` is None in a dry run on a new folder. `verify` also stores the outputs."""

    def __init__(
        self,
        config: ExperimentConfig,
        dispatcher: CallDispatcher,
        folder: ResultsFolder | None,
        verify: Callable[[list[ModelOutput]], tuple[list[VerifiedOutput], list[Notice]]],
        *,
        replace: bool,
    ) -> None:
        self._config, self._dispatcher = config, dispatcher
        self._folder, self._verify = folder, verify
        self._earlier = folder.read(Execution) if folder and not replace else {}
        # None marks a failed stage. A dry run omits the scenes whose calls are not cached.
        self._programs: dict[TrafficScene, TrafficScene | None] = {}
        self._anchors: dict[TrafficScene, Path | None] = {}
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

    def _results(self, calls: Sequence[tuple[str, ModelCall]]) -> list[CallResult | None]:
        for id, call in calls:
            self._require_free(id, call.key)
        results = self._dispatcher.results(calls)
        for (id, _), result in zip(calls, results, strict=True):
            if result and not result.is_ok:
                message = f"{id}: {result.state.error_code} ({result.state.message})"
                self._warnings.append(Notice("failed_call", message))
        return results

    def _store(self, records: Sequence[Record]) -> None:
        if self._folder and not self._dispatcher.dry_run:
            with self._folder.locked():
                self._folder.add(records)

    def _answer_samples(self) -> None:
        config, records = self._config, list[Record]()
        clips = config.clips()
        for samples in _batches(config.samples):
            requests = [
                sample_request(sample, clips.get(sample.clip), config.connections)
                for sample in samples
            ]
            pending = [*product(config.models("reasoner"), zip(samples, requests, strict=True))]
            calls = [
                (slot_id(m.label, "answer", s.id, 1), ModelCall(m, r)) for m, (s, r) in pending
            ]
            for (model, (sample, _)), (id, call), result in zip(
                pending, calls, self._results(calls), strict=True
            ):
                if result:
                    predicted = (
                        parse_labels(result.path.read_text("utf-8")) if result.is_ok else None
                    )
                    fields = {"id": id, "stage": "reasoner", "scenario": sample.clip[-200:]}
                    records += [
                        answer_record(sample, model.label, predicted),
                        execution_record(model, call, result, **fields),
                    ]
        self._store(records)

    def _predict_programs(self) -> None:
        if not (self._config.models("reasoner") and self._config.models("generator")):
            return
        model, records = self._config.models("reasoner")[0], []
        for scenes in _batches(self._config.scenes):
            ids = [slot_id(model.label, "program", scene.scenario.id, 1) for scene in scenes]
            calls = [
                (id, ModelCall(model, program_request(scene)))
                for id, scene in zip(ids, scenes, strict=True)
            ]
            for scene, (id, call), result in zip(scenes, calls, self._results(calls), strict=True):
                if not result:
                    continue
                fields, self._programs[scene] = {"id": id, "stage": "reasoner"}, None
                try:
                    if result.is_ok:
                        self._programs[scene] = with_program(scene, result.path.read_text("utf-8"))
                except InputError as error:
                    fields["error_code"] = "invalid_program"
                    self._warnings.append(Notice("invalid_program", f"{id}: {error}"))
                records.append(
                    execution_record(model, call, result, scenario=scene.scenario.id, **fields)
                )
        self._store(records)

    def _output(
        self, job: OutputJob, call: ModelCall | None, result: CallResult | None, **fields: Any
    ) -> ModelOutput:
        scenario = job.scene.scenario
        fields |= {"id": job.id, "scenario": scenario.id, "repeat": job.repeat}
        fields |= {"intervention": scenario.intervention and scenario.intervention.type}
        fields |= {"input_size": scenario.image.size}
        fields |= {"seed": job.repeat if call and self._dispatcher.takes_seed(job.model) else None}
        path = result.path if result else self._dispatcher.store.folder / "none"
        return ModelOutput(
            path, None, None, job.scene, execution_record(job.model, call, result, **fields), None
        )

    def _edit(self) -> Iterator[ModelOutput]:
        config, repeats = self._config, range(1, self._config.experiment.edit_repeats + 1)
        cases = product(
            (scene for scene in config.scenes if scene.target), config.models("editor"), repeats
        )
        for jobs in _batches(
            OutputJob(scene, model, "edit", repeat) for scene, model, repeat in cases
        ):
            calls = [
                (job.id, ModelCall(job.model, edit_request(job.scene, job.model, job.repeat)))
                for job in jobs
            ]
            for job, (_, call), result in zip(jobs, calls, self._results(calls), strict=True):
                if result:
                    if job.model is config.models("editor")[0] and job.repeat == 1:
                        self._anchors[job.scene] = result.path if result.is_ok else None
                    yield self._output(job, call, result, stage="editor")

    def _is_edited(self, job: OutputJob) -> bool:
        """Whether the job's anchor comes from the first editor."""
        is_audited = "anchor" in job.substituted or not self._config.models("editor")
        return job.takes_anchor and not is_audited

    def _is_waiting(self, job: OutputJob) -> bool:
        """Whether the job needs a program or an edit that a dry run has not requested."""
        is_reasoned = job.takes_program and bool(self._config.models("reasoner"))
        lacks_program = is_reasoned and job.scene not in self._programs
        return lacks_program or (self._is_edited(job) and job.scene not in self._anchors)

    def _anchor_path(self, job: OutputJob) -> Path | None:
        if not job.takes_anchor:
            return None
        if not self._is_edited(job):
            return job.scene.anchor_path
        if job.scene in self._anchors and not self._anchors[job.scene]:
            raise _MissingInputError(_NO_ANCHOR)
        return self._anchors.get(job.scene)

    def _first_frame(self, job: OutputJob) -> NDArray:
        observed = read_named_image(job.scene.image_path)
        if not (path := self._anchor_path(job)):
            return observed
        try:
            anchor = as_anchor(observed, image := read_image(path))
        except InputError as error:
            if not self._is_edited(job):
                raise UsageError(f"{path}: {error}") from None
            raise _MissingInputError(_NO_ANCHOR) from None
        size = image.shape[1::-1]
        if self._is_edited(job) and self._config.models("editor")[0].size not in (None, size):
            raise _MissingInputError(_NO_ANCHOR)
        return anchor

    def _request(self, job: OutputJob) -> ModelRequest:
        scene = job.scene
        repair = repair_option(job.repair.rule, job.repair.actor) if job.repair else None
        if job.takes_program:
            if (predicted := self._programs.get(scene, scene)) is None:
                raise _MissingInputError(_NO_PROGRAM)
            scene = predicted
        conditions = Conditions(scene, job.variant, repair)
        # The baseline moves pixels, and would move the marks too.
        is_single = job.model.images == 1 and job.model.adapter != "baseline"
        program = scene.scenario.program if "program" in conditions.groups else []
        first = self._first_frame(job)
        if job.model.size and job.model.is_hosted:  # some refuse an image of another size
            first = resized(first, job.model.size)
        return ModelRequest(
            stage="generator",
            prompt=video_prompt(conditions, is_single=is_single),
            images=reference_images(conditions, first, is_single=is_single),
            seconds=scene.scenario.horizon,
            size=job.model.size,
            seed=job.repeat,
            data=model_visible_records(scene, program) | {"conditions": conditions.to_dict()},
        )

    def _generate(self, all_jobs: Sequence[OutputJob]) -> Iterator[ModelOutput]:
        for jobs in _batches(all_jobs):
            pending = []
            for job in jobs:
                if self._is_waiting(job):
                    self._require_free(job.id, None)
                try:
                    pending.append((job, ModelCall(job.model, self._request(job))))
                except _MissingInputError as error:
                    self._require_free(job.id, None)
                    fields = {"variant": job.variant, "error_code": error.args[0]}
                    yield self._output(job, None, None, **fields)._replace(relation=job.relation)
            results = self._results([(job.id, call) for job, call in pending])
            for (job, call), result in zip(pending, results, strict=True):
                if result:
                    output = self._output(job, call, result, variant=job.variant)
                    yield output._replace(relation=job.relation, anchor=self._anchor_path(job))

    def _repairs(self, jobs: Sequence[OutputJob], scores: dict[str, Any]) -> Iterator[OutputJob]:
        for job in jobs:
            if isinstance(score := scores.get(job.id), Score) and (repair := score.repair):
                program = (self._programs.get(job.scene) or job.scene).programs
                if repair.rule == "route_drift" and repair.actor not in program:
                    message = f"{job.id} is not repaired: the reasoner gave {repair.actor} no route"
                    self._warnings.append(Notice("not_repaired", message))
                else:
                    yield job._replace(repair=repair)

    def _scores(self, outputs: list[ModelOutput]) -> dict[str, Any]:
        """Verifies the outputs, and returns their scores by id. A dry run returns stored scores."""
        if self._dispatcher.dry_run or not outputs:
            stored = self._folder.read(Score) if self._folder else {}
            return {output.execution.id: stored.get(output.execution.id) for output in outputs}
        verified, warnings = self._verify(outputs)
        self._warnings += warnings
        return {output.execution.id: output.score for output in verified}

    def require_free_slots(self) -> None:
        """A dry run, so that a late stage's taken slot is refused before an early stage pays.
        Repairs are left out, since they depend on verdicts that are not yet known."""
        if self._earlier:
            self._predict_programs()
            held = [job for job in generator_jobs(self._config) if job.id in self._earlier]
            _ = [*self._edit(), *self._generate(held)]

    def run(self) -> dict[str, Any]:
        config, dispatcher, experiment = self._config, self._dispatcher, self._config.experiment
        self._answer_samples()
        self._predict_programs()
        jobs = [*generator_jobs(config)]
        scores = self._scores([*self._edit(), *self._generate(jobs)])
        first_passes = [
            job for job in jobs if experiment.repair and job.is_plain and job.scene.target
        ]
        self._scores([*self._generate([*self._repairs(first_passes, scores)])])
        return {
            "schema": 1,
            "requests": [*dispatcher.new.values()],
            "reused": len(dispatcher.reused),
            "possible_repairs": sum(not scores.get(job.id) for job in first_passes),
            "warnings": [*map(asdict, self._warnings)],
        }


def run_experiment(
    experiment: Path,
    out: Path,
    verifier: Verifier,
    *,
    dry_run: bool,
    retry_failed: bool,
    replace: bool,
) -> dict[str, Any]:
    """Runs an experiment into a folder of results. A dry run writes nothing."""
    config = ExperimentConfig(experiment, verifier.config.settings.traffic)
    dispatcher_of = partial(
        CallDispatcher,
        CallStore(out),
        experiment.parent,
        verifier.progress,
        retry_failed=retry_failed,
    )
    dispatcher = dispatcher_of(dry_run=dry_run)
    if not dry_run:
        for stage in STAGES:
            dispatcher.prepare(stage, config.models(stage))
        verifier.prepare(
            detects=bool(config.scenes and (config.models("editor") or config.models("generator")))
        )
    folder = ResultsFolder(out, create=True) if not dry_run or (out / MARKER).exists() else None
    with folder.running() if folder and not dry_run else nullcontext():
        if folder and not replace:
            require_rated_tasks_unchanged(folder, config.scenes)
        verify = partial(verifier.verify, out=out)
        if not dry_run:
            ahead = ExperimentRunner(
                config, dispatcher_of(dry_run=True), folder, verify, replace=replace
            )
            ahead.require_free_slots()
        return ExperimentRunner(config, dispatcher, folder, verify, replace=replace).run()
