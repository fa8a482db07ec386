"""Renders a synthetic scene. Its cars are cuboids, which no detector takes for cars."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely

from ...errors import needs_extra
from ...kernels.arrays import NDArray
from .simulation import ARM_LENGTH, ARMS, HORIZON, LANE, STOP, Junction, Rollout, strip

with needs_extra("traffic"):
    from PIL import Image, ImageColor, ImageDraw

# Corners, as `Agent.corners` orders them: the four sides, and then the roof.
_FACES = [[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [1, 3, 7, 5]]
_SHADES = 0.55, 0.7, 0.62, 0.78, 1.0


def _pixel_coordinates(normalized: NDArray, size: tuple[int, int]) -> list[float]:
    return [*map(float, (normalized * size).ravel())]


@lru_cache(maxsize=4)
def _ground(junction: Junction, size: tuple[int, int]) -> Image.Image:
    rng, image = np.random.default_rng(0), Image.new("RGB", size, (112, 140, 92))
    draw = ImageDraw.Draw(image)

    def paint(corners: NDArray, colour: Iterable[int]) -> None:
        if len(
            normalized := shapely.get_coordinates(junction.project_shape(shapely.Polygon(corners)))
        ):
            draw.polygon(_pixel_coordinates(normalized, size), tuple(map(int, colour)))

    for position in rng.uniform(-60, 60, (900, 2)):
        paint(
            position + strip("west", 0, 1.5, 0, 1.5) * rng.uniform(0.4, 2),
            np.multiply((112, 140, 92), rng.uniform(0.6, 1.3)),
        )
    for half, colour in ((LANE + 2.5, (176, 172, 164)), (LANE, (84, 86, 92))):
        for arm in ARMS:
            paint(strip(arm, 0, ARM_LENGTH, -half, half), colour)
    for arm in ARMS:
        marks = [strip(arm, near, near + 2, -0.1, 0.1) for near in np.arange(STOP, ARM_LENGTH, 4)]
        marks += [
            strip(arm, LANE + 0.5, STOP - 0.5, y, y + 0.5) for y in np.arange(0.25 - LANE, LANE)
        ]
        for mark in (*marks, strip(arm, STOP - 0.2, STOP + 0.2, -LANE, 0)):
            paint(mark, (232, 232, 228))
    return image


def render_frame(rollout: Rollout, time: float, size: tuple[int, int]) -> NDArray:
    image, junction = _ground(rollout.junction, size).copy(), rollout.junction
    draw = ImageDraw.Draw(image)
    bodies = [(a.corners(np.array([time]))[0], a) for a in rollout.agents]

    def distance(corners: NDArray) -> float:
        return float(np.linalg.norm(corners.mean(axis=0) - junction.camera))

    shown = [body for body in bodies if (np.abs(junction.project(body[0]) - 0.5) < 0.8).all()]
    for corners, agent in sorted(shown, key=lambda body: -distance(body[0])):
        for face in (*sorted(range(4), key=lambda side: -distance(corners[_FACES[side]])), 4):
            colour = np.multiply(ImageColor.getrgb(agent.colour), _SHADES[face]).astype(int)
            outline = _pixel_coordinates(junction.project(corners[_FACES[face]]), size)
            draw.polygon(outline, tuple(colour.tolist()), (20, 20, 20))
        roof = corners[_FACES[4]]
        draw.polygon(
            _pixel_coordinates(junction.project((roof + roof.mean(axis=0)) / 2), size),
            (150, 190, 215),
        )
    if any(rollout.drift):
        near, far = rollout.apply_drift(np.array([[(0, 0), (1, 1)]]), np.array([time]))[0] * size
        part = _pixel_coordinates((np.array([(0, 0), size]) - near) / (far - near), size)
        image = image.transform(size, Image.Transform.EXTENT, part, Image.Resampling.BILINEAR)
    return np.asarray(image)


def write_frames(path: Path, frames: Iterable[NDArray], fps: int) -> None:
    from ...io.encoding import write_video

    with path.open("w+b") as file:
        write_video(file, frames, fps)


def render_video(rollout: Rollout, path: Path, size: tuple[int, int], fps: int = 10) -> None:
    times = np.arange(round(HORIZON * fps)) / fps
    write_frames(path, (render_frame(rollout, time, size) for time in times), fps)
