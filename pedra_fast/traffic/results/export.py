"""`pedra traffic export`: an anonymized copy of results for release (appendix H of the paper)."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

from ...data import Notice
from ...errors import InputError, input_errors, needs_extra
from ...io.discovery import IMAGE_SUFFIXES, is_footage
from ...io.output import new_folder, write_atomically
from ...pipeline import Progress
from ..records.base import File, Record
from ..records.behavior import Answer
from ..records.files import to_json, verified_path
from ..records.results import EditScore, Execution, Relation, Score, slot_id
from ..records.scenario import Scenario
from ..records.topology import Topology
from ..scenario.drawing import encode_png
from ..scenario.readers import read_image
from .folder import UNVERIFIED, ResultsFolder

with needs_extra("onnx"):
    import av

    from ...io.video.pyav import open_container

_CONTAINERS = {".mp4": "mp4", ".gif": "gif", ".mkv": "matroska"}


def remux_without_metadata(path: Path) -> tuple[bytes, str]:
    """Copies the video stream without sound or tags. Returns the content and its suffix."""
    for suffix, container in _CONTAINERS.items():
        with suppress(av.FFmpegError, ValueError, IndexError), open_container(path) as source:
            with av.open(file := io.BytesIO(), "w", container, {"fflags": "+bitexact"}) as copy:
                stream = copy.add_stream_from_template(given := source.streams.video[0])
                for packet in source.demux(given):
                    if packet.size:
                        packet.stream = stream
                        copy.mux(packet)
            return file.getvalue(), suffix
    raise InputError(f"its video fits none of {', '.join(_CONTAINERS)}; copy it yourself")


class _MediaCopier:
    """Copies images and videos, named by their checksums. Track files are not copied."""

    def __init__(self, source: Path, out: Path) -> None:
        self._source, self._out = source, out
        self._copies: dict[str, File | None] = {}
        self.warnings: list[Notice] = []

    def put(self, content: bytes, suffix: str) -> File:
        checksum = sha256(content).hexdigest()
        (self._out / "media").mkdir(exist_ok=True)
        write_atomically(self._out / (name := f"media/{checksum[:16]}{suffix}"), content)
        return File(path=name, sha256=checksum)

    def _stripped(self, file: File) -> File:
        if (path := verified_path(file, self._source)).suffix.lower() in IMAGE_SUFFIXES:
            return self.put(encode_png(read_image(path)), ".png")
        return self.put(*remux_without_metadata(path))

    def copy(self, file: File | None) -> File | None:
        if not file or not is_footage(Path(file.path)):
            return None
        if file.path not in self._copies:
            self._copies[file.path] = None
            try:
                with input_errors():
                    self._copies[file.path] = self._stripped(file)
            except InputError as error:
                self.warnings.append(Notice("left_out", f"{file.path} is left out: {error}"))
        return self._copies[file.path]


def _scenarios(source: ResultsFolder, copier: _MediaCopier) -> Iterator[Record]:
    sites = source.read(Topology).values()
    yield from sites
    files = {
        (site.site, site.revision): copier.put(to_json(site).encode(), ".json") for site in sites
    }
    for scenario in source.read(Scenario).values():
        document, absent = scenario.model_dump(), File(path="media/missing")
        document["image"] |= (copier.copy(scenario.image) or absent).model_dump()
        document["topology"]["path"] = files.get(
            (scenario.site, scenario.topology.revision), absent
        ).path
        if scenario.source:  # a clip's name often has a place, a time or a camera's number
            document["source"]["clip"] = (
                "clip-" + sha256(scenario.source.clip.encode()).hexdigest()[:12]
            )
        if scenario.intervention and scenario.intervention.anchor:
            anchor = copier.copy(File(path=scenario.intervention.anchor))
            document["intervention"]["anchor"] = anchor and anchor.path
        yield Scenario.model_validate(document)


def _scores(source: ResultsFolder) -> Iterator[Record]:
    scores: list[Any] = [*source.read(Score).values(), *source.read(EditScore).values()]
    names = sorted({name for score in scores for name in score.raters})
    for score in scores:
        raters = {
            f"rater-{names.index(name) + 1}": verdict for name, verdict in score.raters.items()
        }
        # These messages contain paths.
        findings = [
            f.model_copy(update={"message": ""}) if f.cause == UNVERIFIED else f
            for f in score.findings
        ]
        yield score.model_copy(update={"raters": raters, "findings": findings})


def _numbered(names: Iterable[str], kind: str) -> dict[str, str]:
    """Numbers names in sorted order, so that the bootstrap draws the same resamples."""
    return {name: f"{kind}-{index + 1:07}" for index, name in enumerate(sorted({*names}))}


def _answers(source: ResultsFolder) -> tuple[list[Answer], dict[str, dict[str, str]]]:
    """The answers with anonymous clips, and the matching changes to their execution records."""
    stored = source.read(Answer).values()
    clips = _numbered((answer.clip for answer in stored), "clip")
    samples = _numbered((answer.sample for answer in stored), "sample")
    answers, changes = [], {}
    for answer in stored:
        clip, sample = clips[answer.clip], samples[answer.sample]
        id = slot_id(answer.model, "answer", sample, 1)
        answers.append(answer.model_copy(update={"id": id, "sample": sample, "clip": clip}))
        changes[answer.id] = {"id": id, "scenario": clip}
    return answers, changes


def export_results(path: Path, out: Path, progress: Progress) -> dict[str, Any]:
    executions = (source := ResultsFolder(path)).read(Execution).values()
    with new_folder(out) as partial:
        folder, copier = ResultsFolder(partial, create=True), _MediaCopier(path, partial)
        records = [*_scenarios(source, copier), *_scores(source)]
        answers, changes = _answers(source)
        records += [*source.read(Relation).values(), *answers]
        for done, execution in enumerate(executions):
            progress.clips(done, len(executions))
            files = {name: copier.copy(getattr(execution, name)) for name in ("output", "anchor")}
            day = execution.accessed and execution.accessed.partition("T")[0]
            rest = {"tracks": None, "call": None, "accessed": day, **changes.get(execution.id, {})}
            records.append(execution.model_copy(update={**files, **rest}))
        folder.add(records)
    outputs = sum(execution.stage != "reasoner" for execution in executions)
    return {"schema": 1, "outputs": outputs, "warnings": [*map(asdict, copier.warnings)]}
