"""Binds tracks to the scenario's actors, and joins the pieces of broken ones."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...kernels.arrays import NDArray
from ..cast import Cast
from ..plane import centre_of, length_of, size_of
from ..records.scenario import VEHICLES
from .sightings import Sightings

# In seconds: over which a track's end is averaged, and for which two pieces may both exist.
_END, _MOST_OVERLAP = 0.6, 0.35
# The target's own box is looked for only at the start. What comes later is a stranger.
_TARGET_GAP = 0.7
# In sizes: how far off a piece may begin, and how much further for each second between.
_REACH, _REACH_A_SECOND, _INSERTED_REACH = 0.6, 0.5, 1.2
_GROWTH, _INSERTED_GROWTH = np.log(1.8), np.log(4)


class Chain(NamedTuple):
    role: str | None  # None for a stranger
    tracks: list[int]


class _Ends(NamedTuple):
    time: NDArray
    centre: NDArray
    size: NDArray
    velocity: NDArray


def _ends(seen: Sightings, at: NDArray) -> _Ends:
    """A line through the rows near each track's frame `at`, which evens out their jitter."""
    time = seen.time[at]
    since = seen.time - time[:, None]
    weight = (seen.is_seen & (np.abs(since) <= _END)).astype(float)
    weight /= weight.sum(axis=1, keepdims=True)
    centre, size = np.nan_to_num(centre_of(seen.box)), np.nan_to_num(size_of(seen.box))
    lag = (weight * since).sum(axis=1)
    slope = weight * (since - lag[:, None])
    spread = (slope * since).sum(axis=1)[:, None] + 1e-4
    velocity = np.einsum("tf,tfd->td", slope, centre) / spread
    position = np.einsum("tf,tfd->td", weight, centre) - velocity * lag[:, None]
    return _Ends(time, position, (weight * size).sum(axis=1), velocity)


def _is_vehicle(kinds: list[str | None]) -> NDArray:
    return np.array([np.nan if kind is None else kind in VEHICLES for kind in kinds], float)


def _merits(cast: Cast, seen: Sightings) -> NDArray:
    """[roles + tracks, tracks]: of each as the next piece of each, above 0 where it could be."""
    roles, settings, is_seen = [*cast.roles.values()], cast.settings, seen.is_seen
    starts = _ends(seen, is_seen.argmax(axis=1))
    lasts = _ends(seen, len(seen.time) - 1 - is_seen[:, ::-1].argmax(axis=1))
    boxes = np.reshape([role.box for role in roles], (-1, 4))
    speeds = [np.zeros(2) if role.velocity is None else role.velocity for role in roles]
    seeds = np.zeros(len(roles)), centre_of(boxes), size_of(boxes), np.reshape(speeds, (-1, 2))
    ends = _Ends(*(np.concatenate(pair) for pair in zip(seeds, lasts, strict=True)))

    gap, way = starts.time - ends.time[:, None], starts.centre - ends.centre[:, None]
    onward = length_of(way - ends.velocity[:, None] * gap[..., None])
    back = length_of(way - starts.velocity * gap[..., None])
    size = np.maximum(ends.size[:, None], starts.size)
    reach = np.full(gap.shape, _REACH) + _REACH_A_SECOND * gap.clip(0)
    growth, longest = np.full(gap.shape, _GROWTH), np.full(gap.shape, settings.max_join_gap)
    stands = (length_of(ends.velocity) < settings.standing_speed * ends.size)[:, None]
    stands[: len(roles), 0] = [cast.is_moving(role) is False for role in roles]
    # Two slips of a detector in one place are still no actor.
    is_brief = np.r_[np.zeros(len(roles), bool), lasts.time - starts.time < settings.persistent / 2]
    longest[is_brief], stands[is_brief] = _END, False
    if cast.target:
        target = [*cast.roles].index(cast.target)
        longest[target], stands[target] = _TARGET_GAP, False
        if cast.insertion:
            reach[target], growth[target] = _INSERTED_REACH, _INSERTED_GROWTH
    miss = np.where(gap <= longest, np.minimum(onward, back) / size / reach, np.inf)
    # One who stands may be hidden for any time.
    miss = np.where(stands, np.minimum(miss, length_of(way) / size / _REACH), miss)
    change = np.abs(np.log(starts.size / ends.size[:, None])) / growth
    merit = np.where(np.maximum(miss, change) < 1, 2 - miss - change / 2 - gap.clip(0, 4) / 10, 0)

    is_vehicle = _is_vehicle([*(role.kind for role in roles), *seen.kinds])
    differs = np.abs(is_vehicle[:, None] - is_vehicle[len(roles) :]) == 1
    follows = (starts.time > starts.time[:, None]) & (lasts.time > lasts.time[:, None])
    merit[len(roles) :] *= follows & (gap[len(roles) :] > -_MOST_OVERLAP)
    # An actor's class may have been edited, and a detector may be wrong.
    merit[: len(roles)] *= np.where(differs[: len(roles)], 0.5, 1)
    merit[len(roles) :] *= ~differs[len(roles) :]
    return merit


def bind(cast: Cast, seen: Sightings) -> list[Chain]:
    """Every track is in one chain. An actor that was not found has none."""
    if not seen.ids:
        return []
    merit, roles = _merits(cast, seen), [*cast.roles]
    pairs = zip(*(own.tolist() for own in linear_sum_assignment(merit, maximize=True)), strict=True)
    following = {end: start for end, start in pairs if merit[end, start] > 0}

    def chain(role: str | None, track: int) -> Chain:
        tracks = [track]
        while len(roles) + tracks[-1] in following:
            tracks.append(following[len(roles) + tracks[-1]])
        return Chain(role, tracks)

    bound = [chain(role, following[at]) for at, role in enumerate(roles) if at in following]
    heads = sorted(set(range(len(seen.ids))) - set(following.values()))
    return bound + [chain(None, track) for track in heads]
