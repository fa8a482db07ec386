"""The image-to-video suite: start frames, their real continuations, and a manifest for each."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from ..errors import UsageError, required_clip
from ..io.manifest import ManifestRow, manifest_csv
from ..io.output import new_folder
from ..pipeline import Progress
from .cutting import pictures_in, stretches, write_stretch
from .prompts import checked_suffix
from .recordings import Recording

REAL, GENERATED = "real.csv", "generated.csv"
PROMPT = (
    "The people in this picture go on walking naturally. The camera is fixed, and does not pan, "
    "zoom or cut."
)
_SHORTEST, _LONGEST = 0.5, 3600


def _stems(recordings: list[Recording]) -> list[str]:
    """Each one's scene as a name that is safe in any shell, and differs in more than case."""
    stems: list[str] = []
    for recording in recordings:
        plain = re.sub(r"\W+", "_", recording.scene.lower()).strip("_")[:40] or "scene"
        names = (plain if place == 1 else f"{plain}_{place}" for place in count(1))
        stems.append(next(name for name in names if name not in stems))
    return stems


def _cut(
    recording: Recording, chosen: list[range], stem: str, folder: Path
) -> Iterator[tuple[str, ManifestRow]]:
    """Each start's name, and the cells that its two rows share."""
    camera = {}
    if recording.homography is not None:
        camera = {"homography": f"homographies/{stem}.txt", "homography_axes": "xy"}
        (folder / "homographies").mkdir(exist_ok=True)
        np.savetxt(folder / camera["homography"], recording.homography)
    own = ("model", "scene", "start", "start_frame", "seed")
    labels = {name: text for name, text in recording.labels.items() if name not in own}
    assert recording.video.fps
    for numbers, pictures in zip(chosen, pictures_in(recording, chosen), strict=True):
        start = f"{stem}-{numbers[0]:06}"
        picture = f"frames/{start}.png"
        write_stretch(pictures, recording.video.fps, folder / picture, folder / f"real/{start}.mp4")
        names = {"scene": recording.scene, "start": start, "start_frame": picture}
        yield start, names | camera | labels


def write_start_frames(
    recordings: list[Recording],
    out: Path,
    progress: Progress,
    *,
    seconds: float,
    most: int | None,
    suffix: str,
) -> dict[str, int]:
    """How many each scene got. `most` is for each recording, and `suffix` for generated clips."""
    if not _SHORTEST <= seconds <= _LONGEST:
        raise UsageError(f"--seconds: expected {_SHORTEST} to {_LONGEST}, got {seconds:g}")
    if most is not None and most < 1:
        raise UsageError(f"--count: expected at least 1, got {most}")
    suffix, chosen = checked_suffix(suffix), []
    for recording in recordings:
        with required_clip(recording.path):
            chosen.append(stretches(recording.video.frames.time, seconds, most))
    real: list[ManifestRow] = []
    generated: list[ManifestRow] = []
    starts = dict.fromkeys((recording.scene for recording in recordings), 0)
    progress.clips(0, total := sum(map(len, chosen)))
    with new_folder(out) as folder:
        for name in ("frames", "real"):
            (folder / name).mkdir()
        for recording, own, stem in zip(recordings, chosen, _stems(recordings), strict=True):
            starts[recording.scene] += len(own)
            for start, cells in _cut(recording, own, stem, folder):
                real.append({"path": f"real/{start}.mp4", **cells})
                asked = {"prompt": cells.get("prompt", PROMPT), "seed": len(real)}
                generated.append({"path": start + suffix, **cells, **asked})
                progress.clips(len(real), total)
        for name, rows in ((REAL, real), (GENERATED, generated)):
            (folder / name).write_text(manifest_csv(rows), "utf-8", "backslashreplace")
    return starts
