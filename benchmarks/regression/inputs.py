"""Seeded inputs. Files are written once in a comparison, and both sides read the same ones."""

import numpy as np


def once(path, write):
    if not path.exists():
        # A side that dies while writing must leave the other no half of a file.
        draft = path.with_name(f"draft-{path.name}")
        write(draft)
        draft.rename(path)
    return path


def filmed(street, jitter, folder):
    """The paths of the street's video and of its true tracks."""
    from scenes import write_mot, write_movie

    def write(draft):
        write_mot(draft / "street.txt", street.rows(jitter)[0])
        write_movie(draft / "street.mp4", street.images(), street.fps)

    once(folder, write)
    return folder / "street.mp4", folder / "street.txt"


def square(seed, people, frames, fps):
    """A raised camera, and the true boxes and positions of those in its picture."""
    from scenes import View, crowd, subset

    view, walkers = View(), crowd(seed, people, frames, fps)
    heights = np.repeat(np.random.default_rng(seed).normal(1.7, 0.07, people), frames)
    boxes = view.boxes(walkers, heights)
    corner, extent = boxes["box"][:, :2], boxes["box"][:, 2:]
    inside = ((corner >= 0) & (corner + extent <= view.size)).all(axis=1)
    return view, subset(boxes, inside), subset(walkers, inside)


def write_detections(path, boxes, *, jitter, missed):
    """As a detector would see those boxes: some are missed, and the rest are a little off."""
    from scenes import subset, write_mot

    rng = np.random.default_rng(0)
    seen = subset(boxes, rng.random(len(boxes["box"])) >= missed)
    near, far = rng.normal(0, jitter, (2, len(seen["box"]), 2)) * seen["box"][:, 3:]
    seen["box"] = seen["box"] + np.c_[near, far - near]
    return write_mot(path, seen, score=rng.uniform(0.7, 1, len(near)), ids=-1)


def depth_maps(frames, pixels, scale):
    """Relative and metric depth, of which 30% are outliers."""
    rng = np.random.default_rng(0)
    relative = rng.uniform(0.3, 10, (frames, pixels))
    metric = scale * relative * rng.normal(1, 0.02, relative.shape)
    spoilt = rng.random(relative.shape) < 0.3
    metric[spoilt] *= np.exp(rng.uniform(-1.5, 1.5, spoilt.sum()))
    return relative.astype(np.float32), metric.astype(np.float32)
