"""The options that a run's clips were scored with, and how two sets of them differ."""

import json
import platform
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from typing import Any

from .. import __version__
from ..pipeline.config import ScoreConfig
from ..pipeline.models import Revisions
from ..settings import Settings
from .fingerprint import digest
from .redact import record_without_folders

_LIBRARIES = ("numpy", "scipy", "pyarrow", "av", "opencv-python-headless")
_PARTS = ("versions", "settings", "options", "models", "protocol")
# These may differ between the clips of a run: they describe an input, or bear on no score.
_PER_CLIP = (
    "--",
    "traffic.",
    "detector.gpu_batch",
    "geometry.fov",
    "geometry.method",
    "pedra_fast",
)

# The parts of run.json that one call gives.
OptionSet = dict[str, Any]


def _versions() -> dict[str, str]:
    versions = {"pedra_fast": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def option_set_in(record: dict[str, Any]) -> OptionSet:
    return record_without_folders({part: record[part] for part in _PARTS if part in record})


def option_set_of(config: ScoreConfig, revisions: Revisions) -> OptionSet:
    files = {"manifest": config.manifest, **asdict(config.sidecars)}
    record: dict[str, Any] = {
        "versions": _versions(),
        "settings": config.settings.model_dump(),
        "options": asdict(config.options)
        | {name: path and str(path) for name, path in files.items()}
        | {"homography": config.camera and config.camera.homography.tolist()}
        | {"protocol": config.protocol},
        "models": dict(revisions),
    }
    if (detector := config.user_detector) and not detector.is_versioned:
        record["models"][detector.name] = None  # unknown, so it keeps no runs from being compared
    if config.protocol:
        record["protocol"] = config.protocol_record()
    return option_set_in(record)


def key_of(options: OptionSet) -> str:
    return digest(json.dumps(options, sort_keys=True))[:16]


def _flat(options: OptionSet) -> dict[str, Any]:
    flat = {f"--{k.replace('_', '-')}": v for k, v in options.get("options", {}).items()}
    for section, defaults in Settings().model_dump(mode="json").items():
        if isinstance(defaults, dict):
            values = options.get("settings", {}).get(section) or {}
            flat |= {f"{section}.{k}": values.get(k, default) for k, default in defaults.items()}
    flat |= {f"the revision of {k}": v for k, v in options.get("models", {}).items() if v}
    return flat | {"pedra_fast": options.get("versions", {}).get("pedra_fast")}


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return "a matrix" if value and isinstance(value[0], list) else "x".join(map(str, value))
    return "not given" if value is None else f"{value:g}" if type(value) is float else str(value)


def differs(name: str, a: Any, b: Any) -> bool:
    """An automatic memory budget may come to any value, so it differs from none."""
    return bool(a != b) and not (name == "depth.memory_gb" and None in (a, b))


def changes(before: OptionSet, after: OptionSet) -> Iterator[tuple[str, str]]:
    """The name of each option or setting that differs, and a clause that says how."""
    old, new = _flat(before), _flat(after)
    for name in new:
        if name in old and differs(name, old[name], new[name]):
            was, now = _shown(old[name]), _shown(new[name])
            yield name, f"{name} differs" if was == now else f"{name} was {was}, and is {now}"


def conflict_among(option_sets: list[OptionSet]) -> str | None:
    """A setting by which clips that were scored with these cannot be pooled."""
    for index, after in enumerate(option_sets):
        for before in option_sets[:index]:
            ignored = (
                _PER_CLIP
                if before.get("models") and after.get("models")
                else (*_PER_CLIP, "detector.")
            )
            for name, _ in changes(before, after):
                if not name.startswith(ignored):
                    return name
    return None
