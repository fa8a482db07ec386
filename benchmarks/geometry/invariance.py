"""How much a clip's velocity changes under transforms that change nothing true.

This needs no ground truth, so it runs on generated clips. Each change is our own noise.
"""

import io
from dataclasses import dataclass

import av
import cv2
import numpy as np
from tables import keep, print_table
from windows import velocity

from pedra_fast import ClipScore, Scorer
from pedra_fast.data.boxes import iou
from pedra_fast.data.columns import equal_pairs
from pedra_fast.io.encoding import write_timed_video
from pedra_fast.io.video import Video
from pedra_fast.io.video.tensors import TensorClip
from pedra_fast.pipeline.clip import ClipSpec
from pedra_fast.pipeline.context import StageCache
from pedra_fast.pipeline.score import score_batch

CROP, SCALE, CRF, SKIPPED_FRAMES = 0.8, 0.75, 28, 2
# The analysed frames of a later start may lie between the original's.
MAX_SECONDS_APART, MIN_IOU = 0.06, 0.5


# Each transform takes [T, H, W, 3] and its rate. It gives the new images, a function that takes
# their boxes back to the original's pixels, and how many seconds later they start.


def unchanged(images, fps):
    return images, lambda box: box, 0


def mirrored(images, fps):
    def restore(box):
        return np.c_[images.shape[2] - box[:, 0] - box[:, 2], box[:, 1:]]

    return images[:, :, ::-1], restore, 0


def cropped(images, fps):
    top, left = (round(side * (1 - CROP) / 2) for side in images.shape[1:3])
    return images[:, top:-top, left:-left], lambda box: box + np.array([left, top, 0, 0]), 0


def rescaled(images, fps):
    size = np.rint(SCALE * np.array(images.shape[2:0:-1])).astype(int)
    smaller = np.stack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images])
    return smaller, lambda box: box * np.tile(images.shape[2:0:-1] / size, 2), 0


def encoded(images, fps):
    frames = ((number / fps, image) for number, image in enumerate(images))
    write_timed_video(file := io.BytesIO(), frames, fps=fps, crf=CRF, full_chroma=True)
    file.seek(0)
    with av.open(file) as container:
        decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    return np.stack(decoded), lambda box: box, 0


def later(images, fps):
    return images[SKIPPED_FRAMES:], lambda box: box, SKIPPED_FRAMES / fps


TRANSFORMS = {
    "Mirrored": mirrored,
    f"Central {CROP:.0%}": cropped,
    f"Scaled to {SCALE:.0%}": rescaled,
    f"H.264 at CRF {CRF}": encoded,
    f"{SKIPPED_FRAMES} frames later": later,
}


@dataclass(frozen=True)
class Version:
    score: ClipScore
    # Of each row of the score's trajectories, in the original's seconds and pixels.
    time: np.ndarray | None = None
    box: np.ndarray | None = None


def measure(scorer, images, fps, transform):
    images, restore, start = transform(images, fps)
    clip = ClipSpec.of(TensorClip(np.ascontiguousarray(images).transpose(0, 3, 1, 2), fps, (0, 1)))
    scores = score_batch([clip], scorer._models, [cache := StageCache()])
    [score] = scorer._rewarded(scores).clips
    if (paths := score.trajectories) is None:
        return Version(score)
    tracks = cache.results["tracks"]
    is_projected = np.isin(tracks.id + 1j * tracks.frame, paths.id + 1j * paths.frame)
    return Version(score, paths.time + start, restore(tracks.box[is_projected]))


def common_rows(a, b):
    """For each version, which rows show someone whom the other has then too."""
    times = np.unique(a.time)
    nearest = np.abs(b.time[:, None] - times).argmin(axis=1)
    i, j = equal_pairs(times.searchsorted(a.time), nearest)
    same = (np.abs(a.time[i] - b.time[j]) <= MAX_SECONDS_APART) & (
        iou(a.box[i], b.box[j]) >= MIN_IOU
    )
    return np.isin(np.arange(len(a.time)), i[same]), np.isin(np.arange(len(b.time)), j[same])


def change(a, b):
    """Relative to their mean, so that neither version is the reference."""
    return abs(a - b) / ((a + b) / 2)


def differences(a, b):
    """In velocity, in that of the same people, in camera height and focal length, and in realism.
    NaN unless both versions are measurable."""
    if a.time is None or b.time is None:
        return [np.nan] * 5
    pairs = zip((a, b), common_rows(a, b), strict=True)
    heights = [version.score.geometry["camera_height"] for version in (a, b)]
    return [
        change(a.score.metrics["velocity"], b.score.metrics["velocity"]),
        change(*(velocity(version.score.trajectories._where(rows)) for version, rows in pairs)),
        change(*heights),
        change(a.score.geometry["focal_length"], b.score.geometry["focal_length"]),
        abs(a.score.reward - b.score.reward),
    ]


def percent(fraction):
    return None if np.isnan(fraction) else f"{fraction:.0%}"


def main(data, *_):
    scorer, results, flips, mirror_rows = Scorer(), {n: [] for n in TRANSFORMS}, {}, []
    for path in sorted((data / "generated").iterdir()):
        video = Video(path, fps=None, rate=1e3)
        images, fps = np.stack([frame.image for frame in video]), (len(video) - 1) / video.duration
        original = measure(scorer, images, fps, unchanged)
        for name, transform in TRANSFORMS.items():
            version = measure(scorer, images, fps, transform)
            results[name].append(found := differences(original, version))
            flips[name] = flips.get(name, 0) + (version.score.status != original.score.status)
            if transform is mirrored:
                speeds = [v.score.metrics["velocity"] or "refused" for v in (original, version)]
                realism = None if np.isnan(found[4]) else found[4]
                mirror_rows.append([path.name, *speeds, *map(percent, found[:4]), realism])
    changes = ["Change", "Same people", "Camera height", "Focal length", "Realism"]
    print_table(["Generated clip", "Velocity", "Mirrored", *changes], mirror_rows)

    rows = []
    for name, found in results.items():
        median, worst = np.nanmedian(found, axis=0), np.nanmax(found, axis=0)
        cells = map(percent, (median[0], worst[0], median[1], worst[1]))
        rows.append([name, *cells, worst[4], str(flips[name])])
        keep(f"Generated clips, {name.lower()}: median change of velocity", 100 * median[0], "%")
    header = ["Median", "Worst", "Same people, median", "Worst", "Realism, worst", "Other status"]
    print_table(["Change of velocity", *header], rows)
