"""Seeded inputs. Files are written once per comparison, and both sides read the same ones."""

import numpy as np


def write_once(path, write):
    """Calls `write(path)` unless the path exists, and returns the path."""
    if not path.exists():
        # A side that dies while writing must not leave a partial file for the other.
        staged = path.with_name(f"staged-{path.name}")
        write(staged)
        staged.rename(path)
    return path


def street_files(street, jitter, folder):
    """The paths of a rendered street's video and of its ground-truth tracks."""
    from scenes import write_mot, write_movie

    def write(staged):
        write_mot(staged / "street.txt", street.rows(jitter)[0])
        write_movie(staged / "street.mp4", street.images(), street.fps)

    write_once(folder, write)
    return folder / "street.mp4", folder / "street.txt"


def crowd_in_view(seed, people, frames, fps):
    """A raised camera, and the ground-truth boxes and positions that lie inside its image."""
    from scenes import View, crowd, subset

    view, walkers = View(), crowd(seed, people, frames, fps)
    heights = np.repeat(np.random.default_rng(seed).normal(1.7, 0.07, people), frames)
    boxes = view.boxes(walkers, heights)
    top_left, size = boxes["box"][:, :2], boxes["box"][:, 2:]
    inside = ((top_left >= 0) & (top_left + size <= view.size)).all(axis=1)
    return view, subset(boxes, inside), subset(walkers, inside)


def write_detections(path, boxes, *, jitter, miss_rate):
    """Simulates a detector: drops boxes, and adds noise of `jitter` box heights to each side."""
    from scenes import subset, write_mot

    rng = np.random.default_rng(0)
    kept = subset(boxes, rng.random(len(boxes["box"])) >= miss_rate)
    count = len(kept["box"])
    top_left, bottom_right = rng.normal(0, jitter, (2, count, 2)) * kept["box"][:, 3:]
    kept["box"] = kept["box"] + np.c_[top_left, bottom_right - top_left]
    return write_mot(path, kept, score=rng.uniform(0.7, 1, count), ids=-1)


def depth_maps(frames, pixels, scale):
    """Relative and metric depth, of which 30% are outliers."""
    rng = np.random.default_rng(0)
    relative = rng.uniform(0.3, 10, (frames, pixels))
    metric = scale * relative * rng.normal(1, 0.02, relative.shape)
    outliers = rng.random(relative.shape) < 0.3
    metric[outliers] *= np.exp(rng.uniform(-1.5, 1.5, outliers.sum()))
    return relative.astype(np.float32), metric.astype(np.float32)
