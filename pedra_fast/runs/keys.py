"""Each stage's key: a digest of its input and of the settings that affect it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple

from .. import __version__
from ..pipeline.clip import ClipSpec
from ..pipeline.config import ScoreConfig
from .fingerprint import digest

# Raise a stage's number when it gives other results than before. The stages after the networks are
# also keyed by the package's version, so an upgrade repeats them, and keeps the detections.
METHODS = {"video": 2, "detections": 2, "tracks": 2, "geometry": 2, "score": 2}
_COSTLY = "net-"
_FOR_PAIRED_TRACKS = "box_size", "format", "person_class", "stride"

# By each model's name. None where it is not on this machine.
Revisions = Mapping[str, str | None]


class Keys(NamedTuple):
    detections: str
    tracks: str
    geometry: str
    score: str

    def of_failure(self) -> "Keys":
        """Apart from the score's, so that no copy of a failure can outrank a later success."""
        return self._replace(score=digest(f"failed {self.score}"))

    def of_short_video(self, min_duration: float) -> "Keys":
        """Nothing is stored of its pictures, and no other setting could need them."""
        return self._replace(score=digest(f"short {self.detections} {min_duration:.17g}"))

    def of_failed_video(self) -> "Keys":
        """A video that cannot be decoded stays failed when a later stage's setting changes."""
        return self._replace(score=self.detections.removeprefix(_COSTLY))


def is_costly(key: str) -> bool:
    """Whether a network or a pass over a video made it."""
    return key.startswith(_COSTLY)


def depth_models(plan: ScoreConfig) -> list[str]:
    """The metric-depth model first."""
    depth = plan.settings.depth
    if plan.settings.geometry.method != "depth":
        return []
    if plan.companions.reconstruction:
        return [depth.model] * plan.names_depth_model
    return [depth.model, depth.reconstruction_model]


class KeyBuilder:
    """The device and the runtime are no part of it, so that a run can go on elsewhere."""

    def __init__(self, plan: ScoreConfig, revisions: Revisions) -> None:
        settings, options = plan.settings.model_dump(), asdict(plan.options)
        video, metrics, geometry = settings["video"], settings["metrics"], settings["geometry"]
        detector = settings["detector"] | {"gpu_batch": None}
        detector["model"] = revisions.get(detector["model"])
        depth = None
        if geometry.pop("method") == "depth":
            depth = settings["depth"] | {"model": None, "reconstruction_model": None}
            # The interval of this method rests on the smoothing.
            depth |= {"tau": metrics["tau"], "models": [*map(revisions.get, depth_models(plan))]}
        self._fps, rate = options.pop("fps"), video["analysis_rate"]
        self._min_duration = metrics["min_duration"]
        self._runs_depth_networks = bool(depth_models(plan))
        inputs = {
            "video": [METHODS["video"], rate, detector, *plan.classes[1:]],
            "paired": [METHODS["detections"], rate, *map(options.get, _FOR_PAIRED_TRACKS)],
            "table": [METHODS["detections"], __version__, options],
            "tracks": [METHODS["tracks"], __version__, settings["tracker"]],
            # These say which ends of a video's tracks are looked at again.
            "events": [metrics[name] for name in ("event_margin", "central_share", "min_duration")],
            "geometry": [METHODS["geometry"], geometry, metrics["min_duration"], depth],
            "score": [METHODS["score"], metrics, video["max_camera_speed"]],
        }
        self._of = {name: digest(_canonical(own)) for name, own in inputs.items()}
        protocol = [plan.protocol] if plan.protocol else []
        self.digest = digest(_canonical([self._of, self._fps, *protocol]))
        # So that a clip with a homography keeps its key when others need the depth method.
        self._of_homography = digest(_canonical([*inputs["geometry"][:-1], None]))

    def keys(self, subject: ClipSpec, content: str) -> Keys:
        clip, _, for_geometry = content.partition("/")
        kind = "table" if not subject.is_footage else "paired" if subject.tracks else "video"
        detections = digest(f"{self._of[kind]} {clip} {subject.fps or self._fps}")
        tracks = digest(self._of["tracks"] + detections + self._of["events"] * (kind == "video"))
        method = self._of_homography if subject.camera else self._of["geometry"]
        geometry = digest(f"{method} {tracks} {for_geometry} {camera_of(subject)}")
        runs_networks = subject.is_footage and self._runs_depth_networks and not subject.camera
        return Keys(
            _COSTLY * subject.is_footage + detections,
            tracks,
            _COSTLY * runs_networks + geometry,
            digest(self._of["score"] + geometry),
        )

    def other_keys(self, subject: ClipSpec, keys: Keys) -> list[Keys]:
        """Where a clip's score may stand, if not under its own keys."""
        unwatched = [keys.of_short_video(self._min_duration), keys.of_failed_video()]
        return [*unwatched * subject.is_footage, keys.of_failure()]


def camera_of(subject: ClipSpec) -> str:
    return subject.camera.homography.tobytes().hex() if subject.camera else ""


def _canonical(value: object) -> str:
    """A setting that is typed as 10 is the default 10.0."""
    return json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)
