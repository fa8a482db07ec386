"""Pictures cut from a video, with a person's box marked."""

import io
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ...io.video import Video
from ...io.video.reader import decode_error
from ...kernels.arrays import NDArray
from ..page.picture import Picture
from .events import Moment

_SIDE, _WHOLE = 200, (356, 200)
# A close-up is this many times as wide as the person is tall, and of at least so many pixels.
_ROOM, _FEWEST_PIXELS = 2.2, 48
_MARK, _HALO, _DASH = (255, 221, 0), (0, 0, 0), 5


def _jpeg(image: Image.Image) -> Picture:
    image.save(file := io.BytesIO(), "JPEG", quality=80, subsampling=0)
    return Picture(file.getvalue(), "image/jpeg", *image.size)


def _mark(image: Image.Image, corners: NDArray, *, is_solid: bool) -> None:
    """Just outside the box, so that it hides none of the person."""
    left, top, right, bottom = np.rint(corners.ravel() + np.array([-3, -3, 3, 3])).tolist()
    lines = Image.new("L", image.size)
    ImageDraw.Draw(lines).rectangle((left - 1, top - 1, right + 1, bottom + 1), None, 1, 3)
    ImageDraw.Draw(lines).rectangle((left, top, right, bottom), None, 2, 2)
    is_drawn = is_solid | (np.indices(image.size[::-1]).sum(axis=0) // _DASH % 2 == 0)
    for level, colour in enumerate((_HALO, _MARK), 1):
        image.paste(colour, Image.fromarray(is_drawn & (np.asarray(lines) == level)))


def _corners(moment: Moment) -> NDArray:
    return np.array([moment.box[:2], moment.box[:2] + moment.box[2:]])


def _close_up(frame: Image.Image, moment: Moment, loss: Moment) -> Picture:
    """Every moment of one loss shows the same part of the frame."""
    size = np.array(frame.size)
    side = min(max(_ROOM * loss.box[2:].max(), _FEWEST_PIXELS), size.min())
    near = np.clip(_corners(loss).mean(axis=0) - side / 2, 0, size - side)
    part = (*near, *np.minimum(near + side, size))
    image = frame.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC, part)
    _mark(image, (_corners(moment) - near) * _SIDE / side, is_solid=moment.is_tracked)
    return _jpeg(image)


def _whole(frame: Image.Image, marked: Sequence[Moment]) -> Picture:
    zoom = np.divide(_WHOLE, frame.size).min()
    image = frame.resize((round(frame.width * zoom), round(frame.height * zoom)), reducing_gap=2)
    for moment in marked:
        _mark(image, _corners(moment) * zoom, is_solid=True)
    return _jpeg(image)


def stills_of(path: Path, losses: Sequence[list[Moment]]) -> tuple[Picture, list[list[Picture]]]:
    """The whole frame of the first loss, or else the first frame; and each moment of each loss."""
    marked = [own[1] for own in losses[:1]]
    first = marked[0].frame if marked else 1
    numbers = np.unique([first, *(moment.frame for own in losses for moment in own)])
    # Frames are taken by number, so the rates have no effect.
    video = Video(path, fps=1, rate=1).at(numbers)
    frames = {own.number: Image.fromarray(own.image) for own in islice(video, len(numbers))}
    if len(frames) < len(numbers):
        raise decode_error("it lacks frames that were scored")
    close_ups = [[_close_up(frames[m.frame], m, own[1]) for m in own] for own in losses]
    return _whole(frames[first], marked), close_ups
