"""The depth method after the networks, on rendered streets."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
from distortion import RAISED, Networks, placed, rendered, tracks_of, velocities

from pedra_fast import InputError, Tracks, score
from pedra_fast.errors import UnmeasurableError

SHORT = {"frames": 30}


def eye_level():
    return rendered(0, "forward", **SHORT)


def raised():
    return rendered(1, "orbit", **SHORT, **RAISED)


def still():
    return rendered(2, "still", **SHORT)


def error(source, placement):
    measured, truth = velocities(source.street, placement.trajectories)
    return measured / truth - 1


def standing_speed(source, placement):
    paths = placement.trajectories
    return score(paths._where(paths.id <= source.street.standing)).summary["velocity"]


def altered(source, change):
    views = source.views
    source.views = lambda frames: change(views(frames), frames)
    return source


@pytest.mark.parametrize("max_frames", [30, 18])
@pytest.mark.parametrize("scene", [eye_level, raised, still])
def test_velocity_is_within_3_percent(scene, max_frames):
    source = Networks(scene(), max_frames=max_frames, keyframe_noise=0.01)
    placement = placed(source, tracks_of(source.street, jitter=0.005))
    (world,) = placement.details["worlds"]
    assert abs(error(source, placement)) < 0.03
    assert standing_speed(source, placement) < 0.1
    assert world["camera_height"] == pytest.approx(source.street.centres[15, 2], rel=0.03)
    assert world["focal_length"] == pytest.approx(source.street.intrinsics[0, 0, 0])
    assert (world["scale_from"], world["keyframes"]) == ("metric_depth", 3)
    assert world["chunks"] == len(source.asked) == (1 if max_frames == 30 else 3)
    assert max(map(len, source.asked)) <= max_frames


def test_the_keyframes_noise_moves_nobody():
    source = Networks(still(), keyframe_noise=0.1, shake=0)
    source.keyframes = source.frames[::3]
    assert standing_speed(source, placed(source)) < 0.005


def test_the_camera_takes_the_feet_to_their_places():
    source = Networks(raised(), shake=0)
    tracks = tracks_of(source.street)
    placement = placed(source, tracks)
    paths, camera = placement.trajectories, placement.camera
    kept = np.isin(tracks.id * 100 + tracks.frame, paths.id * 100 + paths.frame)
    feet = np.c_[tracks.foot[kept], np.ones(len(paths))]
    mapped = np.einsum("nij,nj->ni", camera.homography[paths.frame - 1], feet)
    assert np.abs(mapped[:, :2] / mapped[:, 2:] - paths.xy).max() < 0.01
    assert len(placement.confidence) == len(paths) and 2 < placement.confidence.mean() < 4


@pytest.mark.parametrize(
    ("scene", "bias", "rescaled"),
    [(eye_level, 0.7, True), (raised, 1.1, False), (raised, 1.4, True)],
)
def test_the_height_prior(scene, bias, rescaled):
    source = Networks(scene(), keyframe_noise=0, metric_bias=bias)
    placement = placed(source)
    (world,), stature = placement.details["worlds"], source.street.statures.mean()
    # Under the raised camera, pixel height x depth / fy alone would be short.
    assert world["mean_height"] == pytest.approx(bias * stature, rel=0.025)
    factor = 1.7 / stature if rescaled else bias
    assert 1 + error(source, placement) == pytest.approx(factor, rel=0.03)
    assert placement.details["rescaled_to_height"] == rescaled == (world["scale_from"] == "people")
    assert [n.code for n in placement.notices].count("rescaled_to_height") == rescaled
    low, high = placement.details["scale_interval"]
    assert low < 1 / factor < high < 1.25


def test_fewer_people_widen_the_interval():
    source = Networks(raised())
    tracks = tracks_of(source.street)
    many, one = (placed(source, t) for t in (tracks, tracks._where(tracks.id == 5)))
    assert one.details["scale_interval"][1] > many.details["scale_interval"][1] + 0.03


def test_someone_on_a_platform_is_placed_on_it():
    source = Networks(raised(), keyframe_noise=0)
    street, tracks = source.street, tracks_of(source.street)
    # Scaled about each camera, the ground at the first person's feet is a fifth of the way up.
    first = tracks._where(tracks.id == 1)
    source._depth = source._depth.copy()
    zoom = np.tile(np.divide(source._depth.shape[:0:-1], street.size), 2)
    for frame, (x, y, _, tall) in zip(
        first.frame - 1, np.c_[first.foot, first.box[:, 2:]] * zoom, strict=True
    ):
        source._depth[frame, int(y - 2) : int(y + 9), max(int(x - tall), 0) : int(x + tall)] *= 0.8

    def distance(source):
        placement = placed(source, tracks)
        pose, paths = placement.camera.extrinsics[0], placement.trajectories
        return np.linalg.norm(paths.xy[0] + (pose[:, :3].T @ pose[:, 3])[:2])

    level = Networks(raised(), keyframe_noise=0)
    assert distance(source) / distance(level) == pytest.approx(0.8, abs=0.03)


def test_a_full_device_halves_the_chunks_and_none_is_kept():
    source, alive = Networks(raised(), keyframe_noise=0), []

    def cramped(views, frames):
        if len(frames) > 12:
            raise MemoryError
        assert not any(depth() is not None for depth in alive)
        alive.append(weakref.ref(views.depth))
        return views

    placement = placed(altered(source, cramped))
    assert [len(frames) for frames in source.asked[:3]] == [30, 15, 7]
    assert abs(error(source, placement)) < 0.03 and len(placement.details["worlds"]) == 1

    def full(views, frames):
        raise MemoryError

    with pytest.raises(InputError, match="not even 2"):
        placed(altered(Networks(raised(), max_frames=4), full))


def test_each_shot_is_reconstructed_alone_and_no_track_leaps_between_them():
    source = Networks(raised(), keyframe_noise=0)
    placement = placed(source, cuts=[18])
    assert [(f[0], f[-1]) for f in source.asked] == [(0, 17), (18, 29)]
    assert [w["last_frame"] for w in placement.details["worlds"]] == [18, 30]
    assert placement.details["rows_left_out"]["no_camera"] > 100
    assert abs(error(source, placement)) < 0.03


def test_a_chunk_without_depth_is_left_out_and_counted():
    def blank_at_the_end(views, frames):
        return replace(views, depth=views.depth * (np.nan if frames[-1] == 29 else 1))

    placement = placed(altered(Networks(raised(), max_frames=20), blank_at_the_end))
    assert placement.trajectories.frame.max() == 19
    assert placement.details["rows_left_out"]["no_camera"] > 100
    assert "rows_not_placed" in [notice.code for notice in placement.notices]


def test_far_people_and_hidden_feet_are_left_out_and_counted():
    source = Networks(eye_level())
    tracks = tracks_of(source.street)
    columns = {name: getattr(tracks, name) for name in ("frame", "id", "box", "frames", "size")}
    tracks = Tracks(**columns, flags=tracks.id == 4)
    details = placed(source, tracks, geometry={"max_ground_step": 0.25}).details
    left_out = details["rows_left_out"]
    assert left_out["feet_hidden"] >= (tracks.id == 4).sum() > 0 and left_out["too_far"] > 20
    assert details["rows_placed"] + sum(left_out.values()) == len(tracks)


@pytest.mark.parametrize(
    "change",
    [
        lambda views: replace(views, depth=np.ones_like(views.depth)),
        lambda views: replace(views, depth=np.full_like(views.depth, np.inf)),
        lambda views: replace(views, depth=np.random.default_rng(0).random(views.depth.shape)),
        lambda views: replace(views, depth=views.depth[:, ::-1]),
        lambda views: replace(views, extrinsics=views.extrinsics * np.nan),
    ],
)
def test_depth_that_shows_no_ground(change):
    with pytest.raises(UnmeasurableError) as raised_error:
        placed(altered(Networks(eye_level()), lambda views, _: change(views)))
    assert raised_error.value.code == "no_ground"


def test_without_metric_depth_someone_must_be_whole():
    source = Networks(raised())
    source.keyframes = source.frames[:0]
    assert placed(source).details["worlds"][0]["scale_from"] == "people"
    rows = source.street.rows()[0]
    rows["box"][:, 3] += rows["box"][:, 1]
    rows["box"][:, 1] = 0
    with pytest.raises(UnmeasurableError, match="head to foot"):
        placed(source, Tracks(**rows, fps=10, size=source.street.size))
