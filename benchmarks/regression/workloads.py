"""Timed workloads. They use only the public API, so that older commits can run them too.

Each takes the package and the folder of inputs, and returns `work()` and `check(answer)`.
The work is short, so that both samples of a pair see the machine in the same state.
"""

import subprocess
import sys
import tempfile
from itertools import count, islice
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from . import ROOT
from .inputs import crowd_in_view, depth_maps, street_files, write_detections, write_once

FPS = 16


def backproject(pedra, _):
    depth = np.random.default_rng(0).uniform(1, 30, (27, 294, 518)).astype(np.float32)
    k = np.tile(np.float32([[400, 0, 259], [0, 400, 147], [0, 0, 1]]), (len(depth), 1, 1))
    pose = np.tile(np.float32([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3]]), (len(depth), 1, 1))
    # Without `out`, page clearing would dominate the time.
    out = np.zeros((*depth.shape, 3), np.float32)

    def check(points):
        image = (points[-1, ::7, ::7] @ pose[0, :, :3].T + pose[0, :, 3]) @ k[0].T
        v, u = np.indices(depth.shape[1:])[:, ::7, ::7]
        assert_allclose(image[..., 2], depth[-1, ::7, ::7], atol=1e-4)
        assert_allclose(image[..., :2] / image[..., 2:], np.dstack([u, v]), atol=0.01)

    return lambda: pedra.kernels.backproject(depth, k, pose, out=out), check


def fit_scale(pedra, _):
    depths = [np.tile(maps, (8, 1)) for maps in depth_maps(2, 294 * 518, 3.7)]
    return (
        lambda: pedra.kernels.fit_scale(*depths),
        lambda fit: assert_allclose(fit.scale, 3.7, rtol=5e-3),
    )


def _point_sets():
    """Points, their frames' offsets, and the distances within the last frame."""
    rng = np.random.default_rng(0)
    offsets = np.r_[0, rng.integers(5, 111, 3000).cumsum()]
    xy = rng.uniform(0, 30, (offsets[-1], 2))
    last = xy[offsets[-2] :]
    return xy, offsets, np.linalg.norm(last[:, None] - last, axis=2)


def nearest_neighbors(pedra, _):
    xy, offsets, distances = _point_sets()
    return (
        lambda: pedra.kernels.nearest_neighbors(xy, offsets, k=4),
        lambda result: assert_allclose(result.distance[offsets[-2] :], np.sort(distances)[:, 1:5]),
    )


def close_pairs(pedra, _):
    xy, offsets, distances = _point_sets()
    expected = offsets[-2] + np.argwhere(np.triu(distances < 1.5, 1))
    return (
        lambda: pedra.kernels.close_pairs(xy, offsets, 1.5),
        lambda pairs: assert_array_equal(pairs[pairs[:, 0] >= offsets[-2]], expected),
    )


def emd(pedra, _):
    rng = np.random.default_rng(0)
    a, b = rng.normal(1.3, 0.3, (300, 2000)), rng.gamma(4, 0.3, (300, 1500))
    # Repeated to equal length, the sorted samples pair up one to one.
    expected = np.abs(np.sort(a[::30]).repeat(3, 1) - np.sort(b[::30]).repeat(4, 1)).mean(axis=1)
    return lambda: pedra.kernels.emd(a, b), lambda result: assert_allclose(result[::30], expected)


def smooth_tracks(pedra, _):
    rng, tracks, length = np.random.default_rng(0), 2000, 81
    t = np.tile(np.arange(length) / FPS, tracks)
    velocity = rng.normal(size=(tracks, 2)).repeat(length, axis=0)
    xy = velocity * t[:, None] + rng.normal(0, 0.02, velocity.shape)
    offsets = length * np.arange(tracks + 1)
    return (
        lambda: pedra.kernels.smooth_tracks(t, xy, offsets),
        lambda result: assert_allclose(result.velocity, velocity, atol=0.2),
    )


def dtw(pedra, _):
    # Constant paths: each step costs the distance between the two.
    positions = np.random.default_rng(0).uniform(0, 30, (400, 2))
    xy, offsets = positions.repeat(13, axis=0), 13 * np.arange(len(positions) + 1)
    return (
        lambda: pedra.kernels.dtw(xy, xy, a_offsets=offsets, b_offsets=offsets),
        lambda cost: assert_allclose(
            cost, 13 * np.linalg.norm(positions[:, None] - positions, axis=2)
        ),
    )


def _velocity_check(clips, walkers, fps, tolerance):
    """A check that every clip was measured, at about the speed of those `walkers`."""
    steps = [np.diff(rows["xy"], axis=0)[np.diff(rows["id"]) == 0] for rows in walkers]
    speed = fps * np.hypot(*np.concatenate(steps).T).mean()

    def check(scores):
        assert_equal(scores.counts["ok"], clips, "clips that were measured")
        assert_allclose(scores.summary["velocity"], speed, rtol=tolerance, err_msg="velocity")

    return check


def _crowds(clips):
    from scenes import crowd

    return [crowd(seed, people=57, frames=81, fps=FPS) for seed in range(clips)]


def _csv_files(inputs):
    from scenes import write_rows

    def write(folder):
        for index, rows in enumerate(crowds):
            columns = rows["frame"], rows["id"], *rows["xy"].round(4).T
            write_rows(folder / f"{index}.csv", *columns, header="frame,id,x,y\n")

    crowds = _crowds(4)
    return write_once(inputs / "csv", write), _velocity_check(len(crowds), crowds, FPS, 0.01)


def score_in_memory(pedra, _):
    crowds = _crowds(50)
    clips = [pedra.Trajectories(**rows, fps=FPS) for rows in crowds]
    return lambda: pedra.score(clips), _velocity_check(len(clips), crowds, FPS, 0.01)


def score_csv(pedra, inputs):
    folder, check = _csv_files(inputs)
    return lambda: pedra.score(folder, fps=FPS), check


def score_into_run(pedra, inputs):
    folder, check = _csv_files(inputs)
    # A run that exists would be resumed, with nothing left to do.
    runs, numbers = Path(tempfile.mkdtemp(dir=inputs)), count()
    return lambda: pedra.score(folder, fps=FPS, out=runs / str(next(numbers)), workers=0), check


def compare_runs(pedra, inputs):
    clips = [pedra.Trajectories(**rows, fps=FPS) for rows in _crowds(12)]
    folder = Path(tempfile.mkdtemp(dir=inputs))
    generated = pedra.score(clips[:6], out=folder / "generated", workers=0)
    real = pedra.score(clips[6:], out=folder / "real", workers=0)

    def check(result):
        velocity = result.models[0]["metrics"]["velocity"]["value"]
        assert_allclose(velocity, generated.summary["velocity"])

    return lambda: pedra.compare(generated, reference=real, resamples=200), check


def score_detections(pedra, inputs):
    view, boxes, walkers = crowd_in_view(0, people=30, frames=81, fps=FPS)
    path = write_once(
        inputs / "det.txt", lambda file: write_detections(file, boxes, jitter=0.005, miss_rate=0.05)
    )
    options = {"fps": FPS, "size": view.size, "homography": view.homography}
    return lambda: pedra.score(path, **options), _velocity_check(1, [walkers], FPS, 0.05)


def score_tracks(pedra, inputs):
    from scenes import write_mot

    view, boxes, walkers = crowd_in_view(0, people=20, frames=81, fps=FPS)
    path = write_once(inputs / "tracks.txt", lambda file: write_mot(file, boxes))
    return lambda: pedra.score(path, fps=FPS, size=view.size), _velocity_check(
        1, [walkers], FPS, 0.15
    )


def score_video_with_tracks(pedra, inputs):
    from rendering import Street

    street = Street(0, "pan", height=6, pitch=25, size=(480, 270), frames=12, standing=0)
    video, tracks = street_files(street, 0, inputs / "pan")
    check = _velocity_check(1, [_sorted_by_id(street.rows()[1])], street.fps, 0.25)
    return lambda: pedra.score(video, tracks=tracks), check


def _sorted_by_id(rows):
    order = np.lexsort((rows["frame"], rows["id"]))
    return {name: column[order] for name, column in rows.items()}


def score_video_with_detector(pedra, inputs):
    import av
    from scenes import write_movie

    def write(path):
        with av.open(ROOT / "examples/pets.mp4") as container:
            frames = islice(container.decode(video=0), 6)
            write_movie(path, [frame.to_ndarray(format="rgb24") for frame in frames], fps=7)

    def check(scores):
        assert_allclose(scores.summary["velocity"], 1, atol=0.5, err_msg="a walking pace")

    video, homography = (
        write_once(inputs / "pets.mp4", write),
        ROOT / "examples/pets_homography.txt",
    )
    return lambda: pedra.score(video, homography=homography), check


def _run_python(*arguments):
    return subprocess.check_output([sys.executable, "-P", *arguments], text=True)


def import_kernels(pedra, _):
    return (
        lambda: _run_python("-c", "import pedra_fast.kernels as k; print(k.__file__)"),
        lambda output: assert_equal(output.strip(), pedra.kernels.__file__),
    )


def print_help(*_):
    return (
        lambda: _run_python("-m", "pedra_fast", "--help"),
        lambda output: assert_equal("score" in output, True, "the help names `score`"),
    )


SLOW = {"score, video with the detector": score_video_with_detector}
WORKLOADS = {
    "backproject": backproject,
    "fit_scale": fit_scale,
    "nearest_neighbors": nearest_neighbors,
    "close_pairs": close_pairs,
    "emd": emd,
    "smooth_tracks": smooth_tracks,
    "dtw": dtw,
    "score, in memory": score_in_memory,
    "score, CSV files": score_csv,
    "score, CSV files into a run": score_into_run,
    "score, MOT detections": score_detections,
    "score, MOT tracks": score_tracks,
    "score, video with tracks": score_video_with_tracks,
    "compare": compare_runs,
    "start-up, import kernels": import_kernels,
    "start-up, --help": print_help,
    **SLOW,
}
