"""The `homography` and `people` methods on boxes from a static camera."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scenes import View, crowd, subset

from pedra_fast import Camera, Settings, Tracks, Trajectories, UsageError, kernels, score
from pedra_fast.geometry import project_with_autocalibration


def score_boxes(boxes, view, **options):
    return score(Tracks(**boxes, fps=10, size=view.size), **options).clips[0]


def true_velocity(people):
    return score(Trajectories(**people, fps=10)).summary["velocity"]


@pytest.mark.parametrize("factor", [1, -3])
def test_a_homography_in_either_axis_order_and_at_any_scale(factor):
    view, people = View(), crowd(side=6)
    homography = factor * view.homography
    for options in (
        {"homography": homography},
        {"homography": homography[:, [1, 0, 2]], "homography_axes": "rc"},
        {"homography": Camera(homography=np.tile(homography, (50, 1, 1)))},
    ):
        clip = score_boxes(view.boxes(people), view, **options)
        assert clip.geometry["method"] == "homography"
        assert clip.metrics["velocity"] == pytest.approx(true_velocity(people))


CAMERAS = [(800, 35, 0, 9), (1900, 15, 3, 7), (1100, 25, -4, 8), (1200, 55, 0, 20)]


@pytest.mark.parametrize(("focal", "pitch", "roll", "height"), CAMERAS)
def test_autocalibration_is_robust_to_noise_and_outliers(focal, pitch, roll, height):
    rng = np.random.default_rng(0)
    view, people = View(focal, pitch, roll, height), crowd(people=60, side=9)
    heights = rng.normal(1.7, 0.08, 61)
    heights[:5] = 1.1
    boxes = view.boxes(people, heights[people["id"]])
    boxes["box"] += rng.normal(0, 0.01, (3000, 4)) * boxes["box"][:, 3:]
    boxes["box"][rng.random(3000) < 0.1, 3] *= 0.6
    clip = score_boxes(boxes, view)
    assert clip.geometry["focal_length"] == pytest.approx(focal, rel=0.15)
    assert clip.geometry["roll"] == pytest.approx(roll, abs=2)
    assert clip.geometry["camera_height"] == pytest.approx(height, rel=0.1)
    assert clip.metrics["velocity"] == pytest.approx(true_velocity(people), rel=0.05)


def test_no_walking_speed_is_assumed():
    view = View()
    boxes = view.boxes(crowd(people=30, side=8))
    usual, slow = (score(Tracks(**boxes, fps=fps, size=view.size)).summary for fps in (10, 5))
    assert slow["velocity"] == pytest.approx(usual["velocity"] / 2, rel=0.02)


def test_a_known_field_of_view_and_the_cameras_matrices():
    view = View(1500, 20, 2, 6)
    tracks = Tracks(**view.boxes(crowd(people=40, side=7)), fps=10, size=view.size)
    settings = Settings(geometry={"fov": float(np.degrees(2 * np.arctan(640 / 1500)))}).geometry
    projection = project_with_autocalibration(tracks, settings)
    assert projection.details["focal_length"] == pytest.approx(1500)
    assert projection.details["pitch"] == pytest.approx(20, abs=0.3)

    camera, pixel = projection.camera, np.array([300.0, 500.0])
    ground = camera.homography[0] @ [*pixel, 1]
    point = np.r_[ground[:2] / ground[2], 0]
    depth = camera.extrinsics[:, 2] @ [*point, 1]
    points = kernels.backproject_points(
        [pixel - 0.5], depth, [0], camera.intrinsics, camera.extrinsics
    )
    assert_allclose(points[0], point, atol=1e-9)


def test_truncated_boxes_do_not_bias_the_calibration():
    view, people = View(2000, 25, 0, 6), crowd(people=80, side=11)
    boxes = view.boxes(people)
    corners = np.c_[boxes["box"][:, :2], boxes["box"][:, :2] + boxes["box"][:, 2:]]
    inside = corners.clip(0, 2 * view.size)
    boxes["box"] = np.c_[inside[:, :2], inside[:, 2:] - inside[:, :2]]
    visible = (boxes["box"][:, 2:] > 5).all(axis=1)
    assert (inside != corners)[visible].any(axis=1).mean() > 0.2
    clip = score_boxes(
        subset(boxes, visible), view, fov=float(np.degrees(2 * np.arctan(640 / 2000)))
    )
    assert clip.geometry["camera_height"] == pytest.approx(6, rel=0.01)
    assert clip.metrics["velocity"] == pytest.approx(true_velocity(people), rel=0.05)


def test_occluded_legs_add_no_speed():
    view, people = View(), crowd(side=6)
    boxes = view.boxes(people)
    boxes["box"][(boxes["frame"] > 20) & (boxes["frame"] < 28), 3] *= 0.6
    clip = score_boxes(boxes, view, homography=view.homography)
    assert clip.metrics["velocity"] == pytest.approx(true_velocity(people), rel=0.01)
    assert clip.metrics["population"] == 12


def test_a_head_above_a_wall_counts_as_a_person_but_has_no_speed():
    view, people = View(), crowd(side=6)
    boxes = view.boxes(people)
    boxes["box"][boxes["id"] == 1, 3] *= 0.3
    clip = score_boxes(boxes, view, homography=view.homography)
    assert clip.metrics["velocity"] == pytest.approx(
        true_velocity(subset(people, people["id"] > 1))
    )
    assert (clip.metrics["population"], clip.tracks["measured"]) == (12, 11)


def test_without_feet_in_view_a_clip_keeps_the_metrics_that_need_no_metres():
    boxes = {"frame": range(20), "id": [1] * 20, "box": np.tile([500, 100, 300, 620], (20, 1))}
    clip = score_boxes(boxes, View())
    assert (clip.status, clip.reason_code) == ("unmeasurable", "no_whole_people")
    assert (clip.metrics["velocity"], clip.metrics["population"]) == (None, 1)


def test_a_homography_that_is_not_in_metres_fails():
    view = View()
    clip = score_boxes(view.boxes(crowd(side=6)), view, homography=np.eye(3))
    assert (clip.status, clip.reason_code) == ("failed", "implausible_motion")


def test_invalid_options_are_rejected():
    view = View()
    for options, message in [
        ({"homography": np.eye(4)}, r"expected shape \[F, 3, 3\]"),
        ({"geometry": "homography"}, "needs a homography"),
        ({"homography": np.eye(3), "homography_axes": "yx"}, "one of xy, rc"),
        ({"fov": 180}, "geometry.fov"),
    ]:
        with pytest.raises(UsageError, match=message):
            score_boxes(view.boxes(crowd()), view, **options)


@pytest.mark.parametrize(
    ("name", "fps", "size", "fov", "tolerance"),
    [
        ("pets/gt.txt", 7, (768, 576), None, 0.2),
        ("pets/gt.txt", 7, (768, 576), 35.8, 0.1),
        ("boxes/kitti_0016.txt", 10, (1224, 370), 81.8, 0.1),
        ("boxes/wildtrack_view0.txt", 2, (1920, 1080), None, 0.2),
    ],
)
def test_ground_truth_boxes_of_public_scenes_give_their_velocity(
    data, name, fps, size, fov, tolerance
):
    rows = np.loadtxt(data / name, delimiter=",")
    rows = rows[rows[:, 6] > 0]
    truth = score(Trajectories(frame=rows[:, 0], id=rows[:, 1], xy=rows[:, 7:9], fps=fps)).summary
    measured = score(data / name, fps=fps, size=size, fov=fov).summary
    assert measured["velocity"] == pytest.approx(truth["velocity"], rel=tolerance)


def test_a_telephoto_focal_length_and_an_impossible_one():
    view, people = View(5000, 10, 0, 15), crowd(people=40, side=5)
    clip = score_boxes(view.boxes(people), view)
    assert clip.metrics["velocity"] == pytest.approx(true_velocity(people), rel=0.1)
    assert score_boxes(View().boxes(people), view, fov=170).status == "unmeasurable"


def test_a_distant_crowd_does_not_make_the_near_walkers_unmeasurable():
    view, people = View(focal=700, pitch=8, height=2), crowd(people=20, side=3)
    expected = score_boxes(
        view.boxes(subset(people, people["id"] <= 4)), view, homography=view.homography
    )
    people["xy"][people["id"] > 4, 1] += 60
    clip = score_boxes(view.boxes(people), view, homography=view.homography)
    assert clip.geometry["tracks_left_out"] == 16
    assert clip.metrics["velocity"] == pytest.approx(expected.metrics["velocity"])
