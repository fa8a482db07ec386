"""What run.json says about a run."""

import platform
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from typing import Any

from .. import __version__
from ..pipeline.plan import Plan
from .keys import Revisions
from .stored import StoredScores

_LIBRARIES = ("numpy", "scipy", "pyarrow", "av", "opencv-python-headless")


def _versions() -> dict[str, str]:
    versions = {"pedra_fast": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def describe(plan: Plan, revisions: Revisions, scores: StoredScores) -> dict[str, Any]:
    files = {"manifest": plan.manifest, **asdict(plan.companions)}
    record: dict[str, Any] = {
        "versions": _versions(),
        "settings": plan.settings.model_dump(),
        "options": asdict(plan.options)
        | {name: path and str(path) for name, path in files.items()}
        | {"homography": plan.camera and plan.camera.homography.tolist()}
        | {"protocol": plan.protocol},
        "models": dict(revisions),
    }
    if plan.protocol:
        record["protocol"] = plan.protocol_record()
    overall = scores._overall() | {"unfinished": len(scores.unfinished)}
    return record | {"runtimes": scores._runtimes()} | overall
