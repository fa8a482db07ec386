"""Re-detection: checks in the pixels that a track really starts or ends, before that is an event.

The track is extrapolated beyond its endpoint, and the detector searches close-ups along the way. If
the person is still there, the track is extended, or merged with the track that has that box. A weak
track whose close-ups are empty even before the endpoint is a false positive, and is dropped.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..data import RowFlag, Tracks
from ..data.boxes import centre, iou
from ..data.columns import group_of_rows
from ..kernels.arrays import NDArray
from ..models.detectors.detector import Boxes
from ..motion.median_flow import build_pyramid, matches_template, sample_patches, track_boxes
from ..settings import TrackerSettings
from .boxes import interpolate_gaps
from .cues import Cues
from .occlusion import TrackExtrapolator, occluded_fraction
from .voting import vote

SEARCH_SECONDS = 2.0  # how far one round searches from an endpoint
_MAX_MISSES = 2  # consecutive empty close-ups
# The vote that extends a track, and the vote without which a weak track is dropped.
_EXTEND_VOTE, _VERIFY_VOTE = 0.15, 0.4
_WEAK_VOTE = 0.8  # a track is weak if its mean vote near the endpoint is lower
_MAX_OCCLUSION = 0.7  # a predicted box that is more occluded is not searched
# The gate around a prediction: in body heights, its growth per second, and in log height.
_GATE, _GATE_GROWTH, _SIZE_GATE = 0.15, 0.2, 0.35
_SAME_BOX_IOU = 0.5  # for a detection to belong to an existing track
_SIZE_GAIN = 0.3  # how far each detection pulls the predicted size


class TrackEndpoint(NamedTuple):
    track: int  # an index
    is_end: bool  # or else the start


@dataclass
class _Extension:
    # Frame, box, score and flags.
    rows: list[tuple[int, NDArray, float, int]] = field(default_factory=list)
    same_person: int | None = None  # the track with which this one merges


@dataclass(frozen=True, kw_only=True)
class EventConfirmer:
    """One round of confirmation. Frames are indices into the clip's frames."""

    tracks: Tracks
    cues: Cues
    settings: TrackerSettings
    half_vote: float  # from `half_vote_odds`
    frames: NDArray  # those that may be searched
    image: Callable[[int], NDArray]  # a frame's RGB pixels
    search: Callable[[int, NDArray], Boxes]  # the detections in a frame's close-up around a box
    extend_by_flow: bool  # for weak tracks; repeated over several rounds, the flow would drift

    def confirm(self, endpoints: Sequence[TrackEndpoint]) -> Tracks:
        """The tracks, after extending, merging or dropping those with these endpoints."""
        tracks, count = self.tracks, len(self.tracks.offsets) - 1
        extrapolators = [
            TrackExtrapolator.fit(tracks, self.cues, self.settings, forwards=is_end)
            for is_end in (False, True)
        ]
        identity, is_real = np.arange(count), np.ones(count, bool)
        resolved, added = set[TrackEndpoint](), []
        for endpoint in sorted(
            endpoints, key=lambda e: (extrapolators[e.is_end].frame[e.track], e)
        ):
            track, is_end = endpoint
            if endpoint in resolved or not is_real[track]:
                continue
            extension = self._extend(endpoint, extrapolators[is_end])
            same = extension.same_person
            other = None if same is None else TrackEndpoint(same, not is_end)
            if other and other not in resolved and is_real[other.track]:
                resolved |= {endpoint, other}
                identity[identity == identity[other.track]] = identity[track]
            elif extension.rows:
                resolved.add(endpoint)
                added += [(track, *row) for row in extension.rows]
            elif TrackEndpoint(track, not is_end) not in resolved:
                is_real[track] = not self._is_false_positive(endpoint)

        if added:
            tracks = tracks._with_rows(*map(np.array, zip(*added, strict=True)))
        track_index, ids = group_of_rows(tracks.offsets), tracks.id[tracks.offsets[:-1]]
        keep = is_real[track_index]
        return interpolate_gaps(
            tracks._rebuilt(keep, id=ids[identity[track_index[keep]]]), self.cues
        )

    def _extend(self, endpoint: TrackEndpoint, extrapolator: TrackExtrapolator) -> _Extension:
        """Searches along the predicted path, which each detection corrects."""
        tracks, times, extension = self.tracks, extrapolator.times, _Extension()
        weak_rows, end_frame = self._weak_rows(endpoint), int(extrapolator.frame[endpoint.track])
        correction, last_hit, misses = np.zeros(4), times[end_frame], 0
        for frame in self._frames_beyond(endpoint, extrapolator):
            frames = np.array([frame])
            predicted = extrapolator.predict(np.array([endpoint.track]), frames)[0] + correction
            in_image = ((centre(predicted) > 0) & (centre(predicted) < tracks.size)).all()
            if predicted[2:].min() < 1 or not in_image:
                break
            if occluded_fraction(frames, predicted[None], tracks)[0] > _MAX_OCCLUSION:
                continue

            detections, votes = self._detect_near(frame, predicted, abs(times[frame] - last_hit))
            detections = detections.where(votes >= _EXTEND_VOTE)
            candidates = [(*pair, 0) for pair in zip(detections.box, detections.score, strict=True)]
            # Detections of a faint figure flicker, while its pixels stay.
            if self.extend_by_flow and weak_rows is not None and len(weak_rows):
                score, flags = tracks.score[weak_rows[-1]], int(RowFlag.PROPAGATED)
                boxes = self._track_by_flow(weak_rows[0], frame, predicted)
                candidates += [(box, score, flags) for box in boxes]

            for box, score, flags in candidates:
                other = self._track_with_box(frame, box)
                if other is None:
                    size = predicted[2:] + _SIZE_GAIN * (box[2:] - predicted[2:])
                    box = np.r_[centre(box) - size / 2, size]
                    correction, last_hit, misses = correction + box - predicted, times[frame], 0
                    extension.rows.append((frame, box, round(score, 4), flags))
                    break
                if self._lies_beyond(other, endpoint, end_frame):
                    extension.same_person = other
                    return extension
            else:
                if (misses := misses + 1) == _MAX_MISSES:
                    break
        return extension

    def _is_false_positive(self, endpoint: TrackEndpoint) -> bool:
        """Whether the track is weak, and close-ups of its best rows show nobody."""
        if (rows := self._weak_rows(endpoint)) is None:
            return False
        tracks = self.tracks
        for row in rows[:_MAX_MISSES].tolist():
            _, votes = self._detect_near(int(tracks._frame_index[row]), tracks.box[row], 0)
            if (votes >= _VERIFY_VOTE).any():
                return False
        return True

    def _weak_rows(self, endpoint: TrackEndpoint) -> NDArray | None:
        """The observed rows near the endpoint in frames that may be searched, by falling score.
        None unless the track is weak there."""
        tracks = self.tracks
        rows = np.arange(*tracks.offsets[endpoint.track : endpoint.track + 2])
        rows = rows[tracks.flags[rows] & RowFlag.FILLED == 0][:: -1 if endpoint.is_end else 1]
        time = tracks.frames.time[tracks._frame_index[rows]]
        rows = rows[np.abs(time - time[0]) <= SEARCH_SECONDS]
        if vote(tracks.score[rows], self.half_vote).mean() >= _WEAK_VOTE:
            return None
        rows = rows[np.isin(tracks._frame_index[rows], self.frames)]
        return np.asarray(rows[np.argsort(-tracks.score[rows], kind="stable")])

    def _frames_beyond(self, endpoint: TrackEndpoint, extrapolator: TrackExtrapolator) -> list[int]:
        """Those to search, from the endpoint outwards, within its shot."""
        end, limit = extrapolator.frame[endpoint.track], extrapolator.limit[endpoint.track]
        direction = 1 if endpoint.is_end else -1
        frames, times = self.frames[::direction], extrapolator.times
        is_near = np.abs(times[frames] - times[end]) <= SEARCH_SECONDS
        is_beyond = (direction * (frames - end) > 0) & (direction * (limit - frames) >= 0)
        return list(frames[is_near & is_beyond].tolist())

    def _detect_near(self, frame: int, predicted: NDArray, elapsed: float) -> tuple[Boxes, NDArray]:
        """The detections within the gate, best first, and their votes. `elapsed` is the number of
        seconds since the person was last observed."""
        detections = self.search(frame, predicted)
        distance = np.hypot(*(centre(detections.box) - centre(predicted)).T) / predicted[3]
        distance /= _GATE + _GATE_GROWTH * elapsed
        size_error = np.abs(np.log(detections.box[:, 3] / predicted[3])) / _SIZE_GATE
        votes = vote(detections.score, self.half_vote)
        order = np.argsort(distance**2 + size_error**2 - votes, kind="stable")
        order = order[((distance < 1) & (size_error < 1))[order]]
        return detections.where(order), votes[order]

    def _track_by_flow(self, row: int, frame: int, predicted: NDArray) -> list[NDArray]:
        """The row's box in `frame`, if optical flow finds the same patch near `predicted`."""
        box, row_frame = self.tracks.box[[row]], self.tracks._frame_index[row]
        source, target = build_pyramid(self.image(row_frame)), build_pyramid(self.image(frame))
        shift, is_valid = track_boxes(source, target, box, centre(predicted) - centre(box))
        moved = box + np.c_[shift, 0, 0]
        is_valid &= matches_template(sample_patches(target, moved), sample_patches(source, box))
        return list(moved[is_valid])

    def _track_with_box(self, frame: int, box: NDArray) -> int | None:
        """The index of the track that already has this box, if any."""
        rows = np.flatnonzero(self.tracks._frame_index == frame)
        overlap = iou(box, self.tracks.box[rows])
        if not (overlap > _SAME_BOX_IOU).any():
            return None
        return int(self.tracks.offsets.searchsorted(rows[overlap.argmax()], "right")) - 1

    def _lies_beyond(self, track: int, endpoint: TrackEndpoint, end_frame: int) -> bool:
        """Whether all of `track` comes after an end, or before a start."""
        offsets = self.tracks.offsets
        first, last = self.tracks._frame_index[[offsets[track], offsets[track + 1] - 1]]
        return bool(first > end_frame if endpoint.is_end else last < end_frame)
