"""`pedra traffic rate`: a folder that can be handed to raters."""

import random
import secrets
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...data import Notice
from ...errors import InputError, UsageError, input_errors
from ...io.discovery import is_footage
from ...io.output import new_folder, write_atomically
from ...pipeline import Progress
from ...report.page.document import write_page
from ...runs.fingerprint import digest
from ..cast import Cast
from ..compiler.conditions import Conditions
from ..compiler.package import as_anchor, marked
from ..compiler.prompt import task_of
from ..detecting import picture_at
from ..marking import COLOURS, WHITE, Marker, as_jpeg, resized
from ..media import intact, write_uniform
from ..records.ratings import Alias
from ..summary.agreement import is_disputed
from ..summary.slots import Results, Slot

_WIDTH = 1280


def _write_media(slot: Slot, cast: Cast, source: Path, stem: Path) -> dict[str, str]:
    """Gives the files by what they show. Each output has its own, so none shows what two share."""
    execution, change = slot.execution, cast.scenario.intervention
    output, observed = (
        intact(execution.output, source),
        picture_at(intact(cast.scenario.image, source)),
    )
    size = _WIDTH, round(_WIDTH * float(cast.site.extent[1]))
    pictures = {"observed": observed}
    if is_edit := execution.stage == "editor":
        pictures["edited"] = as_anchor(observed, picture_at(output))
    elif execution.anchor:
        pictures["anchor"] = as_anchor(observed, picture_at(intact(execution.anchor, source)))
    marker = Marker(
        resized(pictures.get("anchor", observed), size), cast.site.extent, letters_across=30
    )
    marked(Conditions(cast, "full", None), marker)
    for id in cast.preserve:
        marker.box(cast.roles[id].box, WHITE)
        if not is_edit and len(path := slot.score.paths.get(id, ())) > 1:
            marker.arrow(cast.site.placed(path), WHITE)
    if change and cast.removal:
        marker.actor(cast.roles[change.actor], COLOURS[3])
    files = {}
    if not is_edit:
        files["video"] = f"{stem.name}.mp4"
        with stem.with_name(files["video"]).open("w+b") as file:
            write_uniform(output, file, size, cast.scenario.horizon)
    for name, image in (pictures | {"overlay": marker.pixels}).items():
        files[name] = f"{stem.name}-{name}.jpg"
        write_atomically(
            stem.with_name(files[name]), as_jpeg(resized(image, size), 2 * _WIDTH, 90).content
        )
    return {name: f"media/{file}" for name, file in files.items()}


def _votes(slot: Slot) -> dict[str, dict[str, int]]:
    raters = slot.score.raters.values()
    return {name: Counter(getattr(own, name) for own in raters) for name in slot.questions}


def write_pages(source: Path, out: Path, raters: int | None, progress: Progress) -> dict[str, Any]:
    """Without `raters`, there is one page of what they differ on."""
    results, shuffler = Results([source]), random.SystemRandom()
    slots = [own for own in results.slots.values() if own.execution.status == "ok" and own.score]
    slots = slots if raters else [*filter(is_disputed, slots)]
    shuffler.shuffle(slots)  # the files' times would show the models' order
    items, aliases, faults = [], [], Counter[str]()
    with new_folder(out) as folder:
        (folder / "media").mkdir()
        for done, slot in enumerate(slots):
            progress.clips(done, len(slots))
            own, cast, name = (
                slot.execution,
                results.cast_of(slot.execution.scenario),
                secrets.token_hex(6),
            )
            try:
                if not own.output or not own.output.sha256 or not is_footage(Path(own.output.path)):
                    raise InputError("there is no video file, only tracks or frames")
                if not cast:
                    raise InputError("their scenario is not among the results")
                with input_errors():
                    media = _write_media(slot, cast, source, folder / "media" / name)
            except InputError as error:
                faults[str(error)] += 1
                continue
            task = task_of(cast)[: 1 if own.stage == "editor" else None]
            item = {"name": name, "stage": own.stage, "questions": slot.questions, "task": task}
            items.append(item | {"media": media, "votes": None if raters else _votes(slot)})
            aliases.append(Alias(id=name, output=own.id, sha256=own.output.sha256))
        if not items:
            cause = next(iter(faults), "no output was delivered" if raters else "the raters agree")
            raise UsageError(
                f"{source}: has nothing to {'rate' if raters else 'adjudicate'}: {cause}"
            )
        names = [f"rater-{number + 1}" for number in range(raters)] if raters else ["adjudicator"]
        for name in names:
            shuffler.shuffle(items)
            # Edits come last, since one who has seen them would know a video's anchor again.
            ordered = sorted(items, key=lambda item: item["stage"] == "editor")
            key = digest(name + "".join(own.id for own in aliases))
            work = {"key": key, "rater": name, "is_adjudication": not raters, "items": ordered}
            write_page(folder / f"{name}.html", __package__, "rating", work=work)
        with results.folders[0].locked():
            results.folders[0].add(aliases)
    left_out = (
        Notice("not_rated", f"{count:,} left out: {told}") for told, count in faults.items()
    )
    stages = Counter(item["stage"] for item in items)
    return {
        "schema": 1,
        "pages": [str(out / f"{name}.html") for name in names],
        "videos": stages["generator"],
        "edits": stages["editor"],
        "warnings": [*map(asdict, left_out)],
    }
