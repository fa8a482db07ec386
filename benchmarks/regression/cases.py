"""Accuracy cases: errors against ground truth, through the public API and the command only.

The cases are deterministic, and run no network. Seeded scenes always run, and public data with
PEDRA_DATA. Unlike in docs/accuracy.md, the velocity error is the mean over windows, against all
true rows.
"""

import json
import os
import runpy
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice, product, starmap
from pathlib import Path
from unittest.mock import patch

import numpy as np

from .inputs import crowd_in_view, depth_maps, street_files, write_detections, write_once


@dataclass(frozen=True)
class Quantity:
    name: str
    unit: str
    tolerance: float  # how much it may worsen, in `unit`
    better: str = "lower"


@dataclass(frozen=True)
class Case:
    measure: Callable  # (package, folder of inputs) -> one value per quantity
    quantities: tuple[Quantity, ...]
    needs_data: bool = False


VELOCITY = (Quantity("velocity error", "%", 0.5),)
SCALE = (Quantity("scale error", "%", 0.02),)
METRICS = (Quantity("largest error", "ppm", 1),)
TRACKING = (
    Quantity("HOTA", "", 0.005, "higher"),
    Quantity("IDF1", "", 0.005, "higher"),
    Quantity("disappearance error", "points", 2),
)


def _data_folder():
    return Path(os.environ["PEDRA_DATA"])


def _velocity_error(pedra, windows):
    """Mean relative error over (scores, true trajectories) pairs. Unmeasurable counts as 100%."""
    errors = [
        abs((scores.summary["velocity"] or 0) / pedra.score(true).summary["velocity"] - 1)
        for scores, true in windows
    ]
    return [100 * np.mean(errors)]


def _largest_error(pairs):
    """Relative, or absolute where the true value is under 1."""
    errors = [
        abs(summary[name] - value) / max(abs(value), 1)
        for summary, expected in pairs
        for name, value in expected.items()
    ]
    return [1e6 * np.max(errors)]


def seeded_metrics(pedra, _):
    from oracle import trajectory_metrics
    from scenes import crowd

    crowds = [crowd(seed, people=20, side=6, noise=0.03) for seed in range(3)]
    return _largest_error(
        (
            pedra.score(pedra.Trajectories(**rows, fps=10)).summary,
            trajectory_metrics(*rows.values(), 10),
        )
        for rows in crowds
    )


def public_metrics(pedra, _):
    expected = json.loads((_data_folder() / "expected_metrics.json").read_text())
    return _largest_error(
        (pedra.score(_data_folder() / name, fps=values.pop("fps")).summary, values)
        for name, values in expected.items()
    )


def seeded_scale(pedra, _):
    fit = pedra.kernels.fit_scale(*depth_maps(16, 50_000, 3.7))
    return [100 * np.abs(fit.scale / 3.7 - 1).mean()]


def still_camera(pedra, _):
    from footage import BOX_JITTER
    from rendering import Street

    def window(seed, view):
        street = Street(seed, "still", **view, size=(854, 480))
        boxes, true = street.rows(BOX_JITTER)
        tracks = pedra.Tracks(**boxes, fps=street.fps, size=street.size)
        return pedra.score(tracks), pedra.Trajectories(**true, fps=street.fps)

    views = product(range(6), [{}, {"height": 6, "pitch": 25}])
    return _velocity_error(pedra, starmap(window, views))


def travelling_camera(pedra, inputs):
    from footage import BOX_JITTER, travelling_streets

    def window(index, street):
        video, tracks = street_files(street, BOX_JITTER, inputs / f"travelling-{index}")
        true = pedra.Trajectories(**street.rows()[1], fps=street.fps)
        return pedra.score(video, tracks=tracks), true

    # Forward at eye level, and sideways from above. Rendering more would take long.
    streets = islice(travelling_streets(), 0, None, 11)
    return _velocity_error(pedra, starmap(window, enumerate(streets)))


def reconstructed_streets(pedra, inputs):
    from footage import BOX_JITTER
    from rendering import Street

    def window(path):
        street = Street(0, path, size=(320, 180), frames=20)

        def write(file):
            depth = np.array([street.frame(index)[1] for index in range(len(street))])
            depth *= np.random.default_rng(0).normal(1, 0.02, depth.shape)
            cameras = {"intrinsics": street.intrinsics, "extrinsics": street.extrinsics}
            np.savez(file, depth=depth, **cameras, metres_per_unit=1)

        boxes, true = street.rows(BOX_JITTER)
        tracks = pedra.Tracks(**boxes, fps=street.fps, size=street.size)
        scores = pedra.score(tracks, reconstruction=write_once(inputs / f"{path}.npz", write))
        return scores, pedra.Trajectories(**true, fps=street.fps)

    return _velocity_error(pedra, map(window, ["still", "forward", "orbit"]))


def public_boxes(name, pedra, _):
    from footage import KITTI, PETS, WILDTRACK, ground_truth_windows

    def window(tracks, xy):
        true = pedra.Trajectories(frame=tracks.frame, id=tracks.id, xy=xy, frames=tracks.frames)
        return pedra.score(tracks), true

    scenes = {"PETS": [PETS], "KITTI": [KITTI], "WildTrack": WILDTRACK[:1]}
    windows = (
        pair for scene in scenes[name] for pair in ground_truth_windows(_data_folder(), scene)
    )
    return _velocity_error(pedra, starmap(window, windows))


def _run_pedra(*arguments):
    """Runs the command in this process, where the origin of every module is checked."""
    with patch.object(sys, "argv", ["pedra", *map(str, arguments)]):
        try:
            runpy.run_module("pedra_fast", run_name="__main__")
        except SystemExit as exit:
            if exit.code:
                raise RuntimeError(f"pedra {arguments[0]} exited with {exit.code}") from None


def _tracking_scores(pedra, true_boxes, detections, fps, size):
    from truth import Truth, identity_scores

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "tracks.txt"
        _run_pedra("track", detections, "--fps", fps, "--size", "{}x{}".format(*size), "--out", out)
        rows = np.loadtxt(out, delimiter=",")
    truth = Truth.read(true_boxes, fps, size)
    columns = {"frame": rows[:, 0], "id": rows[:, 1], "box": rows[:, 2:6]}
    predicted = truth.without_ignored(pedra.Tracks(**columns, frames=truth.frames, size=size))
    identity = identity_scores([(truth.tracks, predicted)])
    # Events need no metres, and any homography skips the calibration.
    true, measured = (
        pedra.score(tracks, homography=np.diag([0.02, 0.02, 1])).summary["disappearance"]
        for tracks in (truth.tracks, predicted)
    )
    return [identity["HOTA"], identity["IDF1"], abs(measured - true)]


def seeded_tracking(pedra, inputs):
    from scenes import write_mot

    view, boxes, _ = crowd_in_view(1, people=60, frames=80, fps=10)
    true = write_once(inputs / "crowd.txt", lambda path: write_mot(path, boxes))
    write_noisy = partial(write_detections, boxes=boxes, jitter=0.03, miss_rate=0.2)
    return _tracking_scores(
        pedra, true, write_once(inputs / "crowd-det.txt", write_noisy), 10, view.size
    )


def public_tracking(name, pedra, _):
    from truth import FILES

    true, detections, fps, size = FILES[name]
    return _tracking_scores(pedra, _data_folder() / true, _data_folder() / detections, fps, size)


CASES = {
    "metrics, seeded": Case(seeded_metrics, METRICS),
    "metrics, public files": Case(public_metrics, METRICS, needs_data=True),
    "fit_scale, seeded": Case(seeded_scale, SCALE),
    "people, seeded, still": Case(still_camera, VELOCITY),
    "people, seeded, travelling": Case(travelling_camera, VELOCITY),
    **{
        f"people, {name}": Case(partial(public_boxes, name), VELOCITY, needs_data=True)
        for name in ("PETS", "KITTI", "WildTrack")
    },
    "depth, seeded": Case(reconstructed_streets, VELOCITY),
    "tracking, seeded": Case(seeded_tracking, TRACKING),
    **{
        f"tracking, {name}": Case(partial(public_tracking, name), TRACKING, needs_data=True)
        for name in ("PETS, DETR", "MOT17-02", "TUD-Stadtmitte")
    },
}
