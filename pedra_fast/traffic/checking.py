"""`pedra traffic validate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..settings import TrafficSettings
from .loading import Loader, is_topology, load_site
from .records.files import InvalidError, read_json
from .validation import doubts


def _checked(path: Path, loader: Loader) -> dict[str, Any]:
    found: dict[str, Any] = {"file": str(path), "record": None, "problems": [], "warnings": []}
    try:
        if is_topology(read_json(path)):
            found["record"] = "topology"
            load_site(path)
            return found
        found["record"] = "scenario"
        cast = loader.cast(path)
    except InvalidError as error:
        return found | {"problems": [{"file": error.place, **p._asdict()} for p in error.problems]}
    except InputError as error:
        message = str(error).removeprefix(f"{path}: ")
        return found | {"problems": [{"file": str(path), "field": "", "message": message}]}
    found["warnings"] = [{"file": str(path), **own._asdict()} for own in doubts(cast)]
    return found | {
        "target": cast.target,
        "interacting": cast.interacting,
        "preserve": cast.preserve,
    }


def check_files(paths: Sequence[Path], settings: TrafficSettings) -> dict[str, Any]:
    loader = Loader(settings)
    files = [_checked(path, loader) for path in paths]
    return {"schema": 1, "is_valid": not any(own["problems"] for own in files), "files": files}
