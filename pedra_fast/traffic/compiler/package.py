"""The prompt, the reference pictures and the record of one compilation."""

import hashlib
import json
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, UsageError
from ...kernels.arrays import Host
from ...pipeline.blame import naming
from ..cast import Cast
from ..detecting import picture_at
from ..marking import COLOURS, Marker, as_png
from ..records.base import VERSION
from .conditions import Conditions
from .prompt import prompt_of

_SHAPE_SLACK = 0.02


def _first_frame(conditions: Conditions, anchor: Path | None) -> Host:
    cast, path = conditions.cast, conditions.cast.image_path
    if anchor and not cast.target:
        raise UsageError(f"{cast.scenario.id} asks for no edit; leave out --anchor")
    if cast.target and "anchor" in conditions.groups:
        stated = cast.insertion and cast.insertion.anchor
        if not (anchor or stated):
            raise UsageError(
                f"the {conditions.variant} variant needs the edited picture; pass --anchor"
            )
        path = anchor or cast.folder / str(stated)
    with naming(path):
        image = picture_at(path)
        if abs(np.divide(*image.shape[:2]) / cast.site.extent[1] - 1) > _SHAPE_SLACK:
            size = "{}x{}".format(*cast.scenario.image.size)
            raise InputError(
                f"is not of the shape of {size}, so no mark would fit; crop or pad it back"
            )
    return image


def _marked(conditions: Conditions, image: Host) -> bytes:
    marker, site, guides = (
        Marker(image, conditions.cast.site),
        conditions.cast.site,
        conditions.guides,
    )
    roles = sorted(conditions.bound, key=lambda own: own.id != conditions.cast.target)
    colours = {role.id: colour for role, colour in zip(roles, cycle(COLOURS), strict=False)}
    for id, guide in guides.items():
        marker.area(guide.corridor, colours[id])
    for id, guide in guides.items():
        points = site.placed([point for _, point in guide.anchors])
        marker.arrow(guide.line, colours[id])
        marker.dots(points[:-1], colours[id])
    for role in roles:
        marker.actor(role, colours[role.id], role.id)
    return as_png(marker.image)


def compiled(
    cast: Cast, variant: str, anchor: Path | None, repair: str | None, *, is_single: bool
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Its record, and its files by name."""
    conditions = Conditions(cast, variant, repair)
    image, prompt = _first_frame(conditions, anchor), prompt_of(conditions, is_single=is_single)
    files = {"first_frame.png": as_png(image)}
    if "binding" in conditions.groups:
        files = ({} if is_single else files) | {"marked.png": _marked(conditions, image)}
    record = {"version": VERSION, **conditions.to_dict(), "references": [*files], "prompt": prompt}
    record["prompt_sha256"] = hashlib.sha256(prompt.encode()).hexdigest()
    text = json.dumps(record, indent=2, ensure_ascii=False) + "\n"
    return record, files | {"prompt.txt": prompt.encode(), "conditions.json": text.encode()}
