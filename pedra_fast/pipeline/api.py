"""The public stages. `score(project(track(detect(video))))` equals `score(video)`.

Each value carries the results before it as its `Origin`, and the scoring path takes those as
cached. A stage without `settings` goes on with those of its value.
"""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from ..data import Camera, Detections, Tracks, Trajectories
from ..errors import InputError, UnmeasurableError, UsageError, input_errors
from ..io.options import ReadOptions
from ..kernels.arrays import Array
from ..settings import Settings
from . import detect as detect_stage
from . import track as track_stage
from .clip import ClipSpec
from .config import DetectorOption, Named, ScoreConfig
from .context import ClipContext, StageCache
from .inputs import single_clip
from .models import Models
from .origin import Origin, inherited_settings, origin_of, with_earlier_stages
from .progress import Progress
from .score import score_batch
from .video import VideoSource, file_stamp

_Rows = TypeVar("_Rows", Detections, Tracks, Trajectories)


def detect(
    video: str | PathLike[str],
    *,
    settings: Settings | Named = None,
    fps: float | None = None,
    detector: DetectorOption = None,
    device: Any = None,
    runtime: str | None = None,
) -> Detections:
    """The people in each analysed frame of a video, or of a folder of frames. The options are
    those of `score`. The result also carries colours, cuts and the camera's motion."""
    _require_type("video", video, str | PathLike, "the path of a video or of a folder of frames")
    config = ScoreConfig.of(
        ReadOptions(fps=fps), settings=settings, detector=detector, device=device, runtime=runtime
    )
    clip = ClipSpec.of(single_clip(Path(video)).absolute())
    if not clip.is_footage:
        raise UsageError(f"{video}: is no video; `score` reads files of boxes and trajectories")
    models = Models(config, Progress(), shares_detector=True)
    with _naming(video):
        source = VideoSource(clip, models, file_stamp(clip))
        detections, context = detect_stage.detect(clip, models)
    assert isinstance(detections, Detections) and context.cues.scene
    # Plain data, with no frames and no pending work, so that many results fit in memory and pickle.
    scene = replace(context.cues.scene, solve=partial(tuple, context.cues.scene.segments))
    cues = replace(context.cues, scene=scene)
    context = replace(context, cues=cues, video=source, kept_frames={})
    fingerprint = _fingerprint(config, source.stamp)
    return _with_origin(
        detections, Origin({"detections": (detections, context)}, config, fingerprint)
    )


def track(
    detections: Detections,
    *,
    settings: Settings | Named = None,
    detector: DetectorOption = None,
    device: Any = None,
    runtime: str | None = None,
) -> Tracks:
    """Gives the people identities. For a result of `detect`, each event is confirmed in the video,
    by the detector and on the device of that call unless others are named here."""
    _require_type("detections", detections, Detections, "Detections, as `detect` gives them")
    settings = inherited_settings([detections], settings)
    config = ScoreConfig.of(
        ReadOptions(), settings=settings, detector=detector, device=device, runtime=runtime
    )
    origin = origin_of(detections) or Origin(
        {"detections": (detections, ClipContext())}, config, ""
    )
    boxes, context = origin.stages["detections"]
    if context.video and not (detector is None and device is None and runtime is None):
        chosen = context.video.models.config
        if detector is not None:
            named = chosen.settings._with("detector", model=config.settings.detector.model)
            chosen = replace(chosen, settings=named, user_detector=config.user_detector)
        if device is not None or runtime is not None:
            chosen = replace(chosen, device=config.device)
        video = replace(context.video, models=Models(chosen, Progress(), shares_detector=True))
        context = replace(context, video=video, closeups={})
    config = with_earlier_stages(config, [ClipSpec.of(detections)])
    with _naming(context.video.clip.source if context.video else "detections"):
        tracks = track_stage.track(boxes, context, config.settings)
    stages = {**origin.stages, "tracks": tracks}
    return _with_origin(tracks, Origin(stages, config, _fingerprint(config, origin.fingerprint)))


def project(
    tracks: Tracks,
    *,
    settings: Settings | Named = None,
    homography: Named | Camera | Array = None,
    homography_axes: str = "xy",
    geometry: str | None = None,
    fov: float | None = None,
    reconstruction: Named = None,
    depth_model: Named = None,
    reconstruction_model: Named = None,
    device: Any = None,
    runtime: str | None = None,
) -> Trajectories:
    """The people's paths on the ground, in metres. The result also carries the tracks, for the
    events and the population. Raises UnmeasurableError where `score` gives that status."""
    _require_type("tracks", tracks, Tracks, "Tracks, as `track` gives them")
    settings = inherited_settings([tracks], settings)
    config = ScoreConfig.of(
        ReadOptions(),
        settings=settings,
        homography=homography,
        homography_axes=homography_axes,
        geometry=geometry,
        fov=fov,
        reconstruction=reconstruction,
        depth_model=depth_model,
        reconstruction_model=reconstruction_model,
        device=device,
        runtime=runtime,
    )
    clips = config.sidecars.paired_with([ClipSpec("tracks", None, tracks, camera=config.camera)])
    config = with_earlier_stages(config, clips)
    [score] = score_batch(clips, Models(config, Progress()), [cache := StageCache()])
    if (trajectories := score.trajectories) is None:
        kind = InputError if score.status == "failed" else UnmeasurableError
        raise kind(str(score.reason), code=score.reason_code)
    earlier = origin_of(tracks)
    confidence = cache.results["geometry"].confidence
    arrays = tracks.frame, tracks.id, tracks.box, tracks.score, tracks.flags, confidence
    fingerprint = _fingerprint(
        config,
        earlier and earlier.fingerprint,
        score.to_dict(),
        [None if array is None else array.tobytes() for array in arrays],
    )
    origin = Origin(cache.results, config, fingerprint, score.geometry["method"])
    return _with_origin(trajectories, origin)


def _require_type(name: str, value: object, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        raise UsageError(f"{name}: expected {expected}, got {type(value).__name__}")


@contextmanager
def _naming(source: object) -> Iterator[None]:
    try:
        with input_errors():
            yield
    except (InputError, UnmeasurableError) as error:
        raise type(error)(f"{source}: {error}", code=error.code) from error


def _fingerprint(config: ScoreConfig, *parts: object) -> str:
    return hashlib.sha256(repr((config.settings.model_dump_json(), parts)).encode()).hexdigest()


def _with_origin(rows: _Rows, origin: Origin) -> _Rows:
    rows = copy.copy(rows)
    rows._set(_origin=origin)
    return rows
