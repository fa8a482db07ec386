"""An experiment's TOML file, validated before any call, and the jobs that it expands to."""

import re
import tomllib
from collections.abc import Iterator
from glob import glob
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError, UsageError
from ...io.discovery import find_clips
from ...settings import TrafficSettings
from ..adapters import ADAPTERS, STAGES
from ..records.base import Problem
from ..records.behavior import Sample
from ..records.experiment import Experiment, Model
from ..records.files import InvalidRecordError, parse_record, read_document, read_json, read_records
from ..records.results import ORACLES, Component, Relation, Repair, slot_id
from ..scenario.actors import TrafficScene
from ..scenario.loader import SceneLoader, is_topology, load_site

_OPENAI = re.compile(r"https?://([\w-]+\.)*api\.openai\.com([:/]|$)", re.IGNORECASE)


def _is_openai_itself(model: Model) -> bool:
    address = model.base_url or "https://api.openai.com"
    return model.adapter == "openai" and bool(_OPENAI.match(address))


class ExperimentConfig:
    """An experiment with its scenarios and samples, loaded and validated."""

    def __init__(self, path: Path, settings: TrafficSettings) -> None:
        try:
            try:
                document = tomllib.loads(read_document(path, 1 << 20))
            except (tomllib.TOMLDecodeError, RecursionError) as error:
                raise InputError(f"{path}: is not TOML ({error}); fix it") from None
            self.path, self.experiment = path, parse_record(Experiment, document, path)
            self.scenes = self._scenes(SceneLoader(settings))
            experiment = self.experiment
            self.samples = (
                [*read_records(Sample, path.parent / experiment.samples)]
                if experiment.samples
                else []
            )
            site = experiment.topology and load_site(path.parent / experiment.topology)
            self.connections = site and site.topology.model_dump(mode="json")["connections"]
            if problems := [*self._model_problems(), *self._scenario_problems()]:
                raise InvalidRecordError(path, problems)
        except InputError as error:
            raise UsageError(str(error), code=error.code) from None

    def _scenes(self, loader: SceneLoader) -> list[TrafficScene]:
        """Topologies that match a pattern are skipped."""
        paths: dict[Path, Path] = {}
        for index, given in enumerate(self.experiment.scenarios):
            names = sorted(glob(given, root_dir=self.path.parent, recursive=True))  # noqa: PTH207
            files = [self.path.parent / name for name in names or [given]]
            if not (
                matches := [
                    file for file in files if file.is_file() and not is_topology(read_json(file))
                ]
            ):
                problem = Problem(f"scenarios[{index}]", f"{given} names no scenario; check it")
                raise InvalidRecordError(self.path, [problem])
            paths |= {file.resolve(): file for file in matches}
        return [*map(loader.load, paths.values())]

    def models(self, stage: str) -> list[Model]:
        return list(getattr(self.experiment, f"{stage}s"))

    def _model_problems(self) -> Iterator[Problem]:
        for stage in STAGES:
            labels = [model.label for model in self.models(stage)]
            for index, model in enumerate(self.models(stage)):
                if stage not in ADAPTERS[model.adapter][1]:
                    supported = ", ".join(
                        name for name, adapter in ADAPTERS.items() if stage in adapter[1]
                    )
                    message = f"{model.adapter} has no {stage}; choose one of {supported}"
                    yield Problem(f"{stage}s[{index}].adapter", message)
                if stage == "generator" and _is_openai_itself(model):
                    message = "OpenAI's video API has ended; give a compatible server's address"
                    yield Problem(f"{stage}s[{index}].base_url", message)
                if model.label in labels[:index]:
                    yield Problem(
                        f"{stage}s[{index}].name", f"{model.label} is taken; add another name"
                    )

    def _scenario_problems(self) -> Iterator[Problem]:
        experiment, ids = self.experiment, [scene.scenario.id for scene in self.scenes]
        has_outputs = self.scenes and (experiment.generators or experiment.editors)
        if not has_outputs and not (self.samples and experiment.reasoners):
            yield Problem(
                "", "asks for nothing; add scenarios and generators, or samples and reasoners"
            )
        if experiment.oracles and not (experiment.reasoners and experiment.editors):
            yield Problem("oracles", "needs a reasoner and an editor to stand in for; add them")
        needs_anchors = (
            experiment.generators and not experiment.editors and experiment.variants != ["direct"]
        )
        for index, (scene, id) in enumerate(zip(self.scenes, ids, strict=True)):
            anchor = scene.anchor_path
            if id in ids[:index]:
                yield Problem("scenarios", f"two have the id {id}; give each its own")
            if not scene.image_path.is_file():
                yield Problem("scenarios", f"{id} has no {scene.image_path}; restore it")
            if (
                scene.target
                and (experiment.oracles or needs_anchors)
                and not (anchor and anchor.is_file())
            ):
                hint = "set oracles to false" if experiment.oracles else "add an editor"
                yield Problem(
                    "scenarios", f"{id} has no intervention.anchor; give it one, or {hint}"
                )

    def clips(self) -> dict[str, Path]:
        """For each of the samples' tracks files, the video of the same name."""
        if not self.experiment.clips:
            return {}
        folder = self.path.parent / self.experiment.clips
        videos = (Path(clip.source) for clip in find_clips([folder]).clips if clip.is_footage)
        by_name = {video.relative_to(folder).with_suffix(""): video for video in videos}
        by_clip = {
            sample.clip: by_name.get(Path(sample.clip).with_suffix("")) for sample in self.samples
        }
        if missing := [clip for clip, video in by_clip.items() if not video]:
            raise UsageError(
                f"{folder}: has no video for {missing[0]}; name it as those tracks are"
            )
        return {clip: video for clip, video in by_clip.items() if video}


class OutputJob(NamedTuple):
    """One slot that an editor or a generator must fill."""

    scene: TrafficScene
    model: Model
    variant: str
    repeat: int
    substituted: tuple[Component, ...] = ()
    repair: Repair | None = None

    def _slot(self, scenario: str) -> str:
        audited = (f"audited-{part}" for part in self.substituted)
        return slot_id(self.model.label, self.variant, scenario, self.repeat, *audited)

    @property
    def id(self) -> str:
        return self._slot(self.scene.scenario.id) + "/repair" * bool(self.repair)

    @property
    def is_plain(self) -> bool:
        return self.variant == "full" and not self.substituted

    @property
    def takes_program(self) -> bool:
        """Whether it uses the reasoner's program, if there is a reasoner."""
        return self.variant not in ("direct", "anchor") and "program" not in self.substituted

    @property
    def takes_anchor(self) -> bool:
        return bool(self.scene.target) and self.variant != "direct"

    @property
    def relation(self) -> Relation | None:
        scenario, links = self.scene.scenario, dict[str, Any]()
        if self.repair:
            links = {"parent": self._slot(scenario.id), "rule": self.repair.rule}
        elif scenario.factual:
            links = {"factual_partner": self._slot(scenario.factual)}
        whole = Relation(id=self.id, repeat=self.repeat, substituted=[*self.substituted], **links)
        return whole if links or self.substituted else None


def generator_jobs(config: ExperimentConfig) -> Iterator[OutputJob]:
    """Every generator's jobs. A factual scenario has only the full variant."""
    experiment = config.experiment
    for scene, model, repeat in product(
        config.scenes, experiment.generators, range(1, experiment.repeats + 1)
    ):
        variants = dict.fromkeys(
            [*experiment.variants, *["full"] * experiment.oracles] if scene.target else ["full"]
        )
        yield from (OutputJob(scene, model, variant, repeat) for variant in variants)
        if experiment.oracles and scene.target:
            yield from (OutputJob(scene, model, "full", repeat, parts) for parts in ORACLES)
