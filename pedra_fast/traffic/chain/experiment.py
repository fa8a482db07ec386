"""An experiment's file, with its scenarios and samples, checked before any call."""

import re
import tomllib
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from ...errors import InputError, UsageError
from ...io.discovery import find_clips
from ...settings import TrafficSettings
from ..adapters import ADAPTERS, STAGES
from ..cast import Cast
from ..loading import Loader, is_topology, load_site
from ..records.base import Problem
from ..records.behavior import Sample
from ..records.experiment import Experiment, Model
from ..records.files import InvalidError, parsed, read_json, read_records, text_of

_OPENAI = re.compile(r"https?://([\w-]+\.)*api\.openai\.com([:/]|$)", re.IGNORECASE)


def _is_openai_itself(model: Model) -> bool:
    address = model.base_url or "https://api.openai.com"
    return model.adapter == "openai" and bool(_OPENAI.match(address))


class Setup:
    def __init__(self, path: Path, settings: TrafficSettings) -> None:
        try:
            try:
                document = tomllib.loads(text_of(path, 1 << 20))
            except (tomllib.TOMLDecodeError, RecursionError) as error:
                raise InputError(f"{path}: is not TOML ({error}); mend it") from None
            self.path, self.experiment = path, parsed(Experiment, document, path)
            self.casts = self._casts(Loader(settings))
            own = self.experiment
            self.samples = [*read_records(Sample, path.parent / own.samples)] if own.samples else []
            site = own.topology and load_site(path.parent / own.topology)
            self.connections = site and site.topology.model_dump(mode="json")["connections"]
            if problems := [*self._model_problems(), *self._scenario_problems()]:
                raise InvalidError(path, problems)
        except InputError as error:
            raise UsageError(str(error), code=error.code) from None

    def _casts(self, loader: Loader) -> list[Cast]:
        """A pattern passes over the topologies that it matches."""
        paths: dict[Path, Path] = {}
        for place, given in enumerate(self.experiment.scenarios):
            names = sorted(glob(given, root_dir=self.path.parent, recursive=True))  # noqa: PTH207
            files = [self.path.parent / name for name in names or [given]]
            if not (
                found := [own for own in files if own.is_file() and not is_topology(read_json(own))]
            ):
                problem = Problem(f"scenarios[{place}]", f"{given} names no scenario; check it")
                raise InvalidError(self.path, [problem])
            paths |= {own.resolve(): own for own in found}
        return [*map(loader.cast, paths.values())]

    def models(self, stage: str) -> list[Model]:
        return list(getattr(self.experiment, f"{stage}s"))

    def _model_problems(self) -> Iterator[Problem]:
        for stage in STAGES:
            labels = [model.label for model in self.models(stage)]
            for place, model in enumerate(self.models(stage)):
                if stage not in ADAPTERS[model.adapter][1]:
                    able = ", ".join(name for name, told in ADAPTERS.items() if stage in told[1])
                    message = f"{model.adapter} has no {stage}; choose one of {able}"
                    yield Problem(f"{stage}s[{place}].adapter", message)
                if stage == "generator" and _is_openai_itself(model):
                    message = "OpenAI's video API has ended; give a compatible server's address"
                    yield Problem(f"{stage}s[{place}].base_url", message)
                if model.label in labels[:place]:
                    yield Problem(
                        f"{stage}s[{place}].name", f"{model.label} is taken; add another name"
                    )

    def _scenario_problems(self) -> Iterator[Problem]:
        own, ids = self.experiment, [cast.scenario.id for cast in self.casts]
        has_outputs = self.casts and (own.generators or own.editors)
        if not has_outputs and not (self.samples and own.reasoners):
            yield Problem(
                "", "asks for nothing; add scenarios and generators, or samples and reasoners"
            )
        if own.oracles and not (own.reasoners and own.editors):
            yield Problem("oracles", "needs a reasoner and an editor to stand in for; add them")
        needs_anchors = own.generators and not own.editors and own.variants != ["direct"]
        for place, (cast, id) in enumerate(zip(self.casts, ids, strict=True)):
            anchor = cast.anchor_path
            if id in ids[:place]:
                yield Problem("scenarios", f"two have the id {id}; give each its own")
            if not cast.image_path.is_file():
                yield Problem("scenarios", f"{id} has no {cast.image_path}; restore it")
            if cast.target and (own.oracles or needs_anchors) and not (anchor and anchor.is_file()):
                mend = "set oracles to false" if own.oracles else "add an editor"
                yield Problem(
                    "scenarios", f"{id} has no intervention.anchor; give it one, or {mend}"
                )

    def clips(self) -> dict[str, Path]:
        """For each of the samples' tracks files, the video of the same name."""
        if not self.experiment.clips:
            return {}
        folder = self.path.parent / self.experiment.clips
        videos = (Path(own.source) for own in find_clips([folder]).clips if own.is_footage)
        by_name = {own.relative_to(folder).with_suffix(""): own for own in videos}
        found = {own.clip: by_name.get(Path(own.clip).with_suffix("")) for own in self.samples}
        if missing := [clip for clip, video in found.items() if not video]:
            raise UsageError(
                f"{folder}: has no video for {missing[0]}; name it as those tracks are"
            )
        return {clip: video for clip, video in found.items() if video}
