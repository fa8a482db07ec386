"""The options of one call, checked against each other before any clip is read."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from ..data import Camera, Notice, Trajectories
from ..data.rows import PERSON
from ..errors import InputError, UsageError, input_errors
from ..io.homography import AXES, read_matrix, to_xy_axes
from ..io.options import ReadOptions, checked_choice
from ..kernels.arrays import Array
from ..models.runtimes.hardware import DeviceSpec
from ..settings import GeometrySettings, Settings
from . import paper
from .clip import ClipSpec
from .sidecars import Sidecars, checked_path

Named: TypeAlias = str | PathLike[str] | None
DetectorOption: TypeAlias = Named | Callable[[Any], Any]


class UserDetector(NamedTuple):
    """A user's callable. Its answers may rest on any state, so neither its code nor its name
    identifies it: stored detections are reused only under a `revision` attribute that it has."""

    function: Callable[[Any], Any]
    name: str
    revision: str
    is_versioned: bool

    @classmethod
    def of(cls, function: Callable[[Any], Any]) -> Self:
        name = f"{getattr(function, '__qualname__', type(function).__qualname__)}()"
        owner = getattr(function, "__self__", None)  # of a bound method
        declared = getattr(function, "revision", getattr(owner, "revision", None))
        is_versioned = isinstance(declared, str | int)
        revision = f"{name} {declared}" if is_versioned else f"unversioned {secrets.token_hex(8)}"
        return cls(function, name, revision, is_versioned)


def _as_given(settings: Settings | Named) -> Settings:
    if isinstance(settings, str | PathLike):
        settings = Settings.from_toml(settings)
    if not isinstance(settings, Settings | None):
        raise UsageError(f"settings: expected Settings or a path, got {type(settings).__name__}")
    return settings or Settings()


def known_camera(
    homography: str | PathLike[str] | Camera | Array | None,
    axes: str,
    settings: GeometrySettings,
    protocol: str | None = None,
) -> Camera | None:
    """None where the camera is to be found from the clip."""
    axes = checked_choice("homography_axes", axes, AXES)
    if homography is None and (settings.method == "homography" or axes != "xy"):
        raise UsageError("this geometry needs a homography; pass --homography FILE")
    if homography is not None and protocol and settings.method == "depth":
        raise paper.contradiction(
            "uses a homography where there is one", "leave out --geometry depth"
        )
    if homography is None or settings.method in ("people", "depth"):
        return None

    where = ""
    try:
        if isinstance(homography, str | PathLike):
            where = f"{homography}: "
            with input_errors():
                homography = read_matrix(Path(homography))
        camera = homography if isinstance(homography, Camera) else Camera(homography=homography)
    except InputError as error:
        raise UsageError(f"{where}{error}", code="bad_homography") from None
    return camera if axes == "xy" else Camera(homography=to_xy_axes(camera.homography, axes))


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
    device: DeviceSpec
    pins_gpu: bool  # whether a GPU may remain the thread's current device
    user_detector: UserDetector | None
    sidecars: Sidecars
    names_depth_model: bool  # only then does that network run beside a saved reconstruction
    protocol: str | None = None
    differences: tuple[Notice, ...] = ()  # from that protocol, once the clips are known
    classes: tuple[str, ...] = (PERSON,)  # to detect; only people are scored
    only_detects: bool = False  # for the traffic verifier, which tracks other classes itself
    keeps_trajectories: bool = True  # in each `ClipScore`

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
        detector: DetectorOption = None,
        tracks: Named = None,
        reconstruction: Named = None,
        depth_model: Named = None,
        reconstruction_model: Named = None,
        device: Any = None,
        runtime: str | None = None,
        manifest: Named = None,
        protocol: str | None = None,
        pins_gpu: bool = False,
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
        function = None
        if callable(detector):
            detector = (function := UserDetector.of(detector)).name
        elif not isinstance(detector, str | PathLike | None):
            raise UsageError(
                "detector: expected a checkpoint, an .onnx file or a callable, "
                f"got {type(detector).__name__}"
            )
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
            sidecars=Sidecars(checked_path("tracks", tracks), saved),
            homography_axes=homography_axes,
            manifest=checked_path("manifest", manifest),
            device=DeviceSpec.of(device, runtime),
            pins_gpu=pins_gpu,
            user_detector=function,
            names_depth_model=depth_model is not None,
            protocol=protocol,
        )

    def for_clips(self, clips: Sequence[ClipSpec]) -> Self:
        """Under a protocol, the clips' homographies choose the method."""
        if self.protocol is None:
            return self
        boxes = [clip for clip in clips if not isinstance(clip.data, Trajectories)]
        method = "homography" if all(clip.camera for clip in boxes) else "depth"
        if method == "homography" and self.sidecars.reconstruction:
            raise paper.contradiction("uses the clips' homographies", "leave out --reconstruction")
        settings = self.settings._with("geometry", method=method)
        differences = tuple(paper.differences(boxes, settings))
        return replace(self, settings=settings, differences=differences)

    def protocol_record(self) -> dict[str, Any] | None:
        record = {"name": self.protocol, "differences": [*map(asdict, self.differences)]}
        return record if self.protocol else None

    def places_by_depth(self, clip: ClipSpec) -> bool:
        """Only a protocol leaves a clip its homography beside the depth method."""
        return self.settings.geometry.method == "depth" and clip.camera is None

    def geometry_method(self, clip: ClipSpec) -> str:
        return "depth" if self.places_by_depth(clip) else "homography" if clip.camera else "people"
