"""Joins the stretches of a clip into its trajectories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data import Camera, Notice, Scene, Stretch, Tracks
from ...data.columns import group_of_rows
from ...errors import InputError, UnmeasurableError
from ...kernels.arrays import Host
from ...settings import GeometrySettings
from ..placement import Placement, interval_of, placement_of
from .locating import MEND, Located, locate
from .pose import HEIGHT, LENS, PITCH, ROLL, focal_length

_FEW_TRACKS = 5
_VAGUE_FOCAL = 0.15
_LIVELIEST_FIRST = ("travelling", "rotating", "static", "unseen")


@dataclass(frozen=True)
class _Part:
    stretch: Stretch
    rows: Host
    located: Located
    # The ground as complex numbers: z of this part is turn z + shift in its shot.
    turn: complex = 1
    shift: complex = 0

    @property
    def cameras(self) -> tuple[Host, Host]:
        """In each frame: the matrix from pixels to the world's rays, and the camera's place."""
        pose, centres = self.located.fit.pose, self.stretch.centres
        c, s = self.turn.real, self.turn.imag
        turn = np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])
        place = np.column_stack([pose.camera_place(centres)[0], pose.camera_height(centres)[0]])
        shift = np.array([self.shift.real, self.shift.imag, 0])
        return turn @ pose.to_world @ self.stretch.to_rays, place @ turn.T + shift

    def after(self, earlier: "_Part") -> "_Part":
        """With the camera of the frame that they share at one place and bearing."""
        (old_rays, old_place), (rays, place) = earlier.cameras, self.cameras
        turn = complex(*old_rays[-1, :2, 0]) / complex(*rays[0, :2, 0])
        turn /= abs(turn)
        return replace(
            self, turn=turn, shift=complex(*old_place[-1, :2]) - turn * complex(*place[0, :2])
        )


def _without_pixels(frames: int, size: tuple[int, int]) -> Stretch:
    focal = float(max(size))
    to_rays = np.array([[1, 0, -size[0] / 2], [0, 1, -size[1] / 2], [0, 0, focal]]) / focal
    return Stretch(
        first=0,
        motion="unseen",
        to_rays=np.broadcast_to(to_rays, (frames, 3, 3)),
        centres=np.zeros((frames, 3)),
        focal=focal,
        focal_spread=None,
        lines=np.zeros((0, 2, 3)),
        points=np.zeros((0, 8)),
    )


def _zoom(stretch: Stretch) -> Host:
    """Each frame's focal length over the typical view's."""
    return np.asarray(np.abs(np.linalg.det(stretch.to_rays)) ** -0.5 / stretch.focal)


def _parts(tracks: Tracks, stretches: Sequence[Stretch], settings: GeometrySettings) -> list[_Part]:
    """Those that can be placed. If none can, the one with the most boxes says why."""
    assert tracks.size is not None
    given = settings.fov and focal_length(tracks.size[0], settings.fov)
    parts: list[_Part] = []
    failures, focal, end = [], given, 0
    order = np.argsort(tracks._frame_index, kind="stable")
    frames = tracks._frame_index[order]
    for stretch in stretches:
        # The field of view is that of each shot's first frame.
        zoom, focal, end = _zoom(stretch), focal if stretch.first < end else given, stretch.end
        typical = focal and focal / zoom[0]
        focal = typical and typical * zoom[-1]
        rows = np.sort(order[slice(*frames.searchsorted([stretch.first, end]))])
        if not len(rows):
            continue
        try:
            part = _Part(stretch, rows, locate(tracks._take(rows), stretch, typical, settings))
        except UnmeasurableError as error:
            failures.append((len(rows), error))
            continue
        parts.append(
            part.after(parts[-1]) if parts and parts[-1].stretch.end > stretch.first else part
        )
    if not parts:
        raise max(failures, key=lambda failure: failure[0])[1]
    return parts


def _joined(tracks: Tracks, parts: Sequence[_Part]) -> tuple[Host, dict[str, Host]]:
    """Two stretches disagree a little on where someone is in the frame that they share. That is
    carried along the rest of the track, since making it up would read as walking."""
    place, track = np.zeros(len(tracks), complex), group_of_rows(tracks.offsets)
    left_out = {cause: np.zeros(len(tracks), bool) for cause in parts[0].located.left_out}
    done, placed = np.zeros((2, len(tracks)), bool)
    for part in parts:
        rows, own = part.rows, part.turn * (part.located.xy @ (1, 1j)) + part.shift
        usable = ~np.any(list(part.located.left_out.values()), axis=0)
        shared, new = placed[rows] & usable, ~done[rows]
        names, which = np.unique(track[rows], return_inverse=True)
        offset = np.zeros(len(names), complex)
        offset[which[shared]] = (place[rows] - own)[shared]
        place[rows[new]], placed[rows[new]], done[rows] = (
            (own + offset[which])[new],
            usable[new],
            True,
        )
        for cause, marks in part.located.left_out.items():
            left_out[cause][rows[new]] = marks[new]
    return np.column_stack([place.real, place.imag]), left_out | {"no_camera": ~done}


def _camera(parts: Sequence[_Part], frames: int) -> Camera | None:
    """Its homographies take box coordinates, and its intrinsics OpenCV's, half a pixel less."""
    rays, place = np.full((frames, 3, 3), np.nan), np.zeros((frames, 3))
    for part in parts:
        span = slice(part.stretch.first, part.stretch.end)
        rays[span], place[span] = part.cameras
    if np.isnan(rays).any():
        return None
    if (rays == rays[0]).all():
        rays, place = rays[:1], place[:1]
    to_ground = np.zeros_like(rays)
    to_ground[:, [0, 1], [0, 1]], to_ground[:, :, 2] = (
        place[:, 2:],
        -np.c_[place[:, :2], np.ones(len(place))],
    )
    to_world, from_pixels = np.linalg.qr(rays)
    signs = np.sign(from_pixels.diagonal(axis1=1, axis2=2))[..., None]
    rotation, intrinsics = signs * to_world.swapaxes(1, 2), np.linalg.inv(signs * from_pixels)
    intrinsics /= intrinsics[:, 2:, 2:]
    intrinsics[:, :2, 2] -= 0.5
    extrinsics = np.dstack([rotation, -rotation @ place[..., None]])
    return Camera(homography=to_ground @ rays, intrinsics=intrinsics, extrinsics=extrinsics)


def _details(main: _Part, parts: Sequence[_Part], scene: Scene | None) -> dict[str, Any]:
    """The lens and the pose are those of the stretch with the most boxes."""
    fit, kinds = main.located.fit, {part.stretch.motion for part in parts}
    pose = fit.pose.values[0].tolist()
    ways = (np.diff(part.cameras[1][[0, -1]], axis=0) for part in parts)
    return {
        "focal_length": float(main.stretch.focal * np.exp(pose[LENS])),
        "focal_from": fit.lens.cues,
        "pitch": float(np.degrees(pose[PITCH])),
        "roll": float(np.degrees(pose[ROLL])),
        "camera_height": float(np.exp(pose[HEIGHT])),
        "camera_motion": scene and next(kind for kind in _LIVELIEST_FIRST if kind in kinds),
        "camera_travel": scene and float(sum(map(np.linalg.norm, ways))),
    }


def _notices(main: _Part, details: dict[str, Any], settings: GeometrySettings) -> list[Notice]:
    notices = []
    if (people := main.located.people) < _FEW_TRACKS:
        message = f"the camera was fitted to only {people} people, so the metres are uncertain"
        notices.append(Notice("few_people", message))
    if (height := details["camera_height"]) < 2 * settings.person_height:
        vague = main.located.fit.lens.spread > _VAGUE_FOCAL
        message = f"the camera is only {height:.1f} m high, so distances from it are smoothed more"
        mend = ", and the picture hardly shows the focal length; pass --fov if you know it"
        notices.append(Notice("low_camera", message + mend * vague))
    return notices


def place_by_people(
    tracks: Tracks, settings: GeometrySettings, scene: Scene | None = None
) -> Placement:
    """With no `scene`, the camera is taken to be still."""
    if tracks.size is None:
        raise InputError(
            "fitting a camera to boxes needs the image's size; pass --size WxH, or --homography",
            code="missing_size",
        )
    stretches = scene.stretches if scene else [_without_pixels(len(tracks.frames), tracks.size)]
    parts = _parts(tracks, stretches, settings)
    placement = placement_of(tracks, *_joined(tracks, parts), settings, MEND)
    sure = [part for part in parts if np.isfinite(part.located.spread)]
    main, sizes = max(sure, key=lambda part: len(part.rows)), [len(part.rows) for part in sure]
    spread = np.average([part.located.spread for part in sure], weights=sizes)
    details = {"scale_interval": interval_of(spread)} | _details(main, parts, scene)
    return replace(
        placement,
        camera=_camera(parts, len(tracks.frames)),
        details=details | placement.details,
        notices=placement.notices + _notices(main, details, settings),
    )
