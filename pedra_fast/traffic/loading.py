"""Topologies and scenarios from their files, checked."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..settings import TrafficSettings
from .cast import Cast
from .readers.labelme import is_labelme, topology_from_labelme
from .records.base import Problem, as_word
from .records.files import InvalidError, checksum_of, parsed, read_json
from .records.scenario import Scenario
from .records.topology import Topology
from .site import Site
from .validation import name_problems, program_problems, topology_problems


def _require_none(path: Path, problems: Iterable[Problem]) -> None:
    if found := list(problems):
        raise InvalidError(path, found)


def is_topology(document: Any) -> bool:
    keys = set(map(as_word, document)) if isinstance(document, dict) else set()
    return is_labelme(document) or bool(keys & {"lanes", "connections"})


def load_site(path: Path) -> Site:
    """From a topology record, or from a drawing in LabelMe."""
    if is_labelme(document := read_json(path)):
        return Site(topology_from_labelme(document, path))
    topology = parsed(Topology, document, path)
    _require_none(path, topology_problems(topology))
    return Site(topology)


def _image_problems(cast: Cast) -> Iterable[Problem]:
    """Tracks can be verified without the picture, but not against another one."""
    stated = cast.scenario.image.sha256
    if stated and checksum_of(cast.image_path) not in (None, stated):
        message = f"is not that of {cast.scenario.image.path}; restore the picture, or update this"
        yield Problem("image.sha256", message)


class Loader:
    """Reads each file once."""

    def __init__(self, settings: TrafficSettings) -> None:
        self._settings = settings
        self._sites: dict[Path, Site] = {}
        self._casts: dict[Path, Cast] = {}

    def cast(self, path: Path) -> Cast:
        if path not in self._casts:
            scenario = parsed(Scenario, read_json(path), path)
            drawing = path.parent / scenario.topology.path
            if not drawing.is_file():
                problem = Problem("topology.path", f"there is no {drawing}; check the path")
                raise InvalidError(path, [problem])
            site = self._sites[drawing] = self._sites.get(drawing) or load_site(drawing)
            _require_none(path, name_problems(scenario, site))
            cast = Cast(scenario, site, self._settings, path.parent)
            _require_none(path, [*program_problems(cast), *_image_problems(cast)])
            self._casts[path] = cast
        return self._casts[path]
