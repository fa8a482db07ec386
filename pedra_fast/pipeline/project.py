"""Places one clip's tracks, and finds their events, within its start frame if it has one."""

from dataclasses import replace

from ..data import Camera, Scene, Tracks
from ..errors import UnmeasurableError
from ..geometry import Placement, place_by_homography, place_by_people
from ..geometry.lockstep import refuse_lockstep
from ..geometry.people.placing import held_still
from ..geometry.people.stretching import place_stretched
from ..geometry.registration import Registration
from ..metrics.events import Events, find_events
from ..settings import MetricSettings, Settings
from .reading import Reading


def events_of(tracks: Tracks, reading: Reading, settings: MetricSettings) -> Events:
    """Someone who walks into the padding has left the picture. Foot points stay the clip's."""
    registration, scene = reading.registration, reading.cues.scene
    if isinstance(registration, Registration):
        tracks = registration.unpadded(tracks)
    assert tracks.size is not None
    events = find_events(tracks, tracks.size, settings, scene.cuts if scene else None)
    if not isinstance(registration, Registration):
        return events
    both = events.starts, events.ends
    return Events(*(replace(ends, foot=ends.foot + registration.corner) for ends in both))


def _scene(tracks: Tracks, reading: Reading, settings: Settings) -> Scene | None:
    if not (scene := reading.cues.scene) or not settings.geometry.still_camera:
        return scene
    assert tracks.size is not None
    return held_still(scene, tracks.size)


def _by_its_method(
    tracks: Tracks, reading: Reading, camera: Camera | None, settings: Settings
) -> Placement:
    scene, registration = _scene(tracks, reading, settings), reading.registration
    if reading.place_by_depth:
        placement = reading.place_by_depth(tracks)
    elif camera:
        placement = place_by_homography(tracks, camera, settings.geometry, scene)
    elif scene and isinstance(registration, Registration) and registration.widening != 1:
        placement = place_stretched(tracks, registration.widening, settings.geometry, scene)
    else:
        placement = place_by_people(tracks, settings.geometry, scene)
    if scene and not (camera and len(camera.homography) > 1):
        refuse_lockstep(None if reading.place_by_depth else tracks, placement.trajectories, scene)
    return placement


def placed(
    tracks: Tracks, reading: Reading, camera: Camera | None, settings: Settings
) -> Placement | UnmeasurableError:
    if isinstance(registration := reading.registration, UnmeasurableError):
        return registration
    try:
        if registration is None:
            return _by_its_method(tracks, reading, camera, settings)
        tracks = registration.with_cut_feet(tracks, settings.geometry)
        own = _by_its_method(tracks, reading, camera and registration.adjusted(camera), settings)
    except UnmeasurableError as error:
        return UnmeasurableError(str(error), code=error.code)
    notices = registration.notices()
    return replace(own, details=own.details | registration.details, notices=notices + own.notices)
