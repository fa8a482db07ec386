"""`pedra traffic verify`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ..data import Notice
from ..io.discovery import is_footage
from ..pipeline import Progress
from ..pipeline.clip import ClipSpec
from ..pipeline.config import ScoreConfig
from ..runs.options import RunOptions
from .detecting import Finder, Watched
from .results.folder import VIDEOS, ResultsFolder, VerifiedOutput, require_free_slots, store
from .scenario.loader import SceneLoader
from .sharing import examined
from .verifier.examiner import Examiner, needs_detector, video_id, with_files
from .verifier.outputs import ModelOutput, list_outputs

if TYPE_CHECKING:
    from .verifier.edits import Perceptual


def _notices(outputs: Sequence[ModelOutput]) -> Iterator[Notice]:
    for cast in dict.fromkeys(own.scene for own in outputs if is_footage(own.path)):
        if not cast.image_path.exists():
            message = f"{cast.image_path} is missing, so videos are taken to be framed as it was"
            yield Notice("missing_image", message)


@dataclass(frozen=True, kw_only=True)
class Verifier:
    plan: ScoreConfig
    progress: Progress
    replace: bool
    lpips: bool
    spread: dict[str, Any]  # as `pedra score` takes it

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.plan, self.progress)

    @cached_property
    def perceptual(self) -> "Perceptual | None":
        if not self.lpips:
            return None
        from .verifier.lpips import Lpips

        return Lpips()

    def prepare(self, *, detects: bool) -> None:
        """So that a network that cannot be had shows before any call is paid for."""
        if detects:
            _ = self._finder.models.detector
            _ = self.perceptual

    def verify(
        self, listed: Sequence[ModelOutput], out: Path | None
    ) -> tuple[list[VerifiedOutput], list[Notice]]:
        outputs, done = (
            [with_files(own, out or Path()) for own in listed],
            dict[int, VerifiedOutput](),
        )
        workers = RunOptions.of(out=out or ".", **self.spread).workers
        has_edits = any(own.execution.stage == "editor" for own in outputs)
        perceptual, warnings = self.perceptual if has_edits else None, [*_notices(outputs)]
        folder = ResultsFolder(out, create=True) if out else None
        if folder and not self.replace:
            require_free_slots(folder, [own.execution for own in outputs])
        videos = {
            video_id(own): ClipSpec(video_id(own), str(own.path), is_footage=True, fps=own.fps)
            for own in outputs
            if needs_detector(own, self.plan.options.fps)
        }
        with TemporaryDirectory() as scratch:
            work = [*videos.values()], self._finder, self.progress, (out or Path(scratch)) / VIDEOS
            watched = Watched(*work, self.spread) if videos else None
            examiner = Examiner(self._finder, watched, perceptual)
            try:
                self.progress.clips(0, len(outputs))
                for at, own in examined(outputs, examiner.examine, self.plan, workers):
                    done[at] = own
                    self.progress.clips(len(done), len(outputs))
            finally:
                verified = [done[at] for at in sorted(done)]
                if folder and verified:
                    casts = [*dict.fromkeys(outputs[at].scene for at in sorted(done))]
                    warnings += store(folder, verified, casts, replace=self.replace)
        return verified, warnings

    def document(
        self, inputs: Sequence[Path], defaults: dict[str, Any], out: Path | None
    ) -> dict[str, Any]:
        outputs = list_outputs(inputs, defaults, SceneLoader(self.plan.settings.traffic))
        verified, warnings = self.verify(outputs, out)
        records = [
            {"file": str(output.path)}
            | {name: part and part.model_dump(mode="json") for name, part in own._asdict().items()}
            for output, own in zip(outputs, verified, strict=True)
        ]
        return {"schema": 1, "outputs": records, "warnings": [*map(asdict, warnings)]}
