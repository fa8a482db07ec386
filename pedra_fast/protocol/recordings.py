"""The real videos that start frames are cut from, each with its scene, rate and homography."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..errors import InputError, UsageError, required_clip
from ..io.discovery import find_clips, is_footage
from ..io.homography import AXES, to_xy_axes
from ..io.manifest import read_manifest
from ..io.options import checked_choice
from ..io.video import Video
from ..kernels.arrays import NDArray
from ..pipeline.config import known_camera
from ..pipeline.inputs import folder_with
from ..settings import GeometrySettings
from .public_scenes import PublicScene, is_unsound, scene_of

_NAMELESS = ("video", "img1", "images", "frames")
_EVERY_FRAME = 1e9  # as an analysis rate


@dataclass(frozen=True, kw_only=True)
class Given:
    """What the user says about one video, or about all."""

    path: Path = Path()
    fps: float | None = None
    homography: Path | NDArray | None = None
    axes: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Recording:
    path: Path
    video: Video  # all of its frames, in real time
    scene: str
    homography: NDArray | None  # from its (x, y, 1)
    labels: Mapping[str, str]
    warnings: list[str]


def _listed(inputs: list[Path], manifest: Path | None, common: Given) -> Iterator[Given]:
    """A manifest's row wins over the options, and with one the inputs only say where to look."""
    if manifest is None:
        clips = [clip for clip in find_clips(inputs).clips if clip.is_footage]
        if not clips:
            raise UsageError(f"{inputs[0]}: holds no video; give videos, or folders of frames")
        yield from (replace(common, path=Path(clip.source)) for clip in clips)
        return

    def located(written: str) -> Path:
        return (folder_with(written, [manifest.parent, *inputs]) or manifest.parent) / written

    for entry in read_manifest(manifest):
        if not (path := located(entry.path)).exists() or not is_footage(path):
            raise UsageError(f"{manifest}: line {entry.line}: {path} is no video; check the path")
        own = replace(common, path=path, fps=entry.fps or common.fps)
        if (cell := entry.homography) is not None:
            matrix = located(cell) if isinstance(cell, str) else np.reshape(cell, (3, 3))
            own = replace(own, homography=matrix)
        yield replace(
            own, axes=entry.homography_axes or own.axes, labels={**own.labels, **entry.labels}
        )


def _matrix(homography: Path | NDArray | None) -> NDArray | None:
    camera = known_camera(homography, "xy", GeometrySettings())
    return camera.homography[0] if camera else None


def _opened(path: Path, fps: float | None) -> tuple[Video, float | None]:
    """With its own rate, if it has one."""
    try:
        video = Video(path, fps=fps, rate=_EVERY_FRAME)
    except InputError as error:
        if error.code != "missing_fps":
            raise
        return Video(path, fps=1, rate=_EVERY_FRAME), None
    return video, video.fps


def _of_public_scene(
    matrix: NDArray,
    axes: str | None,
    scene: PublicScene,
    size: tuple[int, int],
    warnings: list[str],
) -> NDArray:
    check = "check it with `pedra overlay`"
    if is_unsound(matrix):
        raise InputError(
            "its homography is a copy that is known to be unsound; give the one that the scene's "
            "obsmat.txt was made with, or your own"
        )
    if scene.is_doubtful:
        warnings.append(f"not all published homographies of {scene.name} are sound; {check}")
    if not scene.made_with(matrix):
        if axes is None:
            raise InputError(
                f"its homography is not the one that {scene.name} was annotated with, so its axis "
                "order is not known; pass --homography-axes xy or rc"
            )
        return to_xy_axes(matrix, axes)
    if axes not in (None, "rc"):
        raise InputError(f"this homography of {scene.name} takes rc; leave out the axes")
    width, height = scene.size
    if size[1] != height or size[0] < width:
        raise InputError(
            f"is {size[0]}x{size[1]}, but this homography of {scene.name} is for {width}x{height}; "
            "give the published video"
        )
    if size[0] != width:
        warnings.append(f"its {width} stored columns are taken to be shown as {size[0]}; {check}")
    return np.asarray(matrix[:, [1, 0, 2]] * (width / size[0], 1, 1))


def _recording(given: Given) -> Recording:
    path, matrix, warnings = given.path, _matrix(given.homography), list[str]()
    video, rate = _opened(path, given.fps)
    height, width = next(iter(video)).image.shape[:2]
    whole = path.absolute()
    own_name = whole.parent.name if whole.stem.lower() in _NAMELESS else whole.stem
    names = [given.labels.get("scene", ""), own_name, whole.parent.name]
    public = scene_of(names, (width, height), matrix)
    if matrix is None and (beside := whole.with_name("H.txt")).is_file():
        found = scene_of(names, (width, height), theirs := _matrix(beside))
        if found and theirs is not None and found.made_with(theirs):
            public, matrix = found, theirs

    if public and given.fps is None:
        video = Video(path, fps=public.rate(rate), rate=_EVERY_FRAME)
        if not math.isclose(rate or 0, public.fps, rel_tol=0.01):
            warnings.append(
                f"is taken for {public.name}, which has {public.fps:g} frames in a second of real "
                "time; pass --fps if it is not"
            )
    elif rate is None:
        video = Video(path, fps=given.fps, rate=_EVERY_FRAME)  # asks for --fps
    if matrix is None:
        warnings.append("has no homography, so its metres will be estimated; pass --homography")
    elif public:
        matrix = _of_public_scene(matrix, given.axes, public, (width, height), warnings)
    else:
        matrix = to_xy_axes(matrix, given.axes or "xy")
    # Zara's two scenes share a matrix, which therefore names neither.
    named = scene_of(names, public.size, None) if public else None
    return Recording(
        path=path,
        video=video,
        scene=given.labels.get("scene") or (named.name if named else own_name),
        homography=matrix,
        labels=given.labels,
        warnings=[*warnings, *(notice.message for notice in video.notices)],
    )


def open_recordings(inputs: list[Path], manifest: Path | None, common: Given) -> list[Recording]:
    """All are checked before any is cut."""
    if common.axes is not None:
        common = replace(common, axes=checked_choice("homography_axes", common.axes, AXES))
    recordings = []
    for given in _listed(inputs, manifest, common):
        with required_clip(given.path):
            recordings.append(_recording(given))
    unnamed = Counter(own.scene for own in recordings if "scene" not in own.labels)
    for own in recordings:
        if unnamed[own.scene] > 1:
            raise UsageError(
                f"{own.path}: is one of several videos named {own.scene}; "
                "give each its scene in a manifest, or all the same with --scene"
            )
    return recordings
