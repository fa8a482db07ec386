"""Checks that several predicates share: an actor vanishes, freezes or reverses."""

from typing import NamedTuple

import numpy as np

from ...kernels.arrays import NDArray
from ..records.scenario import MOVING_MODES, PEDESTRIAN
from ..scenario.actors import SceneActor, TrafficScene
from ..site.geometry import Trajectory, box_centre, box_size, first_interval, vector_norm
from ..site.topology import distance_to
from .findings import Evidence, Span
from .motion import SceneMotion

# In sizes: an actor that has moved less is stationary.
_MAX_STATIONARY_SHIFT = 0.5
# The fraction of an actor's box that a cropped output must show.
_MIN_VISIBLE_FRACTION = 0.75

# In sizes and seconds. For a car, the deceleration is about 7 m/s².
_DECELERATION, _ASSUMED_SPEED = 2.5, 1.0
_REVERSAL_ANGLE = 135
# A route or an observed trajectory explains a reversal at this fraction of its angle and length.
_REVERSAL_TOLERANCE = 0.85
# A dead stop: over 0.25 sizes in the 0.4 s before it, and under 15% of that in the 0.7 s after.
_BEFORE, _AFTER, _MIN_SHIFT, _RESIDUAL = 0.4, 0.7, 0.25, 0.15


class Absence(NamedTuple):
    span: Span
    explanation: str | None  # why the output may not be at fault

    def message(self, actor: str) -> str:
        what = f"vanishes at {self.span[0]:.1f} s" if self.span[0] else "is not found at the start"
        return f"{actor} {what}" + (f", but {self.explanation}" if self.explanation else "")


def _never_matched(motion: SceneMotion, actor: SceneActor, evidence: Evidence) -> Absence:
    scene, explanation = motion.scene, None
    inside = np.clip(actor.box, np.tile(motion.view[:2], 2), np.tile(motion.view[2:], 2))
    may_leave = scene.is_moving(actor) is not False and actor.id != scene.target
    is_leaving = may_leave and motion.edge_distance(actor.box) < actor.size / 2
    if actor.size < scene.settings.min_size:
        explanation = "it is too small to track"
    elif box_size(inside) ** 2 < _MIN_VISIBLE_FRACTION * actor.size**2 or is_leaving:
        explanation = "it is at the image's edge"
    elif motion.occluded_by(actor.box, None, slice(0, 5)).any():
        explanation = "another actor is in front of it"
    elif distance_to(scene.site.occluders, actor.foot)[0] == 0:
        explanation = "it is behind an occluder"
    elif (
        evidence.pixels
        and actor.id != scene.target
        and evidence.pixels.was_in_observed_frame(actor.box, 0)
    ):
        explanation = "the image there is as observed"
    return Absence((0, float(motion.time[-1])), explanation)


def _absence_while_stationary(motion: SceneMotion, index: int) -> Span | None:
    """When a stationary actor is missing though nothing occludes it."""
    last, box = motion.last[index], motion.box[index].copy()
    box[last:] = box[last]
    missing = ~motion.is_visible[index]
    missing[: motion.first[index]] = False
    missing &= ~motion.occluded_by(box, index).any(axis=0)
    return first_interval(missing, motion.time, motion.scene.settings.persistent)


def find_absence(motion: SceneMotion, actor: SceneActor, evidence: Evidence) -> Absence | None:
    """When an actor is missing. None if it stays to the end, or leaves legitimately."""
    if (index := motion.index_of.get(actor.id)) is None:
        return _never_matched(motion, actor, evidence)
    settings, time, last = motion.scene.settings, motion.time, int(motion.last[index])
    missing_frames = len(time) - motion.first[index] - np.count_nonzero(motion.is_visible[index])
    if missing_frames * motion.step < settings.persistent - 1e-6:
        return None
    if np.nanmax(motion.displacement(index, motion.box[index, last])) < _MAX_STATIONARY_SHIFT and (
        motion.scene.is_moving(actor) is not True
    ):
        span = _absence_while_stationary(motion, index)
        is_framed_out = motion.has_drifted and motion.is_entry_or_exit(index, last, is_exit=True)
        if span is None or is_framed_out or motion.size[index, last] < settings.min_size:
            return None
    elif time[-1] - time[last] < settings.persistent or motion.is_entry_or_exit(
        index, last, is_exit=True
    ):
        return None
    else:
        span = float(time[last]), float(time[-1])
        if motion.occluded_by(motion.box[index, last], index, slice(last, last + 3)).any():
            return Absence(span, "another actor is in front of it")
    if evidence.pixels and not motion.is_detected[index].any():
        return Absence(span, "the detector never saw it")
    return Absence(span, None)


def initial_velocity(scene: TrafficScene, actor: SceneActor) -> NDArray | None:
    """None for a standing actor, whose velocity is noise."""
    return actor.velocity if scene.is_moving(actor) else None


def frozen_interval(motion: SceneMotion, actor: SceneActor, index: int) -> Span | None:
    """When an actor that moves at 0 s never covers its braking distance, v² / 2a."""
    scene, program, trajectory = motion.scene, actor.program, motion.trajectory(index)
    settings = scene.settings
    must_move = program and not program.window[0] and program.mode in MOVING_MODES
    if not (scene.is_moving(actor) or must_move) or actor.size < settings.min_size:
        return None
    min_travel = min(
        (actor.speed or _ASSUMED_SPEED) ** 2 / (2 * _DECELERATION), settings.standing_radius
    )
    if actor.observed:
        min_travel = min(min_travel, actor.observed.travel / 2)
    is_frozen = np.ptp(trajectory.time) >= settings.persistent and trajectory.travel < min_travel
    return (float(trajectory.time[0]), float(trajectory.time[-1])) if is_frozen else None


def frozen_scene_interval(motion: SceneMotion) -> Span | None:
    """When two or more actors stop dead in one frame, and nothing else moves. It uses unsmoothed
    boxes, since smoothing would make that look like braking."""
    lag, lead = (max(round(seconds / motion.step), 1) for seconds in (_BEFORE, _AFTER))
    frames, centre = np.arange(lag, len(motion.time) - lead), box_centre(motion.box)
    is_checked = motion.is_visible & (motion.size >= motion.scene.settings.min_size)

    def shift(by: int) -> NDArray:
        step = vector_norm(centre[:, frames + by] - centre[:, frames]) / motion.size[:, frames]
        return np.where(is_checked[:, frames] & is_checked[:, frames + by], step, np.nan)

    before, after = shift(-lag), np.maximum(shift(lead // 2), shift(lead))
    stop_dead = ((before > _MIN_SHIFT) & (after < _RESIDUAL * before)).sum(axis=0)
    frozen = frames[(stop_dead > 1) & ~(after > _MIN_SHIFT / 2).any(axis=0)]
    return (motion.time[frozen[0]], motion.time[frozen[0] + lead]) if len(frozen) else None


def _may_turn_back(scene: TrafficScene, actor: SceneActor, length: float) -> bool:
    """Whether the actor's route, or its observed trajectory, reverses in the image."""
    trajectories = [(actor.observed, initial_velocity(scene, actor))] if actor.observed else []
    for movement in scene.movements_of(actor) if actor.kind != PEDESTRIAN or actor.route else ():
        arc_lengths = np.linspace(0, movement.length)
        trajectories.append(
            (
                Trajectory(
                    arc_lengths,
                    movement.point_at(arc_lengths),
                    np.full(len(arc_lengths), actor.size),
                ),
                None,
            )
        )
    return any(
        trajectory.reversal(
            _REVERSAL_TOLERANCE * length, _REVERSAL_TOLERANCE * _REVERSAL_ANGLE, velocity
        )
        is not None
        for trajectory, velocity in trajectories
    )


def reversal_interval(motion: SceneMotion, actor: SceneActor, index: int) -> Span | None:
    """When an actor turns back, unless its route or its observed trajectory does."""
    scene, trajectory = motion.scene, motion.trajectory(index)
    length = scene.settings.standing_radius
    if actor.size < scene.settings.min_size or trajectory.travel < length:
        return None
    start = trajectory.reversal(length, _REVERSAL_ANGLE, initial_velocity(scene, actor))
    if start is None or _may_turn_back(scene, actor, length):
        return None
    return start, float(trajectory.time[-1])
