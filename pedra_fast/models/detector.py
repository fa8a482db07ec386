"""Finds the people in a frame."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from ..errors import ModelError, needs_extra
from ..io.video import Picture
from ..kernels.arrays import Host
from ..settings import DetectorSettings
from .cache import exported_detector
from .card import GRAPH_FILE, DetectorCard
from .runtime import OnnxRuntime, Runtime
from .tiling import tile_grid, too_large_for_tiles, whole_in_own_tile

with needs_extra("video"):
    import cv2

_PERSON_NAMES = {"person", "people", "pedestrian", "human"}
# The longer side is at most this many times `short_side`.
_WIDEST = 2
# Only sure boxes decide on tiling.
_SURE_SCORE = 0.5
# Tiling, once begun, goes on until the frame is this far clear of the reason, so that the number
# of people does not flicker with it.
_HYSTERESIS = 1.3
# Seconds between searches in tiles of a picture that seems empty.
_PROBE_INTERVAL = 2.0
_PADDING_GREY = 114


@dataclass(frozen=True)
class People:
    box: Host  # [N, 4]: left, top, width, height, inside the frame
    score: Host  # [N]
    tiled: bool


@dataclass(frozen=True)
class _Answer:
    """What the network found in one image."""

    corners: Host  # [queries, 4], in that image's pixels
    person: Host  # [queries], the score of a person
    busy: float  # the share of queries that found anything
    zoom: float  # the network's pixels for each of the image's, vertically


class Detector:
    """Holds no state of any clip."""

    def __init__(self, card: DetectorCard, runtime: Runtime, settings: DetectorSettings) -> None:
        self.card, self.runtime, self._settings = card, runtime, settings
        self._person = np.array([name.strip().lower() in _PERSON_NAMES for name in card.labels])
        if not self._person.any():
            raise ModelError(
                f"{settings.model}: has no class named person; name one so in id2label in its "
                "config.json, or choose another detector"
            )

    @classmethod
    def load(cls, settings: DetectorSettings, announce: Callable[[str], None]) -> Self:
        folder, card = exported_detector(settings.model, announce)
        return cls(card, OnnxRuntime(folder / GRAPH_FILE), settings)

    def detect(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, People]]:
        """Streams one clip. Duplicates are left in, for the tracker to suppress."""
        remaining, tiled, next_probe = iter(pictures), False, 0.0
        while batch := list(islice(remaining, self.runtime.batch_size)):
            answers = self._look([picture.image for picture in batch])
            for picture, whole in zip(batch, answers, strict=True):
                if probe := picture.time >= next_probe:
                    next_probe = picture.time + _PROBE_INTERVAL
                per_side = self._tiles_per_side(whole, tiled, probe)
                people = self._people(picture.image, whole, per_side)
                tiled = people.tiled
                yield picture, people

    def _people(self, image: Host, whole: _Answer, per_side: int) -> People:
        height, width = image.shape[:2]
        corners, score = whole.corners, whole.person
        if per_side > 1:
            tiles = tile_grid(width, height, per_side, self._settings.tile_overlap)
            parts = self._look(
                [image[top:bottom, left:right] for left, top, right, bottom in tiles]
            )
            found = np.stack([part.corners for part in parts]) + tiles[:, None, [0, 1, 0, 1]]
            clear, large = whole_in_own_tile(found, tiles), too_large_for_tiles(corners, tiles)
            corners = np.concatenate([corners[large], found[clear]])
            score = np.concatenate([score[large], np.stack([part.person for part in parts])[clear]])
        tiled = per_side > 1 and bool((score >= _SURE_SCORE).any())

        # Rounded, so that a MOT file holds them exactly in a few digits.
        corners = corners.clip(0, (width, height, width, height))
        box = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2)
        keep = (score >= self._settings.min_score) & (box[:, 2:] >= 1).all(axis=1)
        return People(box[keep], score[keep].round(4), tiled)

    def _tiles_per_side(self, whole: _Answer, was_tiled: bool, probe: bool) -> int:
        settings, slack = self._settings, _HYSTERESIS if was_tiled else 1
        sure = whole.corners[whole.person >= _SURE_SCORE]
        if not len(sure):
            return settings.max_tiles if was_tiled or probe else 1
        shortfall = settings.small_height / max(np.median(sure[:, 3] - sure[:, 1]) * whole.zoom, 1)
        crowded = whole.busy * slack >= settings.crowded_share
        if crowded or shortfall * slack > 1:
            return min(max(int(np.ceil(shortfall)), 2), settings.max_tiles)
        return 1

    def _input_size(self, width: int, height: int) -> tuple[int, int]:
        fixed, side = self.card.fixed_size, self._settings.short_side
        if fixed and self.card.stretch:
            return fixed
        if fixed:
            zoom = min(fixed[0] / width, fixed[1] / height)
        else:
            zoom = min(side / min(width, height), _WIDEST * side / max(width, height))
        return max(round(width * zoom), 1), max(round(height * zoom), 1)

    def _look(self, images: list[Host]) -> list[_Answer]:
        """Runs the network on images of one size."""
        height, width = images[0].shape[:2]
        size = self._input_size(width, height)
        canvas = self.card.fixed_size or size
        method = cv2.INTER_AREA if size[1] < height else cv2.INTER_LINEAR
        batch = np.full((len(images), canvas[1], canvas[0], 3), _PADDING_GREY, np.uint8)
        for target, image in zip(batch, images, strict=True):
            target[: size[1], : size[0]] = cv2.resize(image, size, interpolation=method)
        answer = self.runtime.run({"images": batch})

        scores, boxes = answer["scores"].astype(float), answer["boxes"].astype(float)
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            raise ModelError("the detector gave NaN; its weights may be damaged")
        to_pixels = np.divide(canvas, size) * (width, height)
        centre, half = boxes[..., :2] * to_pixels, boxes[..., 2:] * to_pixels / 2
        corners = np.concatenate([centre - half, centre + half], axis=-1)
        person = scores[..., self._person].max(axis=-1)
        busy = (scores.max(axis=-1) >= _SURE_SCORE).mean(axis=-1)
        return [
            _Answer(corners[i], person[i], busy[i], size[1] / height) for i in range(len(images))
        ]
