"""`pedra traffic init`."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError
from .cast import Cast, Conflict
from .detecting import Finder
from .drafting import Course
from .marking import Marker, as_png
from .new_files import write_new
from .observing import observe
from .records.base import suggestion
from .records.files import InvalidError, as_document, parsed, way_to
from .records.scenario import Scenario
from .site import Site
from .validation import name_problems, program_problems


def _program(
    cast: Cast, conflicts: list[Conflict], courses: dict[str, Course]
) -> list[dict[str, Any]]:
    """For all whose route the clip shows. Those in conflict come first, and pass in the order that
    they really do."""
    horizon, settings = cast.scenario.horizon, cast.settings
    in_conflict = (id for conflict in conflicts for id in (conflict.first, conflict.second))
    roles = (cast.roles[id] for id in dict.fromkeys([*in_conflict, *cast.roles]))
    routes = {r.id: cast.way_of(r.route) for r in roles if r.route and r.size >= settings.min_size}
    records: dict[str, dict[str, Any]] = {
        id: courses[id].record(way, horizon, settings) | {"order": []} for id, way in routes.items()
    }
    for conflict in conflicts:
        ways = {id: routes[id] for id in (conflict.first, conflict.second) if id in routes}
        entries = {id: courses[id].entry(way, conflict.zone) for id, way in ways.items()}
        times = sorted((np.inf if own is None else max(own, 0), id) for id, own in entries.items())
        if len(times) == 2 and times[0][0] + 2 * settings.order_margin < times[1][0]:
            order = {"zone": conflict.zone, "passes": "after", "actor": times[0][1]}
            records[times[1][1]]["order"].append(order)
    return [*records.values()]


def _removal(cast: Cast, actor: str, courses: dict[str, Course]) -> dict[str, Any]:
    """Those who waited for it need not any more."""
    if actor not in cast.roles:
        raise UsageError(
            f"--remove: there is no actor {actor[:40]!r}; {suggestion(actor, cast.roles)}"
        )
    tree = cast.scenario.model_dump()
    track = courses[actor].steps(cast.site) if actor in courses else []
    program = [own for own in tree["program"] if own["actor"] != actor]
    for own in program:
        kept = [order for order in own["order"] if order["actor"] != actor]
        if own["order"] and not kept and own["mode"] == "slowing_or_stop":
            own["mode"] = "keep_moving"
        own["order"] = kept
    change = {"type": "removal", "actor": actor, "track": track}
    names = {"id": f"{tree['id']}-remove-{actor}", "factual": tree["id"]}
    return tree | names | {"intervention": change, "program": program}


def start_scenario(
    clip: Path,
    site: Site,
    out: Path,
    finder: Finder,
    *,
    at: float,
    horizon: float,
    tracks: Path | None,
    remove: str | None,
    illumination: str | None,
) -> dict[str, Any]:
    def cast_of(tree: dict[str, Any]) -> Cast:
        try:
            scenario = parsed(Scenario, tree, clip)
        except InvalidError as error:
            raise UsageError(str(error)) from None
        if problems := list(name_problems(scenario, site)):
            raise InvalidError(clip, problems)
        return Cast(scenario, site, finder.plan.settings.traffic, out)

    if not clip.exists():
        raise UsageError(f"{clip}: does not exist; check the path")
    tree: dict[str, Any] = {"id": out.resolve().name, "site": site.topology.site, "actors": []}
    tree |= {"illumination": illumination, "horizon": horizon}
    tree |= {"topology": {"path": "topology.json", "revision": site.topology.revision}}
    cast_of(tree | {"image": {"path": "?", "size": site.topology.size}})  # before the long work
    seen = observe(clip, at, horizon, tracks, site, finder)
    files: dict[str, str | bytes] = {"frame.png": (frame := as_png(seen.image))}
    checksum, size = hashlib.sha256(frame).hexdigest(), seen.image.shape[1::-1]
    tree["image"] = {"path": "frame.png", "sha256": checksum, "size": size}
    tree |= {"source": {"clip": way_to(clip, out), "frames": seen.frames}, "actors": seen.actors}
    conflicts = (cast := cast_of(tree)).conflicts()
    program = _program(cast, conflicts, seen.courses)
    # What the rules would refuse is left for the user to write.
    while problem := next(program_problems(cast := cast_of(tree | {"program": program})), None):
        dropped = program.pop(int(problem.field.partition("[")[2].partition("]")[0]))["actor"]
        for own in program:
            own["order"] = [order for order in own["order"] if order["actor"] != dropped]
    marker = Marker(seen.image, site.extent)
    marker.topology(site)
    marker.actors(cast.roles.values())
    files |= {"actors.png": as_png(marker.pixels), "topology.json": as_document(site.topology)}
    files["scenario.json"] = as_document(cast.scenario)
    if remove is not None:
        files["removal.json"] = as_document(cast_of(_removal(cast, remove, seen.courses)).scenario)
    write_new(out, files)
    return {
        "schema": 1,
        "files": [str(out / name) for name in files],
        "scenario": cast.scenario.model_dump(mode="json"),
        "conflicts": [{"actors": [own.first, own.second], "zone": own.zone} for own in conflicts],
        "seconds_left": round(seen.seconds_left, 3),
    }
