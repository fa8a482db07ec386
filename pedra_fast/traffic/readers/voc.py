"""Pascal VOC: the boxes of one picture, in XML."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from ...data.columns import checked_size
from ...errors import InputError, naming_file
from ...io.text import is_number, read_text, with_decimal_point
from ...kernels.arrays import NDArray
from ...settings import TrafficSettings
from ..records.base import MOST_PARTS
from .classes import IGNORED, class_of

_LARGEST_FILE = 4 << 20
_OVERHANG = 0.05


class Still(NamedTuple):
    size: tuple[int, int]
    boxes: NDArray  # [N, 4], in shares of the picture
    kinds: list[str]


def _number(parent: ElementTree.Element, path: str, place: str) -> float:
    text = (parent.findtext(path) or "").strip()
    if not is_number(text) or not abs(value := float(with_decimal_point(text))) < 1e9:
        found = f"is {text[:20]!r}" if text else "is missing"
        raise InputError(f"{place}{path} {found}; give a number of pixels", code="bad_value")
    return value


def _root(path: Path) -> ElementTree.Element:
    if not path.is_file():
        raise InputError("is no file; check the path", code="unreadable")
    try:
        root = ElementTree.fromstring(read_text(path, _LARGEST_FILE).lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"is not XML ({error}); save it as Pascal VOC") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise InputError(f"begins with <{root.tag[:40]}>, not <annotation>; save it as Pascal VOC")
    return root


def read_voc(path: Path, settings: TrafficSettings) -> Still:
    with naming_file(path):
        root, boxes, kinds = _root(path), [], []
        size = checked_size("size", [_number(root, f"size/{s}", "") for s in ("width", "height")])
        if len(objects := root.findall("object")) > MOST_PARTS:
            raise InputError(f"has {len(objects):,} objects; keep at most {MOST_PARTS}")
        for number, own in enumerate(objects, 1):
            if (kind := class_of(own.findtext("name") or "-1", settings)) == IGNORED:
                continue
            place, keys = f"object {number}: ", ("xmin", "ymin", "xmax", "ymax")
            pixels = np.array([_number(own, f"bndbox/{key}", place) for key in keys])
            # VOC counts pixels from 1, and includes the last.
            box = (pixels - (1, 1, 0, 0)) / np.tile(size, 2)
            if pixels.max() <= 1:
                raise InputError(f"{place}its box is under a pixel; give pixels, not shares")
            if (box[2:].clip(0, 1) <= box[:2].clip(0, 1)).any() or box.max() > 1 + _OVERHANG:
                raise InputError(
                    f"{place}its box is empty or outside the picture; check it and <size>"
                )
            boxes.append(box.clip(0, 1))
            kinds.append(kind)
    return Still(size, np.reshape(boxes, (-1, 4)), kinds)
