"""The public sequences with ground truth, and detections for them."""

from dataclasses import dataclass

import numpy as np
from truth import FILES, Truth

from pedra_fast import Detections, Frames, Settings
from pedra_fast.tracking import track

WINDOW_SECONDS = 5


@dataclass(frozen=True)
class MotSequence:
    truth: Truth
    detections: Detections
    homography: np.ndarray | None = None

    @classmethod
    def read(cls, data, name):
        truth_file, detection_file, fps, size = FILES[name]
        truth = Truth.read(data / truth_file, fps, size)
        rows = np.loadtxt(data / detection_file, delimiter=",")
        columns = {"frame": rows[:, 0], "box": rows[:, 2:6], "score": rows[:, 6]}
        homography = np.loadtxt(data / "pets/H.txt") if name.startswith("PETS") else None
        return cls(truth, Detections(**columns, frames=truth.frames, size=size), homography)

    def tracked(self):
        return track(self.detections, Settings().tracker)

    def between(self, first, end):
        """The frames with these indices."""
        whole, rows = self.detections, slice(*self.detections.offsets[[first, end]])
        frames = Frames(number=whole.frames.number[first:end], time=whole.frames.time[first:end])
        columns = {name: getattr(whole, name)[rows] for name in ("frame", "box", "score")}
        detections = Detections(**columns, frames=frames, size=whole.size)
        return MotSequence(self.truth.during(frames), detections, self.homography)

    def windows(self, step=WINDOW_SECONDS):
        """A window starts every `step` seconds."""
        time = self.detections.frames.time
        length, stride = (
            round(seconds / (time[1] - time[0])) for seconds in (WINDOW_SECONDS, step)
        )
        return [
            self.between(first, first + length)
            for first in range(0, len(time) - length + 1, stride)
        ]
