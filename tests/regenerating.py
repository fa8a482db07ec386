"""Does to real clips what generators do to their start frames."""

import csv
from typing import NamedTuple

import cv2
import numpy as np
from scenes import write_movie

from pedra_fast.io.video import Video


class Change(NamedTuple):
    crop: tuple[int, int, int, int]  # left, top, right and bottom
    size: tuple[int, int]  # that the crop is scaled to
    bars: tuple[int, int, int, int] = (0, 0, 0, 0)

    @property
    def zoom(self):
        return np.divide(self.size, np.subtract(self.crop[2:], self.crop[:2]))

    @property
    def picture(self):
        return [*self.bars[:2], *np.add(self.bars[:2], self.size).tolist()]

    def of_image(self, image):
        left, top, right, bottom = self.crop
        scaled = cv2.resize(image[top:bottom, left:right], self.size, interpolation=cv2.INTER_AREA)
        left, top, right, bottom = self.bars
        return cv2.copyMakeBorder(scaled, top, bottom, left, right, cv2.BORDER_CONSTANT)

    def of_rows(self, rows):
        """MOT rows as a tracker would see them: cut by the crop, and gone once half is outside."""
        corners = np.stack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])
        near, far = (corners - self.crop[:2]) * self.zoom
        whole = (far - near).prod(axis=1)
        near, far = near.clip(0, self.size), far.clip(0, self.size)
        visible = np.c_[rows[:, :2], near + self.bars[:2], far - near, rows[:, 6]]
        return visible[(far - near).prod(axis=1) > whole / 2]


_WHOLE = 0, 0, 768, 576
UNCHANGED = Change(_WHOLE, _WHOLE[2:])
# Of PETS, to sizes that generators use.
CHANGES = {
    "resized": Change(_WHOLE, (640, 480)),
    "stretched": Change(_WHOLE, (832, 480)),
    "cropped": Change((0, 66, 768, 509), (832, 480)),
    "padded": Change(_WHOLE, (640, 480), (96, 0, 96, 0)),
}


def redrawn(image, rng):
    """Softer, in other colours, and noisy."""
    colours = 255 * np.linspace(0, 1, 256)[:, None] ** 0.9 * (1, 0.96, 0.9)
    soft = cv2.LUT(cv2.GaussianBlur(image, (0, 0), 0.7), colours.astype(np.uint8)[None])
    return cv2.add(soft, rng.integers(0, 6, image.shape, np.uint8))


def manifest_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def regenerate(suite, out, change, *, redraw=True):
    """A stand-in for a generator, which copies the suite's real clips."""
    rng = np.random.default_rng(0)
    out.mkdir(parents=True)
    rows = (manifest_rows(suite / name) for name in ("real.csv", "generated.csv"))
    for real, request in zip(*rows, strict=True):
        video = Video(suite / real["path"], fps=None, rate=1000)
        images = [change.of_image(frame.image) for frame in video]
        images = [redrawn(image, rng) for image in images] if redraw else images
        write_movie(out / request["path"], images, fps=round(video.fps))
    return out


def write_true_tracks(truth, suite, out, change, frames):
    """`frames` is the length of each of the suite's clips."""
    rows = np.loadtxt(truth, delimiter=",")
    out.mkdir(parents=True)
    for start in (row["start"] for row in manifest_rows(suite / "real.csv")):
        clip = rows[rows[:, 6] > 0]
        clip[:, 0] -= int(start.rpartition("-")[2]) - 1
        clip = change.of_rows(clip[(clip[:, 0] >= 1) & (clip[:, 0] <= frames)])
        np.savetxt(out / f"{start}.txt", clip, "%g", ",")
    return out
