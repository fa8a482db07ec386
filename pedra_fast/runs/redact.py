"""Takes users' folders out of what is stored or exported, since runs and reports are shared."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ..pipeline.clip import ClipSpec
from ..pipeline.config import ScoreConfig
from .fingerprint import digest

_WORD_START = r"""(?<![^\s("'`=])"""
_ABSOLUTE_FOLDER = r"/(?:[^\s/]+/)*(?=[^\s/])"
_MODEL_SETTINGS = (("detector", "model"), ("depth", "model"), ("depth", "reconstruction_model"))
_FILE_OPTIONS = ("manifest", "tracks", "reconstruction")

Paths = Iterable[str | Path | None]


def paths_of(clip: ClipSpec, config: ScoreConfig) -> Paths:
    """Those that a message about the clip may name."""
    beside = clip.tracks, clip.reconstruction, clip.start_frame
    yield clip.source
    yield from (path for path in beside if isinstance(path, Path))
    yield from (config.sidecars.tracks, config.sidecars.reconstruction)
    for section, key in _MODEL_SETTINGS:
        if (name := getattr(getattr(config.settings, section), key)) != model_name(name):
            yield name


def without_folders(message: str, paths: Paths) -> str:
    """Cuts the folders above `paths`, whose names may hold spaces, and those of any other
    absolute path."""
    if "/" not in message.replace(" m/s", ""):
        return message
    given = [Path(path) for path in paths if path]
    files = [*given, *(Path(os.path.normpath(path.absolute())) for path in given)]
    folders = {str(folder) for file in files for folder in file.parents if folder.name}
    # The folder above a home folder would leave the user's name.
    folders |= {os.path.expanduser("~")}  # noqa: PTH111
    known = (f"{re.escape(folder)}/" for folder in sorted(folders, key=len, reverse=True))
    return re.sub(
        rf"{_WORD_START}(?!m/s(?![a-z.]))(?:{'|'.join(known)}|{_ABSOLUTE_FOLDER})", "", message
    )


def warnings_without_folders(warnings: str, paths: Paths) -> str:
    """Of a JSON list of warnings."""
    if "/" not in warnings:
        return warnings
    paths, notices = list(paths), json.loads(warnings)
    return json.dumps([n | {"message": without_folders(n["message"], paths)} for n in notices])


def labels_without_folders(labels: Mapping[str, str]) -> dict[str, str]:
    """A digest stands for the folder of a path, so that the same clips have equal labels."""
    clean = dict(labels)
    for name, text in labels.items():
        folder, _, file = text.rpartition("/")
        if folder.startswith(("/", "~/")) and name != "prompt":
            clean[name] = f"{digest(folder)[:8]}/{file}"
    return clean


def skipped_below_inputs(skipped: Iterable[str], clips: Sequence[ClipSpec]) -> list[str]:
    """From the folder in which the clips' ids start."""
    first = clips[0]
    root = os.path.normpath(first.path.absolute()).removesuffix(first.id) if first.source else ""
    paths = (os.path.normpath(Path(file).absolute()) for file in skipped)
    return [p.removeprefix(root) if root and p.startswith(root) else Path(p).name for p in paths]


def model_name(name: str) -> str:
    """A name on the hub, or the last part of a checkpoint's or an ONNX file's path."""
    is_path = name[0] in "/.~" or name.count("/") > 1 or name.lower().endswith(".onnx")
    return PurePosixPath(name).name or "." if is_path or os.path.isdir(name) else name  # noqa: PTH112


def record_without_folders(record: dict[str, Any]) -> dict[str, Any]:
    """Of run.json's `settings`, `options`, `models` and `protocol`."""
    clean = json.loads(json.dumps(record))
    clean.pop("sources_from", None)
    models = []
    for section, key in _MODEL_SETTINGS:
        values = clean.get("settings", {}).get(section)
        if isinstance(values, dict) and isinstance(name := values.get(key), str) and name:
            values[key] = model_name(name)
            models += [name] * (values[key] != name)
    for key in _FILE_OPTIONS:
        if path := clean.get("options", {}).get(key):
            clean["options"][key] = PurePosixPath(str(path)).name or "."
    clean["models"] = {model_name(name): rev for name, rev in clean.get("models", {}).items()}
    for difference in clean.get("protocol", {}).get("differences", ()):
        difference["message"] = without_folders(difference["message"], models)
    return dict(clean)
