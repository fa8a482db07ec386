"""Takes one output from its file to its records."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import __version__
from ..errors import InputError, UsageError, input_errors, naming_file
from ..io.discovery import is_footage
from ..io.video import Video
from ..kernels.arrays import NDArray
from ..report.text import printable
from ..runs.fingerprint import digest
from .cast import Cast
from .detecting import Finder, Watched, named_picture, picture_at
from .outputs import Output
from .readers.tracks import Rows, read_tracks, rows_of
from .readers.voc import read_voc
from .records.base import File
from .records.files import checksum_of, way_to
from .records.results import EditScore, EditVerdict, Execution, Finding, Score
from .storing import MISSING_OUTPUT, UNVERIFIED, Verified
from .verifier.coverage import not_applicable
from .verifier.sightings import Framing, sightings_of
from .verifier.verdict import judge, undecided

if TYPE_CHECKING:
    from .verifier.edits import Perceptual

# What is wrong with the file itself, and so with the call that gave it.
_MALFORMED = {"empty_file", "truncated_video", "unreadable_video", "mixed_frame_sizes", "too_short"}
# An output may end so much before its horizon, in seconds and as a share.
_SHORT_BY = 0.25, 0.05


class _FailedCall(Exception):
    """Its argument is the error code."""


@contextmanager
def _of_the_call() -> Iterator[None]:
    try:
        with input_errors():
            yield
    except InputError as error:
        if error.code in _MALFORMED:
            raise _FailedCall(error.code) from None
        raise


def _is_short(seconds: float, cast: Cast) -> bool:
    horizon = cast.scenario.horizon
    return seconds < horizon - max(_SHORT_BY[0], _SHORT_BY[1] * horizon)


def _require_size(output: Output, size: tuple[int, int]) -> None:
    if output.execution.requested_size not in (None, size):
        raise _FailedCall("wrong_size")


def _opened(output: Output, fps: float | None) -> tuple[Video, NDArray]:
    """With its first picture."""
    with _of_the_call():
        video = Video(output.path, fps=output.fps or fps, rate=1)
        first = next(iter(video)).image
    if not video.fps or _is_short(video.count / video.fps, output.cast):
        raise _FailedCall("too_short")
    return video, first


def needs_detector(output: Output, fps: float | None) -> bool:
    """Not for a video that fails whatever it shows."""
    own = output.execution
    if own.stage != "generator" or own.status != "ok" or output.tracks:
        return False
    with suppress(_FailedCall, InputError):
        if is_footage(output.path):
            height, width = _opened(output, fps)[1].shape[:2]
            _require_size(output, (width, height))
            return True
    return False


def video_id(output: Output) -> str:
    """Slots that share a file need it detected only once."""
    file = output.execution.output
    return file.sha256 if file and file.sha256 else output.execution.id


def with_files(output: Output, folder: Path) -> Output:
    """Its execution gains their paths from `folder`, and their checksums."""
    files = {
        name: File(path=way_to(path, folder), sha256=checksum_of(path))
        for name, path in (
            ("output", output.path),
            ("tracks", output.tracks),
            ("anchor", output.anchor),
        )
        if path and path.exists()
    }
    return output._replace(execution=output.execution.model_copy(update=files))


class Examiner:
    def __init__(
        self, finder: Finder, watched: Watched | None, perceptual: "Perceptual | None"
    ) -> None:
        self._finder, self._watched, self._perceptual = finder, watched, perceptual
        self._settings, self._options = finder.plan.settings, finder.plan.options
        parts = {"video", "detector", "tracker", "traffic"}
        chosen = self._settings.model_dump(include=parts, exclude={"detector": {"gpu_batch"}})
        self._made_with = {"software": __version__, "settings": digest(json.dumps(chosen))}
        self._observed, self._digest = lru_cache(4)(_observed), lru_cache(None)(_digest)
        self._size: tuple[int, int] | None = None

    def examine(self, output: Output) -> Verified:
        execution, fields, self._size = output.execution, {}, None
        is_edit = execution.stage == "editor"
        try:
            if execution.status == "ok":
                if not output.path.exists():
                    raise _FailedCall(MISSING_OUTPUT)
                fields = self._edit(output) if is_edit else self._rollout(output)
        except _FailedCall as failure:
            execution = _with(execution, status="failed", error_code=failure.args[0])
        except InputError as error:
            fields = _unverified(output.cast, printable(str(error)), is_edit=is_edit)
        fields |= self._made_with | {"id": execution.id, "scenario": self._digest(output.cast)}
        if execution.status == "failed" and not is_edit:
            fields["not_applicable"] = not_applicable(output.cast)
        score = (EditScore if is_edit else Score)(**fields)
        return Verified(_with(execution, size=self._size), output.relation, score)

    def _rollout(self, output: Output) -> dict[str, Any]:
        if is_footage(output.path):
            return self._video(output)
        cast, options = output.cast, replace(self._options, fps=output.fps or self._options.fps)
        with input_errors():
            rows = read_tracks(output.path, options)
        self._size = rows.size
        _require_size(output, rows.size)
        if _is_short(seconds := rows.frames.duration, cast):
            if rows.is_whole:
                raise _FailedCall("too_short")
            horizon = f"the horizon of {cast.scenario.horizon:g} s"
            raise InputError(f"its rows end at {seconds:.1f} s, before {horizon}; check --fps")
        if not rows.is_whole and (start := rows.frames.time[rows.frame].min(initial=np.inf)) > 1:
            raise InputError(f"its rows begin at {start:.1f} s; count its frames from 1")
        framing = Framing.stretched(rows.size, cast.site.extent)
        return judge(cast, sightings_of(rows, framing, cast.scenario.horizon, self._settings), None)

    def _rows_of_video(self, output: Output, video: Video, size: tuple[int, int]) -> Rows:
        if not output.tracks:
            assert self._watched
            with _of_the_call():
                return rows_of(self._watched.tracks_of(video_id(output)))
        options = replace(self._options, fps=video.fps, size=size)
        with naming_file(output.tracks):
            return read_tracks(output.tracks, options, video.count)

    def _video(self, output: Output) -> dict[str, Any]:
        cast, (video, first) = output.cast, _opened(output, self._options.fps)
        self._size = size = first.shape[1], first.shape[0]
        _require_size(output, size)
        from .verifier.pictures import framing_of
        from .verifier.pixels import Pixels

        rows, observed = self._rows_of_video(output, video, size), self._observed(cast)
        framing = framing_of(observed, first, cast.site.extent)
        seen = sightings_of(rows, framing, cast.scenario.horizon, self._settings)
        with _of_the_call():
            pixels = Pixels(video, seen, cast, framing, observed)
        fields = judge(cast, seen, pixels)
        fields["diagnostics"]["view"] = cast.site.shares(framing.view)
        return fields

    def _edit(self, output: Output) -> dict[str, Any]:
        with _of_the_call():
            edited = picture_at(output.path)
        self._size = size = edited.shape[1], edited.shape[0]
        _require_size(output, size)
        if (observed := self._observed(output.cast)) is None:
            raise InputError(f"there is no {output.cast.image_path} to compare it with; restore it")
        from .verifier.edits import judge_edit

        if not output.tracks:
            found = self._finder.in_picture(edited)
        elif (found := read_voc(output.tracks, self._settings.traffic)).size != size:
            raise InputError(f"{output.tracks} is for a picture of another size; check it")
        return judge_edit(output.cast, observed, edited, found, self._perceptual)


def _with(execution: Execution, **fields: object) -> Execution:
    return execution.model_copy(update=fields)


def _observed(cast: Cast) -> NDArray | None:
    try:
        return named_picture(cast.image_path) if cast.image_path.exists() else None
    except InputError as error:
        raise UsageError(str(error), code=error.code) from None


def _digest(cast: Cast) -> str:
    return digest(cast.scenario.model_dump_json() + cast.site.topology.model_dump_json())


def _unverified(cast: Cast, message: str, *, is_edit: bool) -> dict[str, Any]:
    fields = undecided(cast, UNVERIFIED, message)
    if not is_edit:
        return fields
    findings: list[Finding] = fields["findings"]
    verdict = EditVerdict(completion="undecided", geometry="undecided", preservation="undecided")
    return {"automatic": verdict, "findings": findings[:1]}
