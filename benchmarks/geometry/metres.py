"""Prints how far `velocity` is from the truth with no camera data, beside the targets."""

import numpy as np
from by_depth import rendered_depth_windows
from by_people import generated_clips, pets_in_hand, rendered_streets, true_boxes
from footage import KITTI, PETS, WILDTRACK
from tables import keep, print_table

STANDING_SPEED, COVERAGE, MEASURABLE_CLIPS, SAME_AS_STILL = 0.15, (0.8, 0.97), 4, 0.1
WARP_SEEDS = 0, 100, 200, 300


def verdict(met):
    return "met" if met else "MISSED"


def cases(data, pictures):
    """Each has a name, the target for its median error, and its windows."""
    yield "PETS, boxes alone", 0.08, true_boxes(data, PETS, with_fov=False)
    yield "PETS, boxes and video", 0.08, true_boxes(data, PETS, with_fov=False, pictures=pictures)
    yield "PETS, `--fov`", None, true_boxes(data, PETS, with_fov=True)
    for name, scenes in (("KITTI", [KITTI]), ("WildTrack", WILDTRACK)):
        for with_fov in (True, False):
            windows = [
                one for scene in scenes for one in true_boxes(data, scene, with_fov=with_fov)
            ]
            yield name + ", `--fov`" * with_fov, 0.15 if with_fov else None, windows
    yield "Rendered, travelling camera", 0.15, rendered_streets()
    yield "`depth`, rendered", 0.03, rendered_depth_windows()
    yield "`depth`, rendered, with biases", None, rendered_depth_windows(biased=True)


def row_of(name, target, windows):
    errors = [window.error for window in windows]
    measured = [error for error in errors if error < np.inf]
    reach = np.nanmedian([window.interval[1] for window in windows]) - 1
    inside = np.mean([window.is_inside for window in windows])
    keep(f"{name}: velocity error", 100 * np.median(errors), "%")
    keep(f"{name}: truth inside", 100 * inside, "%", "higher")
    goal = target and f"{target:.0%}, {verdict(np.median(errors) <= target)}"
    return [
        name,
        f"{len(measured)} of {len(errors)}",
        f"{np.median(errors):.1%}",
        f"{max(measured):.0%}",
        goal,
        f"+{reach:.0%}",
        f"{inside:.0%}",
    ]


def print_errors(data, pictures):
    measured = {(name, target): list(windows) for name, target, windows in cases(data, pictures)}
    header = ["Case", "Measured", "Median", "Worst", "Target", "Interval", "Truth inside"]
    print_table(header, (row_of(*case, windows) for case, windows in measured.items()))
    pools = {"all cases": "", "the `people` method": "`depth`"}
    for pool, but in pools.items():
        inside = [
            w.is_inside
            for (name, _), case in measured.items()
            for w in case
            if not but or but not in name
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


def print_moving_pets(data, reader, pictures):
    """The two runs of the detector find other rows. Dividing each velocity by that of its own rows
    through the true homography leaves the geometry's part."""
    scene = reader, pictures, np.loadtxt(data / "pets/H.txt")
    warps = np.array([list(pets_in_hand(*scene, seed)) for seed in WARP_SEEDS])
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


def print_generated(data, reader):
    rows = []
    for name, clip, speed in generated_clips(data, reader):
        if clip.error:
            rows.append([name, clip.error.code, None, None, None, None])
            continue
        found = clip.geometry
        share = found["rows_placed"] / (found["rows_placed"] + sum(found["rows_left_out"].values()))
        interval = "{:.2f} to {:.2f}".format(*found["scale_interval"])
        rows.append(
            [name, found["camera_motion"], found["camera_travel"], f"{share:.0%}", speed, interval]
        )
    print_table(
        ["Generated clip", "Camera", "Travel, m", "Boxes placed", "Velocity", "Interval"], rows
    )
    measurable = sum(row[-1] is not None for row in rows)
    keep("Generated clips: measurable", measurable, "clips", "higher")
    print(f"\nMeasurable: {measurable} of {len(rows)} ({verdict(measurable >= MEASURABLE_CLIPS)})")


def main(data, reader):
    pictures = list(reader.open_video(data / "pets/video.mp4"))
    print_errors(data, pictures)
    print_moving_pets(data, reader, pictures)
    print_generated(data, reader)
