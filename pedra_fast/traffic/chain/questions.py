"""What reasoners and editors are asked."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, naming_file
from ...io.video import Video
from ...kernels.arrays import NDArray
from ..adapters.interfaces import Request
from ..behavior.answers import document_in
from ..cast import Cast
from ..compiler.prompt import edit_prompt
from ..detecting import named_picture
from ..marking import COLOURS, Marker, as_png
from ..plane import extent_of
from ..records.behavior import BEHAVIORS, FUTURE, HISTORY, RATE, Sample
from ..records.experiment import Model
from ..records.files import InvalidError, parsed
from ..records.scenario import ActorProgram, Scenario
from ..validation import name_problems, program_problems
from ..verifier.mask import edit_areas

_FRAME = "Coordinates are shares of the picture's width and height, from its top left."


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def records_of(cast: Cast, program: list[ActorProgram]) -> dict[str, Any]:
    """Without what a model must not know: the audited program, and where the actors really went."""
    tree = cast.scenario.model_copy(update={"program": program}).model_dump(mode="json")
    tree |= {"source": None, "interacting": [], "preserve": [], "factual": None}
    for actor in tree["actors"]:
        del actor["track"]
    if change := tree["intervention"]:
        change |= {"anchor": None} | ({"track": []} if cast.removal else {})
    return {"scenario": tree, "topology": cast.site.topology.model_dump(mode="json")}


def _frames(path: Path, numbers: list[int]) -> Iterator[tuple[int, NDArray]]:
    with naming_file(path):
        # Frames are taken by number, so the rates have no effect.
        video, wanted = Video(path, fps=1, rate=1), np.unique(numbers)
        if wanted[0] < 1 or wanted[-1] > video.count:
            raise InputError(
                f"has no frame {wanted[-1] if wanted[0] > 0 else wanted[0]}; check the clip"
            )
        yield from (
            (own.number, own.image) for own, _ in zip(video.at(wanted), wanted, strict=False)
        )


def program_request(cast: Cast) -> Request:
    """An insertion's own record is a part of the intervention, so it is given."""
    scenario, images = cast.scenario, {}
    if (source := scenario.source) and (cast.folder / source.clip).exists():
        earlier = {source.frames[0], sum(source.frames) // 2} - {source.frames[1]}
        frames = _frames(cast.folder / source.clip, [*earlier]) if earlier else ()
        images = {f"history_{at}.png": as_png(own) for at, (_, own) in enumerate(frames, 1)}
    marker = Marker(named_picture(cast.image_path), cast.site.extent)
    marker.topology(cast.site)
    marker.actors(own for own in cast.roles.values() if not cast.insertion or own.id != cast.target)
    given = [own for own in scenario.program if cast.insertion and own.actor == cast.target]
    data = records_of(cast, given)
    told, roads = data["scenario"], data["topology"]
    lines = [
        "The pictures are from a fixed roadside camera. The last is the present, with the roads "
        f"and the road users marked; any others are from the seconds before. {_FRAME}",
        f"Connections: {_compact(roads['connections'])}",
        f"Conflict zones: {_compact(roads['conflict_zones'])}",
        f"Road users: {_compact(told['actors'])}",
        f"Intervention: {_compact(told['intervention'])}",
        *(f"Keep this record of the inserted actor: {_compact(own)}" for own in told["program"]),
        f"Say how the next {scenario.horizon:g} seconds go on, after the intervention if there is "
        "one. Give one record for each road user who comes to a conflict zone or is affected, and "
        "none for one that is removed. A route must be a connection that the actor is on, with "
        "that connection's maneuver. Orders must not contradict each other.",
        'Answer with only {"program": [RECORD, ...]}, where a RECORD has this JSON Schema: '
        + _compact(ActorProgram.model_json_schema()),
    ]
    images["marked.png"] = as_png(marker.pixels)
    return Request(stage="reasoner", prompt="\n\n".join(lines), images=images, data=data)


def with_program(cast: Cast, response: str) -> Cast:
    """The scenario as a reasoner would have it. Raises InvalidError as `validate` would."""
    document = document_in(response)
    program = document.get("program") if isinstance(document, dict) else None
    if program is None:
        raise InputError("the reasoner's answer has no JSON object with a `program`")
    tree = cast.scenario.model_dump()
    tree |= {"program": program, "interacting": [], "preserve": []}
    scenario = parsed(Scenario, tree, place := "the reasoner's answer")
    if not (problems := [*name_problems(scenario, cast.site)]):
        predicted = Cast(scenario, cast.site, cast.settings, cast.folder)
        if not (problems := [*program_problems(predicted)]):
            return predicted
    raise InvalidError(place, problems)


def sample_request(sample: Sample, clip: Path | None, topology: Any) -> Request:
    images: dict[str, bytes] = {}
    shown = {sample.frames[at]: at for at in (0, HISTORY // 2, HISTORY - 1)}
    for number, image in _frames(clip, [*shown]) if clip else ():
        marker = Marker(image, extent := extent_of((image.shape[1], image.shape[0])))
        marker.box(np.multiply(sample.history[shown[number]], np.tile(extent, 2)), COLOURS[0])
        images[f"history_{len(images) + 1}.png"] = as_png(marker.pixels)
    lines = [
        f"A fixed roadside camera has followed one road user of the class {sample.kind}"
        f"{', which the pictures mark in red' * bool(images)}. {_FRAME}",
        f"Its boxes as left, top, right and bottom, at {RATE} a second up to now: "
        + _compact(np.round(sample.history, 4).tolist()),
        *[f"Legal connections: {_compact(topology)}"] * bool(topology),
        f"Label what it does in the next {FUTURE / RATE:g} seconds. Give its state: one of "
        f"{', '.join(BEHAVIORS[:4])}. Give its whole route, with its own left and right: one of "
        f"{', '.join(BEHAVIORS[4:7])}. Add {' or '.join(BEHAVIORS[7:])} if it changes lane.",
        'Answer with only {"labels": [LABEL, ...]}.',
    ]
    data = {"sample": {"class": sample.kind, "history": sample.history}}
    return Request(stage="reasoner", prompt="\n\n".join(lines), images=images, data=data)


def edit_request(cast: Cast, model: Model, repeat: int) -> Request:
    image = named_picture(cast.image_path)
    mask = np.full((*image.shape[:2], 4), 255, np.uint8)
    for left, top, right, bottom in (edit_areas(cast) * image.shape[1]).round().astype(int).clip(0):
        mask[top:bottom, left:right] = 0
    return Request(
        stage="editor",
        prompt=edit_prompt(cast),
        images={"frame.png": as_png(image)},
        mask=as_png(mask),
        size=model.size,
        seed=repeat,
        data=records_of(cast, []),
    )
