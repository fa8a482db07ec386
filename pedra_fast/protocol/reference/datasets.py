"""Reads the inputs of `pedra reference` as data sets, and refuses implausible ones."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...data import Frames, Notice, Trajectories
from ...errors import InputError, UsageError, input_errors
from ...io.discovery import find_clips, is_footage
from ...io.manifest import is_manifest, read_manifest
from ...io.options import ReadOptions
from ...io.tables.formats import read_rows
from ...metrics import Total, Totals, measure_trajectories
from ...runs.reader import RunReader
from ...runs.store.schema import RUN_FILE
from ...runs.store.view import UNFINISHED
from ...settings import MetricSettings
from ..naming import clip_warnings, distinct_names

_YES, _NO = ("yes", "true", "1"), ("no", "false", "0", "")
_POSITION_TOLERANCE = 1e-3  # m

# Among fewer walkers, one runner or dawdler can decide the mean.
_MIN_WALKERS = 10
_SPRINT_SPEED = 10.0  # m/s
# Mean distances to the nearest neighbour, in metres: less than bodies allow, and that of a jam.
_MIN_SPACING, _JAM_SPACING = 0.2, 0.8


@dataclass(kw_only=True)
class CrowdDataset:
    name: str
    credit: str = ""
    # People who are instructed where to walk, into a jam say, are not typical of any crowd.
    is_laboratory: bool = False
    recordings: dict[str, Trajectories] = field(default_factory=dict)  # by source


def read_datasets(
    paths: Sequence[Path], root: Path | None, options: ReadOptions, settings: MetricSettings
) -> tuple[list[CrowdDataset], list[Notice]]:
    """Each input is one data set, unless the label `set` says otherwise."""
    # Many data sets are a folder with an obsmat.txt, so stems alone would repeat.
    stems = [Path(os.path.realpath(path)).name if path.is_dir() else path.stem for path in paths]
    loader = _DatasetLoader(options)
    for path, name in zip(paths, distinct_names(paths, stems), strict=True):
        if os.path.lexists(path / RUN_FILE):
            loader.add_run(path, name, {})
        elif is_manifest(path):
            loader.add_manifest(path, root)
        else:
            for clip in find_clips([path]).clips:
                loader.add_file(Path(clip.source), name, {}, None)
    for dataset in loader.datasets.values():
        _check_dataset(dataset, settings)
    return [*loader.datasets.values()], loader.warnings


class _DatasetLoader:
    """Reads each file or run once, however often it is listed."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._visited: set[Path] = set()
        self.datasets: dict[str, CrowdDataset] = {}
        self.warnings: list[Notice] = []

    def add_file(self, path: Path, name: str, labels: Mapping[str, str], fps: float | None) -> None:
        if not self._visit(path):
            return
        overrides = {key: labels[key] for key in ("format", "unit") if key in labels}
        options = replace(self._options, fps=fps or self._options.fps, **overrides)  # type: ignore[arg-type]
        recordings, key = self._dataset(name, labels).recordings, labels.get("recording", str(path))
        try:
            with input_errors():
                view = self._read(path, options)
                recordings[key] = _merge_views(recordings[key], view) if key in recordings else view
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
        if not self._visit(folder):
            return
        run = RunReader(folder)
        is_ok = run.column("status") == "ok"
        if not is_ok.any():
            raise InputError(f"{folder}: none of its clips was measured; leave it out")
        causes = Counter(code or UNFINISHED for code in run.column("reason_code")[~is_ok])
        if causes:
            listed = ", ".join(f"{count:,} {code}" for code, count in causes.most_common())
            message = f"{causes.total():,} of its {len(is_ok):,} clips are left out ({listed})"
            self.warnings.append(Notice("clips_left_out", f"{run.name}: {message}"))
        self.warnings += clip_warnings(run.name, run, np.flatnonzero(is_ok))
        for row in np.flatnonzero(is_ok).tolist():
            clip = run.clip(row)
            recordings = self._dataset(name, {**clip.labels, **labels}).recordings
            recordings[f"{folder}: {clip.id}"] = run.trajectories(row)

    def _visit(self, path: Path) -> bool:
        """True the first time."""
        count = len(self._visited)
        self._visited.add(Path(os.path.realpath(path)))
        return len(self._visited) > count

    def _dataset(self, name: str, labels: Mapping[str, str]) -> CrowdDataset:
        name = labels.get("set", name)
        dataset = self.datasets.setdefault(name, CrowdDataset(name=name))
        dataset.credit = dataset.credit or labels.get("credit", "")
        if (laboratory := labels.get("laboratory", "").lower()) not in _YES + _NO:
            raise UsageError(f"laboratory is {laboratory[:40]!r}; expected yes or no")
        dataset.is_laboratory |= laboratory in _YES
        return dataset

    def _read(self, path: Path, options: ReadOptions) -> Trajectories:
        rows, notices = (None, []) if is_footage(path) else read_rows(path, options)
        if not isinstance(rows, Trajectories):
            raise InputError(
                "is in pixels; store it with `pedra score --out RUN` and give that run, or pass "
                "--format mot-world for a MOT file with positions in metres"
            )
        if not len(people := rows._people()):
            raise InputError("holds no pedestrian; leave it out", code="no_people")
        self.warnings += [Notice(n.code, f"{path.name}: {n.message}") for n in notices]
        return people


def _merge_views(a: Trajectories, b: Trajectories) -> Trajectories:
    """Merges two views of one recording. A person who is in both counts once."""
    frame, id = np.r_[a.frame, b.frame], np.r_[a.id.astype(str), b.id.astype(str)]
    xy, keys = np.r_[a.xy, b.xy], np.c_[np.unique(id, return_inverse=True)[1], frame]
    _, unique, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    if np.abs(xy - xy[unique][inverse.ravel()]).max() > _POSITION_TOLERANCE:
        raise InputError(
            "puts someone elsewhere than another file of its `recording` does; "
            "give that label only to views that share their ids, frames and ground"
        )
    number, first = np.unique(np.r_[a.frames.number, b.frames.number], return_index=True)
    frames = Frames(number=number, time=np.r_[a.frames.time, b.frames.time][first])
    return Trajectories(frame=frame[unique], id=id[unique], xy=xy[unique], frames=frames)


def _check_dataset(dataset: CrowdDataset, settings: MetricSettings) -> None:
    """Checks each recording, so that one cannot hide among many, and then the pooled data set.

    This refuses what `score` only warns of: a generator may make anything, but a misread reference
    would misjudge every clip.
    """
    measured = measure_trajectories([*dataset.recordings.values()], settings)
    strict = settings.slowest_walk, settings.fastest_walk
    lenient = 0.0, max(settings.fastest_walk, _SPRINT_SPEED)
    checks = [
        (source, totals, strict if totals["walking_speed"].size >= _MIN_WALKERS else lenient)
        for source, totals in zip(dataset.recordings, measured, strict=True)
    ]
    pooled = {
        name: Total(*map(sum, zip(*(totals[name] for totals in measured), strict=True)))
        for name in ("walking_speed", "nearest_neighbor")
    }
    checks.append((checks[0][0] if len(checks) == 1 else dataset.name, pooled, strict))
    for source, totals, limits in checks:
        if problem := _implausibility(totals, *limits, is_laboratory=dataset.is_laboratory):
            raise InputError(f"{source}: {problem}", code="implausible_motion")


def _implausibility(
    totals: Totals, slowest: float, fastest: float, *, is_laboratory: bool
) -> str | None:
    speed, spacing = totals["walking_speed"].mean, totals["nearest_neighbor"].mean
    if spacing is not None and spacing < _MIN_SPACING:
        return f"people are {spacing:.2g} m from their nearest neighbour; check the unit (--unit)"
    if is_laboratory or (spacing is not None and spacing < _JAM_SPACING):
        slowest = 0
    if speed is None or slowest <= speed <= fastest:
        return None
    setting = "slowest_walk" if speed < slowest else "fastest_walk"
    return (
        f"people walk at {speed:.3g} m/s; check the frame rate (--fps) and the unit (--unit), "
        f"or if that is true, change the setting metrics.{setting}"
    )
