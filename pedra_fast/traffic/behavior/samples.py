"""Cuts tracks into labelled windows of 16 observed and 9 future frames."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...errors import UsageError, naming_file
from ...io.discovery import find_clips
from ...io.manifest import JSON_SUFFIXES
from ...io.options import ReadOptions
from ...io.output import output_errors, staged_file
from ...report.text import printable
from ...settings import TrafficSettings
from ..readers.tracks import Rows, read_tracks
from ..records.behavior import BEHAVIORS, FUTURE, HISTORY, RATE, Sample
from ..records.files import as_lines
from ..site import Site
from .labels import Motion
from .quality import FAULTS, Steps, Ticks, steps_of

_WINDOW = HISTORY + FUTURE


@dataclass
class Sampler:
    settings: TrafficSettings
    site: Site | None
    stride: int
    counts: Counter[str] = field(default_factory=Counter)  # of tracks, samples and labels
    rejected: Counter[str] = field(default_factory=Counter)  # windows, by their first fault

    def _sound_starts(self, steps: Steps) -> list[int]:
        starts = np.arange(0, len(steps.box) - _WINDOW + 1, self.stride)
        faulty = sliding_window_view(steps.faults, _WINDOW, axis=1)[:, starts]
        # A jump onto a window's first step is not within it.
        has = np.r_[faulty[:-1].any(axis=2), faulty[-1:, :, 1:].any(axis=2)]
        self.rejected.update(FAULTS[at] for at in has.argmax(axis=0)[has.any(axis=0)])
        return [*map(int, starts[~has.any(axis=0)])]

    def _of_track(
        self, clip: str, id: str, kind: str, steps: Steps, numbers: list[int], size: tuple[int, int]
    ) -> Iterator[Sample]:
        if len(steps.box) < _WINDOW or not (starts := self._sound_starts(steps)):
            return
        shares = (steps.box / np.tile(size, 2)).round(6).clip(0, 1)
        # What follows a jump may be another actor, so each part has its own motion.
        parts, is_sound = steps.faults[-1].cumsum(), ~steps.faults[:-1].any(axis=0)
        for part in np.unique(parts[starts]):
            ticks = np.flatnonzero(is_sound & (parts == part))
            box = self.site.placed(shares[ticks]) if self.site else steps.box[ticks] / size[0]
            motion = Motion(ticks, box, kind, self.settings)
            trend = motion.trend(self.site)
            for start in (own for own in starts if parts[own] == part):
                now, frames = (
                    int(ticks.searchsorted(start)) + HISTORY - 1,
                    numbers[start : start + _WINDOW],
                )
                states, is_ambiguous = motion.longitudinal(now)
                boxes = shares[start : start + _WINDOW].tolist()
                yield Sample.model_validate(
                    {
                        "id": f"{clip}/{id}/{steps.first + start + HISTORY - 1}",
                        **{"clip": clip, "track": id, "class": kind, "frames": frames},
                        **{"history": boxes[:HISTORY], "future": boxes[HISTORY:]},
                        "labels": [*states, trend, *motion.shift(now)],
                        "is_ambiguous": is_ambiguous,
                    }
                )

    def samples_of(self, clip: str, rows: Rows) -> Iterator[Sample]:
        rows = rows.without_ignored(self.settings)
        kinds, ticks = rows.kinds(self.settings, needed=True), Ticks.of(rows.frames)
        nearest = rows.frames.number[np.where(ticks.share < 0.5, ticks.before, ticks.after)]
        order = np.argsort(rows.track, kind="stable")
        bounds = rows.track[order].searchsorted(np.arange(1, len(rows.ids)))
        self.counts["tracks"] += len(rows.ids)
        for id, kind, own in zip(rows.ids, kinds, np.split(order, bounds), strict=False):
            own = own[np.argsort(rows.frame[own], kind="stable")]
            # No window spans a long gap, so that is not laid out.
            gaps = np.diff(rows.frames.time[rows.frame[own]]) > _WINDOW / RATE
            for piece in np.split(own, np.flatnonzero(gaps) + 1):
                steps = steps_of(rows.frame[piece], rows.box[piece], str(kind), ticks, rows.size)
                numbers = nearest[steps.first :][: len(steps.box)].tolist()
                for sample in self._of_track(clip, id, str(kind), steps, numbers, rows.size):
                    self.counts.update(["samples", *sample.labels])
                    self.counts["ambiguous"] += sample.is_ambiguous
                    yield sample


def write_samples(
    inputs: Sequence[Path], options: ReadOptions, sampler: Sampler, out: Path
) -> dict[str, Any]:
    if out.suffix.lower() not in JSON_SUFFIXES:
        raise UsageError(f"{out}: --out must end in .jsonl")
    if out.is_file():
        with out.open("rb") as file:
            if (head := file.read(100)) and b'"record":"sample"' not in head:
                raise UsageError(f"{out}: holds something else; remove it, or choose another --out")
    found = find_clips(inputs)
    # CVAT's names of classes lie beside its tracks.
    clips = [c for c in found.clips if not c.is_footage and Path(c.source).name != "labels.txt"]
    if not clips:
        raise UsageError(f"{inputs[0]}: holds no MOT file; run `pedra track --classes all` first")
    start = len(os.path.commonpath(found.roots).rstrip("/")) + 1
    with output_errors(out), staged_file(out) as file:
        for clip in clips:
            with naming_file(path := Path(clip.source)):
                own = sampler.samples_of(
                    printable(clip.absolute[start:]), read_tracks(path, options)
                )
                lines = as_lines(own)
            file.write(lines.encode())
    counts = sampler.counts
    return {
        "schema": 1,
        "clips": len(clips),
        **{name: counts[name] for name in ("tracks", "samples", "ambiguous")},
        "labels": {label: counts[label] for label in BEHAVIORS},
        "rejected": {fault: sampler.rejected[fault] for fault in FAULTS},
    }
