"""From a video to its metrics, through the double of VGGT."""

import json
import sys
import threading
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import vggt_double
from distortion import RAISED, corrupt_depth
from rendering import Street
from scenes import RedBlobs, write_mot, write_movie

from pedra_fast import Scorer, Trajectories, score
from pedra_fast.models.depth.metric import MetricDepth
from pedra_fast.models.depth.reconstructor import Reconstructor
from pedra_fast.models.detectors.detector import Detector
from pedra_fast.models.runtimes.base import RuntimeRecord

CANVAS = 518, 294


@cache
def filmed():
    """Three people who keep apart, so that each is one red blob."""
    street = Street(3, "sideways", **RAISED, size=(512, 288), frames=16, people=3, standing=0)
    images, depths = zip(*map(street.frame, range(len(street))), strict=True)
    truth = score(Trajectories(**street.rows()[1], fps=10)).summary["velocity"]
    return street, np.array(images), np.array(depths), truth


def thumbnail(image):
    return cv2.resize(np.float32(image), (64, 36), interpolation=cv2.INTER_AREA)


@pytest.fixture
def networks(monkeypatch, tmp_path_factory):
    """Both know a frame by its image, and so show that they were given the right ones."""
    street, images, depths, _ = filmed()
    known, rng = np.array([thumbnail(image) for image in images]), np.random.default_rng(0)
    log = SimpleNamespace(folder=tmp_path_factory.mktemp("vggt"), loads=[], keyframes=[])
    log.threads = set()

    def frame_of(image):
        log.threads.add(threading.current_thread())
        return np.abs(known - thumbnail(image)).sum(axis=(1, 2, 3)).argmin()

    def depth_of(frame, size):
        depth = corrupt_depth(depths[frame, 1::3, 1::3], images[frame, 1::3, 1::3, 0] == 255, rng)
        return cv2.resize(depth, size)

    def answer(images):
        frames = [frame_of(255 * image.transpose(1, 2, 0)) for image in images]
        intrinsics = street.intrinsics[frames] * np.r_[np.divide(CANVAS, street.size), 1][:, None]
        depth = 0.07 * np.array([depth_of(frame, CANVAS) for frame in frames])
        return intrinsics, street.extrinsics[frames] * (1, 1, 1, 0.07), depth, 0 * depth + 4

    def metres(image, size):
        log.keyframes.append(frame_of(image))
        return depth_of(log.keyframes[-1], size)

    def load_metric(settings, *_):
        log.loads.append(settings.model)
        record = RuntimeRecord(name="truth", library="truth 1", precision="float32")
        return SimpleNamespace(metres=metres, record=record)

    vggt_double.install(monkeypatch, log.folder, answer)
    monkeypatch.setattr(MetricDepth, "load", load_metric)
    return log


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_movie(tmp_path_factory.mktemp("clips") / "street.mp4", filmed()[1])


def test_from_pixels_to_metrics(pedra, video, networks, blobs_for_people):
    options = "--geometry", "depth", "--reconstruction-model", networks.folder
    status, out, err = pedra("score", video, *options, "--depth-model", "mine", "--json")
    (clip,) = json.loads(out)["clips"]
    assert (status, clip["status"], clip["geometry"]["method"]) == (0, "ok", "depth")
    assert clip["metrics"]["velocity"] == pytest.approx(filmed()[3], rel=0.03)
    assert clip["metrics"]["geometry_confidence"] == 4
    assert (networks.loads, networks.keyframes) == (["mine"], [0, 10])
    ran = {name: record["name"] for name, record in clip["geometry"]["networks"].items()}
    assert ran == {"reconstruction": "torch", "metric_depth": "truth"} and "non-commercial" in err


def test_another_trackers_boxes_in_chunks(video, networks, tmp_path, monkeypatch):
    monkeypatch.setattr(Reconstructor, "max_frames", lambda *_: 10)
    tracks = write_mot(tmp_path / "street.txt", filmed()[0].rows()[0])
    options = {"geometry": "depth", "reconstruction_model": networks.folder}
    (clip,) = score(video, tracks=tracks, **options).clips
    assert clip.metrics["velocity"] == pytest.approx(filmed()[3], rel=0.03)
    assert clip.geometry["worlds"][0]["chunks"] == 3 and clip.runtime is None
    assert networks.keyframes == [0, 10]
    assert score(tracks, fps=10, size=(512, 288), **options).clips[0].reason_code == "missing_video"


def test_a_scorer_loads_each_network_once_and_keeps_it_on_its_thread(
    networks, blobs_for_people, monkeypatch
):
    scorer = Scorer(geometry="depth", reconstruction_model=networks.folder)
    # A detector on a GPU would otherwise have each clip placed on a helper's thread.
    record = RuntimeRecord(name="blobs", library="blobs 1", precision="float64", gpu="a GPU")
    monkeypatch.setattr(scorer._detector.runtime, "record", record)
    monkeypatch.setattr(scorer._detector.runtime, "run", RedBlobs().run)
    clip = filmed()[1][:8].transpose(0, 3, 1, 2)
    assert scorer([0 * clip[..., :64, :64]], 10).clips[0].reason_code == "no_people"
    assert not networks.loads
    assert scorer([clip, clip], 10).counts["ok"] == 2
    assert networks.loads == ["apple/DepthPro-hf"]
    assert networks.threads == {threading.current_thread()}


def test_metric_depth_beside_a_saved_reconstruction(video, networks, tmp_path):
    street, _, depths, truth = filmed()
    cameras = {"intrinsics": street.intrinsics, "extrinsics": street.extrinsics * (1, 1, 1, 3)}
    np.savez(tmp_path / "street.npz", depth=3 * depths, **cameras)
    files = {"tracks": write_mot(tmp_path / "street.txt", street.rows()[0])}
    files["reconstruction"] = tmp_path / "street.npz"
    assert score(video, **files).clips[0].geometry["networks"] == {} and not networks.loads
    (clip,) = score(video, **files, depth_model="mine").clips
    assert clip.geometry["worlds"][0]["scale_from"] == "metric_depth"
    assert clip.metrics["velocity"] == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize("shortages", [1, 2])
def test_metric_depth_that_does_not_fit_is_tried_again(
    video, networks, tmp_path, monkeypatch, shortages
):
    network = MetricDepth.load(SimpleNamespace(model="mine"))
    metres, left = network.metres, list(range(shortages))

    def cramped(*arguments):
        if left:
            raise MemoryError(left.pop())
        return metres(*arguments)

    network.metres = cramped
    monkeypatch.setattr(MetricDepth, "load", lambda *_: network)
    street, _, depths, _ = filmed()
    file, tracks = tmp_path / "street.npz", write_mot(tmp_path / "street.txt", street.rows()[0])
    np.savez(file, depth=depths, intrinsics=street.intrinsics, extrinsics=street.extrinsics)
    (clip,) = score(video, tracks=tracks, reconstruction=file, depth_model="mine").clips
    assert clip.reason_code == (None if shortages == 1 else "too_large")
    names = "Depth Pro", "depth.memory_gb", "--depth-model"
    assert shortages == 1 or all(name in clip.reason for name in names)


def test_a_bad_model_is_found_before_the_detector_loads(pedra, video, networks, monkeypatch):
    monkeypatch.setattr(Detector, "load", lambda *_: pytest.fail("the detector was loaded"))
    call, folder = ("score", video, "--geometry", "depth"), networks.folder
    assert "not known to give metres" in pedra(*call, "--depth-model", folder)[2]
    for flag in ("--depth-model", "--reconstruction-model"):
        assert f"give {flag} a folder" in pedra(*call, flag, folder / "missing")[2]
    monkeypatch.setitem(sys.modules, "vggt.models.vggt", None)
    assert "needs the vggt package" in pedra(*call)[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--geometry depth --fov 60", "leave out --fov"),
        ("--depth-model x", "add --geometry depth"),
        ("--reconstruction-model x", "add --geometry depth"),
        ("--reconstruction . --geometry people", "is for --geometry depth"),
        ("--reconstruction . --reconstruction-model x", "replaces --reconstruction-model"),
        ("--reconstruction . --homography H.txt", "replaces --homography"),
        ("--reconstruction . --homography H.txt --geometry depth", "replaces --homography"),
        ("--reconstruction gone.npz", "gone.npz: cannot be read"),
    ],
)
def test_options_that_contradict_each_other(pedra, video, options, message):
    status, out, err = pedra("score", video, *options.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


@pytest.mark.parametrize("command", ["score", "overlay"])
def test_the_help_states_the_licence_where_vggt_is_chosen(pedra, command):
    options = " ".join(pedra(command, "--help")[1].replace("-\n", "-").split())
    assert options.replace("- ", "-").count("non-commercial") == 2
