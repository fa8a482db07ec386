"""The third stage: from tracks in pixels to trajectories in metres."""

from dataclasses import replace

from ..data import Camera, Tracks
from ..errors import UnmeasurableError
from ..geometry import GroundProjection, project_with_autocalibration, project_with_homography
from ..geometry.autocalibration.project import project_non_square_pixels
from ..geometry.registration import Registration
from ..geometry.static_camera import assume_static_camera, reject_lockstep
from ..settings import Settings
from ..timing import timed
from .context import ClipContext
from .depth import DepthInputs, project_by_depth


@timed("geometry")
def project(
    tracks: Tracks,
    context: ClipContext,
    settings: Settings,
    camera: Camera | None = None,
    depth: DepthInputs | None = None,
    registration: Registration | UnmeasurableError | None = None,
) -> GroundProjection | UnmeasurableError:
    """A refusal is returned, since it is a result that a run stores like any other."""
    if isinstance(registration, UnmeasurableError):
        return registration
    if registration:
        tracks = registration.flag_truncated_feet(tracks, settings.geometry)
        camera = camera and registration.transform_camera(camera)
    try:
        projection = _project_by_method(tracks, context, settings, camera, depth, registration)
    except UnmeasurableError as error:
        return UnmeasurableError(str(error), code=error.code)
    if registration is None:
        return projection
    details, notices = projection.details | registration.details, registration.notices()
    return replace(projection, details=details, notices=notices + projection.notices)


def _project_by_method(
    tracks: Tracks,
    context: ClipContext,
    settings: Settings,
    camera: Camera | None,
    depth: DepthInputs | None,
    registration: Registration | None,
) -> GroundProjection:
    scene = context.cues.scene
    if scene and settings.geometry.still_camera:
        assert tracks.size is not None
        scene = assume_static_camera(scene, tracks.size)

    if depth:
        projection = project_by_depth(tracks, depth, settings)
    elif camera:
        projection = project_with_homography(tracks, camera, settings.geometry, scene)
    elif scene and registration and registration.pixel_aspect != 1:
        projection = project_non_square_pixels(
            tracks, registration.pixel_aspect, settings.geometry, scene
        )
    else:
        projection = project_with_autocalibration(tracks, settings.geometry, scene)
    if scene and not (camera and len(camera.homography) > 1):
        reject_lockstep(None if depth else tracks, projection.trajectories, scene)
    return projection
