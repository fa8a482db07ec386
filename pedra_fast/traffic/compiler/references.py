"""`pedra traffic compile`: a generator's reference images, with its prompt and their record."""

import hashlib
import json
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError
from ...kernels.arrays import NDArray
from ..records.base import VERSION
from ..scenario.actors import TrafficScene
from ..scenario.drawing import COLOURS, Annotator, encode_png
from ..scenario.readers import read_named_image
from .conditions import Conditions
from .prompt import video_prompt

_ASPECT_TOLERANCE = 0.02


def as_anchor(observed: NDArray, edited: NDArray) -> NDArray:
    """The edited image, warped onto the observed one if the editor changed its aspect ratio."""
    aspects = [np.divide(*image.shape[:2]) for image in (observed, edited)]
    if abs(aspects[1] / aspects[0] - 1) <= _ASPECT_TOLERANCE:
        return edited
    from ..verifier.images import warp_onto

    return warp_onto(observed, edited)


def _first_frame(conditions: Conditions, anchor: Path | None) -> NDArray:
    scene, change = conditions.scene, conditions.scene.scenario.intervention
    if anchor and not change:
        raise UsageError(f"{scene.scenario.id} asks for no edit; leave out --anchor")
    observed = read_named_image(scene.image_path)
    if not change or "anchor" not in conditions.groups:
        return observed
    if not (anchor := anchor or scene.anchor_path):
        raise UsageError(f"the {conditions.variant} variant needs the edited image; pass --anchor")
    return as_anchor(observed, read_named_image(anchor))


def draw_conditions(conditions: Conditions, annotator: Annotator) -> Annotator:
    """Draws the corridors, the anchors and the bound actors' boxes."""
    site, guides = conditions.scene.site, conditions.guides
    actors = sorted(conditions.bound, key=lambda actor: actor.id != conditions.scene.target)
    colours = {actor.id: colour for actor, colour in zip(actors, cycle(COLOURS), strict=False)}
    for id, guide in guides.items():
        annotator.area(guide.corridor, colours[id])
    for id, guide in guides.items():
        annotator.arrow(guide.line, colours[id])
        annotator.dots(
            site.from_normalized([point for _, point in guide.anchors])[:-1], colours[id]
        )
    for actor in actors:
        annotator.actor(actor, colours[actor.id])
    return annotator


def reference_images(
    conditions: Conditions, image: NDArray, *, is_single: bool
) -> dict[str, bytes]:
    if "binding" not in conditions.groups:
        return {"first_frame.png": encode_png(image)}
    plain = {} if is_single else {"first_frame.png": encode_png(image)}
    annotator = draw_conditions(conditions, Annotator(image, conditions.scene.site.extent))
    return plain | {"marked.png": encode_png(annotator.pixels)}


def compile_scenario(
    scene: TrafficScene, variant: str, anchor: Path | None, repair: str | None, *, is_single: bool
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The record of conditions.json, and all files by name."""
    conditions = Conditions(scene, variant, repair)
    files = reference_images(conditions, _first_frame(conditions, anchor), is_single=is_single)
    prompt = video_prompt(conditions, is_single=is_single)
    record = {"version": VERSION, **conditions.to_dict(), "references": [*files], "prompt": prompt}
    record["prompt_sha256"] = hashlib.sha256(prompt.encode()).hexdigest()
    text = json.dumps(record, indent=2, ensure_ascii=False) + "\n"
    return record, files | {"prompt.txt": prompt.encode(), "conditions.json": text.encode()}
