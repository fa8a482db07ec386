"""The public sequences with true boxes, and detections for them."""

from dataclasses import dataclass

import numpy as np
from truth import FILES, Truth

from pedra_fast import Detections, Frames, Settings
from pedra_fast.tracking import track

WINDOW_SECONDS = 5


@dataclass(frozen=True)
class Sequence:
    truth: Truth
    detections: Detections
    homography: np.ndarray | None = None

    @classmethod
    def read(cls, data, name):
        boxes, found, fps, size = FILES[name]
        truth, rows = Truth.read(data / boxes, fps, size), np.loadtxt(data / found, delimiter=",")
        columns = {"frame": rows[:, 0], "box": rows[:, 2:6], "score": rows[:, 6]}
        homography = np.loadtxt(data / "pets/H.txt") if name.startswith("PETS") else None
        return cls(truth, Detections(**columns, frames=truth.frames, size=size), homography)

    def tracked(self):
        return track(self.detections, Settings().tracker)

    def between(self, first, end):
        """Of the frames at those places."""
        whole, rows = self.detections, slice(*self.detections.offsets[[first, end]])
        frames = Frames(number=whole.frames.number[first:end], time=whole.frames.time[first:end])
        columns = {name: getattr(whole, name)[rows] for name in ("frame", "box", "score")}
        found = Detections(**columns, frames=frames, size=whole.size)
        return Sequence(self.truth.during(frames), found, self.homography)

    def windows(self, step=WINDOW_SECONDS):
        """One starts every `step` seconds."""
        time = self.detections.frames.time
        length, stride = (
            round(seconds / (time[1] - time[0])) for seconds in (WINDOW_SECONDS, step)
        )
        return [self.between(at, at + length) for at in range(0, len(time) - length + 1, stride)]
