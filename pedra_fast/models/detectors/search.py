"""Searches a keyframe: the whole frame at a size that suits its people, then enlarged crops where
they are small or crowded. It asks nothing of the detector but boxes and scores."""

from collections.abc import Sequence

import numpy as np

from ...data.boxes import iou, nms
from ...data.rows import PERSON
from ...io.video import Frame
from ...kernels.arrays import NDArray
from ..feeding import Crop, Size
from .crops import Seeds, choose_crops, holds_whole, miss_rate, probe_boxes
from .detector import NO_BOXES, Boxes, Detector

# Shares of `short_side`. They are few, since a GPU needs an engine for each size. DETR does badly
# on smaller inputs than these, however large the people in them are.
_FRAME_SCALES, _CROP_SHAPE = (5 / 9, 7 / 9, 1.0), (8 / 9, 11 / 18)
# The longer side is at most this many times the shorter one's limit.
_WIDEST = 2
# The input is large enough if the median person has this many times `small_height`.
_AMPLE = 2.0
# A box is confident at odds no further than this factor below those of the best one in view.
_CONFIDENT_ODDS = 25
# A sparse scene gets one crop, and one more for every so many people beyond so many.
# It gets all that are of use if its median person is under this share of `small_height`.
_PEOPLE_PER_CROP, _SPARSE, _MOSTLY_SMALL = 2.5, 10, 0.65
# Someone whom the whole frame misses this often depends on a crop, and gets one in any case.
_DEPENDENT = 0.8
# Seconds between probes for people who are too small to have been noticed, the least chance that a
# place holds someone, and the crops that a probe adds. Places that those leave out wait for the
# next keyframe, with twice the weight.
_PROBE_INTERVAL, _PROBE_WEIGHT, _PROBE_CROPS = 2.5, 0.08, 2
# Where crops cannot hold everyone, those whom the last ones held count for this much.
_REPEAT_WEIGHT = 0.7
# A box this near to a crop's inner edge, as a share of the crop's height, is cut by that edge.
_CUT_MARGIN = 0.01
_NMS_IOU, _FUSION_IOU, _FUSION_POWER = 0.55, 0.6, 4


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
    window = np.array(crop.window)
    return found.where(holds_whole(window, found.box, crop.picture.size, _CUT_MARGIN))


def fused(found: Boxes, reliability: NDArray) -> Boxes:
    """Weighted box fusion: NMS picks the boxes, and each becomes the mean of those like it."""
    if not len(found):
        return found
    weight = np.maximum(found.score * reliability, 1e-9)
    kept = found.where(nms(found.box, weight, _NMS_IOU, 1, label=found.label))
    overlap = iou(kept.box[:, None], found.box) * (kept.label[:, None] == found.label)
    members = (overlap > _FUSION_IOU) & (overlap == overlap.max(axis=0))
    shares = members * weight**_FUSION_POWER
    box = shares @ found.box / shares.sum(axis=1, keepdims=True)
    return Boxes(box, (members * found.score).max(axis=1), kept.label)


def _distinct(found: Boxes) -> Boxes:
    return found.where(nms(found.box, found.score, 0.5, 1))


def _is_confident(found: Boxes) -> NDArray:
    odds = found.score / (1.002 - found.score)
    return np.asarray(odds >= max(odds.max(initial=0) / _CONFIDENT_ODDS, 1))


class KeyframeSearch:
    """Serves one video, since each keyframe's result steers the search of the next."""

    def __init__(self, detector: Detector, classes: Sequence[str]) -> None:
        self._detector, self._settings, self._classes = detector, detector.settings, classes
        self.start_shot()

    def start_shot(self) -> None:
        self._in_whole_frame = self._remembered = NO_BOXES
        self._windows = self._probes = np.zeros((0, 4))
        self._next_probe, self._probe_weight = -np.inf, _PROBE_WEIGHT

    def __call__(self, picture: Frame) -> Boxes:
        size, crop_size = self._input_size(picture.size), crop_input_size(self._detector)
        [found] = self._detector.detect([Crop.whole(picture)], size, self._classes)
        self._in_whole_frame, zoom = _distinct(found), size[1] / picture.size[1]

        known = _distinct(Boxes.joined([found, self._remembered]))
        missed = miss_rate(known.box[:, 3] * zoom, self._settings.small_height)
        is_dependent = _is_confident(known) & (missed > _DEPENDENT)
        crops = self._crops(picture, known, is_dependent, zoom, crop_size)
        views = [found, *map(uncut, self._detector.detect(crops, crop_size, self._classes), crops)]

        zooms = [zoom, *(crop_size[1] / crop.size[1] for crop in crops)]
        found = Boxes.joined(views)
        input_height = found.box[:, 3] * np.repeat(zooms, [*map(len, views)])
        found = fused(found, 1 - miss_rate(input_height, self._settings.small_height))
        self._windows = np.reshape([crop.window for crop in crops], (-1, 4))
        waiting = known.where(
            is_dependent & ~self._were_held(known.box, picture.size) & bool(crops)
        )
        self._remembered = Boxes.joined([found, waiting])
        self._probes = self._probes[~self._were_held(self._probes, picture.size)]
        return found

    def _input_size(self, frame_size: Size) -> Size:
        sizes = [frame_input_size(self._detector, frame_size, scale) for scale in _FRAME_SCALES]
        if not len(heights := self._in_whole_frame.box[_is_confident(self._in_whole_frame), 3]):
            return sizes[-1]
        needed = _AMPLE * self._settings.small_height / np.median(heights) * frame_size[1]
        return next((size for size in sizes if size[1] >= needed), sizes[-1])

    def _were_held(self, box: NDArray, frame_size: Size) -> NDArray:
        return np.asarray(holds_whole(self._windows[:, None], box, frame_size, 0).any(axis=0))

    def _crops(
        self, picture: Frame, known: Boxes, is_dependent: NDArray, zoom: float, size: Size
    ) -> list[Crop]:
        settings, confident = self._settings, known.where(_is_confident(known))
        if settings.max_tiles == 1 or not settings.small_height:
            return []
        chance = known.score**2
        # People who overlap need more pixels to be told apart.
        crowding = 1 + (iou(known.box[:, None], known.box) - np.eye(len(known))) @ chance
        repeat = np.where(self._were_held(known.box, picture.size), _REPEAT_WEIGHT, 1)
        weight = repeat * np.where(is_dependent, 1, chance)
        seeds = Seeds(known.box, weight, settings.small_height * crowding, is_dependent)

        pixels = settings.max_tiles**2 * np.prod(frame_input_size(self._detector, picture.size))
        budget = max(int(pixels // np.prod(size)), settings.max_tiles**2)
        usual = 1 + int(max(len(confident) - _SPARSE, 0) / _PEOPLE_PER_CROP)
        small_height = settings.small_height / zoom
        if not len(confident) or np.median(confident.box[:, 3]) < _MOSTLY_SMALL * small_height:
            usual = budget
        if picture.time >= self._next_probe:
            # An empty frame is probed all over, and so half as often.
            self._next_probe = picture.time + _PROBE_INTERVAL * (1 if len(confident) else 2)
            people = confident.box[np.array(self._classes)[confident.label] == PERSON]
            self._probes = probe_boxes(people, picture.size, small_height)
            self._probe_weight = max(_PROBE_WEIGHT, len(confident) / max(len(self._probes), 1))
            usual += _PROBE_CROPS
        else:
            self._probe_weight = min(2 * self._probe_weight, 1)
        seeds = seeds.with_probes(self._probes, self._probe_weight, settings.small_height)

        windows = choose_crops(
            seeds,
            frame_size=picture.size,
            frame_zoom=zoom,
            input_size=size,
            margin=settings.tile_overlap / 4,
            usual=usual,
            most=budget,
        )
        return [Crop(picture, window) for window in windows]
