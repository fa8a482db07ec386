"""Takes one output from its file to its execution and score records."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import __version__
from ...errors import InputError, UsageError, input_errors, naming_file
from ...io.discovery import is_footage
from ...io.video import Video
from ...kernels.arrays import NDArray
from ...report.text import printable
from ...runs.fingerprint import digest
from ..records.base import File
from ..records.files import file_sha256, relative_path
from ..records.results import EditScore, EditVerdict, Execution, Finding, Score
from ..results.folder import MISSING_OUTPUT, UNVERIFIED, VerifiedOutput
from ..scenario.actors import TrafficScene
from ..scenario.detection import DetectedVideos, RoadUserDetector
from ..scenario.readers import (
    TrackTable,
    read_image,
    read_named_image,
    read_tracks,
    read_voc,
    track_table,
)
from .association import dense_tracks
from .camera import FrameAlignment
from .outputs import ModelOutput
from .verdict import not_applicable, undecided, verify_tracks

if TYPE_CHECKING:
    from .edits import Perceptual

# Faults of the file itself, which count as a failed call.
_MALFORMED = {"empty_file", "truncated_video", "unreadable_video", "mixed_frame_sizes", "too_short"}
# An output may end this much before its horizon: in seconds, or as a fraction of the horizon.
_DURATION_TOLERANCE = 0.25, 0.05


class _FailedCallError(Exception):
    """The output counts as a failed call. The argument is the error code."""


@contextmanager
def _call_failures() -> Iterator[None]:
    try:
        with input_errors():
            yield
    except InputError as error:
        if error.code in _MALFORMED:
            raise _FailedCallError(error.code) from None
        raise


def _is_short(seconds: float, scene: TrafficScene) -> bool:
    horizon = scene.scenario.horizon
    return seconds < horizon - max(_DURATION_TOLERANCE[0], _DURATION_TOLERANCE[1] * horizon)


def _require_size(output: ModelOutput, size: tuple[int, int]) -> None:
    if output.execution.requested_size not in (None, size):
        raise _FailedCallError("wrong_size")


def _open_video(output: ModelOutput, fps: float | None) -> tuple[Video, NDArray]:
    """The video and its first frame."""
    with _call_failures():
        video = Video(output.path, fps=output.fps or fps, rate=1)
        first = next(iter(video)).image
    if not video.fps or _is_short(video.count / video.fps, output.scene):
        raise _FailedCallError("too_short")
    return video, first


def needs_detector(output: ModelOutput, fps: float | None) -> bool:
    """Whether the output is a video without tracks, and is not already a failed call."""
    execution = output.execution
    if execution.stage != "generator" or execution.status != "ok" or output.tracks:
        return False
    with suppress(_FailedCallError, InputError):
        if is_footage(output.path):
            height, width = _open_video(output, fps)[1].shape[:2]
            _require_size(output, (width, height))
            return True
    return False


def video_id(output: ModelOutput) -> str:
    """The file's checksum, so that slots which share a file run the detector once."""
    file = output.execution.output
    return file.sha256 if file and file.sha256 else output.execution.id


def with_files(output: ModelOutput, folder: Path) -> ModelOutput:
    """Adds the files' checksums, and their paths from `folder`, to the execution record."""
    files = {
        name: File(path=relative_path(path, folder), sha256=file_sha256(path))
        for name, path in (
            ("output", output.path),
            ("tracks", output.tracks),
            ("anchor", output.anchor),
        )
        if path and path.exists()
    }
    return output._replace(execution=output.execution.model_copy(update=files))


class Examiner:
    """Verifies one output at a time: a video, a MOT file or an edited image."""

    def __init__(
        self,
        detector: RoadUserDetector,
        detected: DetectedVideos | None,
        perceptual: "Perceptual | None",
    ) -> None:
        self._detector, self._detected, self._perceptual = detector, detected, perceptual
        self._settings, self._options = detector.config.settings, detector.config.options
        parts = {"video", "detector", "tracker", "traffic"}
        chosen = self._settings.model_dump(include=parts, exclude={"detector": {"gpu_batch"}})
        self._provenance = {"software": __version__, "settings": digest(json.dumps(chosen))}
        self._observed, self._digest = lru_cache(4)(_observed), lru_cache(None)(_digest)
        self._size: tuple[int, int] | None = None

    def examine(self, output: ModelOutput) -> VerifiedOutput:
        execution, fields, self._size = output.execution, {}, None
        is_edit = execution.stage == "editor"
        try:
            if execution.status == "ok":
                if not output.path.exists():
                    raise _FailedCallError(MISSING_OUTPUT)
                fields = self._verify_edit(output) if is_edit else self._verify_rollout(output)
        except _FailedCallError as failure:
            execution = _updated(execution, status="failed", error_code=failure.args[0])
        except InputError as error:
            fields = _unverified(output.scene, printable(str(error)), is_edit=is_edit)
        fields |= self._provenance | {"id": execution.id, "scenario": self._digest(output.scene)}
        if execution.status == "failed" and not is_edit:
            fields["not_applicable"] = not_applicable(output.scene)
        score = (EditScore if is_edit else Score)(**fields)
        return VerifiedOutput(_updated(execution, size=self._size), output.relation, score)

    def _verify_rollout(self, output: ModelOutput) -> dict[str, Any]:
        if is_footage(output.path):
            return self._verify_video(output)
        scene, options = output.scene, replace(self._options, fps=output.fps or self._options.fps)
        with input_errors():
            rows = read_tracks(output.path, options)
        self._size = rows.size
        _require_size(output, rows.size)
        if _is_short(seconds := rows.frames.duration, scene):
            if rows.is_complete:
                raise _FailedCallError("too_short")
            horizon = f"the horizon of {scene.scenario.horizon:g} s"
            raise InputError(f"its rows end at {seconds:.1f} s, before {horizon}; check --fps")
        if not rows.is_complete and (start := rows.frames.time[rows.frame].min(initial=np.inf)) > 1:
            raise InputError(f"its rows begin at {start:.1f} s; count its frames from 1")
        alignment = FrameAlignment.stretched(rows.size, scene.site.extent)
        return verify_tracks(
            scene, dense_tracks(rows, alignment, scene.scenario.horizon, self._settings), None
        )

    def _rows_of_video(
        self, output: ModelOutput, video: Video, size: tuple[int, int]
    ) -> TrackTable:
        if not output.tracks:
            assert self._detected
            with _call_failures():
                return track_table(self._detected.track(video_id(output)))
        options = replace(self._options, fps=video.fps, size=size)
        with naming_file(output.tracks):
            return read_tracks(output.tracks, options, video.count)

    def _verify_video(self, output: ModelOutput) -> dict[str, Any]:
        scene, (video, first) = output.scene, _open_video(output, self._options.fps)
        self._size = size = first.shape[1], first.shape[0]
        _require_size(output, size)
        from .images import align_frame
        from .pixels import VideoEvidence

        rows, observed = self._rows_of_video(output, video, size), self._observed(scene)
        alignment = align_frame(observed, first, scene.site.extent)
        tracks = dense_tracks(rows, alignment, scene.scenario.horizon, self._settings)
        with _call_failures():
            pixels = VideoEvidence(video, tracks, scene, alignment, observed)
        fields = verify_tracks(scene, tracks, pixels)
        fields["diagnostics"]["view"] = scene.site.to_normalized(alignment.view)
        return fields

    def _verify_edit(self, output: ModelOutput) -> dict[str, Any]:
        with _call_failures():
            edited = read_image(output.path)
        self._size = size = edited.shape[1], edited.shape[0]
        _require_size(output, size)
        if (observed := self._observed(output.scene)) is None:
            raise InputError(
                f"there is no {output.scene.image_path} to compare it with; restore it"
            )
        from .edits import verify_edit

        if not output.tracks:
            detections = self._detector.detect_image(edited)
        elif (detections := read_voc(output.tracks, self._settings.traffic)).size != size:
            raise InputError(f"{output.tracks} is for an image of another size; check it")
        return verify_edit(output.scene, observed, edited, detections, self._perceptual)


def _updated(execution: Execution, **fields: object) -> Execution:
    return execution.model_copy(update=fields)


def _observed(scene: TrafficScene) -> NDArray | None:
    try:
        return read_named_image(scene.image_path) if scene.image_path.exists() else None
    except InputError as error:
        raise UsageError(str(error), code=error.code) from None


def _digest(scene: TrafficScene) -> str:
    return digest(scene.scenario.model_dump_json() + scene.site.topology.model_dump_json())


def _unverified(scene: TrafficScene, message: str, *, is_edit: bool) -> dict[str, Any]:
    fields = undecided(scene, UNVERIFIED, message)
    if not is_edit:
        return fields
    findings: list[Finding] = fields["findings"]
    verdict = EditVerdict(completion="undecided", geometry="undecided", preservation="undecided")
    return {"automatic": verdict, "findings": findings[:1]}
