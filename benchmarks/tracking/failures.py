"""Plants a generator's failures in real footage, and checks that each gives the right events."""

from dataclasses import dataclass, replace

import numpy as np
from truth import VISIBLE, iou_matrix

from pedra_fast import Detections, score
from pedra_fast.data.boxes import intersection_area

# The events that each failure must give, as kind and cause.
KINDS = {
    "erased": [("end", "vanished")],
    "appears": [("start", "vanished")],
    "merges": [("end", "merged")],
    "teleported": [("end", "vanished"), ("start", "vanished")],
}
APPROACH, TIME_TOLERANCE = 1.5, 0.75  # seconds
JUMP, DISTANCE_TOLERANCE = 2, 1  # body heights
FOREGROUND_THRESHOLD = 30  # grey levels, from the background


@dataclass(frozen=True)
class Failure:
    kind: str
    time: float
    true_box: np.ndarray  # [F, 4], the target's ground truth box
    planted_box: np.ndarray  # [F, 4], its box after planting; NaN where it is absent
    event_boxes: list  # the box at which each event is expected

    def is_detected(self, tracks):
        events = score(tracks, homography=np.diag([0.02, 0.02, 1])).clips[0].events

        def matches(event, wanted, box):
            distance = np.hypot(event["x"] - box[0] - box[2] / 2, event["y"] - box[1] - box[3])
            near = (
                abs(event["time"] - self.time) <= TIME_TOLERANCE
                and distance <= DISTANCE_TOLERANCE * box[3]
            )
            return near and event["counted"] and (event["kind"], event["cause"]) == wanted

        expected = zip(KINDS[self.kind], self.event_boxes, strict=True)
        return all(any(matches(event, *pair) for event in events) for pair in expected)


def _paths(truth):
    """[people, F, 4], with NaN where someone has no box."""
    people, index = np.unique(truth.rows[:, 1], return_inverse=True)
    paths = np.full((len(people), len(truth.frames), 4), np.nan)
    paths[index, truth.frames.number.searchsorted(truth.rows[:, 0])] = truth.rows[:, 2:6]
    return paths


def possible_failures(window, max_iou=0):
    """Every failure that can be planted in mid-window. The target is detected there, well inside
    the image and clear of others, so that the expected events are unambiguous."""
    truth, detections = window.truth, window.detections
    paths, time = _paths(truth), truth.frames.time - truth.frames.time[0]
    middle = len(time) // 2
    later = (np.arange(len(time)) >= middle)[:, None]
    detected = detections.box[
        (detections.frame == truth.frames.number[middle]) & (detections.score > 0.9)
    ]

    def is_central(box):
        return np.abs((box[:2] + box[2:] * (0.5, 1)) / truth.size - 0.5).max() < 0.35

    def is_clear(box, target):
        others = np.delete(paths[:, middle], target, axis=0)
        return is_central(box) and not (iou_matrix(box[None], others) > max_iou).any()

    steady = [
        person
        for person, path in enumerate(paths)
        if np.isfinite(path[np.abs(time - time[middle]) <= APPROACH]).all()
        and (iou_matrix(path[middle, None], detected) > 0.5).any()
    ]
    for target in (person for person in steady if is_clear(paths[person, middle], person)):
        path, box = paths[target], paths[target, middle]
        yield Failure("erased", time[middle], path, np.where(later, np.nan, path), [box])
        yield Failure("appears", time[middle], path, np.where(later, path, np.nan), [box])
        for shift in np.array([[-JUMP, 0, 0, 0], [JUMP, 0, 0, 0]]) * box[3]:
            if is_clear(box + shift, target):
                yield Failure(
                    "teleported", time[middle], path, path + later * shift, [box, box + shift]
                )
                break
        distances = {
            p: np.abs(paths[p, middle] - box).sum()
            for p in steady
            if p != target and is_central(paths[p, middle])
        }
        if distances and distances[other := min(distances, key=distances.get)] < JUMP * box[3]:
            progress = np.clip(1 + (time - time[middle]) / APPROACH, 0, 1)[:, None]
            closer = np.where(progress > 0, path + progress * (paths[other] - path), path)
            yield Failure(
                "merges",
                time[middle],
                path,
                np.where(later, np.nan, closer),
                [paths[other, middle]],
            )


def non_overlapping(failures):
    """A subset that can go into one clip, since the targets never overlap."""
    chosen = []
    for failure in failures:
        paths = (path for other in chosen for path in (other.true_box, other.planted_box))
        if not any(
            (np.diagonal(iou_matrix(path, new_path)) > 0).any()
            for path in paths
            for new_path in (failure.true_box, failure.planted_box)
        ):
            chosen.append(failure)
    return chosen


def recall_row(name, outcomes):
    """A table row, from pairs of a failure's kind and whether it was detected."""
    columns = [[detected for kind, detected in outcomes if kind == wanted] for wanted in KINDS]
    columns.append([detected for _, detected in outcomes])
    return [name, *(f"{sum(column)} of {len(column)}" for column in columns)]


def median_background(scene):
    """Each pixel's median over the frames in which no ground truth box covers it, if any."""
    frames = list(scene.video.at(scene.video.numbers[:: len(scene.video) // 40 + 1]))
    images = np.ma.array([frame.image for frame in frames], mask=False)
    for image, frame in zip(images, frames, strict=True):
        for left, top, width, height in scene.truth.people_in(frame.number).astype(int):
            image[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = (
                np.ma.masked
            )
    return np.ma.median(images, axis=0).filled(np.median(images.data, axis=0)).astype(np.uint8)


def plant_in_detections(window, failure):
    """Moves or removes the target's detections."""
    detections, paths = window.detections, _paths(window.truth)
    box = detections.box.copy()
    for frame, (source, target) in enumerate(
        zip(failure.true_box, failure.planted_box, strict=True)
    ):
        rows = np.arange(*detections.offsets[frame : frame + 2])
        overlap = np.nan_to_num(iou_matrix(box[rows], np.r_[source[None], paths[:, frame]]))
        matched = rows[(overlap[:, 0] > 0.1) & (overlap[:, 0] >= overlap.max(axis=1))]
        zoom = np.tile(target[2:] / source[2:], 2)
        box[matched] = (box[matched] - (*source[:2], 0, 0)) * zoom + (*target[:2], 0, 0)
    keep = np.isfinite(box).all(axis=1)
    columns = {"frame": detections.frame[keep], "box": box[keep], "score": detections.score[keep]}
    changed = Detections(**columns, frames=detections.frames, size=detections.size)
    return replace(window, detections=changed)


def can_inpaint(failure, truth, frames, background):
    """Whether the target is a pedestrian in plain view, and differs from the background. Someone
    who stands still for the whole video is part of the background, and cannot be inpainted."""
    middle = len(frames) // 2
    box, rows = failure.true_box[middle], truth.rows[truth.rows[:, 0] == frames[middle].number]
    is_target = (rows[:, 2:6] == box).all(axis=1)
    nearer = rows[~is_target & (rows[:, 3] + rows[:, 5] > box[1] + box[3]), 2:6]
    left, top, width, height = box.astype(int)
    body = np.s_[top : top + height, left + width // 4 : left + 3 * width // 4]
    change = np.abs(frames[middle].image[body].astype(int) - background[body]).max(axis=2)
    return (
        (rows[is_target, 6] == VISIBLE).all()
        and intersection_area(box, nearer).sum() < 0.1 * width * height
        and (change > FOREGROUND_THRESHOLD).mean() > 0.4
    )


def plant_in_images(images, background, failure):
    """Inpaints the target with the background, and pastes it at its planted box."""
    import cv2

    for image, source, target in zip(images, failure.true_box, failure.planted_box, strict=True):
        image = image.copy()
        if np.isfinite(source).all() and not np.array_equal(source, target):
            margin = np.array([0.25, 0.1]) * source[2:]
            (left, top), (right, bottom) = (
                np.rint([source[:2] - margin, source[:2] + source[2:] + margin]).clip(0).astype(int)
            )
            cutout, region = (
                np.zeros((*image.shape[:2], 4), np.uint8),
                np.s_[top:bottom, left:right],
            )
            foreground = (
                cv2.absdiff(image[region], background[region]).max(axis=2) > FOREGROUND_THRESHOLD
            )
            cutout[region] = np.dstack([image[region], foreground])
            image[region] = background[region]
            if np.isfinite(target).all():
                zoom = target[2:] / source[2:]
                affine = np.column_stack([np.diag(zoom), target[:2] - zoom * source[:2]])
                cutout = cv2.warpAffine(cutout, affine, image.shape[1::-1], flags=cv2.INTER_NEAREST)
                image = np.where(cutout[..., 3:], cutout[..., :3], image)
        yield image
