"""What a value from the public `detect`, `track` or `project` carries for the calls after it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import UsageError
from ..settings import Settings
from .clip import ClipSpec
from .config import Named, ScoreConfig

_VIDEO_SECTIONS = ("video", "detector")
# The sections of the settings that each stage settles.
_SECTIONS = {"tracks": ("tracker",), "geometry": ("geometry", "depth")}
# These describe one clip, so they may differ within a call.
_PER_CLIP = ("method", "fov")


class Origin(NamedTuple):
    stages: Mapping[str, Any]  # the results so far, as in `StageCache`
    config: ScoreConfig  # of the last stage
    fingerprint: str  # of all that the value's rows do not show
    method: str | None = None  # of its geometry

    @property
    def is_detected(self) -> bool:
        return bool(self.stages["detections"][1].is_detected)


def origin_of(value: object) -> Origin | None:
    return getattr(value, "_origin", None)


def inherited_settings(values: Iterable[object], given: Settings | Named) -> Settings | Named:
    """A call without settings goes on with those of its values, if all come from stages."""
    origins = [*map(origin_of, values)] if given is None else []
    if not origins or not all(origins):
        return given
    inherited = [
        _with_per_clip(origin.config.settings, Settings())
        if "geometry" in origin.stages
        else origin.config.settings
        for origin in filter(None, origins)
    ]
    for settings in inherited[1:]:
        _require_equal(settings, inherited[0])
    return inherited[0]


def with_earlier_stages(config: ScoreConfig, clips: Sequence[ClipSpec]) -> ScoreConfig:
    """Takes the settings of the stages that have run from the clips' origins, so that a run records
    what really made its results."""
    origins = [origin for clip in clips if (origin := origin_of(clip.data))]
    if not origins:
        return config
    first, *others = (_after(origin, config) for origin in origins)
    for other in others:
        _require_equal(other.settings, first.settings)
        if _declared_revision(other) != _declared_revision(first):
            raise _mixed("detector")
    if plain := [clip for clip in clips if not origin_of(clip.data)]:
        detects = any(clip.is_footage for clip in plain)
        _require_equal(config.settings, first.settings, () if detects else _VIDEO_SECTIONS)
        if detects:
            return config
    return first


def _after(origin: Origin, config: ScoreConfig) -> ScoreConfig:
    earlier, sections = origin.config.settings, [*_VIDEO_SECTIONS * origin.is_detected]
    sections += [name for stage in origin.stages for name in _SECTIONS.get(stage, ())]
    duration = earlier.metrics.min_duration
    if "geometry" in origin.stages and config.settings.metrics.min_duration != duration:
        raise UsageError(
            f"these trajectories were projected with metrics.min_duration = {duration:g}; "
            "score them with the same, or score their tracks"
        )
    settings = config.settings.model_copy(update={n: getattr(earlier, n) for n in sections})
    detector = (origin.config if origin.is_detected else config).user_detector
    return replace(
        config, settings=_with_per_clip(settings, config.settings), user_detector=detector
    )


def _with_per_clip(settings: Settings, source: Settings) -> Settings:
    values = {name: getattr(source.geometry, name) for name in _PER_CLIP}
    return settings.model_copy(update={"geometry": settings.geometry.model_copy(update=values)})


def _declared_revision(config: ScoreConfig) -> str | None:
    detector = config.user_detector
    return detector.revision if detector and detector.is_versioned else None


def _require_equal(a: Settings, b: Settings, ignored: Sequence[str] = ()) -> None:
    for name in Settings.model_fields:
        if name not in ignored and getattr(a, name) != getattr(b, name):
            raise _mixed(name)


def _mixed(section: str) -> UsageError:
    return UsageError(
        f"inputs: their stages differ in the {section} settings; score them in separate calls",
        code="different_settings",
    )
