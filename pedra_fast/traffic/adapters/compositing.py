"""The baseline editor and generator, which inpaint and composite cutouts of the actors."""

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from ...errors import needs_extra
from ...kernels.arrays import NDArray
from ..records.scenario import VEHICLES
from ..scenario.actors import SceneActor, TrafficScene
from ..site.geometry import box_iou, box_sides, expand_box
from .baseline import arrival_time, image_speed
from .interfaces import REJECTED, CallError

with needs_extra("onnx"):
    import cv2

# The padding on each side, as a fraction of a box; and the foreground threshold, in grey levels.
_MARGIN, _FOREGROUND_THRESHOLD = 0.12, 28

FPS = 10
# In seconds: the headway in a zone, and the length of a stop with no actor to wait for.
_PASSING_HEADWAY, _PAUSE = 1.5, 1.2


def _corners(box: NDArray, image: NDArray) -> list[int]:
    wide = expand_box(box, _MARGIN) * image.shape[1]
    near = np.floor(wide[:2]).clip(0, np.subtract(image.shape[1::-1], 1))
    return [*map(int, near), *map(int, np.ceil(wide[2:]).clip(near + 1, image.shape[1::-1]))]


def inpaint_boxes(image: NDArray, boxes: list[NDArray]) -> NDArray:
    mask = np.zeros(image.shape[:2], np.uint8)
    for left, top, right, bottom in (_corners(box, image) for box in boxes):
        mask[top:bottom, left:right] = 1
    return np.asarray(cv2.inpaint(image, mask, 5, cv2.INPAINT_TELEA))


class Cutout(NamedTuple):
    """An actor's pixels and alpha matte, by background subtraction."""

    colours: NDArray
    alpha: NDArray
    box: NDArray  # in the cutout's pixels

    @staticmethod
    def of(image: NDArray, background: NDArray, box: NDArray) -> "Cutout":
        left, top, right, bottom = _corners(box, image)
        part = np.s_[top:bottom, left:right]
        differs = cv2.absdiff(image[part], background[part]).max(axis=2) > _FOREGROUND_THRESHOLD
        whole = cv2.morphologyEx(differs.astype(np.float32), cv2.MORPH_CLOSE, np.ones((7, 7)))
        local_box = box * image.shape[1] - (left, top, left, top)
        return Cutout(image[part], cv2.GaussianBlur(whole, (3, 3), 0), local_box)

    def paste(self, image: NDArray, box: NDArray, *, mirrored: bool = False) -> None:
        """Composites the cutout so that the actor fills `box`."""
        ends = (box * image.shape[1])[[2, 1, 0, 3] if mirrored else slice(None)]
        scale = (ends[2:] - ends[:2]) / (self.box[2:] - self.box[:2])
        warp, size = np.c_[np.diag(scale), ends[:2] - scale * self.box[:2]], image.shape[1::-1]
        alpha = cv2.warpAffine(self.alpha, warp, size)
        colours = cv2.warpAffine(self.colours, warp, size, borderMode=cv2.BORDER_REPLICATE)
        image[:] = cv2.blendLinear(colours, image, alpha, 1 - alpha)


def _donor_cost(scene: TrafficScene, donor: SceneActor, new: SceneActor) -> float:
    """Low for an actor of the requested aspect ratio that is large and overlaps no other."""
    shapes = [np.divide(*box_sides(actor.box)) for actor in (donor, new)]
    crowding = sum(float(box_iou(donor.box, actor.box)) for actor in scene.actors.values()) - 1
    return float(
        abs(np.log(shapes[0] / shapes[1])) + max(np.log(new.size / donor.size), 0) + 5 * crowding
    )


def edit_image(scene: TrafficScene, image: NDArray) -> NDArray:
    """Inpaints a removed actor, or pastes a copy of another actor as the inserted one."""
    target = scene.actors[str(scene.target)]
    if not scene.insertion:
        return inpaint_boxes(image, [target.box])
    kinds = VEHICLES if target.kind in VEHICLES else (target.kind,)
    if not (
        donors := [
            actor for actor in scene.actors.values() if actor is not target and actor.kind in kinds
        ]
    ):
        raise CallError(REJECTED, f"the scene has no {target.kind} to copy")
    donor = min(donors, key=lambda actor: _donor_cost(scene, actor, target))
    across = 0 if donor.velocity is None else donor.velocity[0]
    faces_away = bool(across * np.cos(np.radians(scene.insertion.heading)) < 0)
    cutout, image = Cutout.of(image, inpaint_boxes(image, [donor.box]), donor.box), image.copy()
    cutout.paste(image, target.box, mirrored=faces_away)
    return image


def _travel(scene: TrafficScene, actor: SceneActor, time: NDArray, pace: float) -> NDArray:
    """The distance along its route at each time. An actor that gives way stops before the zone."""
    program = actor.program
    assert program and actor.route
    movement, speed = scene.movement_of(actor.route), image_speed(actor) * pace
    start = program.window[0] if program.mode == "start_moving" else 0
    orders = [
        order for order in scene.orders if order.second == actor.id and order.zone in movement.zones
    ]
    stop = min(
        (arrival_time(actor, movement, order.zone) - 0.5 for order in orders),
        default=program.window[0],
    )
    go = stop + _PAUSE * (program.mode == "slowing_or_stop")
    for order in orders:
        if (other := scene.actors[order.first]).route:
            go = max(
                go,
                arrival_time(other, scene.movement_of(other.route), order.zone) + _PASSING_HEADWAY,
            )
    moving = np.maximum(time - start, 0) - np.clip(
        time - max(stop, start), 0, max(go - max(stop, start), 0)
    )
    return np.asarray(speed * moving * (program.mode != "stationary"))


def _shifts(
    scene: TrafficScene, actor: SceneActor, time: NDArray, groups: Container[str], pace: float
) -> NDArray:
    if "program" not in groups or not actor.program or not actor.route:
        velocity = actor.velocity if scene.is_moving(actor) else None
        return np.outer(time, np.zeros(2) if velocity is None else velocity)
    movement = scene.movement_of(actor.route)
    arc_lengths = movement.arc_length(actor.foot) + _travel(scene, actor, time, pace)
    onward = np.diff(movement.points[-2:], axis=0) / np.hypot(
        *np.diff(movement.points[-2:], axis=0)[0]
    )
    points = (
        movement.point_at(arc_lengths)
        + np.maximum(arc_lengths - movement.length, 0)[:, None] * onward
    )
    return np.asarray(points - points[0])


def _scale_gradient(scene: TrafficScene, actor: SceneActor) -> float:
    """The relative change of size with image y, fitted to the actors of the same class."""
    alike = [other for other in scene.actors.values() if other.kind == actor.kind]
    down = [other.foot[1] for other in alike]
    if len(alike) < 3 or np.ptp(down) < 0.05:
        return 0
    return max(float(np.polyfit(down, [other.size for other in alike], 1)[0]), 0) / actor.size


def generate_frames(
    scene: TrafficScene, first: NDArray, groups: Container[str], seed: int
) -> Iterator[NDArray]:
    """Moves cutouts along the program's routes, and the others at constant velocity. It uses only
    the `groups` of conditions that the variant has."""
    time = np.arange(round(scene.scenario.horizon * FPS) + 1) / FPS
    rng = np.random.default_rng(seed)
    absent = scene.target if ("anchor" in groups) == bool(scene.removal) else None
    paths = {}
    for actor in (actor for actor in scene.actors.values() if actor.id != absent):
        if (shifts := _shifts(scene, actor, time, groups, rng.uniform(0.95, 1.1))).any():
            foot = np.tile(actor.foot, 2)
            scale = (1 + _scale_gradient(scene, actor) * shifts[:, 1:]).clip(0.3, 3)
            paths[actor.id] = foot + np.tile(shifts, 2) + scale * (actor.box - foot)
    background = inpaint_boxes(first, [boxes[0] for boxes in paths.values()])
    cutouts = {id: Cutout.of(first, background, boxes[0]) for id, boxes in paths.items()}
    for frame in range(len(time)):
        image = background.copy()
        for id in sorted(paths, key=lambda actor_id: paths[actor_id][frame, 3]):
            cutouts[id].paste(image, paths[id][frame])
        yield image
