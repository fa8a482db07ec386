"""Prints how far `velocity` is from the truth with no camera data, beside the targets."""

import numpy as np
from by_depth import rendered_depth_windows
from by_people import (
    analysed_frames,
    generated_clips,
    ground_truth_boxes,
    handheld_pets,
    rendered_streets,
)
from footage import KITTI, PETS, WILDTRACK
from tables import keep, print_table

STANDING_SPEED, COVERAGE, MEASURABLE_CLIPS, SAME_AS_STILL = 0.15, (0.8, 0.97), 4, 0.1
WARP_SEEDS = 0, 100, 200, 300


def verdict(met):
    return "met" if met else "MISSED"


def cases(data, frames):
    """Each has a name, the target for its median error, and its windows."""
    yield "PETS, boxes alone", 0.08, ground_truth_boxes(data, PETS, with_fov=False)
    yield (
        "PETS, boxes and video",
        0.08,
        ground_truth_boxes(data, PETS, with_fov=False, frames=frames),
    )
    yield "PETS, `--fov`", None, ground_truth_boxes(data, PETS, with_fov=True)
    for name, scenes in (("KITTI", [KITTI]), ("WildTrack", WILDTRACK)):
        for with_fov in (True, False):
            windows = [
                window
                for scene in scenes
                for window in ground_truth_boxes(data, scene, with_fov=with_fov)
            ]
            yield name + ", `--fov`" * with_fov, 0.15 if with_fov else None, windows
    yield "Rendered, travelling camera", 0.15, rendered_streets()
    yield "`depth`, rendered", 0.03, rendered_depth_windows()
    yield "`depth`, rendered, with biases", None, rendered_depth_windows(biased=True)


def row_of(name, target, windows):
    errors = [window.error for window in windows]
    measured = [error for error in errors if error < np.inf]
    upper_end = np.nanmedian([window.interval[1] for window in windows]) - 1
    inside = np.mean([window.is_covered for window in windows])
    keep(f"{name}: velocity error", 100 * np.median(errors), "%")
    keep(f"{name}: truth inside", 100 * inside, "%", "higher")
    goal = target and f"{target:.0%}, {verdict(np.median(errors) <= target)}"
    return [
        name,
        f"{len(measured)} of {len(errors)}",
        f"{np.median(errors):.1%}",
        f"{max(measured):.0%}",
        goal,
        f"+{upper_end:.0%}",
        f"{inside:.0%}",
    ]


def print_errors(data, frames):
    measured = {(name, target): list(windows) for name, target, windows in cases(data, frames)}
    header = ["Case", "Measured", "Median", "Worst", "Target", "Interval", "Truth inside"]
    print_table(header, (row_of(*case, windows) for case, windows in measured.items()))
    pools = {"all cases": "", "the `people` method": "`depth`"}
    for pool, excluded in pools.items():
        inside = [
            w.is_covered
            for (name, _), case in measured.items()
            for w in case
            if not excluded or excluded not in name
        ]
        met = verdict(COVERAGE[0] <= np.mean(inside) <= COVERAGE[1])
        print(
            f"\nTruth inside the interval, {pool}: {np.mean(inside):.1%} of {len(inside)} ({met})"
        )
    standing = [w.standing for case in measured.values() for w in case if w.standing >= 0]
    keep("People who stand still: speed", np.mean(standing), "m/s")
    print(
        f"\nPeople who stand still, under a travelling camera: {np.mean(standing):.2f} m/s "
        f"({verdict(np.mean(standing) < STANDING_SPEED)}), "
        f"and {max(standing):.2f} in the worst street"
    )


def print_moving_pets(data, models, frames):
    """The two runs of the detector find different rows. Dividing each velocity by that of the same
    rows through the true homography isolates the geometry's error."""
    scene = models, frames, np.loadtxt(data / "pets/H.txt")
    warps = np.array([list(handheld_pets(*scene, seed)) for seed in WARP_SEEDS])
    moving, moving_known, still, still_known = warps.transpose(2, 0, 1)
    rows = []
    for name, a, b in (
        ("As scored", moving[0], still[0]),
        ("On the same rows", moving[0] / moving_known[0], still[0] / still_known[0]),
        ("As scored, four warps each", moving, still),
        ("On the same rows, four warps each", moving / moving_known, still / still_known),
    ):
        changes = np.abs(a / b - 1)
        keep(f"PETS, moving against still: {name.lower()}", 100 * np.median(changes), "%")
        goal = f"{SAME_AS_STILL:.0%}, {verdict(np.median(changes) <= SAME_AS_STILL)}"
        rows.append(
            [
                name,
                f"{np.median(changes):.1%}",
                f"{changes.max():.0%}",
                goal,
                f"{a.mean() / b.mean() - 1:+.1%}",
            ]
        )
    print_table(["PETS, moving against still", "Median", "Worst", "Target", "All windows"], rows)


def print_generated(data, models):
    rows = []
    for name, clip, speed in generated_clips(data, models):
        if clip.error:
            rows.append([name, clip.error.code, None, None, None, None])
            continue
        geometry = clip.geometry
        rows_placed = geometry["rows_placed"]
        fraction = rows_placed / (rows_placed + sum(geometry["rows_left_out"].values()))
        interval = "{:.2f} to {:.2f}".format(*geometry["scale_interval"])
        rows.append(
            [
                name,
                geometry["camera_motion"],
                geometry["camera_travel"],
                f"{fraction:.0%}",
                speed,
                interval,
            ]
        )
    print_table(
        ["Generated clip", "Camera", "Travel, m", "Boxes placed", "Velocity", "Interval"], rows
    )
    measurable = sum(row[-1] is not None for row in rows)
    keep("Generated clips: measurable", measurable, "clips", "higher")
    print(f"\nMeasurable: {measurable} of {len(rows)} ({verdict(measurable >= MEASURABLE_CLIPS)})")


def main(data, models):
    frames = analysed_frames(data / "pets/video.mp4")
    print_errors(data, frames)
    print_moving_pets(data, models, frames)
    print_generated(data, models)
