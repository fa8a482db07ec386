"""The options of one call, checked against each other before any clip is read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

from ..data import Camera, Notice, Trajectories
from ..data.rows import PERSON
from ..errors import UsageError
from ..io.options import ReadOptions, checked_choice
from ..kernels.arrays import Array
from ..models.hardware import Choice
from ..settings import Settings
from . import paper
from .camera import known_camera
from .clip import ClipSpec
from .sidecars import Sidecars, checked_path

Named: TypeAlias = str | PathLike[str] | None


def _as_given(settings: Settings | Named) -> Settings:
    if isinstance(settings, str | PathLike):
        settings = Settings.from_toml(settings)
    if not isinstance(settings, Settings | None):
        raise UsageError(f"settings: expected Settings or a path, got {type(settings).__name__}")
    return settings or Settings()


def resolve_settings(
    settings: Settings | Named,
    *,
    detector: Named = None,
    geometry: str | None = None,
    fov: float | None = None,
) -> Settings:
    """The options win over the settings."""
    chosen = _as_given(settings)._with("detector", model=detector and str(detector))
    return chosen._with("geometry", method=geometry and str(geometry).lower(), fov=fov)


def _with_depth(
    settings: Settings, model: Named, reconstructor: Named, saved: bool, protocol: str | None
) -> Settings:
    settings = settings._with(
        "depth",
        model=model and str(model),
        reconstruction_model=reconstructor and str(reconstructor),
    )
    if protocol:
        paper.require_paper_methods(settings)
    by_depth = (settings.geometry.method or (protocol and "depth")) == "depth"
    if saved and not by_depth:
        raise UsageError("--reconstruction is for --geometry depth; leave out one of the two")
    if saved and reconstructor is not None:
        raise UsageError("--reconstruction replaces --reconstruction-model; leave out one of them")
    for flag, name in (("--depth-model", model), ("--reconstruction-model", reconstructor)):
        if name is not None and not by_depth:
            raise UsageError(f"{flag} is for the depth method; add --geometry depth")
    if by_depth and settings.geometry.fov is not None:
        raise UsageError(
            "the depth method takes the field of view from its reconstruction; "
            "leave out --fov and geometry.fov, or use --geometry people"
        )
    return settings


@dataclass(frozen=True, kw_only=True)
class ScoreConfig:
    settings: Settings
    options: ReadOptions
    camera: Camera | None
    homography_axes: str
    manifest: Path | None
    choice: Choice
    stay: bool  # whether a GPU may remain the thread's device
    companions: Sidecars
    names_depth_model: bool  # only then does that network run beside a saved reconstruction
    protocol: str | None = None
    differences: tuple[Notice, ...] = ()  # from that protocol, once the clips are known
    classes: tuple[str, ...] = (PERSON,)  # to detect; only people are scored

    @classmethod
    def of(
        cls,
        options: ReadOptions,
        *,
        settings: Settings | Named = None,
        homography: Named | Camera | Array = None,
        homography_axes: str = "xy",
        geometry: str | None = None,
        fov: float | None = None,
        detector: Named = None,
        tracks: Named = None,
        reconstruction: Named = None,
        depth_model: Named = None,
        reconstruction_model: Named = None,
        device: Any = None,
        runtime: str | None = None,
        manifest: Named = None,
        protocol: str | None = None,
        stay: bool = False,
    ) -> Self:
        """The options are those of `score`."""
        saved = checked_path("reconstruction", reconstruction)
        if saved and homography is not None:
            raise UsageError("--reconstruction replaces --homography; leave out one of them")
        if protocol is not None:
            protocol = checked_choice("protocol", protocol, paper.PROTOCOLS)
            settings = paper.with_paper_settings(_as_given(settings))
        elif saved and geometry is None:
            geometry = "depth"
        chosen = resolve_settings(settings, detector=detector, geometry=geometry, fov=fov)
        models = depth_model, reconstruction_model
        chosen = _with_depth(chosen, *models, saved is not None, protocol)
        # A manifest may give each clip the homography that the call lacks.
        left_open = manifest is not None and homography is None
        return cls(
            settings=chosen,
            options=options,
            camera=None
            if left_open
            else known_camera(homography, homography_axes, chosen.geometry, protocol),
            companions=Sidecars(checked_path("tracks", tracks), saved),
            homography_axes=homography_axes,
            manifest=checked_path("manifest", manifest),
            choice=Choice.of(device, runtime),
            stay=stay,
            names_depth_model=depth_model is not None,
            protocol=protocol,
        )

    def for_clips(self, subjects: Sequence[ClipSpec]) -> Self:
        """Under a protocol, the clips' homographies choose the method."""
        if self.protocol is None:
            return self
        boxes = [each for each in subjects if not isinstance(each.data, Trajectories)]
        method = "homography" if all(each.camera for each in boxes) else "depth"
        if method == "homography" and self.companions.reconstruction:
            raise paper.contradiction("uses the clips' homographies", "leave out --reconstruction")
        settings = self.settings._with("geometry", method=method)
        differences = tuple(paper.differences(boxes, settings))
        return replace(self, settings=settings, differences=differences)

    def protocol_record(self) -> dict[str, Any] | None:
        record = {"name": self.protocol, "differences": [*map(asdict, self.differences)]}
        return record if self.protocol else None

    def places_by_depth(self, subject: ClipSpec) -> bool:
        """Only a protocol leaves a clip its homography beside the depth method."""
        return self.settings.geometry.method == "depth" and subject.camera is None
