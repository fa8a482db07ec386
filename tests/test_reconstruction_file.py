import io
import json
import zipfile

import numpy as np
import pytest
from distortion import RAISED, Networks, rendered
from rendering import Street
from scenes import painted, write_mot, write_movie
from vggt_double import pose_encoding

from pedra_fast import Tracks, Trajectories, UsageError, score
from pedra_fast.io.video import frames_at_rate


class Saved:
    """A street's exact reconstruction, in units of 4 m."""

    def __init__(self, folder, scene):
        self.street, k, depth, _ = scene
        self.path, self.size = folder / "street.npz", self.street.size
        poses = self.street.extrinsics * (1, 1, 1, 0.25)
        self.arrays = {"depth": depth / 4, "intrinsics": k, "extrinsics": poses}
        self.tracks = Tracks(**self.street.rows()[0], fps=self.street.fps, size=self.size)

    def save(self, save=np.savez, **changes):
        save(self.path, **{k: v for k, v in (self.arrays | changes).items() if v is not None})
        return self.path

    def clip(self, **changes):
        return score(self.tracks, reconstruction=self.save(**changes)).clips[0]

    @property
    def truth(self):
        rows = Trajectories(**self.street.rows()[1], fps=self.street.fps)
        return score(rows).summary["velocity"]


def square(poses):
    return np.concatenate([poses, np.tile([[[0, 0, 0, 1]]], (len(poses), 1, 1))], axis=1)


@pytest.fixture
def saved(tmp_path):
    return Saved(tmp_path, rendered(1, "orbit", frames=30, **RAISED))


def test_boxes_and_a_file_need_no_video_and_no_network(pedra, saved):
    mot = write_mot(saved.path.with_suffix(".txt"), saved.street.rows()[0])
    saved.save(metres_per_unit=4, version=1)
    options = "--fps", 10, "--reconstruction", saved.path.parent
    status, out, _ = pedra("score", mot, *options, "--size", "640x360")
    assert status == 0 and f"{saved.truth:.2f}" in out
    assert "pass --size" in pedra("score", mot, *options)[2]


def test_where_the_scale_comes_from(saved):
    depth, frames = saved.arrays["depth"], np.arange(1, 31)
    keyframes = {"metric_depth": 4 * depth[::10, ::2, ::2], "metric_frames": [1, 11, 21]}
    for arrays, origin, factor in [
        ({}, "people", 1.7 / saved.street.statures.mean()),
        ({"metres_per_unit": 4.2}, "reconstruction", 1.05),
        ({"metric_depth": 3.8 * depth}, "metric_depth", 0.95),
        (keyframes | {"frames": frames}, "metric_depth", 1),
    ]:
        clip = saved.clip(**arrays)
        assert clip.geometry["worlds"][0]["scale_from"] == origin
        assert clip.metrics["velocity"] == pytest.approx(factor * saved.truth, rel=0.012)
        assert clip.metrics["geometry_confidence"] is None and not clip.warnings


def test_every_form_of_the_same_reconstruction(saved):
    depth, k, poses = saved.arrays.values()
    vggt = dict.fromkeys(saved.arrays) | {"depth": depth[None, ..., None]}
    vggt |= {"depth_conf": np.full_like(depth[None], 3), "pose_enc_list": np.array([None])}
    expected = saved.clip().metrics["velocity"]
    for form in [
        vggt | {"intrinsic": k[None], "extrinsic": poses[None]},
        vggt | {"pose_enc": pose_encoding(k, poses, *depth.shape[1:])[None]},
        {"extrinsics": square(poses).astype("f4"), "intrinsics": k[0], "save": np.savez_compressed},
        {"intrinsics": saved.street.intrinsics, "intrinsics_size": saved.size},
        {"depth": np.asfortranarray(depth).astype(">f2", order="F")},
        {"depth": None, "Depth": np.uint16(depth * 1000), "extrinsics": poses * (1, 1, 1, 1000)},
        dict.fromkeys(saved.arrays)
        | {"depths": depth, "intrinsic": k[0], "cam_c2w": np.linalg.inv(square(poses))},
        {"confidence": depth < 50},
    ]:
        clip = saved.clip(**form)
        assert clip.metrics["velocity"] == pytest.approx(expected, rel=0.002)
        confidence = 3 if "depth_conf" in form else 1 if "confidence" in form else None
        assert clip.metrics["geometry_confidence"] == confidence and not clip.warnings


def test_one_camera_and_one_map_serve_a_still_clip(tmp_path):
    saved = Saved(tmp_path, rendered(2, "still", frames=30))
    clip = saved.clip(**{name: array[0] for name, array in saved.arrays.items()}, metres_per_unit=4)
    assert clip.metrics["velocity"] == pytest.approx(saved.truth, rel=0.02)


def test_which_of_a_videos_frames_it_holds(pedra, saved):
    """At 15 a second, two frames in three are analysed."""
    video = write_movie(saved.path.with_suffix(".mp4"), [painted([], (64, 36))] * 30, fps=15)
    tracks = write_mot(saved.path.with_suffix(".txt"), saved.street.rows()[0])
    analysed = np.flatnonzero(frames_at_rate(np.arange(30) / 15, 10))
    options = {"tracks": tracks, "box_size": saved.size, "reconstruction": saved.path}
    options["settings"] = saved.path.with_suffix(".toml")
    options["settings"].write_text("[geometry]\nmax_ground_step = 5\n")

    def clip(kept, **more):
        saved.save(**{name: array[kept] for name, array in saved.arrays.items()}, **more)
        return score(video, **options).clips[0]

    whole = clip(np.arange(30), metres_per_unit=4)
    assert whole.metrics["velocity"] == pytest.approx(1.5 * saved.truth, rel=0.03)
    assert clip(analysed, metres_per_unit=4).metrics == whole.metrics
    assert "the video has 30, of which 20 are analysed" in clip(np.arange(25)).reason
    assert "names frame 31" in clip(np.arange(30), frames=np.arange(2, 32)).reason
    later = clip(np.arange(9, 30), frames=np.arange(10, 31))
    assert later.geometry["worlds"][0]["first_frame"] == 10
    assert later.geometry["rows_left_out"]["no_camera"] > 50

    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    flags[2:4] = "--box-size", "640x360"
    status, _, err = pedra("overlay", video, "--out", video.with_name("overlay.mp4"), *flags)
    assert status == 0 and "whose camera cannot be known" in err


def codes(clip):
    return [warning.code for warning in clip.warnings]


def test_noisy_depth_is_rejected_only_with_wrong_poses(tmp_path):
    scene = rendered(1, "orbit", frames=30)
    saved, views = Saved(tmp_path, scene), Networks(scene).views(np.arange(30))
    saved.arrays = {name: getattr(views, name) for name in saved.arrays}
    assert (clip := saved.clip()).status == "ok" and not clip.warnings
    assert "translations" in saved.clip(extrinsics=views.extrinsics * (1, 1, 1, 1 / 3)).reason


@pytest.mark.parametrize("path", ["sideways", "pan", "forward"])
def test_cameras_that_move_otherwise_than_the_video_are_rejected(tmp_path, path):
    street = Street(3, path, height=3, pitch=10, size=(320, 180), frames=16)
    images, depth = map(np.array, zip(*map(street.frame, range(16)), strict=True))
    video = write_movie(tmp_path / "street.mp4", images)
    tracks = write_mot(tmp_path / "street.txt", street.rows()[0])
    saved = Saved(tmp_path, (street, street.intrinsics, depth, None))
    single = {name: array[0] for name, array in saved.arrays.items()}
    halved = {"extrinsics": saved.arrays["extrinsics"][np.arange(16) // 2]}
    for changes in ({}, single, {"extrinsics": single["extrinsics"]}, halved):
        clip = score(video, tracks=tracks, reconstruction=saved.save(**changes)).clips[0]
        assert clip.reason_code == ("bad_reconstruction" if changes else None)


def test_likely_mistakes_are_corrected_or_rejected(saved):
    depth, k, _ = saved.arrays.values()
    larger = saved.clip(intrinsics=k * [[1.2], [1.2], [1]])
    assert larger.metrics["velocity"] == pytest.approx(saved.clip().metrics["velocity"], rel=0.01)
    assert not saved.clip(intrinsics=k + np.outer([6, 0, 0], [0, 0, 1])).warnings
    longer = {name: np.r_[array, array[::-1]] for name, array in saved.arrays.items()}
    assert "rates may differ" in saved.clip(**longer).reason
    assert codes(saved.clip(metric_depth=depth * np.nan)) == ["no_metric_depth"]


def test_a_confidence_too_large_to_sum_is_unknown(saved):
    huge = saved.save(confidence=np.full(saved.arrays["depth"].shape, 1e308))
    scores = score(saved.tracks, reconstruction=huge)
    assert scores.counts["ok"] == 1 and scores.summary["geometry_confidence"] is None
    json.dumps(scores.to_dict(), allow_nan=False)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, k, e: {"depth": None}, "has no array `depth`, only intrinsics, extrinsics"),
        (lambda d, k, e: {"depth": np.array([Trap()])}, "never unpickled"),
        (lambda d, k, e: {"depth": d[:, 0, 0]}, "depth has the shape [30]"),
        (lambda d, k, e: {"depth": d[:0]}, "depth has the shape [0, "),
        (lambda d, k, e: {"depth": np.stack([d] * 3, -1)}, "save [S, h, w]"),
        (lambda d, k, e: {"depth": d[:20]}, "depth for 20 frames but intrinsics for 30"),
        (lambda d, k, e: {"depth": d[:9], "intrinsics": k[0], "extrinsics": e[0]}, "has 9 frames"),
        (lambda d, k, e: {"extrinsics": e[..., :3]}, "save [S, 3, 4] or [S, 4, 4]"),
        (lambda d, k, e: {"extrinsics": 2 * e}, "extrinsics[0] is no rotation"),
        (lambda d, k, e: {"extrinsics": e * (1, -1, 1, 1)}, "extrinsics[0] is no rotation"),
        (lambda d, k, e: {"extrinsics": np.linalg.inv(square(e))}, "save their inverses"),
        (lambda d, k, e: {"extrinsics": e * (1, 1, 1, 3)}, "translations 0.3 times as long"),
        (lambda d, k, e: {"depth": 1000 * d}, "translations 1000 times as long"),
        (lambda d, k, e: {"depth": d / 1000}, "translations 0.001 times as long"),
        (lambda d, k, e: {"depth": d * np.nan}, "depth has no positive, finite value"),
        (lambda d, k, e: {"depth": np.minimum(9 - d, 0)}, "depth has no positive, finite value"),
        (lambda d, k, e: {"depth": d > 9}, "depth holds bool"),
        (lambda d, k, e: {"extrinsics": e * np.nan}, "is not finite"),
        (lambda d, k, e: {"intrinsics": k.mT}, "no camera matrices"),
        (lambda d, k, e: {"intrinsics": k * [[3], [3], [1]]}, "`intrinsics_size`"),
        (lambda d, k, e: {"intrinsics": k * [1, 1.5, 1]}, "neither cropped nor padded"),
        (lambda d, k, e: {"intrinsics": None, "pose_enc": np.zeros((30, 9))}, "is not VGGT's"),
        (lambda d, k, e: {"frames": np.arange(30)}, "counted from 1"),
        (lambda d, k, e: {"frames": np.arange(30) + 100}, "none of the frames"),
        (lambda d, k, e: {"metres_per_unit": -1}, "one positive number"),
        (lambda d, k, e: {"metric_depth": d[:3]}, "`metric_frames`"),
        (lambda d, k, e: {"metric_depth": d, "metres_per_unit": 1}, "leave one out"),
        (lambda d, k, e: {"version": 2, "depth": None}, "needs a newer pedra_fast"),
    ],
)
def test_a_bad_file_gets_one_line(saved, change, message):
    clip = saved.clip(**change(*saved.arrays.values()))
    assert (clip.status, clip.reason_code) == ("failed", "bad_reconstruction")
    assert message in clip.reason and str(saved.path) in clip.reason and "\n" not in clip.reason


def test_damaged_files(saved):
    whole = saved.save().read_bytes()
    for damaged in (b"", whole[:-100], whole[:9000] + b"\0\0" + whole[9002:]):
        saved.path.write_bytes(damaged)
        reason = score(saved.tracks, reconstruction=saved.path).clips[0].reason
        assert f"{saved.path}: is no .npz file, or a damaged one" in reason


@pytest.mark.parametrize(
    ("written", "message"), [(30, "times its size"), (0, "not of the size that it states")]
)
def test_a_bomb_is_rejected_before_it_is_unpacked(saved, written, message, monkeypatch):
    monkeypatch.setattr("pedra_fast.io.npz._SAFE_BYTES", 1 << 20)
    header = io.BytesIO()
    shape = {"descr": "<f4", "fortran_order": False, "shape": (30, 360, 640)}
    np.lib.format.write_array_header_1_0(header, shape)
    with zipfile.ZipFile(saved.save(depth=None), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("depth.npy", header.getvalue() + bytes(4 * 360 * 640 * written))
    monkeypatch.setattr("pedra_fast.io.npz.NpzArray.read_slices", pytest.fail)
    assert message in score(saved.tracks, reconstruction=saved.path).clips[0].reason


def test_one_file_serves_one_clip(saved):
    with pytest.raises(UsageError, match="one file for 2 clips"):
        score([saved.tracks] * 2, reconstruction=saved.save())
    assert score(saved.tracks, reconstruction=saved.path.parent).clips[0].reason_code == "no_pair"
