"""`pedra traffic init`: drafts a scenario's actors and program from the tracks around one frame."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError, UsageError, naming_file
from ...io.discovery import ANIMATION_SUFFIXES, IMAGE_SUFFIXES
from ...io.video import Video
from ...kernels import smooth_tracks
from ...kernels.arrays import NDArray
from ...settings import TrafficSettings
from ..records.base import suggestion
from ..records.behavior import HISTORY, RATE
from ..records.files import (
    InvalidRecordError,
    parse_record,
    relative_path,
    to_json,
    write_new_files,
)
from ..records.scenario import Scenario
from ..site.geometry import (
    box_sides,
    box_size,
    first_interval,
    foot_fraction,
    foot_point,
    vector_norm,
)
from ..site.topology import Movement, Site, distance_to
from .actors import Conflict, TrafficScene
from .detection import RoadUserDetector
from .drawing import Annotator, encode_png
from .readers import TrackTable, read_image, read_tracks, read_voc, track_table
from .validation import name_problems, program_problems

# In seconds: how near the observed frame a track must have a row, and the length of its history.
_MAX_TIME_OFFSET, HISTORY_SECONDS = 0.35, HISTORY / RATE
_ON_ROUTE = 0.9
# A route is ambiguous if another centre line's error is within this factor of the best.
_AMBIGUITY_RATIO = 2

_TIME_TOLERANCE = 1e-3


@dataclass(frozen=True, kw_only=True)
class ObservedTrack:
    """One track, from its history to the horizon. Time 0 is the observed frame."""

    id: str
    kind: str
    time: NDArray
    box: NDArray
    foot: NDArray
    velocity: NDArray
    now: int  # the row nearest to time 0

    @property
    def size(self) -> NDArray:
        return box_size(self.box)

    @property
    def speed(self) -> NDArray:
        return np.asarray(vector_norm(self.velocity) / self.size)

    @property
    def box_now(self) -> NDArray:
        return np.asarray(
            self.box[self.now] - np.tile(self.velocity[self.now], 2) * self.time[self.now]
        )

    def state(self, settings: TrafficSettings) -> str:
        """The state is free unless the track is stationary, or moving, throughout."""
        if np.ptp(self.time) < settings.persistent:
            return "free"
        distance = vector_norm(self.foot - self.foot[self.now]) / self.size[self.now]
        if distance.max() < settings.standing_radius / 2:
            return "stationary"
        return "moving" if self.speed[self.now :].min() > 1.5 * settings.standing_speed else "free"

    def movement(self, site: Site, settings: TrafficSettings) -> Movement | None:
        """The movement that the track follows, unless that is ambiguous."""
        foot, size = self.foot[self.now :], self.size[self.now :]

        def fits(movement: Movement) -> bool:
            along = movement.arc_length(foot)
            is_on = distance_to(movement.corridor, foot) <= settings.corridor_margin * size
            within = along < movement.length
            is_forward = along[-1] - along[0] > size[0]
            return bool(is_forward and is_on[0] and is_on[within].mean() >= _ON_ROUTE)

        movements = [*filter(fits, site.movements.values())]
        movements = [
            movement for movement in movements if distance_to(movement.exit, foot).min() == 0
        ] or movements
        errors = [distance_to(movement.line, foot).max() for movement in movements]
        best = [
            movement
            for movement, error in zip(movements, errors, strict=True)
            if error <= _AMBIGUITY_RATIO * min(errors)
        ]
        return best[0] if len(best) == 1 else None

    def record(
        self, movement: Movement, horizon: float, settings: TrafficSettings
    ) -> dict[str, Any]:
        """The track's behaviour, as an `ActorProgram`'s fields."""
        time, speed = self.time[self.now :], self.speed[self.now :]
        is_standing, mode, start = speed < settings.standing_speed, "keep_moving", 0.0
        if is_standing[0]:
            mode, start = "start_moving", max(float(time[is_standing.argmin()]) - 0.5, 0)
        elif first_interval(is_standing, time, settings.persistent / 2):
            mode = "slowing_or_stop"
        has_arrived = distance_to(movement.exit, self.foot[self.now :]).min() == 0
        return {
            "actor": self.id,
            "maneuver": movement.maneuver,
            "route": movement.route,
            "mode": mode,
            "window": (round(start, 1), horizon),
            "reach_exit": bool(has_arrived),
            "uncertainty": "Drafted from the clip's own tracks.",
        }

    def steps(self, site: Site) -> list[dict[str, Any]]:
        """Every third box from time 0 on, as an actor's `track`."""
        boxes = self.box.clip(0, np.tile(site.extent, 2))
        rows = np.flatnonzero((self.time >= 0) & (box_sides(boxes) > 1e-3).all(axis=1))[::3]
        return [
            {"time": self.time[row].round(3), "box": site.to_normalized(boxes[row])} for row in rows
        ]

    def entry(self, movement: Movement, zone: str) -> float | None:
        """When the track enters a conflict zone, if it does."""
        beyond = movement.arc_length(self.foot) >= movement.zones[zone][0]
        return float(self.time[beyond.argmax()]) if beyond.any() else None


def observed_tracks(
    rows: TrackTable, at: float, horizon: float, site: Site, settings: TrafficSettings
) -> Iterator[ObservedTrack]:
    """The smoothed tracks that are present `at` so many seconds into the clip."""
    rows = rows.without_ignored(settings)
    time, kinds = rows.frames.time[rows.frame] - at, rows.kinds(settings, needed=True)
    box = site.from_normalized(rows.box / np.tile(rows.size, 2))
    is_used = (time >= -HISTORY_SECONDS) & (time <= horizon) & (box[:, 2:] > box[:, :2]).all(axis=1)
    for track in np.unique(rows.track[is_used & (np.abs(time) <= _MAX_TIME_OFFSET)]).tolist():
        track_rows = np.flatnonzero(is_used & (rows.track == track))
        track_rows = track_rows[np.unique(time[track_rows], return_index=True)[1]]
        # The verifier, too, takes a shorter track for a false positive.
        if np.ptp(time[track_rows]) >= min(settings.persistent, rows.frames.duration / 2):
            feet = foot_point(box[track_rows], foot_fraction(kinds[track]))
            path = smooth_tracks(time[track_rows], feet, [0, len(track_rows)], tau=settings.tau)
            yield ObservedTrack(
                id=rows.ids[track],
                kind=str(kinds[track]),
                time=time[track_rows],
                box=box[track_rows],
                foot=path.position,
                velocity=path.velocity,
                now=int(np.abs(time[track_rows]).argmin()),
            )


class Observation(NamedTuple):
    """The observed frame and its actors."""

    image: NDArray
    frames: tuple[int, int]
    seconds_left: float
    actors: list[dict[str, Any]]
    tracks_by_id: dict[str, ObservedTrack]


def _actor(track: ObservedTrack, site: Site, settings: TrafficSettings) -> dict[str, Any]:
    state, movement = track.state(settings), track.movement(site, settings)
    velocity = track.velocity[track.now] * (state != "stationary")
    return {
        "id": track.id,
        "class": track.kind,
        "box": site.to_normalized(track.box_now.clip(0, np.tile(site.extent, 2))),
        "state": state,
        "velocity": site.to_normalized(velocity.clip(-1, 1) + 0.0) if len(track.time) > 1 else None,
        "route": movement and movement.route,
        "track": [] if state == "stationary" else track.steps(site),
    }


def _from_boxes(
    image: NDArray, boxes: Path | None, detector: RoadUserDetector
) -> list[dict[str, Any]]:
    detections = (
        read_voc(boxes, detector.config.settings.traffic) if boxes else detector.detect_image(image)
    )
    if detections.size != image.shape[1::-1]:
        raise InputError(f"{boxes}: is for an image of another size; check its <size>")
    pairs = enumerate(zip(detections.kinds, detections.boxes.round(4).tolist(), strict=True), 1)
    return [{"id": str(number), "class": kind, "box": box} for number, (kind, box) in pairs]


def observe(
    clip: Path,
    at: float,
    horizon: float,
    tracks: Path | None,
    site: Site,
    detector: RoadUserDetector,
) -> Observation:
    """Reads the frame at `at` seconds, and finds its actors in `tracks` or with the detector."""
    settings, is_voc = (
        detector.config.settings,
        tracks is not None and tracks.suffix.lower() == ".xml",
    )
    with naming_file(clip):
        if clip.suffix.lower() in IMAGE_SUFFIXES - ANIMATION_SUFFIXES:
            if tracks and not is_voc:
                raise UsageError(
                    "an image's --tracks are its boxes in Pascal VOC; give an .xml file"
                )
            image = read_image(clip)
            return Observation(image, (1, 1), 0, _from_boxes(image, tracks, detector), {})
        video = Video(clip, fps=detector.config.options.fps, rate=settings.video.analysis_rate)
        all_frames = video.at(np.arange(1, video.count + 1)).frames
        if not 0 <= at <= video.duration + _TIME_TOLERANCE:
            raise UsageError(f"--at: expected 0 to {video.duration:.3g}, the seconds of {clip}")
        now = int(np.abs(all_frames.time - at).argmin())
        at = float(all_frames.time[now])
        image = next(iter(video.at(all_frames.number[[now]]))).image
    frames = int(all_frames.time.searchsorted(at - HISTORY_SECONDS - _TIME_TOLERANCE)) + 1, now + 1
    if is_voc:
        return Observation(
            image, frames, video.duration - at, _from_boxes(image, tracks, detector), {}
        )
    with naming_file(tracks or clip):
        if tracks:
            options = replace(detector.config.options, fps=video.fps, size=image.shape[1::-1])
            rows = read_tracks(tracks, options, video.count)
        else:
            time = video.frames.time - at
            wanted = video.numbers[(time >= -HISTORY_SECONDS) & (time <= horizon + _TIME_TOLERANCE)]
            rows = track_table(detector.track_video(video.at(np.union1d(wanted, now + 1))))
        since = at - all_frames.time[rows.frames.number[0] - 1] + rows.frames.time[0]
        tracks_by_id = {
            track.id: track
            for track in observed_tracks(rows, since, horizon, site, settings.traffic)
        }
    is_visible = {
        id: (track.box_now[2:] > 0).all() and (track.box_now[:2] < site.extent).all()
        for id, track in tracks_by_id.items()
    }
    actors = [
        _actor(track, site, settings.traffic)
        for id, track in tracks_by_id.items()
        if is_visible[id]
    ]
    return Observation(image, frames, video.duration - at, actors, tracks_by_id)


def _program(
    scene: TrafficScene, conflicts: list[Conflict], tracks_by_id: dict[str, ObservedTrack]
) -> list[dict[str, Any]]:
    """A record for each actor with a clear route. Actors in conflict come first, and keep their
    observed passage order."""
    horizon, settings = scene.scenario.horizon, scene.settings
    in_conflict = (id for conflict in conflicts for id in (conflict.first, conflict.second))
    actors = (scene.actors[id] for id in dict.fromkeys([*in_conflict, *scene.actors]))
    routes = {
        r.id: scene.movement_of(r.route) for r in actors if r.route and r.size >= settings.min_size
    }
    records: dict[str, dict[str, Any]] = {
        id: tracks_by_id[id].record(movement, horizon, settings) | {"order": []}
        for id, movement in routes.items()
    }
    for conflict in conflicts:
        movements = {id: routes[id] for id in (conflict.first, conflict.second) if id in routes}
        entries = {
            id: tracks_by_id[id].entry(movement, conflict.zone)
            for id, movement in movements.items()
        }
        times = sorted(
            (np.inf if entry is None else max(entry, 0), id) for id, entry in entries.items()
        )
        if len(times) == 2 and times[0][0] + 2 * settings.order_margin < times[1][0]:
            order = {"zone": conflict.zone, "passes": "after", "actor": times[0][1]}
            records[times[1][1]]["order"].append(order)
    return [*records.values()]


def _removal(
    scene: TrafficScene, actor_id: str, tracks_by_id: dict[str, ObservedTrack]
) -> dict[str, Any]:
    """The scenario without one actor. Actors that yielded only to it now keep moving."""
    if actor_id not in scene.actors:
        raise UsageError(
            f"--remove: there is no actor {actor_id[:40]!r}; {suggestion(actor_id, scene.actors)}"
        )
    document = scene.scenario.model_dump()
    track = tracks_by_id[actor_id].steps(scene.site) if actor_id in tracks_by_id else []
    program = [record for record in document["program"] if record["actor"] != actor_id]
    for record in program:
        kept = [order for order in record["order"] if order["actor"] != actor_id]
        if record["order"] and not kept and record["mode"] == "slowing_or_stop":
            record["mode"] = "keep_moving"
        record["order"] = kept
    intervention = {"type": "removal", "actor": actor_id, "track": track}
    names = {"id": f"{document['id']}-remove-{actor_id}", "factual": document["id"]}
    return document | names | {"intervention": intervention, "program": program}


def draft_scenario(
    clip: Path,
    site: Site,
    out: Path,
    detector: RoadUserDetector,
    *,
    at: float,
    horizon: float,
    tracks: Path | None,
    remove: str | None,
    illumination: str | None,
) -> dict[str, Any]:
    def scene_of(document: dict[str, Any]) -> TrafficScene:
        try:
            scenario = parse_record(Scenario, document, clip)
        except InvalidRecordError as error:
            raise UsageError(str(error)) from None
        if problems := list(name_problems(scenario, site)):
            raise InvalidRecordError(clip, problems)
        return TrafficScene(scenario, site, detector.config.settings.traffic, out)

    if not clip.exists():
        raise UsageError(f"{clip}: does not exist; check the path")
    document: dict[str, Any] = {"id": out.resolve().name, "site": site.topology.site, "actors": []}
    document |= {"illumination": illumination, "horizon": horizon}
    document |= {"topology": {"path": "topology.json", "revision": site.topology.revision}}
    scene_of(
        document | {"image": {"path": "?", "size": site.topology.size}}
    )  # before the long work
    observation = observe(clip, at, horizon, tracks, site, detector)
    files: dict[str, str | bytes] = {"frame.png": (frame := encode_png(observation.image))}
    checksum, size = hashlib.sha256(frame).hexdigest(), observation.image.shape[1::-1]
    document["image"] = {"path": "frame.png", "sha256": checksum, "size": size}
    document |= {
        "source": {"clip": relative_path(clip, out), "frames": observation.frames},
        "actors": observation.actors,
    }
    conflicts = (scene := scene_of(document)).conflicts()
    program = _program(scene, conflicts, observation.tracks_by_id)
    # Drop the records that validation would refuse; the user writes those.
    while problem := next(
        program_problems(scene := scene_of(document | {"program": program})), None
    ):
        dropped = program.pop(int(problem.field.partition("[")[2].partition("]")[0]))["actor"]
        for record in program:
            record["order"] = [order for order in record["order"] if order["actor"] != dropped]
    annotator = Annotator(observation.image, site.extent)
    annotator.topology(site)
    annotator.actors(scene.actors.values())
    files |= {"actors.png": encode_png(annotator.pixels), "topology.json": to_json(site.topology)}
    files["scenario.json"] = to_json(scene.scenario)
    if remove is not None:
        files["removal.json"] = to_json(
            scene_of(_removal(scene, remove, observation.tracks_by_id)).scenario
        )
    write_new_files(out, files)
    return {
        "schema": 1,
        "files": [str(out / name) for name in files],
        "scenario": scene.scenario.model_dump(mode="json"),
        "conflicts": [
            {"actors": [conflict.first, conflict.second], "zone": conflict.zone}
            for conflict in conflicts
        ],
        "seconds_left": round(observation.seconds_left, 3),
    }
