"""inputs.json: where a run's inputs are. No other file of the run holds a path above them."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from .arrow import Table
from .schema import INPUTS_FILE
from .table import with_retries, write_file

_FORMAT = "pedra_fast inputs"


class Location(NamedTuple):
    path: str | None = None  # absolute; None for data in memory
    source: str | None = None  # as it was given
    tracks: str | None = None  # the call's --tracks, absolute
    # Copies of two cells of clips.parquet, which no table could bring back.
    labels: str | None = None
    options_key: str | None = None


def real_path_finder() -> Callable[[str], str]:
    """The same by any link to its folder. Two links to one file stay two inputs."""
    real_folder = cache(lambda folder: os.path.realpath(folder).rstrip("/"))

    def real_path(source: str) -> str:
        folder, slash, name = source.rpartition("/")
        if name in ("", ".", ".."):
            return os.path.realpath(source)
        return f"{real_folder(folder + slash)}/{name}"

    return real_path


def read_inputs_file(folder: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged, since a run opens without it."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        document = json.loads(with_retries((folder / INPUTS_FILE).read_bytes))
        if document["format"] == _FORMAT:
            return dict(document)
    return {}


def read_locations(folder: Path) -> dict[str, Location]:
    """By clip. Inputs that moved together with the run are found beside it."""
    document, here = read_inputs_file(folder), os.path.realpath(folder)

    def moved(path: str | None) -> str | None:
        beside = path and os.path.normpath(Path(here, os.path.relpath(path, document["run"])))
        return beside if beside and os.path.lexists(beside) else path

    with suppress(AttributeError, LookupError, TypeError, ValueError):
        found = {id: Location(**fields) for id, fields in document["clips"].items()}
        if document["run"] == here:
            return found
        return {
            id: location._replace(path=moved(location.path), tracks=moved(location.tracks))
            for id, location in found.items()
        }
    return {}


def locations_in_view(folder: Path, record: dict[str, Any], view: Table) -> dict[str, Location]:
    """Runs from before inputs.json have paths in the column `source`, and in run.json."""
    real_path, start = real_path_finder(), folder / str(record.get("sources_from", ""))

    def found(given: str | None) -> str | None:
        if not given:
            return None
        is_here = os.path.lexists(given) and not os.path.lexists(start / given)
        return real_path(given if is_here else str(start / given))

    tracks = found(record.get("options", {}).get("tracks"))
    pairs = zip(view["clip"].to_pylist(), view["source"].to_pylist(), strict=True)
    return {id: Location(found(source), source, tracks) for id, source in pairs}


def write_inputs_file(
    folder: Path, locations: dict[str, Location], last_call: dict[str, Any] | None = None
) -> None:
    document = {"format": _FORMAT, "run": os.path.realpath(folder), "last_call": last_call}
    clips = {id: location._asdict() for id, location in locations.items()}
    write_file(folder / INPUTS_FILE, json.dumps(document | {"clips": clips}) + "\n")
