"""`pedra traffic rate`: writes the rating pages and their media, in a folder for the raters."""

import random
import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...data import Notice
from ...errors import InputError, UsageError, input_errors
from ...io.discovery import is_footage
from ...io.encoding import write_video
from ...io.output import new_folder, write_atomically
from ...io.video import Video
from ...kernels.arrays import NDArray
from ...pipeline import Progress
from ...report.page.document import write_page
from ...runs.fingerprint import digest
from ..compiler.conditions import Conditions
from ..compiler.prompt import rater_instructions
from ..compiler.references import as_anchor, draw_conditions
from ..records.files import verified_path
from ..records.results import Alias
from ..results.slots import ResultSet, Slot
from ..scenario.actors import TrafficScene
from ..scenario.drawing import COLOURS, WHITE, Annotator, encode_jpeg, resized
from ..scenario.readers import read_image
from .agreement import is_disputed

_WIDTH, _FPS = 1280, 24


def write_normalized_video(
    path: Path, file: BinaryIO, size: tuple[int, int], seconds: float
) -> None:
    """Size, frame rate, length, sound and tags would reveal the model, so all get the same."""
    video = Video(path, fps=None, rate=2 * _FPS)
    ticks = np.arange(round(seconds * _FPS)) / _FPS + 1e-4
    shown = np.bincount(video.frames.time.searchsorted(ticks).clip(1) - 1)

    def frames() -> Iterator[NDArray]:
        for count, image in zip(shown, video, strict=False):
            yield from [image.image] * count

    write_video(file, frames(), _FPS, size)


def _write_media(slot: Slot, scene: TrafficScene, source: Path, stem: Path) -> dict[str, str]:
    """Writes an output's media, and returns the paths by role. No two outputs share a file, which
    would reveal that they belong together."""
    execution, change = slot.execution, scene.scenario.intervention
    output = verified_path(execution.output, source)
    observed = read_image(verified_path(scene.scenario.image, source))
    size = _WIDTH, round(_WIDTH * float(scene.site.extent[1]))
    images = {"observed": observed}
    if is_edit := execution.stage == "editor":
        images["edited"] = as_anchor(observed, read_image(output))
    elif execution.anchor:
        images["anchor"] = as_anchor(observed, read_image(verified_path(execution.anchor, source)))
    annotator = Annotator(
        resized(images.get("anchor", observed), size), scene.site.extent, chars_per_line=30
    )
    draw_conditions(Conditions(scene, "full", None), annotator)
    for id in scene.preserve:
        annotator.box(scene.actors[id].box, WHITE)
        if not is_edit and len(path := slot.score.paths.get(id, ())) > 1:
            annotator.arrow(scene.site.from_normalized(path), WHITE)
    if change and scene.removal:
        annotator.actor(scene.actors[change.actor], COLOURS[3])
    files = {}
    if not is_edit:
        files["video"] = f"{stem.name}.mp4"
        with stem.with_name(files["video"]).open("w+b") as file:
            write_normalized_video(output, file, size, scene.scenario.horizon)
    for name, image in (images | {"overlay": annotator.pixels}).items():
        files[name] = f"{stem.name}-{name}.jpg"
        write_atomically(
            stem.with_name(files[name]), encode_jpeg(resized(image, size), 2 * _WIDTH, 90).content
        )
    return {name: f"media/{file}" for name, file in files.items()}


def _votes(slot: Slot) -> dict[str, dict[str, int]]:
    raters = slot.score.raters.values()
    return {name: Counter(getattr(verdict, name) for verdict in raters) for name in slot.questions}


def write_pages(source: Path, out: Path, raters: int | None, progress: Progress) -> dict[str, Any]:
    """A page for each rater. With `raters` None, one page of the outputs that they disagree on."""
    results, shuffler = ResultSet([source]), random.SystemRandom()
    slots = [
        slot for slot in results.slots.values() if slot.execution.status == "ok" and slot.score
    ]
    slots = slots if raters else [*filter(is_disputed, slots)]
    shuffler.shuffle(slots)  # the files' times would show the models' order
    items, aliases, skipped = [], [], Counter[str]()
    with new_folder(out) as folder:
        (folder / "media").mkdir()
        for done, slot in enumerate(slots):
            progress.clips(done, len(slots))
            execution = slot.execution
            scene = results.scene_of(slot.execution.scenario)
            name = secrets.token_hex(6)
            try:
                if (
                    not execution.output
                    or not execution.output.sha256
                    or not is_footage(Path(execution.output.path))
                ):
                    raise InputError("there is no video file, only tracks or frames")
                if not scene:
                    raise InputError("their scenario is not among the results")
                with input_errors():
                    media = _write_media(slot, scene, source, folder / "media" / name)
            except InputError as error:
                skipped[str(error)] += 1
                continue
            task = rater_instructions(scene)[: 1 if execution.stage == "editor" else None]
            item = {
                "name": name,
                "stage": execution.stage,
                "questions": slot.questions,
                "task": task,
            }
            items.append(item | {"media": media, "votes": None if raters else _votes(slot)})
            aliases.append(Alias(id=name, output=execution.id, sha256=execution.output.sha256))
        if not items:
            cause = next(iter(skipped), "no output was delivered" if raters else "the raters agree")
            raise UsageError(
                f"{source}: has nothing to {'rate' if raters else 'adjudicate'}: {cause}"
            )
        names = [f"rater-{number + 1}" for number in range(raters)] if raters else ["adjudicator"]
        for name in names:
            shuffler.shuffle(items)
            # Edits come last, since a rater who has seen them would recognize a video's anchor.
            ordered = sorted(items, key=lambda item: item["stage"] == "editor")
            key = digest(name + "".join(alias.id for alias in aliases))
            work = {"key": key, "rater": name, "is_adjudication": not raters, "items": ordered}
            write_page(folder / f"{name}.html", __package__, "rating", work=work)
        with results.folders[0].locked():
            results.folders[0].add(aliases)
    left_out = (
        Notice("not_rated", f"{count:,} left out: {reason}") for reason, count in skipped.items()
    )
    stages = Counter(item["stage"] for item in items)
    return {
        "schema": 1,
        "pages": [str(out / f"{name}.html") for name in names],
        "videos": stages["generator"],
        "edits": stages["editor"],
        "warnings": [*map(asdict, left_out)],
    }
