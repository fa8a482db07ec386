"""`pedra traffic verify`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..data import Notice
from ..io.discovery import is_footage
from ..pipeline import Progress
from ..pipeline.plan import Plan
from ..pipeline.subject import Subject
from .detecting import Finder, Watched
from .examining import Examiner, needs_detector, with_files
from .folder import VIDEOS, Folder
from .loading import Loader
from .outputs import Output, list_outputs
from .storing import Verified, require_free_slots, store


def _notices(outputs: Sequence[Output]) -> Iterator[Notice]:
    for cast in dict.fromkeys(own.cast for own in outputs if is_footage(own.path)):
        if not cast.image_path.exists():
            message = f"{cast.image_path} is missing, so videos are taken to be framed as it was"
            yield Notice("missing_image", message)


def verify_outputs(
    inputs: Sequence[Path],
    defaults: dict[str, Any],
    plan: Plan,
    progress: Progress,
    *,
    out: Path | None,
    replace: bool,
    lpips: bool,
    **spread: Any,
) -> dict[str, Any]:
    listed = list_outputs(inputs, defaults, Loader(plan.settings.traffic))
    outputs, perceptual = [with_files(own, out or Path()) for own in listed], None
    if lpips and any(own.execution.stage == "editor" for own in outputs):
        from .verifier.perceptual import Lpips

        perceptual = Lpips()
    folder = out and Folder(out, may_be_new=True)
    if folder and not replace:
        require_free_slots(folder, [own.execution for own in outputs])
    finder, warnings = Finder(plan, progress), [*_notices(outputs)]
    videos = [
        Subject(own.execution.id, str(own.path), is_footage=True, fps=own.fps)
        for own in outputs
        if needs_detector(own, plan.options.fps)
    ]
    verified: list[Verified] = []
    with TemporaryDirectory() as scratch:
        run = (out or Path(scratch)) / VIDEOS
        watched = Watched(videos, finder, progress, run, **spread) if videos else None
        examiner = Examiner(finder, watched, perceptual)
        try:
            for output in outputs:
                progress.clips(len(verified), len(outputs))
                verified.append(examiner.examine(output))
        finally:
            if folder and verified:
                casts = [*dict.fromkeys(own.cast for own in outputs[: len(verified)])]
                warnings += store(folder, verified, casts, replace=replace)
    records = [
        {"file": str(output.path)}
        | {name: part and part.model_dump(mode="json") for name, part in own._asdict().items()}
        for output, own in zip(outputs, verified, strict=True)
    ]
    return {"schema": 1, "outputs": records, "warnings": [*map(asdict, warnings)]}
