"""The frame that a scenario starts from, and who is in it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, UsageError, naming_file
from ..io.discovery import ANIMATION_SUFFIXES, IMAGE_SUFFIXES
from ..io.video import Video
from ..kernels.arrays import NDArray
from ..settings import TrafficSettings
from .detecting import Finder, picture_at
from .drafting import PAST, Course, courses_of
from .readers.tracks import read_tracks, rows_of
from .readers.voc import read_voc
from .site import Site

_SLACK = 1e-3


class Observed(NamedTuple):
    image: NDArray
    frames: tuple[int, int]
    seconds_left: float
    actors: list[dict[str, Any]]
    courses: dict[str, Course]


def _actor(course: Course, site: Site, settings: TrafficSettings) -> dict[str, Any]:
    state, way = course.state(settings), course.way(site, settings)
    velocity = course.velocity[course.now] * (state != "stationary")
    return {
        "id": course.id,
        "class": course.kind,
        "box": site.shares(course.box_now.clip(0, np.tile(site.extent, 2))),
        "state": state,
        "velocity": site.shares(velocity.clip(-1, 1) + 0.0) if len(course.time) > 1 else None,
        "route": way and way.route,
        "track": [] if state == "stationary" else course.steps(site),
    }


def _from_boxes(image: NDArray, boxes: Path | None, finder: Finder) -> list[dict[str, Any]]:
    found = read_voc(boxes, finder.plan.settings.traffic) if boxes else finder.in_picture(image)
    if found.size != image.shape[1::-1]:
        raise InputError(f"{boxes}: is for a picture of another size; check its <size>")
    pairs = enumerate(zip(found.kinds, found.boxes.round(4).tolist(), strict=True), 1)
    return [{"id": str(number), "class": kind, "box": box} for number, (kind, box) in pairs]


def observe(
    clip: Path, at: float, horizon: float, tracks: Path | None, site: Site, finder: Finder
) -> Observed:
    settings, is_voc = finder.plan.settings, tracks is not None and tracks.suffix.lower() == ".xml"
    with naming_file(clip):
        if clip.suffix.lower() in IMAGE_SUFFIXES - ANIMATION_SUFFIXES:
            if tracks and not is_voc:
                raise UsageError(
                    "a picture's --tracks are its boxes in Pascal VOC; give an .xml file"
                )
            image = picture_at(clip)
            return Observed(image, (1, 1), 0, _from_boxes(image, tracks, finder), {})
        video = Video(clip, fps=finder.plan.options.fps, rate=settings.video.analysis_rate)
        every = video.at(np.arange(1, video.count + 1)).frames
        if not 0 <= at <= video.duration + _SLACK:
            raise UsageError(f"--at: expected 0 to {video.duration:.3g}, the seconds of {clip}")
        now = int(np.abs(every.time - at).argmin())
        at, image = float(every.time[now]), next(iter(video.at(every.number[[now]]))).image
    frames = int(every.time.searchsorted(at - PAST - _SLACK)) + 1, now + 1
    if is_voc:
        return Observed(image, frames, video.duration - at, _from_boxes(image, tracks, finder), {})
    with naming_file(tracks or clip):
        if tracks:
            options = replace(finder.plan.options, fps=video.fps, size=image.shape[1::-1])
            rows = read_tracks(tracks, options, video.count)
        else:
            time = video.frames.time - at
            wanted = video.numbers[(time >= -PAST) & (time <= horizon + _SLACK)]
            rows = rows_of(finder.tracks_of(finder.watch(video.at(np.union1d(wanted, now + 1)))))
        since = at - every.time[rows.frames.number[0] - 1] + rows.frames.time[0]
        courses = {own.id: own for own in courses_of(rows, since, horizon, site, settings.traffic)}
    is_shown = {
        id: (own.box_now[2:] > 0).all() and (own.box_now[:2] < site.extent).all()
        for id, own in courses.items()
    }
    actors = [_actor(own, site, settings.traffic) for id, own in courses.items() if is_shown[id]]
    return Observed(image, frames, video.duration - at, actors, courses)
