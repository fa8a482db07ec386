"""The depth method after the networks, on rendered streets."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
from distortion import RAISED, Networks, project_tracks, rendered, tracks_of, velocities

from pedra_fast import InputError, Tracks, score
from pedra_fast.errors import UnmeasurableError

SHORT = {"frames": 30}


def eye_level():
    return rendered(0, "forward", **SHORT)


def raised():
    return rendered(1, "orbit", **SHORT, **RAISED)


def still():
    return rendered(2, "still", **SHORT)


def velocity_error(source, projection):
    measured, truth = velocities(source.street, projection.trajectories)
    return measured / truth - 1


def standing_speed(source, projection):
    trajectories = projection.trajectories
    return score(trajectories._where(trajectories.id <= source.street.standing)).summary["velocity"]


def with_modified_views(source, change):
    views = source.views
    source.views = lambda frames: change(views(frames), frames)
    return source


@pytest.mark.parametrize("max_frames", [30, 18])
@pytest.mark.parametrize("scene", [eye_level, raised, still])
def test_velocity_is_within_3_percent(scene, max_frames):
    source = Networks(scene(), max_frames=max_frames, keyframe_noise=0.01)
    projection = project_tracks(source, tracks_of(source.street, jitter=0.005))
    (world,) = projection.details["worlds"]
    assert abs(velocity_error(source, projection)) < 0.03
    assert standing_speed(source, projection) < 0.1
    assert world["camera_height"] == pytest.approx(source.street.centres[15, 2], rel=0.03)
    assert world["focal_length"] == pytest.approx(source.street.intrinsics[0, 0, 0])
    assert (world["scale_from"], world["keyframes"]) == ("metric_depth", 3)
    assert world["chunks"] == len(source.asked) == (1 if max_frames == 30 else 3)
    assert max(map(len, source.asked)) <= max_frames


def test_noise_in_the_keyframes_scales_moves_nobody():
    source = Networks(still(), keyframe_noise=0.1, shake=0)
    source.keyframes = source.frames[::3]
    assert standing_speed(source, project_tracks(source)) < 0.005


def test_the_homography_maps_foot_points_to_their_positions():
    source = Networks(raised(), shake=0)
    tracks = tracks_of(source.street)
    projection = project_tracks(source, tracks)
    trajectories, camera = projection.trajectories, projection.camera
    kept = np.isin(tracks.id * 100 + tracks.frame, trajectories.id * 100 + trajectories.frame)
    feet = np.c_[tracks.foot[kept], np.ones(len(trajectories))]
    mapped = np.einsum("nij,nj->ni", camera.homography[trajectories.frame - 1], feet)
    assert np.abs(mapped[:, :2] / mapped[:, 2:] - trajectories.xy).max() < 0.01
    assert len(projection.confidence) == len(trajectories) and 2 < projection.confidence.mean() < 4


@pytest.mark.parametrize(
    ("scene", "bias", "rescaled"),
    [(eye_level, 0.7, True), (raised, 1.1, False), (raised, 1.4, True)],
)
def test_the_height_prior(scene, bias, rescaled):
    source = Networks(scene(), keyframe_noise=0, metric_bias=bias)
    projection = project_tracks(source)
    (world,), true_height = projection.details["worlds"], source.street.statures.mean()
    # Under the raised camera, pixel height x depth / fy alone would be short.
    assert world["mean_height"] == pytest.approx(bias * true_height, rel=0.025)
    factor = 1.7 / true_height if rescaled else bias
    assert 1 + velocity_error(source, projection) == pytest.approx(factor, rel=0.03)
    assert projection.details["rescaled_to_height"] == rescaled == (world["scale_from"] == "people")
    assert [n.code for n in projection.notices].count("rescaled_to_height") == rescaled
    low, high = projection.details["scale_interval"]
    assert low < 1 / factor < high < 1.25


def test_fewer_people_widen_the_interval():
    source = Networks(raised())
    tracks = tracks_of(source.street)
    many, one = (project_tracks(source, t) for t in (tracks, tracks._where(tracks.id == 5)))
    assert one.details["scale_interval"][1] > many.details["scale_interval"][1] + 0.03


def test_someone_on_a_platform_is_placed_on_it():
    source = Networks(raised(), keyframe_noise=0)
    street, tracks = source.street, tracks_of(source.street)
    # Scaled about each camera, the ground at the first person's feet is a fifth of the way up.
    first = tracks._where(tracks.id == 1)
    source._depth = source._depth.copy()
    zoom = np.tile(np.divide(source._depth.shape[:0:-1], street.size), 2)
    for frame, (x, y, _, height) in zip(
        first.frame - 1, np.c_[first.foot, first.box[:, 2:]] * zoom, strict=True
    ):
        source._depth[
            frame, int(y - 2) : int(y + 9), max(int(x - height), 0) : int(x + height)
        ] *= 0.8

    def distance(source):
        projection = project_tracks(source, tracks)
        pose, trajectories = projection.camera.extrinsics[0], projection.trajectories
        return np.linalg.norm(trajectories.xy[0] + (pose[:, :3].T @ pose[:, 3])[:2])

    level = Networks(raised(), keyframe_noise=0)
    assert distance(source) / distance(level) == pytest.approx(0.8, abs=0.03)


def test_running_out_of_memory_halves_the_chunks_and_none_is_retained():
    source, alive = Networks(raised(), keyframe_noise=0), []

    def limited_memory(views, frames):
        if len(frames) > 12:
            raise MemoryError
        assert not any(depth() is not None for depth in alive)
        alive.append(weakref.ref(views.depth))
        return views

    projection = project_tracks(with_modified_views(source, limited_memory))
    assert [len(frames) for frames in source.asked[:3]] == [30, 15, 7]
    assert abs(velocity_error(source, projection)) < 0.03 and len(projection.details["worlds"]) == 1

    def no_memory(views, frames):
        raise MemoryError

    with pytest.raises(InputError, match="not even 2"):
        project_tracks(with_modified_views(Networks(raised(), max_frames=4), no_memory))


def test_each_shot_is_reconstructed_alone_and_no_track_leaps_between_them():
    source = Networks(raised(), keyframe_noise=0)
    projection = project_tracks(source, cuts=[18])
    assert [(f[0], f[-1]) for f in source.asked] == [(0, 17), (18, 29)]
    assert [w["last_frame"] for w in projection.details["worlds"]] == [18, 30]
    assert projection.details["rows_left_out"]["no_camera"] > 100
    assert abs(velocity_error(source, projection)) < 0.03


def test_a_chunk_without_depth_is_left_out_and_counted():
    def blank_at_the_end(views, frames):
        return replace(views, depth=views.depth * (np.nan if frames[-1] == 29 else 1))

    projection = project_tracks(
        with_modified_views(Networks(raised(), max_frames=20), blank_at_the_end)
    )
    assert projection.trajectories.frame.max() == 19
    assert projection.details["rows_left_out"]["no_camera"] > 100
    assert "rows_not_placed" in [notice.code for notice in projection.notices]


def test_far_people_and_hidden_feet_are_left_out_and_counted():
    source = Networks(eye_level())
    tracks = tracks_of(source.street)
    columns = {name: getattr(tracks, name) for name in ("frame", "id", "box", "frames", "size")}
    tracks = Tracks(**columns, flags=tracks.id == 4)
    details = project_tracks(source, tracks, geometry={"max_ground_step": 0.25}).details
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
        project_tracks(with_modified_views(Networks(eye_level()), lambda views, _: change(views)))
    assert raised_error.value.code == "no_ground"


def test_without_metric_depth_a_full_body_is_needed():
    source = Networks(raised())
    source.keyframes = source.frames[:0]
    assert project_tracks(source).details["worlds"][0]["scale_from"] == "people"
    rows = source.street.rows()[0]
    rows["box"][:, 3] += rows["box"][:, 1]
    rows["box"][:, 1] = 0
    with pytest.raises(UnmeasurableError, match="head to foot"):
        project_tracks(source, Tracks(**rows, fps=10, size=source.street.size))
