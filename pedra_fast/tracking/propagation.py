"""Fills the frames between keyframes with boxes, by optical flow, and joins them into tracklets.

Each interval is crossed both ways: forwards from the tracklets, and backwards from the next
keyframe's detections. Two paths that overlap are one person's, and are blended. So drift cancels at
both ends, while a jerk that the flow saw stays in.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ..data import RowFlag
from ..data.boxes import iou
from ..data.columns import TIME_SLACK
from ..io.video import Frame
from ..kernels.arrays import NDArray
from ..models.detectors.detector import Boxes
from ..motion import klt
from .native import best_matching

# The mean IoU over an interval, for two paths to be one person's.
_MIN_IOU = 0.4
# Seconds for which the flow carries a tracklet that no keyframe sees again.
_MAX_UNSEEN = 0.9
# The flow has failed once it has lost this share of the last keyframe's total score.
_LOST_SHARE = 0.6
# At a cut, the thumbnail changes by this share of the two frames' contrasts together.
_CUT_CHANGE = 0.3
# The weight in a blend of a path whose flow has failed, against one whose flow holds.
_LOST_WEIGHT = 0.05


def _priority(score: NDArray) -> NDArray:
    """Confident boxes are matched first. The logarithm tells scores near 1 apart."""
    return np.asarray((1 - np.log(1.002 - score)) ** 2)


@dataclass(frozen=True)
class Targets:
    """Boxes in one frame, with what the flow needs to carry them on."""

    tracklet: NDArray
    box: NDArray
    score: NDArray  # at the last keyframe that saw it, like the next four
    label: NDArray
    flags: NDArray
    template: NDArray
    seen_at: NDArray  # in seconds
    velocity: NDArray  # pixels a second
    held: NDArray  # whether the flow has followed it all the way from that keyframe

    def where(self, keep: NDArray) -> Self:
        return type(self)(*(getattr(self, field.name)[keep] for field in fields(self)))

    def plus(self, other: Self) -> Self:
        names = (field.name for field in fields(self))
        return type(self)(*(np.r_[getattr(self, n), getattr(other, n)] for n in names))


@dataclass(frozen=True)
class _Frame:
    picture: Frame
    pyramid: list[NDArray]


def _carried(targets: Targets, first: _Frame, second: _Frame) -> Targets:
    """Forwards or backwards in time. A lost box keeps its velocity."""
    seconds, held = second.picture.time - first.picture.time, targets.held.copy()
    box, shift = targets.box.copy(), targets.velocity * seconds
    shift[held], held[targets.held] = klt.step(
        first.pyramid, second.pyramid, box[held], shift[held]
    )
    box[:, :2] += shift
    held[held] = klt.resembles(klt.patches(second.pyramid, box[held]), targets.template[held])
    velocity = np.where(held[:, None], shift / seconds, targets.velocity)
    box[:, :2] = targets.box[:, :2] + velocity * seconds
    return replace(targets, box=box, velocity=velocity, held=held)


class Propagator:
    """Takes a clip's frames in order. `kinds` has a number for each label; only boxes of one kind
    are joined. It holds the frames since the last keyframe, and no others."""

    def __init__(self, kinds: NDArray) -> None:
        self._kinds, self._tracklets = kinds, 0
        self._frames: list[_Frame] = []
        self._forward: list[Targets] = []  # for each of those frames

    def add(self, picture: Frame) -> None:
        self._frames.append(_Frame(picture, klt.pyramid(picture.image)))
        if self._forward:
            self._forward.append(_carried(self._forward[-1], *self._frames[-2:]))

    @property
    def is_cut(self) -> bool:
        """Whether the last frame is unlike the one before. A false alarm costs only a keyframe."""
        if len(self._frames) < 2:
            return False
        before, after = (frame.pyramid[-1].astype(float) for frame in self._frames[-2:])
        return bool(np.abs(after - before).mean() > _CUT_CHANGE * (before.std() + after.std()) + 1)

    @property
    def has_failed(self) -> bool:
        """Whether the flow has lost most of the last keyframe's boxes."""
        targets = self._forward[-1]
        weight = targets.score**4 * (targets.seen_at == self._frames[0].picture.time)
        return bool(weight @ ~targets.held > _LOST_SHARE * weight.sum())

    def close_interval(self, found: Boxes, flags: NDArray) -> list[tuple[Frame, Targets]]:
        """Makes the last frame a keyframe with these detections, and gives the boxes of each frame
        since the keyframe before."""
        frames, forward, keyframe = self._frames, self._forward, self._frames[-1]
        detected = Targets(
            tracklet=self._tracklets + np.arange(len(found)),
            box=found.box,
            score=found.score,
            label=found.label,
            flags=flags,
            template=klt.patches(keyframe.pyramid, found.box),
            seen_at=np.full(len(found), keyframe.picture.time),
            velocity=self._likely_velocity(found.box),
            held=np.ones(len(found), bool),
        )
        self._tracklets += len(found)
        rows = [detected]
        if forward:
            backward = [detected]
            for later, earlier in zip(frames[:0:-1], frames[-2::-1], strict=True):
                backward.insert(0, _carried(backward[0], later, earlier))
            rows = self._joined(forward, backward)
        self._frames, self._forward = [keyframe], rows[-1:]
        return [(frame.picture, row) for frame, row in zip(frames[-len(rows) :], rows, strict=True)]

    def _likely_velocity(self, box: NDArray) -> NDArray:
        """That of the tracklet under each box, as the flow's first guess."""
        if not self._forward or not len((targets := self._forward[-1]).box):
            return np.zeros((len(box), 2))
        overlap = iou(box[:, None], targets.box)
        return np.asarray(
            targets.velocity[overlap.argmax(axis=1)] * (overlap.max(axis=1) > 0)[:, None]
        )

    def _matches(self, forward: list[Targets], backward: list[Targets]) -> tuple[NDArray, NDArray]:
        old, new = forward[0], backward[0]
        total, weight = np.zeros((2, len(old.box), len(new.box)))
        for ahead, back in zip(forward, backward, strict=True):
            trust = np.outer(*(np.where(path.held, 1, _LOST_WEIGHT) for path in (ahead, back)))
            total += trust * iou(ahead.box[:, None], back.box)
            weight += trust
        gain = (total / weight - _MIN_IOU) * np.outer(_priority(old.score), _priority(new.score))
        i, j = np.nonzero((gain > 0) & (self._kinds[old.label, None] == self._kinds[new.label]))
        partner = best_matching(i, j, gain[i, j], len(old.box), len(new.box))
        return np.flatnonzero(partner >= 0), partner[partner >= 0]

    def _joined(self, forward: list[Targets], backward: list[Targets]) -> list[Targets]:
        """The boxes of each frame of the interval but the first."""
        old, new = self._matches(forward, backward)
        times = np.array([frame.picture.time for frame in self._frames])
        shares = (times - times[0]) / (times[-1] - times[0])
        is_fresh = times[-1] - forward[0].seen_at <= _MAX_UNSEEN + TIME_SLACK
        is_fresh[old] = False
        is_new = ~np.isin(np.arange(len(backward[0].box)), new)
        rows = []
        for share, ahead, back in zip(shares[1:], forward[1:], backward[1:], strict=True):
            if share < 1:
                back = replace(back, flags=back.flags | RowFlag.PROPAGATED)
            ahead = replace(ahead, flags=ahead.flags | RowFlag.PROPAGATED)
            both = _blended(ahead.where(old), back.where(new), share)
            rows.append(both.plus(back.where(is_new)).plus(ahead.where(is_fresh)))
        return rows


def _blended(ahead: Targets, back: Targets, share: float) -> Targets:
    """`share` is how far the frame lies from the earlier keyframe to the later one."""
    early, late = (np.where(path.held, 1, _LOST_WEIGHT) for path in (ahead, back))
    weight = (share * late / (share * late + (1 - share) * early))[:, None]
    size = ahead.box[:, 2:] + share * (back.box[:, 2:] - ahead.box[:, 2:])
    first, second = (path.box[:, :2] + path.box[:, 2:] / 2 for path in (ahead, back))
    return replace(
        back,
        tracklet=ahead.tracklet,
        box=np.hstack([first + weight * (second - first) - size / 2, size]),
        score=ahead.score + share * (back.score - ahead.score),
        velocity=np.where(ahead.held[:, None], ahead.velocity, back.velocity),
        held=ahead.held | back.held,
    )
