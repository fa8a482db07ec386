"""Plants a generator's failures in real footage, and sees whether they are found."""

from dataclasses import dataclass, replace

import numpy as np
from truth import COUNTS, overlaps

from pedra_fast import Detections, score
from pedra_fast.data.boxes import intersection_area

# The events that each failure must give, as kind and cause.
KINDS = {
    "erased": [("end", "vanished")],
    "appears": [("start", "vanished")],
    "merges": [("end", "merged")],
    "teleported": [("end", "vanished"), ("start", "vanished")],
}
# In seconds and body heights.
APPROACH, JUMP, NEAR_IN_TIME, NEAR_IN_PLACE = 1.5, 2, 0.75, 1
# In grey levels, from the empty scene.
STANDS_OUT = 30


@dataclass(frozen=True)
class Failure:
    kind: str
    time: float
    was: np.ndarray  # [F, 4], the victim's true box
    now: np.ndarray  # [F, 4], where they are instead; NaN for nowhere
    places: list  # the box at which each event is due

    def is_found(self, tracks):
        events = score(tracks, homography=np.diag([0.02, 0.02, 1])).clips[0].events

        def matches(event, wanted, box):
            away = np.hypot(event["x"] - box[0] - box[2] / 2, event["y"] - box[1] - box[3])
            near = abs(event["time"] - self.time) <= NEAR_IN_TIME and away <= NEAR_IN_PLACE * box[3]
            return near and event["counted"] and (event["kind"], event["cause"]) == wanted

        due = zip(KINDS[self.kind], self.places, strict=True)
        return all(any(matches(event, *one) for event in events) for one in due)


def _paths(truth):
    """[people, F, 4], with NaN where someone has no box."""
    people, index = np.unique(truth.rows[:, 1], return_inverse=True)
    paths = np.full((len(people), len(truth.frames), 4), np.nan)
    paths[index, truth.frames.number.searchsorted(truth.rows[:, 0])] = truth.rows[:, 2:6]
    return paths


def failures(window, most_overlap=0):
    """Every one that can be planted in mid-window: the victim is detected there, and is well inside
    the picture and clear of others, so that the right kind is beyond doubt."""
    truth, found = window.truth, window.detections
    paths, time, now = (
        _paths(truth),
        truth.frames.time - truth.frames.time[0],
        len(truth.frames) // 2,
    )
    later = (np.arange(len(time)) >= now)[:, None]
    detected = found.box[(found.frame == truth.frames.number[now]) & (found.score > 0.9)]

    def is_central(box):
        return np.abs((box[:2] + box[2:] * (0.5, 1)) / truth.size - 0.5).max() < 0.35

    def is_clear(box, victim):
        others = np.delete(paths[:, now], victim, axis=0)
        return is_central(box) and not (overlaps(box[None], others) > most_overlap).any()

    steady = [
        person
        for person, path in enumerate(paths)
        if np.isfinite(path[np.abs(time - time[now]) <= APPROACH]).all()
        and (overlaps(path[now, None], detected) > 0.5).any()
    ]
    for victim in (person for person in steady if is_clear(paths[person, now], person)):
        path, box = paths[victim], paths[victim, now]
        yield Failure("erased", time[now], path, np.where(later, np.nan, path), [box])
        yield Failure("appears", time[now], path, np.where(later, path, np.nan), [box])
        for shift in np.array([[-JUMP, 0, 0, 0], [JUMP, 0, 0, 0]]) * box[3]:
            if is_clear(box + shift, victim):
                yield Failure(
                    "teleported", time[now], path, path + later * shift, [box, box + shift]
                )
                break
        distances = {
            p: np.abs(paths[p, now] - box).sum()
            for p in steady
            if p != victim and is_central(paths[p, now])
        }
        if distances and distances[other := min(distances, key=distances.get)] < JUMP * box[3]:
            share = np.clip(1 + (time - time[now]) / APPROACH, 0, 1)[:, None]
            closer = np.where(share > 0, path + share * (paths[other] - path), path)
            yield Failure(
                "merges", time[now], path, np.where(later, np.nan, closer), [paths[other, now]]
            )


def far_apart(failures):
    """Those that can share a clip, since their victims never touch."""
    chosen = []
    for failure in failures:
        paths = (path for other in chosen for path in (other.was, other.now))
        if not any(
            (np.diagonal(overlaps(path, mine)) > 0).any()
            for path in paths
            for mine in (failure.was, failure.now)
        ):
            chosen.append(failure)
    return chosen


def found_share(name, outcomes):
    """A table's row, from pairs of a failure's kind and whether it was found."""
    columns = [[found for kind, found in outcomes if kind == wanted] for wanted in KINDS]
    columns.append([found for _, found in outcomes])
    return [name, *(f"{sum(column)} of {len(column)}" for column in columns)]


def empty_scene(scene):
    """Each pixel's median over the frames in which no true box covers it, if there are any."""
    pictures = list(scene.video.at(scene.video.numbers[:: len(scene.video) // 40 + 1]))
    images = np.ma.array([picture.image for picture in pictures], mask=False)
    for image, picture in zip(images, pictures, strict=True):
        for left, top, width, height in scene.truth.people_in(picture.number).astype(int):
            image[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)] = (
                np.ma.masked
            )
    return np.ma.median(images, axis=0).filled(np.median(images.data, axis=0)).astype(np.uint8)


def in_detections(window, failure):
    """Moves or removes the detector's own boxes of the victim."""
    found, paths = window.detections, _paths(window.truth)
    box = found.box.copy()
    for frame, (was, now) in enumerate(zip(failure.was, failure.now, strict=True)):
        rows = np.arange(*found.offsets[frame : frame + 2])
        fits = np.nan_to_num(overlaps(box[rows], np.r_[was[None], paths[:, frame]]))
        own = rows[(fits[:, 0] > 0.1) & (fits[:, 0] >= fits.max(axis=1))]
        zoom = np.tile(now[2:] / was[2:], 2)
        box[own] = (box[own] - (*was[:2], 0, 0)) * zoom + (*now[:2], 0, 0)
    keep = np.isfinite(box).all(axis=1)
    columns = {"frame": found.frame[keep], "box": box[keep], "score": found.score[keep]}
    changed = Detections(**columns, frames=found.frames, size=found.size)
    return replace(window, detections=changed)


def can_be_painted(failure, truth, pictures, background):
    """Whether the victim is a pedestrian in plain view, and is absent from the empty scene. Someone
    who stands still for the whole video is a part of that scene, and cannot be painted out."""
    now = len(pictures) // 2
    box, rows = failure.was[now], truth.rows[truth.rows[:, 0] == pictures[now].number]
    is_victim = (rows[:, 2:6] == box).all(axis=1)
    nearer = rows[~is_victim & (rows[:, 3] + rows[:, 5] > box[1] + box[3]), 2:6]
    left, top, width, height = box.astype(int)
    body = np.s_[top : top + height, left + width // 4 : left + 3 * width // 4]
    change = np.abs(pictures[now].image[body].astype(int) - background[body]).max(axis=2)
    return (
        (rows[is_victim, 6] == COUNTS).all()
        and intersection_area(box, nearer).sum() < 0.1 * width * height
        and (change > STANDS_OUT).mean() > 0.4
    )


def in_pixels(images, background, failure):
    """Paints the victim over with the empty scene, and pastes them where they now are."""
    import cv2

    for image, was, now in zip(images, failure.was, failure.now, strict=True):
        image = image.copy()
        if np.isfinite(was).all() and not np.array_equal(was, now):
            margin = np.array([0.25, 0.1]) * was[2:]
            (left, top), (right, bottom) = (
                np.rint([was[:2] - margin, was[:2] + was[2:] + margin]).clip(0).astype(int)
            )
            figure, region = (
                np.zeros((*image.shape[:2], 4), np.uint8),
                np.s_[top:bottom, left:right],
            )
            standing_out = cv2.absdiff(image[region], background[region]).max(axis=2) > STANDS_OUT
            figure[region] = np.dstack([image[region], standing_out])
            image[region] = background[region]
            if np.isfinite(now).all():
                zoom = now[2:] / was[2:]
                move = np.column_stack([np.diag(zoom), now[:2] - zoom * was[:2]])
                figure = cv2.warpAffine(figure, move, image.shape[1::-1], flags=cv2.INTER_NEAREST)
                image = np.where(figure[..., 3:], figure[..., :3], image)
        yield image
