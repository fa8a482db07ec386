"""Draws a made-up scene. Its cars are blocks, which no detector takes for cars."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely

from ...errors import needs_extra
from ...kernels.arrays import NDArray
from .agents import HORIZON, Take
from .junction import ARMS, LANE, REACH, STOP, Junction, strip

with needs_extra("traffic"):
    from PIL import Image, ImageColor, ImageDraw

# Corners, as `Agent.corners` orders them: the four sides, and then the roof.
_FACES = [[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [1, 3, 7, 5]]
_SHADES = 0.55, 0.7, 0.62, 0.78, 1.0


def _flat(shares: NDArray, size: tuple[int, int]) -> list[float]:
    return [*map(float, (shares * size).ravel())]


@lru_cache(maxsize=4)
def _ground(junction: Junction, size: tuple[int, int]) -> Image.Image:
    rng, image = np.random.default_rng(0), Image.new("RGB", size, (112, 140, 92))
    pen = ImageDraw.Draw(image)

    def paint(corners: NDArray, colour: Iterable[int]) -> None:
        if len(shares := shapely.get_coordinates(junction.in_view(shapely.Polygon(corners)))):
            pen.polygon(_flat(shares, size), tuple(map(int, colour)))

    for spot in rng.uniform(-60, 60, (900, 2)):
        paint(
            spot + strip("west", 0, 1.5, 0, 1.5) * rng.uniform(0.4, 2),
            np.multiply((112, 140, 92), rng.uniform(0.6, 1.3)),
        )
    for half, colour in ((LANE + 2.5, (176, 172, 164)), (LANE, (84, 86, 92))):
        for arm in ARMS:
            paint(strip(arm, 0, REACH, -half, half), colour)
    for arm in ARMS:
        marks = [strip(arm, near, near + 2, -0.1, 0.1) for near in np.arange(STOP, REACH, 4)]
        marks += [
            strip(arm, LANE + 0.5, STOP - 0.5, y, y + 0.5) for y in np.arange(0.25 - LANE, LANE)
        ]
        for mark in (*marks, strip(arm, STOP - 0.2, STOP + 0.2, -LANE, 0)):
            paint(mark, (232, 232, 228))
    return image


def frame_of(take: Take, time: float, size: tuple[int, int]) -> NDArray:
    image, junction = _ground(take.junction, size).copy(), take.junction
    pen, bodies = ImageDraw.Draw(image), [(a.corners(np.array([time]))[0], a) for a in take.agents]

    def distance(corners: NDArray) -> float:
        return float(np.linalg.norm(corners.mean(axis=0) - junction.eye))

    shown = [own for own in bodies if (np.abs(junction.seen(own[0]) - 0.5) < 0.8).all()]
    for corners, agent in sorted(shown, key=lambda own: -distance(own[0])):
        for face in (*sorted(range(4), key=lambda at: -distance(corners[_FACES[at]])), 4):
            colour = np.multiply(ImageColor.getrgb(agent.colour), _SHADES[face]).astype(int)
            outline = _flat(junction.seen(corners[_FACES[face]]), size)
            pen.polygon(outline, tuple(colour.tolist()), (20, 20, 20))
        roof = corners[_FACES[4]]
        pen.polygon(_flat(junction.seen((roof + roof.mean(axis=0)) / 2), size), (150, 190, 215))
    if any(take.drift):
        near, far = take.drifted(np.array([[(0, 0), (1, 1)]]), np.array([time]))[0] * size
        part = _flat((np.array([(0, 0), size]) - near) / (far - near), size)
        image = image.transform(size, Image.Transform.EXTENT, part, Image.Resampling.BILINEAR)
    return np.asarray(image)


def write_frames(path: Path, frames: Iterable[NDArray], fps: int) -> None:
    from ...io.encoding import write_video

    with path.open("w+b") as file:
        write_video(file, frames, fps)


def film(take: Take, path: Path, size: tuple[int, int], fps: int = 10) -> None:
    times = np.arange(round(HORIZON * fps)) / fps
    write_frames(path, (frame_of(take, time, size) for time in times), fps)
