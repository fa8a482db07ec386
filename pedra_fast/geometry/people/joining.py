"""Puts the stretches of a shot into one world."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...data import Camera, CameraSegment, Tracks
from ...data.columns import group_of_rows, run_offsets
from ...kernels.arrays import NDArray
from ..placement import nearest_known
from .locating import Located

# After a longer gap, in seconds, a track starts afresh where its stretch puts it.
_LONGEST_GAP = 2


@dataclass(frozen=True)
class Part:
    stretch: CameraSegment
    rows: NDArray
    located: Located
    # The ground as complex numbers: z of this part is turn z + shift in its shot.
    turn: complex = 1
    shift: complex = 0

    @property
    def cameras(self) -> tuple[NDArray, NDArray]:
        """In each frame: the matrix from pixels to the world's rays, and the camera's place."""
        pose, centres = self.located.fit.pose, self.stretch.centres
        c, s = self.turn.real, self.turn.imag
        turn = np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])
        place = np.column_stack([pose.camera_place(centres)[0], pose.camera_height(centres)[0]])
        shift = np.array([self.shift.real, self.shift.imag, 0])
        return turn @ pose.to_world @ self.stretch.to_rays, place @ turn.T + shift

    def after(self, earlier: Self) -> Self:
        """With its camera starting at the place and bearing where the earlier one's ends."""
        (old_rays, old_place), (rays, place) = earlier.cameras, self.cameras
        turn = complex(
            np.exp(
                1j * (np.angle(old_rays[-1, :2, 0] @ (1, 1j)) - np.angle(rays[0, :2, 0] @ (1, 1j)))
            )
        )
        shift = complex(*old_place[-1, :2]) - turn * complex(*place[0, :2])
        return replace(self, turn=turn, shift=shift)


def joined(tracks: Tracks, parts: Sequence[Part]) -> tuple[NDArray, dict[str, NDArray]]:
    """Each row's place, and those that are left out. Two stretches disagree a little on where
    someone is. That is carried along the rest of the track, since making it up would read as
    walking."""
    time, track, place = tracks.time, group_of_rows(tracks.offsets), np.zeros(len(tracks), complex)
    left_out = {cause: np.zeros(len(tracks), bool) for cause in parts[0].located.left_out}
    done, last_placed = np.zeros(len(tracks), bool), np.full(len(tracks.offsets) - 1, -1)
    for part in parts:
        new = ~done[part.rows]
        for cause, marks in part.located.left_out.items():
            left_out[cause][part.rows[new]] = marks[new]
        done[part.rows] = True
        usable = ~np.any(list(part.located.left_out.values()), axis=0)
        rows, new = part.rows[usable], new[usable]
        own = part.turn * (part.located.xy[usable] @ (1, 1j)) + part.shift
        runs = run_offsets(track[rows])
        first, last = runs[:-1], runs[1:] - 1
        before = last_placed[track[rows[first]]]
        gap, span = time[rows[first]] - time[before], time[rows[last]] - time[rows[first]]
        expected = (
            place[before] + (own[last] - own[first]) / np.maximum(span, np.abs(gap) + 1e-9) * gap
        )
        offset = np.where((before >= 0) & (gap <= _LONGEST_GAP), expected - own[first], 0)
        place[rows[new]] = (own + np.repeat(offset, np.diff(runs)))[new]
        last_placed[track[rows[last[new[last]]]]] = rows[last[new[last]]]
    return np.column_stack([place.real, place.imag]), left_out | {"no_camera": ~done}


def camera_of(parts: Sequence[Part], frames: int) -> Camera:
    """Its homographies take box coordinates, and its intrinsics OpenCV's, half a pixel less. A
    frame whose camera is not known has that of the nearest one before it, or else the first."""
    known = np.concatenate([np.arange(part.stretch.first, part.stretch.end) for part in parts])
    chosen = nearest_known(known, frames)
    rays, place = (
        np.concatenate(column)[chosen]
        for column in zip(*(part.cameras for part in parts), strict=True)
    )
    if (rays == rays[0]).all() and (place == place[0]).all():
        rays, place = rays[:1], place[:1]
    to_ground = np.zeros_like(rays)
    to_ground[:, [0, 1], [0, 1]] = place[:, 2:]
    to_ground[:, :, 2] = -np.c_[place[:, :2], np.ones(len(place))]
    to_world, from_pixels = np.linalg.qr(rays)
    signs = np.sign(from_pixels.diagonal(axis1=1, axis2=2))[..., None]
    rotation, intrinsics = signs * to_world.swapaxes(1, 2), np.linalg.inv(signs * from_pixels)
    intrinsics /= intrinsics[:, 2:, 2:]
    intrinsics[:, :2, 2] -= 0.5
    extrinsics = np.dstack([rotation, -rotation @ place[..., None]])
    return Camera(homography=to_ground @ rays, intrinsics=intrinsics, extrinsics=extrinsics)
