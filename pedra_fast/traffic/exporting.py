"""`pedra traffic export`: results that can be released (appendix H of the paper)."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

from ..data import Notice
from ..errors import InputError, input_errors
from ..io.discovery import IMAGE_SUFFIXES, is_footage
from ..io.output import new_folder, write_atomically
from ..pipeline import Progress
from .detecting import picture_at
from .folder import Folder
from .marking import as_png
from .media import bare_copy, intact
from .outputs import slot_of
from .records.base import File, Record
from .records.behavior import Answer
from .records.files import as_document
from .records.results import EditScore, Execution, Relation, Score
from .records.scenario import Scenario
from .records.topology import Topology
from .storing import UNVERIFIED


class _Copier:
    """Names each picture and video by its checksum. Files of tracks stay behind."""

    def __init__(self, source: Path, out: Path) -> None:
        self._source, self._out = source, out
        self._copies: dict[str, File | None] = {}
        self.warnings: list[Notice] = []

    def put(self, content: bytes, suffix: str) -> File:
        checksum = sha256(content).hexdigest()
        (self._out / "media").mkdir(exist_ok=True)
        write_atomically(self._out / (name := f"media/{checksum[:16]}{suffix}"), content)
        return File(path=name, sha256=checksum)

    def _bare(self, file: File) -> File:
        if (path := intact(file, self._source)).suffix.lower() in IMAGE_SUFFIXES:
            return self.put(as_png(picture_at(path)), ".png")
        return self.put(*bare_copy(path))

    def copy(self, file: File | None) -> File | None:
        if not file or not is_footage(Path(file.path)):
            return None
        if file.path not in self._copies:
            self._copies[file.path] = None
            try:
                with input_errors():
                    self._copies[file.path] = self._bare(file)
            except InputError as error:
                self.warnings.append(Notice("left_out", f"{file.path} is left out: {error}"))
        return self._copies[file.path]


def _scenarios(source: Folder, copier: _Copier) -> Iterator[Record]:
    sites = source.read(Topology).values()
    yield from sites
    files = {
        (own.site, own.revision): copier.put(as_document(own).encode(), ".json") for own in sites
    }
    for own in source.read(Scenario).values():
        tree, absent = own.model_dump(), File(path="media/missing")
        tree["image"] |= (copier.copy(own.image) or absent).model_dump()
        tree["topology"]["path"] = files.get((own.site, own.topology.revision), absent).path
        if own.source:  # a clip's name often has a place, a time or a camera's number
            tree["source"]["clip"] = "clip-" + sha256(own.source.clip.encode()).hexdigest()[:12]
        if own.intervention and own.intervention.anchor:
            anchor = copier.copy(File(path=own.intervention.anchor))
            tree["intervention"]["anchor"] = anchor and anchor.path
        yield Scenario.model_validate(tree)


def _scores(source: Folder) -> Iterator[Record]:
    scores: list[Any] = [*source.read(Score).values(), *source.read(EditScore).values()]
    names = sorted({name for own in scores for name in own.raters})
    for own in scores:
        raters = {f"rater-{names.index(name) + 1}": verdict for name, verdict in own.raters.items()}
        # Those messages have paths.
        findings = [
            f.model_copy(update={"message": ""}) if f.cause == UNVERIFIED else f
            for f in own.findings
        ]
        yield own.model_copy(update={"raters": raters, "findings": findings})


def _numbered(names: Iterable[str], kind: str) -> dict[str, str]:
    """In the same order, so that resampling draws the same."""
    return {name: f"{kind}-{at + 1:07}" for at, name in enumerate(sorted({*names}))}


def _answers(source: Folder) -> tuple[list[Answer], dict[str, dict[str, str]]]:
    """Without their clips' names, and what changes with that in each execution record."""
    stored = source.read(Answer).values()
    clips = _numbered((own.clip for own in stored), "clip")
    samples = _numbered((own.sample for own in stored), "sample")
    answers, changes = [], {}
    for own in stored:
        clip, sample = clips[own.clip], samples[own.sample]
        id = slot_of(own.model, "answer", sample, 1)
        answers.append(own.model_copy(update={"id": id, "sample": sample, "clip": clip}))
        changes[own.id] = {"id": id, "scenario": clip}
    return answers, changes


def export_results(path: Path, out: Path, progress: Progress) -> dict[str, Any]:
    executions = (source := Folder(path)).read(Execution).values()
    with new_folder(out) as partial:
        folder, copier = Folder(partial, may_be_new=True), _Copier(path, partial)
        records = [*_scenarios(source, copier), *_scores(source)]
        answers, changes = _answers(source)
        records += [*source.read(Relation).values(), *answers]
        for done, own in enumerate(executions):
            progress.clips(done, len(executions))
            files = {name: copier.copy(getattr(own, name)) for name in ("output", "anchor")}
            day = own.accessed and own.accessed.partition("T")[0]
            rest = {"tracks": None, "call": None, "accessed": day, **changes.get(own.id, {})}
            records.append(own.model_copy(update={**files, **rest}))
        folder.add(records)
    outputs = sum(own.stage != "reasoner" for own in executions)
    return {"schema": 1, "outputs": outputs, "warnings": [*map(asdict, copier.warnings)]}
