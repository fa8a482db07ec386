"""Loads and validates topology and scenario files, as `pedra traffic validate` does."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...settings import TrafficSettings
from ..records.base import Problem, normalize_word
from ..records.files import InvalidRecordError, file_sha256, parse_record, read_json
from ..records.scenario import Scenario
from ..records.topology import Topology
from ..site.labelme import is_labelme, topology_from_labelme
from ..site.topology import Site, topology_problems
from .actors import TrafficScene
from .validation import name_problems, program_problems, scenario_warnings


def _require_none(path: Path, problems: Iterable[Problem]) -> None:
    if listed := list(problems):
        raise InvalidRecordError(path, listed)


def is_topology(document: Any) -> bool:
    keys = set(map(normalize_word, document)) if isinstance(document, dict) else set()
    return is_labelme(document) or bool(keys & {"lanes", "connections"})


def load_site(path: Path) -> Site:
    """Reads a topology record, or a LabelMe drawing."""
    if is_labelme(document := read_json(path)):
        return Site(topology_from_labelme(document, path))
    topology = parse_record(Topology, document, path)
    _require_none(path, topology_problems(topology))
    return Site(topology)


def _image_problems(scene: TrafficScene) -> Iterable[Problem]:
    """A missing image is allowed, since tracks can be verified without it. A changed one is not."""
    stated = scene.scenario.image.sha256
    if stated and file_sha256(scene.image_path) not in (None, stated):
        message = f"is not that of {scene.scenario.image.path}; restore the image, or update this"
        yield Problem("image.sha256", message)


class SceneLoader:
    """Loads and validates scenarios, and reads each file once."""

    def __init__(self, settings: TrafficSettings) -> None:
        self._settings = settings
        self._sites: dict[Path, Site] = {}
        self._scenes: dict[Path, TrafficScene] = {}

    def load(self, path: Path) -> TrafficScene:
        if path not in self._scenes:
            scenario = parse_record(Scenario, read_json(path), path)
            drawing = path.parent / scenario.topology.path
            if not drawing.is_file():
                problem = Problem("topology.path", f"there is no {drawing}; check the path")
                raise InvalidRecordError(path, [problem])
            site = self._sites[drawing] = self._sites.get(drawing) or load_site(drawing)
            _require_none(path, name_problems(scenario, site))
            scene = TrafficScene(scenario, site, self._settings, path.parent)
            _require_none(path, [*program_problems(scene), *_image_problems(scene)])
            self._scenes[path] = scene
        return self._scenes[path]


def _file_report(path: Path, loader: SceneLoader) -> dict[str, Any]:
    report: dict[str, Any] = {"file": str(path), "record": None, "problems": [], "warnings": []}
    try:
        if is_topology(read_json(path)):
            report["record"] = "topology"
            load_site(path)
            return report
        report["record"] = "scenario"
        scene = loader.load(path)
    except InvalidRecordError as error:
        return report | {
            "problems": [{"file": error.location, **p._asdict()} for p in error.problems]
        }
    except InputError as error:
        message = str(error).removeprefix(f"{path}: ")
        return report | {"problems": [{"file": str(path), "field": "", "message": message}]}
    report["warnings"] = [
        {"file": str(path), **warning._asdict()} for warning in scenario_warnings(scene)
    ]
    return report | {
        "target": scene.target,
        "interacting": scene.interacting,
        "preserve": scene.preserve,
    }


def check_files(paths: Sequence[Path], settings: TrafficSettings) -> dict[str, Any]:
    loader = SceneLoader(settings)
    files = [_file_report(path, loader) for path in paths]
    return {"schema": 1, "is_valid": not any(file["problems"] for file in files), "files": files}
