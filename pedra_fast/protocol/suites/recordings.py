"""Opens the real videos that start frames are cut from, each with its scene, frame rate and
homography."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...errors import InputError, UsageError, required_clip
from ...io.discovery import find_clips, is_footage
from ...io.homography import AXES, to_xy_axes
from ...io.manifest import read_manifest
from ...io.options import checked_choice
from ...io.video import Video
from ...kernels.arrays import NDArray
from ...pipeline.config import known_camera
from ...pipeline.inputs import folder_with
from ...settings import GeometrySettings
from .eth_ucy import identify_scene

_GENERIC_NAMES = ("video", "img1", "images", "frames")
_EVERY_FRAME = 1e9  # as an analysis rate


@dataclass(frozen=True, kw_only=True)
class RecordingSpec:
    """The user's options for one video, or the defaults for all."""

    path: Path = Path()
    fps: float | None = None
    homography: Path | NDArray | None = None
    axes: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Recording:
    path: Path
    video: Video  # every frame, in real time
    scene: str
    homography: NDArray | None  # from (x, y, 1)
    labels: Mapping[str, str]
    warnings: list[str]


def open_recordings(
    inputs: list[Path], manifest: Path | None, defaults: RecordingSpec
) -> list[Recording]:
    """Checks every video, so that a bad one is refused before any is cut."""
    if defaults.axes is not None:
        defaults = replace(defaults, axes=checked_choice("homography_axes", defaults.axes, AXES))
    recordings = []
    for spec in _specs(inputs, manifest, defaults):
        with required_clip(spec.path):
            recordings.append(_open_recording(spec))
    unlabelled = Counter(r.scene for r in recordings if "scene" not in r.labels)
    for recording in recordings:
        if unlabelled[recording.scene] > 1:
            raise UsageError(
                f"{recording.path}: is one of several videos named {recording.scene}; "
                "give each its scene in a manifest, or all the same with --scene"
            )
    return recordings


def _specs(
    inputs: list[Path], manifest: Path | None, defaults: RecordingSpec
) -> Iterator[RecordingSpec]:
    """A manifest's row overrides the defaults. With a manifest, `inputs` are search paths."""
    if manifest is None:
        clips = [clip for clip in find_clips(inputs).clips if clip.is_footage]
        if not clips:
            raise UsageError(f"{inputs[0]}: holds no video; give videos, or folders of frames")
        yield from (replace(defaults, path=Path(clip.source)) for clip in clips)
        return

    def resolve(relative: str) -> Path:
        return (folder_with(relative, [manifest.parent, *inputs]) or manifest.parent) / relative

    for entry in read_manifest(manifest):
        if not (path := resolve(entry.path)).exists() or not is_footage(path):
            raise UsageError(f"{manifest}: line {entry.line}: {path} is no video; check the path")
        homography = defaults.homography
        if (cell := entry.homography) is not None:
            homography = resolve(cell) if isinstance(cell, str) else np.reshape(cell, (3, 3))
        yield RecordingSpec(
            path=path,
            fps=entry.fps or defaults.fps,
            homography=homography,
            axes=entry.homography_axes or defaults.axes,
            labels={**defaults.labels, **entry.labels},
        )


def _read_homography(homography: Path | NDArray | None) -> NDArray | None:
    camera = known_camera(homography, "xy", GeometrySettings())
    return camera.homography[0] if camera else None


def _open_video(path: Path, fps: float | None) -> tuple[Video, float | None]:
    """Also returns the frame rate, or None if neither the file nor the user gives one."""
    try:
        video = Video(path, fps=fps, rate=_EVERY_FRAME)
    except InputError as error:
        if error.code != "missing_fps":
            raise
        return Video(path, fps=1, rate=_EVERY_FRAME), None
    return video, video.fps


def _open_recording(spec: RecordingSpec) -> Recording:
    path, homography, warnings = spec.path, _read_homography(spec.homography), list[str]()
    video, fps = _open_video(path, spec.fps)
    height, width = next(iter(video)).image.shape[:2]
    absolute = path.absolute()
    name = absolute.parent.name if absolute.stem.lower() in _GENERIC_NAMES else absolute.stem
    names = [spec.labels.get("scene", ""), name, absolute.parent.name]
    public = identify_scene(names, (width, height), homography)
    if homography is None and (sidecar := absolute.with_name("H.txt")).is_file():
        scene = identify_scene(names, (width, height), candidate := _read_homography(sidecar))
        if scene and candidate is not None and scene.was_annotated_with(candidate):
            public, homography = scene, candidate

    if public and spec.fps is None:
        video = Video(path, fps=public.true_fps(fps), rate=_EVERY_FRAME)
        if not math.isclose(fps or 0, public.fps, rel_tol=0.01):
            warnings.append(
                f"is taken for {public.name}, which has {public.fps:g} frames in a second of real "
                "time; pass --fps if it is not"
            )
    elif fps is None:
        video = Video(path, fps=spec.fps, rate=_EVERY_FRAME)  # raises, and asks for --fps
    if homography is None:
        warnings.append("has no homography, so its metres will be estimated; pass --homography")
    elif public:
        homography = public.checked_homography(homography, spec.axes, (width, height), warnings)
    else:
        homography = to_xy_axes(homography, spec.axes or "xy")
    # Zara's two scenes share a homography, so only a name tells them apart.
    by_name = identify_scene(names, public.size, None) if public else None
    return Recording(
        path=path,
        video=video,
        scene=spec.labels.get("scene") or (by_name.name if by_name else name),
        homography=homography,
        labels=spec.labels,
        warnings=[*warnings, *(notice.message for notice in video.notices)],
    )
