"""Places one clip's tracks, and finds their events, within its start frame if it has one."""

from dataclasses import replace

from ..data import Camera, Tracks
from ..errors import UnmeasurableError
from ..geometry import Placement, place_by_homography, place_by_people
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


def _by_its_method(
    tracks: Tracks, reading: Reading, camera: Camera | None, settings: Settings
) -> Placement:
    if reading.place_by_depth:
        return reading.place_by_depth(tracks)
    if camera:
        return place_by_homography(tracks, camera, settings.geometry, reading.cues.scene)
    return place_by_people(tracks, settings.geometry, reading.cues.scene)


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
    notices = registration.notices(has_homography=camera is not None)
    return replace(own, details=own.details | registration.details, notices=notices + own.notices)
