"""The prompt, the reference pictures and the record of one compilation."""

import hashlib
import json
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError
from ...kernels.arrays import NDArray
from ..cast import Cast
from ..detecting import named_picture
from ..marking import COLOURS, Marker, as_png
from ..records.base import VERSION
from .conditions import Conditions
from .prompt import prompt_of

_SHAPE_SLACK = 0.02


def as_anchor(observed: NDArray, edited: NDArray) -> NDArray:
    """An editor may answer in a shape of its own, on which no mark would fit."""
    shapes = [np.divide(*own.shape[:2]) for own in (observed, edited)]
    if abs(shapes[1] / shapes[0] - 1) <= _SHAPE_SLACK:
        return edited
    from ..verifier.pictures import laid_over

    return laid_over(observed, edited)


def _first_frame(conditions: Conditions, anchor: Path | None) -> NDArray:
    cast, change = conditions.cast, conditions.cast.scenario.intervention
    if anchor and not change:
        raise UsageError(f"{cast.scenario.id} asks for no edit; leave out --anchor")
    observed = named_picture(cast.image_path)
    if not change or "anchor" not in conditions.groups:
        return observed
    if not (anchor := anchor or cast.anchor_path):
        raise UsageError(
            f"the {conditions.variant} variant needs the edited picture; pass --anchor"
        )
    return as_anchor(observed, named_picture(anchor))


def marked(conditions: Conditions, marker: Marker) -> Marker:
    site, guides = conditions.cast.site, conditions.guides
    roles = sorted(conditions.bound, key=lambda own: own.id != conditions.cast.target)
    colours = {role.id: colour for role, colour in zip(roles, cycle(COLOURS), strict=False)}
    for id, guide in guides.items():
        marker.area(guide.corridor, colours[id])
    for id, guide in guides.items():
        marker.arrow(guide.line, colours[id])
        marker.dots(site.placed([point for _, point in guide.anchors])[:-1], colours[id])
    for role in roles:
        marker.actor(role, colours[role.id])
    return marker


def references_of(conditions: Conditions, image: NDArray, *, is_single: bool) -> dict[str, bytes]:
    if "binding" not in conditions.groups:
        return {"first_frame.png": as_png(image)}
    plain = {} if is_single else {"first_frame.png": as_png(image)}
    marker = marked(conditions, Marker(image, conditions.cast.site.extent))
    return plain | {"marked.png": as_png(marker.pixels)}


def compiled(
    cast: Cast, variant: str, anchor: Path | None, repair: str | None, *, is_single: bool
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Its record, and its files by name."""
    conditions = Conditions(cast, variant, repair)
    files = references_of(conditions, _first_frame(conditions, anchor), is_single=is_single)
    prompt = prompt_of(conditions, is_single=is_single)
    record = {"version": VERSION, **conditions.to_dict(), "references": [*files], "prompt": prompt}
    record["prompt_sha256"] = hashlib.sha256(prompt.encode()).hexdigest()
    text = json.dumps(record, indent=2, ensure_ascii=False) + "\n"
    return record, files | {"prompt.txt": prompt.encode(), "conditions.json": text.encode()}
