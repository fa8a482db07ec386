"""Joins the chunks that overlap into one world.

Each has found its own ground, so only a turn, a shift and a scale are left to align, and no tilt
builds up over a long clip.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...data import Tracks
from ...kernels.arrays import NDArray
from .chunks import Source, chunks_of
from .standing import stand
from .survey import Survey, agreed_scales, survey


def _shift(new: Survey, last: Survey, tracks: Tracks) -> NDArray:
    """What takes the feet that both show, or else their cameras, to the same place. An error in
    the scale or the ground then moves the people least."""
    _, own, other = np.intersect1d(new.rows, last.rows, return_indices=True)
    here, there = stand(new, tracks), stand(last, tracks)
    if (both := np.isfinite(here.step[own] + there.step[other])).any():
        return np.asarray(np.median((there.xy[other] - here.xy[own])[both], axis=0))
    _, own, other = np.intersect1d(new.frames, last.frames, return_indices=True)
    return np.asarray((last.centres[other] - new.centres[own]).mean(axis=0)[:2])


def _aligned(
    new: Survey, depth: NDArray, last: Survey, last_depth: NDArray, tracks: Tracks
) -> tuple[Survey, NDArray] | None:
    """`new` and its depth in the world of `last`, if they agree on the frames that they share."""
    _, own, other = np.intersect1d(new.frames, last.frames, return_indices=True)
    if not len(own) or not len(scales := agreed_scales(depth[own], last_depth[other])):
        return None
    scale = float(np.median(scales))
    between = (last.rotations[other].mT @ new.rotations[own]).sum(axis=0)
    angle = np.arctan2(between[1, 0] - between[0, 1], between[0, 0] + between[1, 1])
    sine, cosine = np.sin(angle), np.cos(angle)
    turn = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    new = replace(
        new,
        rotations=new.rotations @ turn,
        centres=scale * new.centres @ turn,
        rise=scale * new.rise,
        scales=new.scales / scale,
    )
    return replace(new, centres=new.centres + np.r_[_shift(new, last, tracks), 0]), scale * depth


def merged(chunks: Sequence[Survey]) -> Survey:
    """One chunk's cameras fade into the next's, so that what they still differ by is no jump."""

    def joined(name: str) -> NDArray:
        return np.concatenate([getattr(chunk, name) for chunk in chunks])

    frames, place = np.unique(joined("frames"), return_inverse=True)
    ramps = (np.arange(1, len(chunk.frames) + 1) for chunk in chunks)
    fade = np.concatenate([np.minimum(ramp, ramp[::-1]) for ramp in ramps])
    share = fade / np.bincount(place, fade)[place]

    def faded(name: str) -> NDArray:
        values = joined(name)
        total = np.zeros((len(frames), *values.shape[1:]))
        np.add.at(total, place, (values.T * share).T)
        return total

    left, _, right = np.linalg.svd(faded("rotations"))
    rows, first = np.unique(joined("rows"), return_index=True)
    return Survey(
        frames=frames,
        intrinsics=faded("intrinsics"),
        rotations=left @ right,
        centres=faded("centres"),
        rows=rows,
        rise=joined("rise")[first],
        confidence=joined("confidence")[first],
        scales=joined("scales"),
    )


def worlds_of(
    source: Source, tracks: Tracks, hidden: NDArray, cuts: NDArray, overlap: int
) -> Iterator[list[Survey]]:
    """The aligned chunks of each. A cut ends a world, as does a chunk with no ground or no feet."""
    world: list[Survey] = []
    depth, keyframes = np.empty(0), source.keyframes
    for frames, views in chunks_of(source, cuts, tracks._frame_index[~hidden], overlap):
        found = survey(source, frames, views, tracks, hidden, np.intersect1d(keyframes, frames))
        del views  # before the next are made
        if found is None:
            continue
        keyframes = keyframes[keyframes > frames[-1]]
        joined = _aligned(*found, world[-1], depth, tracks) if world else None
        if world and joined is None:
            yield world
            world = []
        chunk, depth = joined or found
        world.append(chunk)
    if world:
        yield world
