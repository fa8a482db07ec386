"""Prints the accuracy of the whole video path, beside the stock tools and the targets."""

import numpy as np
import planting
import videos
from sequences import Sequence
from tables import keep, print_table
from truth import HIDDEN, IGNORED, identity_scores

from pedra_fast import score
from pedra_fast.data.boxes import iou
from pedra_fast.io.video import Frame
from pedra_fast.metrics import lasting_tracks
from pedra_fast.settings import MetricSettings
from pedra_fast.tracking.occlusion import SUPPOSED

IN_PIXELS = ["population", "disappearance", "appearance", "merge"]
COLUMNS = ["recall", "IDF1", "HOTA", *IN_PIXELS]
TRUTH, STOCK, OURS = "Ground truth", "DETR and ByteTrack", "Ours"
# Painting someone out needs the empty scene, and so a still camera.
STILL_SCENES = ["PETS", "TUD-Stadtmitte", "MOT17-02", "MOT20-01"]
WINDOWS_PLANTED = 4
# In IoU with anyone else, for a victim. In a crowd, hardly anyone is clear of all true boxes.
MOST_OVERLAP = 0.1


def in_pixels(tracks):
    summary = score(tracks, homography=np.diag([0.02, 0.02, 1])).summary
    return {name: summary[name] for name in IN_PIXELS}


def judged(windows, found):
    found = [lasting_tracks(tracks, MetricSettings()) for tracks in found]
    pairs = [
        (window.truth.visible, window.truth.without_ignored(tracks, (IGNORED, HIDDEN)))
        for window, tracks in zip(windows, found, strict=True)
    ]
    return identity_scores(pairs) | in_pixels(found)


def supposed_rows(windows, found):
    """Their share of all rows, and the shares of them within an IoU of 0.5 and 0.25 of someone."""
    overlaps = [
        iou(tracks.box[row], window.truth.people_in(tracks.frame[row])).max(initial=0)
        for window, tracks in zip(windows, found, strict=True)
        for row in np.flatnonzero(tracks.flags & SUPPOSED == SUPPOSED)
    ]
    borne_out = (f"{np.mean(np.greater(overlaps, least)):.0%}" for least in (0.5, 0.25))
    return [
        f"{len(overlaps) / sum(map(len, found)):.1%}",
        *(borne_out if overlaps else (None, None)),
    ]


def print_targets(figures):
    crowd, true_crowd = figures["MOT20-01"][OURS], figures["MOT20-01"][TRUTH]

    def mean(name, above=None):
        return np.mean([s[OURS][name] - (s[above][name] if above else 0) for s in figures.values()])

    share = 100 * crowd["population"] / true_crowd["population"]
    rows = []
    for name, value, low, high in [
        ("MOT20-01: recall", crowd["recall"], 0.75, None),
        ("MOT20-01: IDF1", crowd["IDF1"], 0.7, None),
        ("MOT20-01: population, % of the truth", share, 70, 110),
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


def planted_clips(window, reading, background):
    """One clip for each kind of failure, with every victim who keeps clear of the others."""
    failures = list(planting.failures(Sequence(window.truth, reading.rows), MOST_OVERLAP))
    pictures = list(window.video)
    failures = [
        f for f in failures if planting.can_be_painted(f, window.truth, pictures, background)
    ]
    for kind in planting.KINDS:
        chosen = planting.far_apart(f for f in failures if f.kind == kind)
        images = [picture.image for picture in pictures]
        for failure in chosen:
            images = list(planting.in_pixels(images, background, failure))
        if chosen:
            yield (
                chosen,
                [Frame(p.number, p.time, im) for p, im in zip(pictures, images, strict=True)],
            )


def planted_outcomes(data, name, reader, windows, readings):
    background = planting.empty_scene(videos.whole(data, name))
    for window, reading in [*zip(windows, readings, strict=True)][:WINDOWS_PLANTED]:
        for failures, pictures in planted_clips(window, reading, background):
            tracks = videos.seen(reader, pictures)[1]
            yield from ((failure.kind, failure.is_found(tracks)) for failure in failures)


def main(data, reader):
    figures, supposed, planted = {}, [], {}
    for name in videos.SCENES:
        windows = videos.windows(data, name)
        readings, ours = zip(*(videos.seen(reader, w.video) for w in windows), strict=True)
        figures[name] = {
            TRUTH: in_pixels([window.truth.tracks for window in windows]),
            STOCK: judged(windows, [videos.by_stock_tools(window.video) for window in windows]),
            OURS: judged(windows, ours),
        }
        for tool in (STOCK, OURS):
            keep(
                f"{name}, from pixels: IDF1, {tool}",
                figures[name][tool]["IDF1"],
                "",
                "higher",
                peer=tool == STOCK,
            )
        supposed.append([name, *supposed_rows(windows, ours)])
        if name in STILL_SCENES:
            planted[name] = list(planted_outcomes(data, name, reader, windows, readings))

    rows = (
        [f"**{name}**: ground truth" if tool == TRUTH else tool, *map(found.get, COLUMNS)]
        for name, scene in figures.items()
        for tool, found in scene.items()
    )
    print_table(["In 5 s windows", *COLUMNS], rows)
    print_targets(figures)
    print_table(["Supposed rows", "Of all rows", "IoU over 0.5", "IoU over 0.25"], supposed)
    planted["All"] = [outcome for scene in planted.values() for outcome in scene]
    share = 100 * np.mean([found for _, found in planted["All"]])
    keep("planted failures found, in the pixels", share, "%", "higher")
    rows = (planting.found_share(name, found) for name, found in planted.items())
    print_table(["Planted in", *planting.KINDS, "all"], rows)
