"""Reads the inputs of `pedra reference` as data sets."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data import Frames, Notice, Trajectories
from ..errors import InputError, UsageError, input_errors
from ..io.discovery import find_clips, is_footage
from ..io.manifest import is_manifest, read_manifest
from ..io.options import ReadOptions
from ..io.tables.formats import read_rows
from ..runs.reader import RunReader
from ..runs.store.schema import RUN_FILE
from ..runs.store.view import UNFINISHED
from ..settings import MetricSettings
from .clip_warnings import clip_warnings
from .naming import distinct_names
from .reference_building import DataSet
from .reference_checks import require_plausible

_YES, _NO = ("yes", "true", "1"), ("no", "false", "0", "")
_SAME_PLACE = 1e-3  # metres


def _joined(a: Trajectories, b: Trajectories) -> Trajectories:
    """Two views of one recording. Someone who is in both counts once."""
    frame, id = np.r_[a.frame, b.frame], np.r_[a.id.astype(str), b.id.astype(str)]
    xy, keys = np.r_[a.xy, b.xy], np.c_[np.unique(id, return_inverse=True)[1], frame]
    _, once, same = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    if np.abs(xy - xy[once][same.ravel()]).max() > _SAME_PLACE:
        raise InputError(
            "puts someone elsewhere than another file of its `recording` does; "
            "give that label only to views that share their ids, frames and ground"
        )
    number, first = np.unique(np.r_[a.frames.number, b.frames.number], return_index=True)
    frames = Frames(number=number, time=np.r_[a.frames.time, b.frames.time][first])
    return Trajectories(frame=frame[once], id=id[once], xy=xy[once], frames=frames)


class _Collector:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self.sets: dict[str, DataSet] = {}
        self.notices: list[Notice] = []
        self._seen: set[Path] = set()

    def _is_new(self, path: Path) -> bool:
        count = len(self._seen)
        self._seen.add(Path(os.path.realpath(path)))
        return len(self._seen) > count

    def _set(self, name: str, labels: Mapping[str, str]) -> DataSet:
        name = labels.get("set", name)
        found = self.sets.setdefault(name, DataSet(name=name))
        found.credit = found.credit or labels.get("credit", "")
        if (laboratory := labels.get("laboratory", "").lower()) not in _YES + _NO:
            raise UsageError(f"laboratory is {laboratory[:40]!r}; expected yes or no")
        found.is_laboratory |= laboratory in _YES
        return found

    def _read(self, path: Path, options: ReadOptions) -> Trajectories:
        rows, notices = (None, []) if is_footage(path) else read_rows(path, options)
        if not isinstance(rows, Trajectories):
            raise InputError(
                "is in pixels; store it with `pedra score --out RUN` and give that run, or pass "
                "--format mot-world for a MOT file with positions in metres"
            )
        if not len(people := rows._people()):
            raise InputError("holds no pedestrian; leave it out", code="no_people")
        self.notices += [
            Notice(notice.code, f"{path.name}: {notice.message}") for notice in notices
        ]
        return people

    def add_file(self, path: Path, name: str, labels: Mapping[str, str], fps: float | None) -> None:
        if not self._is_new(path):
            return
        given = {key: labels[key] for key in ("format", "unit") if key in labels}
        options = replace(self._options, fps=fps or self._options.fps, **given)  # type: ignore[arg-type]
        recordings, key = self._set(name, labels).recordings, labels.get("recording", str(path))
        try:
            with input_errors():
                people = self._read(path, options)
                recordings[key] = _joined(recordings[key], people) if key in recordings else people
        except InputError as error:
            raise InputError(f"{path}: {error}", code=error.code) from None

    def add_manifest(self, path: Path, root: Path | None) -> None:
        for entry in read_manifest(path):
            listed = (root or path.parent) / entry.path
            try:
                if not os.path.lexists(listed):
                    raise UsageError(f"{listed} does not exist; give the data's folder as --root")
                if os.path.lexists(listed / RUN_FILE):
                    self.add_run(listed, path.stem, entry.labels)
                else:
                    self.add_file(listed, path.stem, entry.labels, entry.fps)
            except UsageError as error:
                raise UsageError(f"{path}, line {entry.line}: {error}", code=error.code) from None

    def add_run(self, folder: Path, name: str, labels: Mapping[str, str]) -> None:
        if not self._is_new(folder):
            return
        run = RunReader(folder)
        is_ok = run.column("status") == "ok"
        if not is_ok.any():
            raise InputError(f"{folder}: none of its clips was measured; leave it out")
        causes = Counter(code or UNFINISHED for code in run.column("reason_code")[~is_ok])
        if causes:
            listed = ", ".join(f"{count:,} {code}" for code, count in causes.most_common())
            message = f"{causes.total():,} of its {len(is_ok):,} clips are left out ({listed})"
            self.notices.append(Notice("clips_left_out", f"{run.name}: {message}"))
        self.notices += clip_warnings(run.name, run, np.flatnonzero(is_ok))
        for row in np.flatnonzero(is_ok).tolist():
            clip = run.clip(row)
            recordings = self._set(name, {**clip.labels, **labels}).recordings
            recordings[f"{folder}: {clip.id}"] = run.trajectories(row)


def _names(paths: Sequence[Path]) -> list[str]:
    """Many a data set is a folder with an obsmat.txt."""
    short = [Path(os.path.realpath(path)).name if path.is_dir() else path.stem for path in paths]
    return distinct_names(paths, short)


def read_sets(
    paths: Sequence[Path], root: Path | None, options: ReadOptions, settings: MetricSettings
) -> tuple[list[DataSet], list[Notice]]:
    """Each input is one data set, unless the label `set` says otherwise."""
    collector = _Collector(options)
    for path, name in zip(paths, _names(paths), strict=True):
        if os.path.lexists(path / RUN_FILE):
            collector.add_run(path, name, {})
        elif is_manifest(path):
            collector.add_manifest(path, root)
        else:
            for clip in find_clips([path]).clips:
                collector.add_file(Path(clip.source), name, {}, None)
    for data_set in collector.sets.values():
        require_plausible(data_set, settings)
    return [*collector.sets.values()], collector.notices
