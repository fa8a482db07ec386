"""The options of one call, checked against each other before any clip is read."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

from ..data import Camera
from ..errors import UsageError
from ..io.options import ReadOptions
from ..kernels.arrays import Array
from ..models.hardware import Choice
from ..settings import Settings
from .camera import known_camera
from .companions import Companions, checked_path

Named: TypeAlias = str | PathLike[str] | None


def resolve_settings(
    settings: Settings | Named,
    *,
    detector: Named = None,
    geometry: str | None = None,
    fov: float | None = None,
) -> Settings:
    """The options win over the settings."""
    if isinstance(settings, str | PathLike):
        settings = Settings.from_toml(settings)
    if not isinstance(settings, Settings | None):
        raise UsageError(f"settings: expected Settings or a path, got {type(settings).__name__}")
    chosen = (settings or Settings())._with("detector", model=detector and str(detector))
    return chosen._with("geometry", method=geometry and str(geometry).lower(), fov=fov)


def _with_depth(settings: Settings, model: Named, reconstructor: Named, saved: bool) -> Settings:
    by_depth = settings.geometry.method == "depth"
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
    return settings._with(
        "depth",
        model=model and str(model),
        reconstruction_model=reconstructor and str(reconstructor),
    )


@dataclass(frozen=True, kw_only=True)
class Plan:
    settings: Settings
    options: ReadOptions
    camera: Camera | None
    homography_axes: str
    manifest: Path | None
    choice: Choice
    stay: bool  # whether a GPU may remain the thread's device
    companions: Companions
    names_depth_model: bool  # only then does that network run beside a saved reconstruction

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
        stay: bool = False,
    ) -> Self:
        """The options are those of `score`."""
        saved = checked_path("reconstruction", reconstruction)
        if saved and homography is not None:
            raise UsageError("--reconstruction replaces --homography; leave out one of them")
        if saved and geometry is None:
            geometry = "depth"
        chosen = resolve_settings(settings, detector=detector, geometry=geometry, fov=fov)
        chosen = _with_depth(chosen, depth_model, reconstruction_model, saved is not None)
        # A manifest may give each clip the homography that the call lacks.
        left_open = manifest is not None and homography is None
        return cls(
            settings=chosen,
            options=options,
            camera=None
            if left_open
            else known_camera(homography, homography_axes, chosen.geometry),
            companions=Companions(checked_path("tracks", tracks), saved),
            homography_axes=homography_axes,
            manifest=checked_path("manifest", manifest),
            choice=Choice.of(device, runtime),
            stay=stay,
            names_depth_model=depth_model is not None,
        )
