"""Finds the people in a frame."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..errors import ModelError, needs_extra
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


@dataclass(frozen=True)
class People:
    box: Host  # [N, 4]: left, top, width, height, inside the frame
    score: Host  # [N]
    tiled: bool


@dataclass(frozen=True)
class _Answer:
    corners: Host  # [regions, queries, 4], in the frame's pixels
    person: Host  # [regions, queries], the score of a person
    busy: Host  # [regions], the share of queries that found anything
    zoom: float  # the network's pixels for each of the frame's, vertically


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

    def detect(self, image: Host, *, was_tiled: bool = False, probe: bool = False) -> People:
        """`was_tiled` is from the frame before. With `probe`, a frame that seems empty is searched
        in tiles as well. Duplicates are left in, for the tracker to suppress."""
        height, width = image.shape[:2]
        whole = self._look(image, np.array([[0, 0, width, height]]))
        corners, score = whole.corners[0], whole.person[0]
        tiled = False
        if (per_side := self._tiles_per_side(whole, was_tiled, probe)) > 1:
            tiles = tile_grid(width, height, per_side, self._settings.tile_overlap)
            parts = self._look(image, tiles)
            clear = whole_in_own_tile(parts.corners, np.arange(len(tiles))[:, None], tiles)
            large = too_large_for_tiles(corners, tiles)
            corners = np.concatenate([corners[large], parts.corners[clear]])
            score = np.concatenate([score[large], parts.person[clear]])
            tiled = bool((score >= _SURE_SCORE).any())

        # Rounded, so that a MOT file holds them exactly in a few digits.
        corners = corners.clip(0, (width, height, width, height))
        box = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2)
        keep = (score >= self._settings.min_score) & (box[:, 2:] >= 1).all(axis=1)
        return People(box[keep], score[keep].round(4), tiled)

    def _tiles_per_side(self, whole: _Answer, was_tiled: bool, probe: bool) -> int:
        settings, slack = self._settings, _HYSTERESIS if was_tiled else 1
        sure = whole.corners[0][whole.person[0] >= _SURE_SCORE]
        if not len(sure):
            return settings.max_tiles if was_tiled or probe else 1
        shortfall = settings.small_height / max(np.median(sure[:, 3] - sure[:, 1]) * whole.zoom, 1)
        crowded = whole.busy[0] * slack >= settings.crowded_share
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

    def _look(self, image: Host, regions: Host) -> _Answer:
        """Runs the network on regions of one size."""
        extent = regions[0, 2:] - regions[0, :2]
        size = self._input_size(*extent.tolist())
        canvas = self.card.fixed_size or size
        method = cv2.INTER_AREA if size[1] < extent[1] else cv2.INTER_LINEAR
        batch = np.full((len(regions), canvas[1], canvas[0], 3), 114, np.uint8)
        for target, (left, top, right, bottom) in zip(batch, regions, strict=True):
            part = image[top:bottom, left:right]
            target[: size[1], : size[0]] = cv2.resize(part, size, interpolation=method)
        answer = self.runtime.run({"images": batch})

        scores, boxes = answer["scores"].astype(float), answer["boxes"].astype(float)
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            raise ModelError("the detector gave NaN; its weights may be damaged")
        to_pixels = extent * np.divide(canvas, size)
        centre = regions[:, None, :2] + boxes[..., :2] * to_pixels
        half = boxes[..., 2:] * to_pixels / 2
        return _Answer(
            corners=np.concatenate([centre - half, centre + half], axis=-1),
            person=scores[..., self._person].max(axis=-1),
            busy=(scores.max(axis=-1) >= _SURE_SCORE).mean(axis=-1),
            zoom=size[1] / extent[1],
        )
