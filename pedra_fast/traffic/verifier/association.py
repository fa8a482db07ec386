"""An output's tracks as dense arrays, and their association with the scenario's actors.

One Hungarian matching both assigns tracks to actors and links the tracklets of a broken track.

The affinity uses position, motion, size and class. A gap may last `max_join_gap`, or any time for a
standing actor. The remaining tracks are unmatched.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...errors import InputError
from ...io.video import frames_at_rate
from ...kernels.arrays import NDArray
from ...settings import Settings
from ..records.scenario import VEHICLES
from ..scenario.actors import TrafficScene
from ..scenario.readers import TrackTable
from ..site.geometry import box_centre, box_size, vector_norm
from .camera import FrameAlignment

_MAX_TRACKS, _MAX_CELLS = 2000, 4_000_000
# A track with fewer rows is a false positive.
_MIN_ROWS = 3

# In seconds: the window that a track's end is fitted over, and how long linked tracklets may
# overlap.
_END_WINDOW, _MAX_TIME_OVERLAP = 0.6, 0.35
# In seconds: the target is matched only at the start. A later track there stays unmatched.
_TARGET_GAP = 0.7
# In sizes: the distance gate, its growth for each second of a gap, and an inserted actor's gate.
_GATE, _GATE_PER_SECOND, _INSERTED_GATE = 0.6, 0.5, 1.2
_SCALE_GATE, _INSERTED_SCALE_GATE = np.log(1.8), np.log(4)


@dataclass(frozen=True, kw_only=True)
class DenseTracks:
    """T tracks over the F analysed frames, in the observed frame's plane coordinates."""

    number: NDArray  # [F], frame numbers
    time: NDArray  # [F]
    box: NDArray  # [T, F, 4], NaN where a track has no box
    is_detected: NDArray  # [T, F]; the other boxes come from template matching
    ids: list[str]
    kinds: list[str | None]
    view: NDArray  # the box that the output shows

    @property
    def is_visible(self) -> NDArray:
        return np.asarray(~np.isnan(self.box[..., 0]))

    @property
    def step(self) -> float:
        return float(self.time[-1] - self.time[0]) / max(len(self.time) - 1, 1)


def dense_tracks(
    rows: TrackTable, alignment: FrameAlignment, horizon: float, settings: Settings
) -> DenseTracks:
    """Keeps the frames at the analysis rate up to the horizon, and drops very short tracks."""
    rows, time = rows.without_ignored(settings.traffic), rows.frames.time
    is_used = frames_at_rate(time, settings.video.analysis_rate) & (time <= horizon + 1e-6)
    is_used[0] = True
    if is_used.sum() < max(_MIN_ROWS, horizon):
        raise InputError(f"has only {is_used.sum()} frames in {horizon:g} s; check --fps")
    box = alignment.from_pixels(rows.box)
    keep = is_used[rows.frame] & ~rows.is_filled & (box[:, 2:] > box[:, :2] + 1e-9).all(axis=1)
    is_long = np.bincount(rows.track[keep], minlength=len(rows.ids)) >= _MIN_ROWS
    keep &= is_long[rows.track]
    shape = int(is_long.sum()), int(is_used.sum())
    if shape[0] > _MAX_TRACKS or shape[0] * shape[1] > _MAX_CELLS:
        raise InputError(
            f"has {shape[0]:,} tracks in {shape[1]:,} frames, and the limits are {_MAX_TRACKS:,} "
            f"tracks and {_MAX_CELLS:,} for their product; check the ids",
            code="too_large",
        )
    cell = (is_long.cumsum() - 1)[rows.track[keep]], (is_used.cumsum() - 1)[rows.frame[keep]]
    dense = np.full((*shape, 4), np.nan)
    dense[cell] = box[keep]
    is_visible = ~np.isnan(dense[..., 0])
    if is_visible.sum() < keep.sum():
        flat = np.ravel_multi_index(cell, shape)
        row = np.flatnonzero(keep)[np.bincount(flat)[flat] > 1][0]
        raise InputError(
            f"id {rows.ids[rows.track[row]]} has two rows in frame "
            f"{rows.frames.number[rows.frame[row]]}; give each actor one row a frame",
            code="duplicate_rows",
        )
    kinds = rows.kinds(settings.traffic, needed=False)
    long_tracks = np.flatnonzero(is_long).tolist()
    return DenseTracks(
        number=rows.frames.number[is_used],
        time=time[is_used],
        box=dense,
        is_detected=is_visible,
        ids=[rows.ids[track] for track in long_tracks],
        kinds=[kinds[track] for track in long_tracks],
        view=alignment.view,
    )


class TrackGroup(NamedTuple):
    """The tracklets of one object, in order of time."""

    actor_id: str | None  # None if it matches no actor
    tracks: list[int]


class _Endpoints(NamedTuple):
    time: NDArray
    centre: NDArray
    size: NDArray
    velocity: NDArray


def _endpoints(tracks: DenseTracks, frame: NDArray) -> _Endpoints:
    """Each track's state at `frame`, from a least-squares line that averages out box jitter."""
    time = tracks.time[frame]
    offset = tracks.time - time[:, None]
    weight = (tracks.is_visible & (np.abs(offset) <= _END_WINDOW)).astype(float)
    weight /= weight.sum(axis=1, keepdims=True)
    centre, size = np.nan_to_num(box_centre(tracks.box)), np.nan_to_num(box_size(tracks.box))
    lag = (weight * offset).sum(axis=1)
    slope = weight * (offset - lag[:, None])
    variance = (slope * offset).sum(axis=1)[:, None] + 1e-4
    velocity = np.einsum("tf,tfd->td", slope, centre) / variance
    position = np.einsum("tf,tfd->td", weight, centre) - velocity * lag[:, None]
    return _Endpoints(time, position, (weight * size).sum(axis=1), velocity)


def _is_vehicle(kinds: list[str | None]) -> NDArray:
    return np.array([np.nan if kind is None else kind in VEHICLES for kind in kinds], float)


def _affinities(scene: TrafficScene, tracks: DenseTracks) -> NDArray:
    """[actors + tracks, tracks]: the affinity of each column as the successor of each row. It is 0
    outside the gates of distance, scale and time."""
    actors, settings, is_visible = [*scene.actors.values()], scene.settings, tracks.is_visible
    starts = _endpoints(tracks, is_visible.argmax(axis=1))
    lasts = _endpoints(tracks, len(tracks.time) - 1 - is_visible[:, ::-1].argmax(axis=1))
    boxes = np.reshape([actor.box for actor in actors], (-1, 4))
    velocities = [np.zeros(2) if actor.velocity is None else actor.velocity for actor in actors]
    seeds = (
        np.zeros(len(actors)),
        box_centre(boxes),
        box_size(boxes),
        np.reshape(velocities, (-1, 2)),
    )
    ends = _Endpoints(*(np.concatenate(pair) for pair in zip(seeds, lasts, strict=True)))

    gap, offset = starts.time - ends.time[:, None], starts.centre - ends.centre[:, None]
    forward_error = vector_norm(offset - ends.velocity[:, None] * gap[..., None])
    backward_error = vector_norm(offset - starts.velocity * gap[..., None])
    size = np.maximum(ends.size[:, None], starts.size)
    gate = np.full(gap.shape, _GATE) + _GATE_PER_SECOND * gap.clip(0)
    scale_gate, max_gap = np.full(gap.shape, _SCALE_GATE), np.full(gap.shape, settings.max_join_gap)
    is_stationary = (vector_norm(ends.velocity) < settings.standing_speed * ends.size)[:, None]
    is_stationary[: len(actors), 0] = [scene.is_moving(actor) is False for actor in actors]
    # Two false positives in one place must not link into an actor.
    is_brief = np.r_[
        np.zeros(len(actors), bool), lasts.time - starts.time < settings.persistent / 2
    ]
    max_gap[is_brief], is_stationary[is_brief] = _END_WINDOW, False
    if scene.target:
        target = [*scene.actors].index(scene.target)
        max_gap[target], is_stationary[target] = _TARGET_GAP, False
        if scene.insertion:
            gate[target], scale_gate[target] = _INSERTED_GATE, _INSERTED_SCALE_GATE
    distance = np.where(
        gap <= max_gap, np.minimum(forward_error, backward_error) / size / gate, np.inf
    )
    # A stationary object may be occluded for any time.
    distance = np.where(
        is_stationary, np.minimum(distance, vector_norm(offset) / size / _GATE), distance
    )
    scale_change = np.abs(np.log(starts.size / ends.size[:, None])) / scale_gate
    affinity = np.where(
        np.maximum(distance, scale_change) < 1,
        2 - distance - scale_change / 2 - gap.clip(0, 4) / 10,
        0,
    )

    is_vehicle = _is_vehicle([*(actor.kind for actor in actors), *tracks.kinds])
    differs = np.abs(is_vehicle[:, None] - is_vehicle[len(actors) :]) == 1
    follows = (starts.time > starts.time[:, None]) & (lasts.time > lasts.time[:, None])
    affinity[len(actors) :] *= follows & (gap[len(actors) :] > -_MAX_TIME_OVERLAP)
    # An actor's class may have been edited, and a detector may be wrong.
    affinity[: len(actors)] *= np.where(differs[: len(actors)], 0.5, 1)
    affinity[len(actors) :] *= ~differs[len(actors) :]
    return affinity


def associate(scene: TrafficScene, tracks: DenseTracks) -> list[TrackGroup]:
    """The actors' groups, and then the unmatched ones. Every track is in one group, and an actor
    without a track has none."""
    if not tracks.ids:
        return []
    affinity, actor_ids = _affinities(scene, tracks), [*scene.actors]
    rows, columns = linear_sum_assignment(affinity, maximize=True)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    successor = {end: start for end, start in pairs if affinity[end, start] > 0}

    def group(actor_id: str | None, track: int) -> TrackGroup:
        members = [track]
        while len(actor_ids) + members[-1] in successor:
            members.append(successor[len(actor_ids) + members[-1]])
        return TrackGroup(actor_id, members)

    matched = [
        group(actor_id, successor[row])
        for row, actor_id in enumerate(actor_ids)
        if row in successor
    ]
    heads = sorted(set(range(len(tracks.ids))) - set(successor.values()))
    return matched + [group(None, track) for track in heads]
