"""The two halves of an overlay's frame."""

import colorsys
from collections.abc import Callable, Iterator
from typing import TypeAlias

import cv2
import numpy as np

from ...data import RowFlag, Tracks, Trajectories
from ...data.rows import PERSON
from ...io.video import Frame
from ...kernels.arrays import NDArray
from ..text import geometry_clauses
from .ground import GroundView
from .inspection import Inspection

_Colour: TypeAlias = tuple[int, ...]
_WHITE, _BLACK, _RED, _GRID, _GROUND = (255,) * 3, (0,) * 3, (255, 70, 70), (64,) * 3, (28,) * 3
_CROSSING = 0, 255, 160
_TRAIL_SECONDS, _EVENT_SECONDS = 2.0, 1.0
_STARTS = {
    "hidden": "steps out",
    "merged": "splits off",
    "too_small": "comes near",
    "vanished": "appears",
}


def _colour(track: int) -> _Colour:
    """Steps of the golden ratio keep neighbouring tracks apart."""
    return tuple(
        round(255 * part) for part in colorsys.hsv_to_rgb(0.15 + track * 0.618 % 0.75, 0.6, 1)
    )


def _pixels(xy: NDArray) -> NDArray:
    return np.asarray(np.rint(np.clip(xy, -1e5, 1e5)), np.int32)


def _label(image: NDArray, text: str, at: NDArray | tuple[int, int], colour: _Colour) -> None:
    font = cv2.FONT_HERSHEY_SIMPLEX, image.shape[0] / 1300
    (width, height), _ = cv2.getTextSize(text, *font, 1)
    x, y = (
        np.clip(at, (0, height + 2), (max(image.shape[1] - width, 0), image.shape[0] - 3))
        .astype(int)
        .tolist()
    )
    cv2.rectangle(image, (x, y - height - 2), (x + width, y + 2), _BLACK, cv2.FILLED)
    cv2.putText(image, text, (x, y), *font, colour, 1, cv2.LINE_AA)


def _trails(
    rows: Tracks | Trajectories, names: NDArray
) -> Callable[[int], Iterator[tuple[slice, _Colour]]]:
    """For a frame's number: the recent rows of each track that is in it, and that track's
    colour."""
    time, by_frame = rows.time, np.argsort(rows.frame, kind="stable")
    frames = rows.frame[by_frame]

    def of_frame(number: int) -> Iterator[tuple[slice, _Colour]]:
        for row in by_frame[slice(*frames.searchsorted([number, number + 1]))].tolist():
            start = rows.offsets[rows.offsets.searchsorted(row, "right") - 1]
            start += time[start:row].searchsorted(time[row] - _TRAIL_SECONDS)
            yield slice(start, row + 1), _colour(int(names.searchsorted(rows.id[row])))

    return of_frame


def _line(image: NDArray, points: NDArray, colour: _Colour) -> None:
    cv2.polylines(image, [_pixels(points)], False, colour, 1, cv2.LINE_AA)


def _dot(image: NDArray, point: NDArray, radius: int, colour: _Colour) -> None:
    cv2.circle(image, _pixels(point).tolist(), radius, colour, cv2.FILLED, cv2.LINE_AA)


class CameraPanel:
    """A filled-in box is thin. The ground's grid, and those who are placed on it, are drawn through
    the camera that was found: if that is right, the dots stick to the ground."""

    def __init__(
        self, inspection: Inspection, ground_view: GroundView | None, size: tuple[int, int]
    ) -> None:
        tracks, self._placed, self._ground_view = (
            inspection.tracks,
            inspection.trajectories,
            ground_view,
        )
        self.size, self._tracks, self._zoom = size, tracks, np.divide(size, tracks.size or size)
        self._feet = tracks.foot * self._zoom
        self._boxes = _trails(tracks, np.unique(tracks.id))
        self._paths = _trails(self._placed or tracks, np.unique(tracks.id))
        self._event_frames = _EVENT_SECONDS * (inspection.video.fps or 1)
        self._events = [event for event in inspection.events if event["cause"] in _STARTS]

    def _draw_ground(
        self, image: NDArray, number: int, ground_view: GroundView, placed: Trajectories
    ) -> None:
        x, y = _pixels(ground_view.to_image(ground_view.crossings, number) * self._zoom).T
        inside = (x > 0) & (y > 0) & (x < image.shape[1]) & (y < image.shape[0])
        for right, down in np.ndindex(2, 2):
            image[y[inside] - down, x[inside] - right] = _CROSSING
        for rows, colour in self._paths(number):
            if len(path := ground_view.to_image(placed.xy[rows], number) * self._zoom):
                _line(image, path, colour)
                _dot(image, path[-1], 3, colour)

    def draw(self, frame: Frame) -> NDArray:
        image = cv2.resize(frame.image, self.size, interpolation=cv2.INTER_AREA)
        if self._ground_view and self._placed:
            self._draw_ground(image, frame.number, self._ground_view, self._placed)
        for rows, colour in self._boxes(frame.number):
            tracks, row = self._tracks, rows.stop - 1
            box, name = tracks.box[row], tracks.classes[tracks.label[row]]
            near, far = _pixels(np.array([box[:2], box[:2] + box[2:]]) * self._zoom).tolist()
            cv2.rectangle(image, near, far, colour, 1 if tracks.flags[row] & RowFlag.FILLED else 2)
            _label(image, f"{tracks.id[row]}{'' if name == PERSON else ' ' + name}", near, colour)
            if name != PERSON or not self._placed:
                _line(image, self._feet[rows], colour)
        for event in self._events:
            if event["frame"] <= frame.number <= event["frame"] + self._event_frames:
                foot = _pixels(self._zoom * (event["x"], event["y"]))
                colour = _RED if event["counted"] else _WHITE
                words = _STARTS[event["cause"]] if event["kind"] == "start" else event["cause"]
                cv2.drawMarker(image, foot.tolist(), colour, cv2.MARKER_TILTED_CROSS, 12, 2)
                _label(image, f"{event['track']} {words}", foot + np.array([8, 16]), colour)
        _label(image, f"{frame.time:.1f} s", (4, 0), _WHITE)
        return np.asarray(image)


class GroundPanel:
    def __init__(self, inspection: Inspection, ground_view: GroundView | None, side: int) -> None:
        self._ground, self._ground_view = np.full((side, side, 3), _GROUND, np.uint8), ground_view
        if ground_view is None or inspection.trajectories is None:
            _label(self._ground, "nobody can be placed on the ground", (8, side // 2), _WHITE)
            return
        for line in np.arange(0, side, ground_view.step * side / ground_view.span).astype(int):
            self._ground[line] = self._ground[:, line] = _GRID
        _label(self._ground, f"from above; a square is {ground_view.step:g} m", (4, 0), _WHITE)
        _label(
            self._ground,
            geometry_clauses(inspection.geometry).removeprefix("; "),
            (4, side),
            _WHITE,
        )
        self._ids = inspection.trajectories.id
        self._points = ground_view.from_above(inspection.trajectories.xy) * side
        self._paths = _trails(inspection.trajectories, np.unique(inspection.tracks.id))

    def draw(self, frame: Frame) -> NDArray:
        image, ground_view = self._ground.copy(), self._ground_view
        if ground_view is None:
            return image
        for rows, colour in self._paths(frame.number):
            path = self._points[rows]
            _line(image, path, colour)
            _dot(image, path[-1], 4, colour)
            _label(image, str(self._ids[rows.start]), path[-1] + (6, -6), colour)
        if (
            ground_view.camera_path is not None
            and (index := ground_view.frame_index(frame.number)) is not None
        ):
            place = ground_view.from_above(ground_view.camera_path[index]) * len(image)
            if ((place >= 0) & (place < len(image))).all():
                _dot(image, place, 4, _WHITE)
                _label(image, "camera", place + np.array([6, -6]), _WHITE)
        return image
