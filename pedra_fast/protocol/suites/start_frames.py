"""The image-to-video suite: start frames, their real continuations, and a manifest of each."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from ...errors import InputError, UsageError, needs_extra, required_clip
from ...io.encoding import write_timed_video
from ...io.manifest import ManifestRow, manifest_csv
from ...io.output import new_folder
from ...io.video import Frame
from ...kernels.arrays import NDArray
from ...pipeline import Progress
from .prompts import checked_suffix
from .recordings import Recording

with needs_extra("onnx"):
    from PIL import Image

REAL_MANIFEST, GENERATED_MANIFEST = "real.csv", "generated.csv"
_DEFAULT_PROMPT = (
    "The people in this picture go on walking naturally. The camera is fixed, and does not pan, "
    "zoom or cut."
)
_MIN_SECONDS, _MAX_SECONDS = 0.5, 3600
# In seconds. Timestamps are often rounded to a millisecond.
_TIME_TOLERANCE = 0.002
# A recording's labels of these names are not copied into the manifests.
_RESERVED_LABELS = ("model", "scene", "start", "start_frame", "seed")


def write_start_frames(
    recordings: list[Recording],
    out: Path,
    progress: Progress,
    *,
    seconds: float,
    most: int | None,
    suffix: str,
) -> dict[str, int]:
    """Cuts at `most` so many segments from each recording, and returns their number by scene.
    `suffix` is that of the clips to generate."""
    if not _MIN_SECONDS <= seconds <= _MAX_SECONDS:
        raise UsageError(f"--seconds: expected {_MIN_SECONDS} to {_MAX_SECONDS}, got {seconds:g}")
    if most is not None and most < 1:
        raise UsageError(f"--count: expected at least 1, got {most}")
    suffix, planned = checked_suffix(suffix), []
    for recording in recordings:
        with required_clip(recording.path):
            planned.append(choose_segments(recording.video.frames.time, seconds, most))
    real: list[ManifestRow] = []
    generated: list[ManifestRow] = []
    counts = dict.fromkeys((recording.scene for recording in recordings), 0)
    progress.clips(0, total := sum(map(len, planned)))
    with new_folder(out) as folder:
        for name in ("frames", "real"):
            (folder / name).mkdir()
        for recording, segments, stem in zip(recordings, planned, _stems(recordings), strict=True):
            counts[recording.scene] += len(segments)
            for start, cells in _cut_recording(recording, segments, stem, folder):
                real.append({"path": f"real/{start}.mp4", **cells})
                request = {"prompt": cells.get("prompt", _DEFAULT_PROMPT), "seed": len(real)}
                generated.append({"path": start + suffix, **cells, **request})
                progress.clips(len(real), total)
        for name, rows in ((REAL_MANIFEST, real), (GENERATED_MANIFEST, generated)):
            (folder / name).write_text(manifest_csv(rows), "utf-8", "backslashreplace")
    return counts


def choose_segments(times: NDArray, seconds: float, limit: int | None) -> list[range]:
    """The frame numbers of disjoint segments. With a `limit`, they are spread evenly."""
    segments, first = [], 0
    duration = times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 0)
    while first < len(times) and times[first] + seconds <= duration + _TIME_TOLERANCE:
        end = int(times.searchsorted(times[first] + seconds - _TIME_TOLERANCE))
        segments.append(range(first + 1, end + 1))
        first = end
    if not segments:
        raise InputError(
            f"lasts {duration:.3g} s, which is under {seconds:g}; pass a smaller --seconds",
            code="too_short",
        )
    kept = min(limit or len(segments), len(segments))
    return [segments[(2 * index + 1) * len(segments) // (2 * kept)] for index in range(kept)]


def write_segment(frames: Iterable[Frame], fps: float, start_frame: Path, clip: Path) -> None:
    """The clip begins with the start frame, as a generated one does, and plays in real time."""
    first = next(frames := iter(frames))
    Image.fromarray(first.image).save(start_frame)
    timed = ((frame.time - first.time, frame.image) for frame in chain([first], frames))
    with clip.open("w+b") as file:
        write_timed_video(file, timed, fps=fps, crf=8, full_chroma=True)


def _stems(recordings: list[Recording]) -> list[str]:
    """A file name for each recording's scene: safe in any shell, and unique ignoring case."""
    stems: list[str] = []
    for recording in recordings:
        plain = re.sub(r"\W+", "_", recording.scene.lower()).strip("_")[:40] or "scene"
        candidates = (plain if number == 1 else f"{plain}_{number}" for number in count(1))
        stems.append(next(name for name in candidates if name not in stems))
    return stems


def _decode(recording: Recording, numbers: NDArray) -> Iterator[Frame]:
    """Exactly those frames, in one pass over the video."""
    with required_clip(recording.path):
        frames = iter(recording.video.at(numbers))
        for number in numbers:
            if (frame := next(frames, None)) is None or frame.number != number:
                raise InputError(f"frame {number} cannot be decoded; copy or export it again")
            yield frame


def _cut_recording(
    recording: Recording, segments: list[range], stem: str, folder: Path
) -> Iterator[tuple[str, ManifestRow]]:
    """Writes each segment, and yields its name and the cells that both manifests have for it."""
    camera = {}
    if recording.homography is not None:
        camera = {"homography": f"homographies/{stem}.txt", "homography_axes": "xy"}
        (folder / "homographies").mkdir(exist_ok=True)
        np.savetxt(folder / camera["homography"], recording.homography)
    labels = {name: text for name, text in recording.labels.items() if name not in _RESERVED_LABELS}
    frames, fps = _decode(recording, np.concatenate(segments)), recording.video.fps
    assert fps
    for segment in segments:
        start = f"{stem}-{segment[0]:06}"
        image, clip = f"frames/{start}.png", f"real/{start}.mp4"
        write_segment(islice(frames, len(segment)), fps, folder / image, folder / clip)
        names = {"scene": recording.scene, "start": start, "start_frame": image}
        yield start, names | camera | labels
