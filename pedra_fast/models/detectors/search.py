"""Searches a keyframe: the whole frame at a size that suits its people, then enlarged crops where
they are small or crowded. It asks nothing of the detector but boxes and scores."""

from collections.abc import Sequence

import numpy as np

from ...data.boxes import iou, nms
from ...data.rows import PERSON
from ...io.video import Picture
from ...kernels.arrays import Host
from ..feeding import Crop, Size
from .crops import choose_crops, holds_whole, miss_rate, probe_seeds
from .detector import NO_BOXES, Boxes, Detector

# Shares of `short_side`. They are few, since a GPU needs an engine for each size.
_FRAME_SCALES, _CROP_SHAPE = (5 / 9, 7 / 9, 1.0), (8 / 9, 11 / 18)
# The longer side is at most this many times the shorter one's limit.
_WIDEST = 2
# The input is large enough if the median person has this many times `small_height`.
_AMPLE = 2.0
# A box is confident at odds no further than this factor below those of the best one in view.
_CONFIDENT_ODDS = 25
# A sparse scene gets one crop, and one more for every so many people beyond so many.
_PEOPLE_PER_CROP, _SPARSE = 2.5, 10
# Seconds between probes for people who are too small to have been noticed, their heights in
# `small_height`, and the chance that each place holds someone.
_PROBE_INTERVAL, _PROBE_HEIGHTS, _PROBE_WEIGHT = 2.5, (0.4, 0.6, 0.9), 0.05
_PROBE_CROPS = 2
# A box this near to a crop's inner edge, as a share of the crop's height, is cut by that edge.
_CUT_MARGIN = 0.01
_NMS_IOU, _FUSION_IOU = 0.5, 0.6
# Where crops cannot hold everyone, those whom the last ones held count for this much.
_REPEAT_WEIGHT = 0.7


def frame_input_size(detector: Detector, frame_size: Size, scale: float = 1.0) -> Size:
    width, height = frame_size
    if fixed := detector.fixed_size:
        zoom = min(fixed[0] / width, fixed[1] / height)
    else:
        side = scale * detector.settings.short_side
        zoom = min(side / min(width, height), _WIDEST * side / max(width, height))
    return max(round(width * zoom), 1), max(round(height * zoom), 1)


def crop_input_size(detector: Detector) -> Size:
    width, height = (round(share * detector.settings.short_side) for share in _CROP_SHAPE)
    return detector.fixed_size or (width, height)


def uncut(found: Boxes, crop: Crop) -> Boxes:
    return found.where(
        holds_whole(np.array(crop.window), found.box, crop.picture.size, _CUT_MARGIN)
    )


def fused(found: Boxes, reliability: Host) -> Boxes:
    """Weighted box fusion: NMS picks the boxes, and each becomes the mean of those like it."""
    if not len(found):
        return found
    weight = found.score * reliability
    kept = found.where(nms(found.box, weight, _NMS_IOU, 1, label=found.label))
    overlap = iou(kept.box[:, None], found.box) * (kept.label[:, None] == found.label)
    members = (overlap > _FUSION_IOU) & (overlap == overlap.max(axis=0))
    votes = members * weight**4 + np.finfo(float).tiny * members
    box = votes @ found.box / votes.sum(axis=1, keepdims=True)
    return Boxes(box, (members * found.score).max(axis=1), kept.label)


class KeyframeSearch:
    """Serves one shot, since each keyframe's result steers the search of the next."""

    def __init__(self, detector: Detector, classes: Sequence[str]) -> None:
        self._detector, self._settings, self._classes = detector, detector.settings, classes
        self._found, self._windows = NO_BOXES, np.zeros((0, 4))
        self._next_probe, self._in_whole_frame = -np.inf, NO_BOXES

    def __call__(self, picture: Picture) -> Boxes:
        size, whole = self._input_size(picture.size), Crop.whole(picture)
        [found] = self._detector.detect([whole], size, self._classes)
        self._in_whole_frame = found.where(nms(found.box, found.score, _NMS_IOU, 1))
        zoom, crop_size = size[1] / picture.size[1], crop_input_size(self._detector)
        crops = self._crops(picture, found, zoom, crop_size)
        views = [found, *map(uncut, self._detector.detect(crops, crop_size, self._classes), crops)]
        zooms = np.repeat(
            [zoom, *(crop_size[1] / crop.size[1] for crop in crops)], [*map(len, views)]
        )

        found = Boxes.joined(views)
        self._found = fused(
            found, 1 - miss_rate(found.box[:, 3] * zooms, self._settings.small_height)
        )
        self._windows = np.reshape([crop.window for crop in crops], (-1, 4))
        return self._found

    def _confident(self, found: Boxes) -> Boxes:
        odds = found.score / (1.002 - found.score)
        return found.where(odds >= max(odds.max(initial=0) / _CONFIDENT_ODDS, 1))

    def _input_size(self, frame_size: Size) -> Size:
        sizes = [frame_input_size(self._detector, frame_size, scale) for scale in _FRAME_SCALES]
        if not len(confident := self._confident(self._in_whole_frame)):
            return sizes[-1]
        needed = _AMPLE * self._settings.small_height / np.median(confident.box[:, 3])
        return next((size for size in sizes if size[1] >= needed * frame_size[1]), sizes[-1])

    def _crops(self, picture: Picture, found: Boxes, zoom: float, size: Size) -> list[Crop]:
        settings = self._settings
        if settings.max_tiles == 1 or not settings.small_height:
            return []
        known = Boxes.joined([found, self._found])
        known = known.where(nms(known.box, known.score, _NMS_IOU, 1))
        seeds, confident = known.box, self._confident(known)
        repeated = holds_whole(self._windows[:, None], seeds, picture.size, 0).any(axis=0)
        weight = known.score**2 * np.where(repeated, _REPEAT_WEIGHT, 1)
        # People who overlap need more pixels to be told apart.
        crowding = 1 + (iou(seeds[:, None], seeds) - np.eye(len(seeds))) @ known.score**2

        pixels = settings.max_tiles**2 * np.prod(frame_input_size(self._detector, picture.size))
        budget = max(pixels // np.prod(size), settings.max_tiles**2)
        limit = 1 + int(max(len(confident) - _SPARSE, 0) / _PEOPLE_PER_CROP)
        if picture.time >= self._next_probe:
            self._next_probe = picture.time + _PROBE_INTERVAL
            heights = np.multiply(_PROBE_HEIGHTS, settings.small_height / zoom)
            is_person = np.array(self._classes)[confident.label] == PERSON
            probes = probe_seeds(confident.box[is_person], picture.size, heights)
            seeds, weight = np.r_[seeds, probes], np.r_[weight, np.full(len(probes), _PROBE_WEIGHT)]
            crowding = np.r_[crowding, np.ones(len(probes))]
            limit = limit + _PROBE_CROPS if len(confident) else budget

        windows = choose_crops(
            seeds,
            weight,
            settings.small_height * crowding,
            frame_size=picture.size,
            frame_zoom=zoom,
            input_size=size,
            margin=settings.tile_overlap / 4,
            limit=min(limit, budget),
        )
        return [Crop(picture, window) for window in windows]
