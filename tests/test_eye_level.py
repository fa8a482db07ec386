"""The `people` method on boxes alone, where a foot's ray grazes the ground."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rendering import Street
from scenes import subset
from scipy.interpolate import make_smoothing_spline

from pedra_fast import Settings, Tracks, Trajectories, score
from pedra_fast.geometry import range_smoothing


def scored(street, boxes, **options):
    return score(Tracks(**boxes, fps=10, size=street.size), **options).clips[0]


def true_speed(rows):
    return score(Trajectories(**rows, fps=10)).summary["velocity"]


@pytest.mark.parametrize("height", [0.6, 1.6, 2.5])
def test_jitter_is_not_speed(height):
    street = Street(1, "still", height=height, people=20, standing=6, size=(1280, 720))
    boxes, true = street.rows(jitter=0.02)
    clip = scored(street, boxes, fov=street.fov)
    assert clip.metrics["velocity"] == pytest.approx(true_speed(true), rel=0.06)
    assert clip.metrics["stationary"] > 10


def test_uneven_ground_does_not_throw_people_far():
    street = Street(2, "still", height=1.2, people=20, size=(1280, 720))
    boxes, true = street.rows()
    # Up and down by 15 cm, which the foot's ray alone reads as metres.
    boxes["box"][:, 1] += 0.09 * boxes["box"][:, 3] * np.sin(true["xy"][:, 0] * 1.5)
    assert scored(street, boxes, fov=street.fov).metrics["velocity"] == pytest.approx(
        true_speed(true), rel=0.08
    )


def test_people_too_small_to_place_are_left_out_and_counted():
    street = Street(3, "still", people=20, size=(1280, 720))
    street.xy[:5] *= 6
    boxes, true = street.rows()
    clip, far = scored(street, boxes, fov=street.fov), int((boxes["id"] <= 5).sum())
    assert clip.geometry["rows_left_out"]["too_far"] == far > 0
    assert (clip.geometry["tracks_left_out"], clip.tracks["measured"]) == (5, 15)
    assert clip.metrics["population"] == pytest.approx(len(boxes["id"]) / 50)
    assert clip.metrics["velocity"] == pytest.approx(
        true_speed(subset(true, true["id"] > 5)), rel=0.05
    )


def test_the_interval_holds_the_truth_about_nine_times_in_ten():
    inside, reaches = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        fov = np.degrees(2 * np.arctan(0.52 * np.exp(rng.normal(0, 0.3))))
        street = Street(seed, "still", fov=fov, people=6, standing=1, size=(1920, 1080))
        street.statures *= np.exp(rng.normal(0, 0.035))
        boxes, true = street.rows(jitter=0.01)
        clip = scored(street, boxes)
        low, high = clip.geometry["scale_interval"]
        inside.append(low < true_speed(true) / clip.metrics["velocity"] < high)
        reaches.append(high)
    assert 0.8 <= np.mean(inside) < 1 and np.median(reaches) < 1.35


def test_what_is_known_narrows_the_interval_and_too_wide_a_one_is_refused():
    street = Street(4, "still", people=5, standing=0, size=(1280, 720))
    boxes = street.rows()[0]
    guessed, given = (scored(street, boxes, fov=fov).geometry for fov in (None, street.fov))
    assert 1 < given["scale_interval"][1] < 1.1 < guessed["scale_interval"][1]
    clip = scored(street, boxes, settings=Settings(geometry={"max_scale_factor": 1.1}))
    assert (clip.status, clip.reason_code) == ("unmeasurable", "uncertain_geometry")
    assert clip.metrics["velocity"] is None and clip.metrics["population"] > 4
    assert clip.metrics["disappearance"] == 0


def test_a_crowd_that_stands_is_measurable():
    street = Street(5, "still", standing=12, size=(1280, 720))
    clip = scored(street, street.rows(jitter=0.01)[0])
    assert clip.status == "ok" and clip.metrics["velocity"] < 0.1


def test_steadying_is_a_smoothing_spline_in_range_alone(monkeypatch):
    monkeypatch.setattr(range_smoothing, "_PROCESS_NOISES", (0.3,) * 3)
    rng, time = np.random.default_rng(0), np.arange(200) / 20
    xy, noise = rng.normal(0, 0.2, (400, 2)), rng.uniform(0.1, 0.3, 400)
    away = np.tile([0.0, 1], (400, 1))
    steady = range_smoothing.smooth_range(np.tile(time, 2), xy, np.array([0, 200, 400]), away, noise)
    spline = make_smoothing_spline(time, xy[200:, 1], noise[200:] ** -2, 1 / 0.3**2)
    assert_allclose(steady[200:, 1], spline(time), atol=1e-3)
    assert np.array_equal(steady[:, 0], xy[:, 0])
