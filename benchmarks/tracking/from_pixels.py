"""Prints the accuracy of the whole video path, beside a baseline and the targets."""

import failures
import numpy as np
import videos
from sequences import MotSequence
from tables import keep, print_table
from truth import IGNORED, OCCLUDED, identity_scores

from pedra_fast import score
from pedra_fast.data.boxes import iou
from pedra_fast.io.video import Frame
from pedra_fast.metrics import lasting_tracks
from pedra_fast.settings import MetricSettings
from pedra_fast.tracking.occlusion import EXTRAPOLATED

IN_PIXELS = ["population", "disappearance", "appearance", "merge"]
COLUMNS = ["recall", "IDF1", "HOTA", *IN_PIXELS]
TRUTH, BASELINE, OURS = "Ground truth", "DETR and ByteTrack", "Ours"
# Inpainting someone needs a background image, and so a static camera.
STATIC_SCENES = ["PETS", "TUD-Stadtmitte", "MOT17-02", "MOT20-01"]
WINDOWS_PLANTED = 4
# In IoU with anyone else, for the target of a failure. In a crowd, hardly anyone is clear of all.
MAX_IOU = 0.1


def pixel_metrics(tracks):
    summary = score(tracks, homography=np.diag([0.02, 0.02, 1])).summary
    return {name: summary[name] for name in IN_PIXELS}


def evaluate(windows, predicted):
    predicted = [lasting_tracks(tracks, MetricSettings()) for tracks in predicted]
    pairs = [
        (window.truth.visible, window.truth.without_ignored(tracks, (IGNORED, OCCLUDED)))
        for window, tracks in zip(windows, predicted, strict=True)
    ]
    return identity_scores(pairs) | pixel_metrics(predicted)


def extrapolation_precision(windows, predicted):
    """Their fraction of all rows, and their precision at an IoU of 0.5 and of 0.25."""
    overlaps = [
        iou(tracks.box[row], window.truth.people_in(tracks.frame[row])).max(initial=0)
        for window, tracks in zip(windows, predicted, strict=True)
        for row in np.flatnonzero(tracks.flags & EXTRAPOLATED == EXTRAPOLATED)
    ]
    precision = (f"{np.mean(np.greater(overlaps, threshold)):.0%}" for threshold in (0.5, 0.25))
    return [
        f"{len(overlaps) / sum(map(len, predicted)):.1%}",
        *(precision if overlaps else (None, None)),
    ]


def print_targets(figures):
    crowd, true_crowd = figures["MOT20-01"][OURS], figures["MOT20-01"][TRUTH]

    def mean(name, above=None):
        return np.mean([s[OURS][name] - (s[above][name] if above else 0) for s in figures.values()])

    percentage = 100 * crowd["population"] / true_crowd["population"]
    rows = []
    for name, value, low, high in [
        ("MOT20-01: recall", crowd["recall"], 0.75, None),
        ("MOT20-01: IDF1", crowd["IDF1"], 0.7, None),
        ("MOT20-01: population, % of the truth", percentage, 70, 110),
        ("MOT20-01: disappearance, %", crowd["disappearance"], None, 10),
        ("MOT17-02: IDF1", figures["MOT17-02"][OURS]["IDF1"], 0.6, None),
        ("Mean IDF1", mean("IDF1"), 0.75, None),
        ("Mean disappearance above the truth, points", mean("disappearance", TRUTH), None, 3),
        ("Mean appearance above the truth, points", mean("appearance", TRUTH), None, 3),
    ]:
        keep(f"from pixels, {name}", value, "", "lower" if low is None else "higher")
        met = (low is None or value >= low) and (high is None or value <= high)
        target = f"≤ {high}" if low is None else f"{low} to {high}" if high else f"≥ {low}"
        rows.append([name, value, target, "met" if met else "MISSED"])
    print_table(["From the pixels", "Ours", "Target", ""], rows)


def planted_clips(window, detections, background):
    """One clip for each kind of failure, planted on everyone who keeps clear of other targets."""
    frames = list(window.video)
    possible = [
        failure
        for failure in failures.possible_failures(MotSequence(window.truth, detections), MAX_IOU)
        if failures.can_inpaint(failure, window.truth, frames, background)
    ]
    for kind in failures.KINDS:
        chosen = failures.non_overlapping(failure for failure in possible if failure.kind == kind)
        images = [frame.image for frame in frames]
        for failure in chosen:
            images = list(failures.plant_in_images(images, background, failure))
        if chosen:
            pairs = zip(frames, images, strict=True)
            yield chosen, [Frame(frame.number, frame.time, image) for frame, image in pairs]


def planted_outcomes(data, name, models, windows, detections):
    background = failures.median_background(videos.full_video(data, name))
    for window, boxes in [*zip(windows, detections, strict=True)][:WINDOWS_PLANTED]:
        for planted, frames in planted_clips(window, boxes, background):
            tracks = videos.track_frames(models, frames).tracks
            yield from ((failure.kind, failure.is_detected(tracks)) for failure in planted)


def main(data, models):
    figures, extrapolated, planted = {}, [], {}
    for name in videos.SCENES:
        windows = videos.windows(data, name)
        detections, _, ours = zip(
            *(videos.track_frames(models, w.video) for w in windows), strict=True
        )
        figures[name] = {
            TRUTH: pixel_metrics([window.truth.tracks for window in windows]),
            BASELINE: evaluate(
                windows, [videos.track_baseline(window.video) for window in windows]
            ),
            OURS: evaluate(windows, ours),
        }
        for tool in (BASELINE, OURS):
            keep(
                f"{name}, from pixels: IDF1, {tool}",
                figures[name][tool]["IDF1"],
                "",
                "higher",
                peer=tool == BASELINE,
            )
        extrapolated.append([name, *extrapolation_precision(windows, ours)])
        if name in STATIC_SCENES:
            planted[name] = list(planted_outcomes(data, name, models, windows, detections))

    rows = (
        [f"**{name}**: ground truth" if tool == TRUTH else tool, *map(values.get, COLUMNS)]
        for name, scene in figures.items()
        for tool, values in scene.items()
    )
    print_table(["In 5 s windows", *COLUMNS], rows)
    print_targets(figures)
    print_table(
        ["Extrapolated boxes", "Of all rows", "IoU over 0.5", "IoU over 0.25"], extrapolated
    )
    planted["All"] = [outcome for scene in planted.values() for outcome in scene]
    recall = 100 * np.mean([detected for _, detected in planted["All"]])
    keep("planted failures found, in the pixels", recall, "%", "higher")
    rows = (failures.recall_row(name, outcomes) for name, outcomes in planted.items())
    print_table(["Planted in", *failures.KINDS, "all"], rows)
