"""Draws actors, corridors and topologies on an image, and encodes images."""

import io
from collections.abc import Iterable

import numpy as np
import shapely

from ...errors import needs_extra
from ...kernels.arrays import NDArray
from ...report.page import EmbeddedImage
from ..site.geometry import vector_norm
from ..site.topology import Shape, Site
from .actors import SceneActor

with needs_extra("traffic"):
    from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
# The paper's red and cyan come first.
COLOURS: list[Colour] = [(255, 48, 48), (0, 229, 255), (255, 221, 0), (255, 90, 255), (90, 255, 90)]
WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


class Annotator:
    """Draws on a copy of an image, in plane coordinates."""

    def __init__(self, image: NDArray, extent: NDArray, chars_per_line: int = 70) -> None:
        self.image = Image.fromarray(image)
        self._zoom = np.divide(self.image.size, extent)
        self._draw = ImageDraw.Draw(self.image, "RGBA")
        self._width = max(round(self.image.width / 500), 1)
        self._font = ImageFont.load_default(max(round(self.image.width / chars_per_line), 11))

    @property
    def pixels(self) -> NDArray:
        return np.asarray(self.image)

    def _points(self, points: NDArray) -> list[float]:
        return [*map(float, (points.reshape(-1, 2) * self._zoom).ravel())]

    def text(self, position: NDArray, text: str, colour: Colour, anchor: str = "ld") -> None:
        x, y = self._points(position)
        self._draw.text(
            (x, y),
            text[:40],
            colour,
            self._font,
            anchor,
            stroke_width=2,
            stroke_fill=_BLACK,
        )

    def area(self, shape: Shape, colour: Colour, opacity: int = 60) -> None:
        for part in shapely.get_parts(shape):
            if len(corners := shapely.get_coordinates(shapely.get_exterior_ring(part))):
                self._draw.polygon(self._points(corners), (*colour, opacity), (*colour, 200))

    def arrow(self, points: NDArray, colour: Colour) -> None:
        steps = np.diff(points, axis=0)
        if not len(steps := steps[vector_norm(steps) > 0]):
            return
        back = -steps[-1] / vector_norm(steps[-1]) * 0.014
        side = back[::-1] * (0.5, -0.5)
        self._draw.line(self._points(points), colour, self._width, "curve")
        self._draw.polygon(
            self._points(points[-1] + np.array([0 * back, back + side, back - side])), colour
        )

    def dots(self, points: NDArray, colour: Colour) -> None:
        for point in points:
            self._draw.circle(self._points(point), 2.5 * self._width, colour, _BLACK)

    def box(self, box: NDArray, colour: Colour) -> None:
        self._draw.rectangle(self._points(box), None, colour, self._width)

    def actor(self, actor: SceneActor, colour: Colour) -> None:
        self.box(actor.box, colour)
        is_high = actor.box[1] < 0.03
        self.text(actor.box[[0, 3 if is_high else 1]], actor.id, colour, "la" if is_high else "ld")

    def topology(self, site: Site) -> None:
        for shape in (site.entries, site.occluders):
            self.area(shape, COLOURS[4] if shape is site.entries else _BLACK, 40)
        for movement in site.movements.values():
            self.arrow(movement.points, WHITE)
        for shapes, colour in ((site.lanes, COLOURS[1]), (site.zones, COLOURS[0])):
            for name, shape in shapes.items():
                self.area(shape, colour, 30)
                self.text(shapely.get_coordinates(shape.point_on_surface())[0], name, colour, "mm")

    def actors(self, actors: Iterable[SceneActor]) -> None:
        for actor in actors:
            self.actor(actor, COLOURS[2])


def resized(image: NDArray, size: tuple[int, int]) -> NDArray:
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS))


def decode_png(content: bytes) -> NDArray:
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


def encode_jpeg(image: NDArray, max_side: int, quality: int = 70) -> EmbeddedImage:
    (small := Image.fromarray(image)).thumbnail((max_side, max_side))
    small.save(file := io.BytesIO(), "JPEG", quality=quality)
    return EmbeddedImage(file.getvalue(), "image/jpeg", *small.size)


def encode_png(image: NDArray) -> bytes:
    Image.fromarray(image).save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()
