"""Verdicts on videos and edited images. Their boxes are given, but for the real clip's."""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.metrics import structural_similarity
from traffic_helpers import SMALL, causes, edited, rollout_of, scene, verified

from pedra_fast import MissingExtraError, ModelError, Settings, traffic
from pedra_fast.traffic.example.demo import voc_annotation
from pedra_fast.traffic.example.rendering import render_frame, write_frames
from pedra_fast.traffic.example.simulation import SIZE
from pedra_fast.traffic.verifier.edits import dssim_map

TIME = np.arange(40) / 10


def verify_rendered(scenarios, rollout, paint=None, tracked=None, corner=(0, 0)):
    """Of four seconds. `tracked` is what the tracker saw, and `paint` changes each frame."""
    edited(
        scenarios / "alone.json",
        {
            "horizon": 4,
            "program.1.window": [0, 4],
            "program.0.window": [0, 4],
            "program.0.reach_exit": False,
        },
    )
    frames = [render_frame(rollout, time, SMALL) for time in TIME]
    write_frames(scenarios / "out.mp4", map(paint, frames, range(40)) if paint else frames, 10)
    boxes = (tracked or rollout).boxes(TIME) * np.tile(SMALL, 2) + np.tile(corner, 2)
    track, frame = np.nonzero(~np.isnan(boxes[..., 0]))
    track_boxes = boxes[track, frame]
    np.savetxt(
        scenarios / "out.txt",
        np.c_[frame + 1, track + 1, track_boxes[:, :2], track_boxes[:, 2:] - track_boxes[:, :2]],
        "%g",
        ",",
    )
    return verified(scenarios / "out.mp4", scenarios / "alone.json", tracks=scenarios / "out.txt")


def changed(rollout, **during):
    return replace(
        rollout, agents=tuple(replace(a, during=during.get(a.id, a.during)) for a in rollout.agents)
    )


def test_flicker_is_recorded_and_changes_no_predicate(scenarios):
    steady = verify_rendered(scenarios, rollout_of("alone"))["score"]
    blinking = verify_rendered(
        scenarios, rollout_of("alone"), lambda image, n: cv2.add(image, (25.0 * (n % 2),) * 3)
    )["score"]
    assert steady["automatic"] == blinking["automatic"] and steady["automatic"]["success"] == "pass"
    assert steady["flicker"] < 1 and 20 < blinking["flicker"] < 26
    assert steady["diagnostics"]["camera"]["from"] == "background"


def test_template_tracking_tells_a_missed_detection_from_a_fault(scenarios):
    rollout = rollout_of("alone")
    missed = changed(rollout, P1=(0, 1), P2=(9, 9), B=(0.8, 9))
    assert not causes(verify_rendered(scenarios, rollout, tracked=missed))
    assert "vanishes" in causes(
        verified(scenarios / "out.txt", scenarios / "alone.json", fps=10, size=SMALL)
    )
    output = verify_rendered(scenarios, changed(rollout, P1=(0, 1)))
    [finding] = output["score"]["findings"]
    assert (finding["cause"], finding["actor"]) == ("vanishes", "P1") and 1 <= finding[
        "start"
    ] <= 1.2


def test_an_unlisted_actor_is_no_hallucination(scenarios):
    edited(scenarios / "alone.json", {"actors.2": None})
    output = verify_rendered(scenarios, rollout_of("alone"))
    assert not causes(output) and "unlisted" in str(
        output["score"]["diagnostics"]["unmatched_tracks"]
    )


def test_a_drifting_camera_fails_nothing_else(scenarios):
    output = verify_rendered(scenarios, replace(rollout_of("alone"), drift=(0.1, 0.04, 0)))
    assert causes(output) == {"camera_drift"}
    assert output["score"]["diagnostics"]["camera"]["drift"] == pytest.approx(0.05, abs=0.005)


def test_a_background_that_changes(scenarios):
    def fading(image, number):
        image = image.copy()
        image[:, :160] = image[:, :160] * (1 - number / 45)
        return image

    assert "background_changed" in causes(verify_rendered(scenarios, rollout_of("alone"), fading))


def test_a_padded_output_is_registered(scenarios):
    output = verify_rendered(
        scenarios,
        rollout_of("alone"),
        lambda image, _: np.pad(image, ((60, 60), (0, 0), (0, 0))),
        corner=(0, 60),
    )
    assert output["score"]["automatic"]["success"] == "pass" and output["execution"]["size"] == [
        640,
        480,
    ]
    assert output["score"]["diagnostics"]["view"] == pytest.approx([0, 0, 1, 1], abs=0.005)


def edit(scenarios, kind, rollout, paint=lambda image: image, **options):
    Image.fromarray(paint(render_frame(rollout, 0, SIZE))).save(
        scenarios / "edit.png", compress_level=1
    )
    (scenarios / "edit.xml").write_text(voc_annotation(rollout))
    return verified(
        scenarios / "edit.png", scenarios / f"{kind}.json", tracks=scenarios / "edit.xml", **options
    )


@pytest.mark.parametrize(
    ("kind", "shown", "verdict", "cause"),
    [
        ("removal", ["removal"], ("pass", None, "pass"), None),
        ("removal", ["both"], ("fail", None, "pass"), "not_removed"),
        ("insertion", ["insertion"], ("pass", "pass", "pass"), None),
        ("insertion", ["alone"], ("fail", "fail", "pass"), "not_inserted"),
        ("insertion", ["insertion", "wrong_scale"], ("pass", "fail", "pass"), "wrong_scale"),
    ],
)
def test_an_edits_completion_and_geometry(scenarios, kind, shown, verdict, cause):
    output = edit(scenarios, kind, rollout_of(*shown))
    assert output["execution"]["stage"] == "editor" and output["score"]["lpips"] is None
    assert tuple(output["score"]["automatic"].values()) == verdict and causes(output) == {cause} - {
        None
    }


def test_changes_outside_the_edit_mask(scenarios):
    rollout = rollout_of("removal")
    assert edit(scenarios, "removal", rollout)["score"]["dssim"] == 0
    blurred = [
        edit(scenarios, "removal", rollout, lambda i, s=s: cv2.GaussianBlur(i, (0, 0), s))
        for s in (1, 3)
    ]
    assert 0 < blurred[0]["score"]["dssim"] < blurred[1]["score"]["dssim"]
    moved = edit(scenarios, "removal", rollout, lambda image: np.roll(image, (6, 9), (0, 1)))
    grey = cv2.cvtColor(render_frame(rollout, 0, SIZE), cv2.COLOR_RGB2GRAY)
    assert moved["score"]["dssim"] < dssim_map(grey, np.roll(grey, (6, 9), (0, 1))).mean() / 10
    assert causes(edit(scenarios, "removal", changed(rollout, P1=(9, 9)))) == {"actor_changed"}


def test_an_edit_without_opencv_names_the_extra(scenarios, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    monkeypatch.delitem(sys.modules, dssim_map.__module__)
    with pytest.raises(MissingExtraError, match="onnx extra"):
        edit(scenarios, "removal", rollout_of("removal"))


def test_ssim_matches_scikit_image():
    a = cv2.cvtColor(render_frame(scene().rollout("both"), 0, SMALL), cv2.COLOR_RGB2GRAY)
    b = cv2.add(
        cv2.GaussianBlur(a, (0, 0), 1), np.random.default_rng(0).integers(0, 20, a.shape, np.uint8)
    )
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    theirs = structural_similarity(a, b, data_range=255, full=True, **wang)[1]
    assert (1 - 2 * dssim_map(a, b))[5:-5, 5:-5] == pytest.approx(theirs[5:-5, 5:-5], abs=1e-9)


def test_lpips_through_its_library_on_a_random_alexnet(scenarios, monkeypatch):
    import torch
    from torchvision import models

    def unreachable(**_):
        raise OSError("no route")

    torch.manual_seed(0)
    network, rollout = models.alexnet(), rollout_of("removal")
    monkeypatch.setattr(models, "alexnet", lambda **_: network)
    assert edit(scenarios, "removal", rollout, lpips=True)["score"]["lpips"] == 0
    assert edit(scenarios, "removal", changed(rollout, P1=(9, 9)), lpips=True)["score"]["lpips"] > 0
    monkeypatch.setattr(models, "alexnet", unreachable)
    with pytest.raises(ModelError, match="leave out --lpips"):
        edit(scenarios, "removal", rollout, lpips=True)


@pytest.mark.weights
def test_a_real_clips_true_continuation_passes(data, tmp_path, monkeypatch):
    clip, settings = data / "traffic/cars_cyclist.mp4", Settings(video={"analysis_rate": 4})
    drawing = Path(__file__).parent / "sites/cars_cyclist.json"
    draft = traffic.init(clip, topology=drawing, horizon=3, out=tmp_path / "a", settings=settings)
    assert {"HDV", "BC"} <= {actor["class"] for actor in draft["scenario"]["actors"]}
    assert draft["conflicts"] and any(record["order"] for record in draft["scenario"]["program"])
    options = {"out": tmp_path / "results", "settings": settings, "workers": 0}
    first = verified(clip, tmp_path / "a/scenario.json", **options)
    assert first["score"]["automatic"]["success"] == "pass"
    # The detections are stored.
    monkeypatch.setattr("pedra_fast.models.detectors.detector.Detector.load", None)
    assert verified(clip, tmp_path / "a/scenario.json", **options) == first
