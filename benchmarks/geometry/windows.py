"""A few seconds with true positions, and how far the measured velocity is from theirs."""

from dataclasses import dataclass

import numpy as np
from pedra_fast.pipeline.reading import Reading

from pedra_fast import Settings, Trajectories, score
from pedra_fast.pipeline import Progress
from pedra_fast.pipeline.detect import cues_for_boxes
from pedra_fast.pipeline.measure import ClipRecord
from pedra_fast.tracking import NO_CUES


@dataclass(frozen=True)
class Outcome:
    """NaN where the window is unmeasurable, which counts as a miss."""

    measured: float = np.nan
    true: float = np.nan
    interval: tuple = (np.nan, np.nan)
    standing: float = np.nan  # the mean speed of those who stand still

    @property
    def error(self):
        return np.nan_to_num(abs(self.measured / self.true - 1), nan=np.inf)

    @property
    def is_inside(self):
        return self.interval[0] <= self.true / self.measured <= self.interval[1]


def velocity(trajectories):
    return score(trajectories).summary["velocity"] or np.nan


def cues_of(pictures, rows):
    return cues_for_boxes(pictures, rows, Progress())


def placed(rows, cues=NO_CUES, fov=None):
    clip = ClipRecord(id="", source=None)
    with clip.keeping_errors():
        clip.prepare(Reading(rows, cues=cues), None, Settings(geometry={"fov": fov}))
    return clip


def outcome(tracks, xy, cues=NO_CUES, fov=None, standing=()):
    """`xy` is in the order of the tracks' rows. The truth is that of the rows which are placed."""
    clip = placed(tracks, cues, fov)
    if (found := clip.trajectories) is None:
        return Outcome()
    same = np.isin(tracks.id + 1j * tracks.frame, found.id + 1j * found.frame)
    true = Trajectories(
        frame=tracks.frame[same], id=tracks.id[same], xy=xy[same], frames=tracks.frames
    )
    still = velocity(found._where(np.isin(found.id, standing)))
    return Outcome(velocity(found), velocity(true), clip.geometry["scale_interval"], still)
