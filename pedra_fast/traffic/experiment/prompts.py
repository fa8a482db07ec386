"""The requests to reasoners and editors. A changed prompt invalidates their cached calls."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, naming_file
from ...io.video import Video
from ...kernels.arrays import NDArray
from ..adapters.interfaces import ModelRequest
from ..behavior.answers import parse_json_response
from ..compiler.prompt import edit_prompt
from ..records.behavior import BEHAVIORS, FUTURE, HISTORY, RATE, Sample
from ..records.experiment import Model
from ..records.files import InvalidRecordError, parse_record
from ..records.scenario import ActorProgram, Scenario
from ..scenario.actors import TrafficScene, edit_areas
from ..scenario.drawing import COLOURS, Annotator, encode_png
from ..scenario.readers import read_named_image
from ..scenario.validation import name_problems, program_problems
from ..site.geometry import image_extent

_COORDINATES = "Coordinates are shares of the picture's width and height, from its top left."


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def model_visible_records(scene: TrafficScene, program: list[ActorProgram]) -> dict[str, Any]:
    """The scenario and its topology, without the audited program and the observed tracks."""
    document = scene.scenario.model_copy(update={"program": program}).model_dump(mode="json")
    document |= {"source": None, "interacting": [], "preserve": [], "factual": None}
    for actor in document["actors"]:
        del actor["track"]
    if intervention := document["intervention"]:
        intervention |= {"anchor": None} | ({"track": []} if scene.removal else {})
    return {"scenario": document, "topology": scene.site.topology.model_dump(mode="json")}


def _frames(path: Path, numbers: list[int]) -> Iterator[tuple[int, NDArray]]:
    with naming_file(path):
        # Frames are taken by number, so the rates have no effect.
        video, wanted = Video(path, fps=1, rate=1), np.unique(numbers)
        if wanted[0] < 1 or wanted[-1] > video.count:
            raise InputError(
                f"has no frame {wanted[-1] if wanted[0] > 0 else wanted[0]}; check the clip"
            )
        yield from (
            (frame.number, frame.image) for frame, _ in zip(video.at(wanted), wanted, strict=False)
        )


def program_request(scene: TrafficScene) -> ModelRequest:
    """Asks for a program. An inserted actor's record is part of the intervention, and is given."""
    scenario, images = scene.scenario, {}
    if (source := scenario.source) and (scene.folder / source.clip).exists():
        earlier = {source.frames[0], sum(source.frames) // 2} - {source.frames[1]}
        frames = _frames(scene.folder / source.clip, [*earlier]) if earlier else ()
        images = {
            f"history_{index}.png": encode_png(image) for index, (_, image) in enumerate(frames, 1)
        }
    annotator = Annotator(read_named_image(scene.image_path), scene.site.extent)
    annotator.topology(scene.site)
    annotator.actors(
        actor for actor in scene.actors.values() if not scene.insertion or actor.id != scene.target
    )
    given = [
        record for record in scenario.program if scene.insertion and record.actor == scene.target
    ]
    data = model_visible_records(scene, given)
    visible, topology = data["scenario"], data["topology"]
    lines = [
        "The pictures are from a fixed roadside camera. The last is the present, with the roads "
        f"and the road users marked; any others are from the seconds before. {_COORDINATES}",
        f"Connections: {_compact(topology['connections'])}",
        f"Conflict zones: {_compact(topology['conflict_zones'])}",
        f"Road users: {_compact(visible['actors'])}",
        f"Intervention: {_compact(visible['intervention'])}",
        *(
            f"Keep this record of the inserted actor: {_compact(record)}"
            for record in visible["program"]
        ),
        f"Say how the next {scenario.horizon:g} seconds go on, after the intervention if there is "
        "one. Give one record for each road user who comes to a conflict zone or is affected, and "
        "none for one that is removed. A route must be a connection that the actor is on, with "
        "that connection's maneuver. Orders must not contradict each other.",
        'Answer with only {"program": [RECORD, ...]}, where a RECORD has this JSON Schema: '
        + _compact(ActorProgram.model_json_schema()),
    ]
    images["marked.png"] = encode_png(annotator.pixels)
    return ModelRequest(stage="reasoner", prompt="\n\n".join(lines), images=images, data=data)


def with_program(scene: TrafficScene, response: str) -> TrafficScene:
    """The scene with a reasoner's program. Raises InvalidRecordError where `validate` would."""
    document = parse_json_response(response)
    program = document.get("program") if isinstance(document, dict) else None
    if program is None:
        raise InputError("the reasoner's answer has no JSON object with a `program`")
    fields = scene.scenario.model_dump()
    fields |= {"program": program, "interacting": [], "preserve": []}
    scenario = parse_record(Scenario, fields, location := "the reasoner's answer")
    if not (problems := [*name_problems(scenario, scene.site)]):
        predicted = TrafficScene(scenario, scene.site, scene.settings, scene.folder)
        if not (problems := [*program_problems(predicted)]):
            return predicted
    raise InvalidRecordError(location, problems)


def sample_request(sample: Sample, clip: Path | None, topology: Any) -> ModelRequest:
    images: dict[str, bytes] = {}
    history_index = {sample.frames[index]: index for index in (0, HISTORY // 2, HISTORY - 1)}
    for number, image in _frames(clip, [*history_index]) if clip else ():
        annotator = Annotator(image, extent := image_extent((image.shape[1], image.shape[0])))
        annotator.box(
            np.multiply(sample.history[history_index[number]], np.tile(extent, 2)), COLOURS[0]
        )
        images[f"history_{len(images) + 1}.png"] = encode_png(annotator.pixels)
    lines = [
        f"A fixed roadside camera has followed one road user of the class {sample.kind}"
        f"{', which the pictures mark in red' * bool(images)}. {_COORDINATES}",
        f"Its boxes as left, top, right and bottom, at {RATE} a second up to now: "
        + _compact(np.round(sample.history, 4).tolist()),
        *[f"Legal connections: {_compact(topology)}"] * bool(topology),
        f"Label what it does in the next {FUTURE / RATE:g} seconds. Give its state: one of "
        f"{', '.join(BEHAVIORS[:4])}. Give its whole route, with its own left and right: one of "
        f"{', '.join(BEHAVIORS[4:7])}. Add {' or '.join(BEHAVIORS[7:])} if it changes lane.",
        'Answer with only {"labels": [LABEL, ...]}.',
    ]
    data = {"sample": {"class": sample.kind, "history": sample.history}}
    return ModelRequest(stage="reasoner", prompt="\n\n".join(lines), images=images, data=data)


def edit_request(scene: TrafficScene, model: Model, repeat: int) -> ModelRequest:
    image = read_named_image(scene.image_path)
    mask = np.full((*image.shape[:2], 4), 255, np.uint8)
    for left, top, right, bottom in (
        (edit_areas(scene) * image.shape[1]).round().astype(int).clip(0)
    ):
        mask[top:bottom, left:right] = 0
    return ModelRequest(
        stage="editor",
        prompt=edit_prompt(scene),
        images={"frame.png": encode_png(image)},
        mask=encode_png(mask),
        size=model.size,
        seed=repeat,
        data=model_visible_records(scene, []),
    )
