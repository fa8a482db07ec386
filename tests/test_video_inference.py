"""Videos, and folders of them, whose scores depend on cues in the pixels and the file names."""

import shutil
from fractions import Fraction
from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image
from rendering import Street
from scenes import subset, write_mot, write_movie

from pedra_fast import Settings, score
from pedra_fast.io.discovery import find_clips

STILL = Settings(geometry={"still_camera": True})
SIZE, FRAMES = (480, 270), 24


@cache
def filmed(path, standing=0):
    street = Street(1, path, height=5, pitch=20, size=SIZE, frames=FRAMES, standing=standing)
    return street, [street.frame(index)[0] for index in range(FRAMES)]


def homography_of(street):
    to_boxes = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    return np.linalg.inv((to_boxes @ street.intrinsics[0] @ street.extrinsics[0])[:, [0, 1, 3]])


@pytest.fixture
def scored(tmp_path):
    def run(images, rows, fps_in_file=10, prepare=None, **options):
        video = write_movie(tmp_path / "clip.mp4", images, fps_in_file, prepare=prepare)
        return score(video, tracks=write_mot(tmp_path / "clip.txt", rows), **options).clips[0]

    return run


@pytest.fixture
def walk(scored):
    """A still camera's frames, boxes and homography, and the metrics that they give."""
    street, images = filmed("still")
    rows, camera = street.rows()[0], {"homography": homography_of(street)}
    return images, rows, camera, scored(images, rows, **camera).metrics


@pytest.mark.parametrize("path", ["sideways", "forward"])
def test_people_who_stand_do_not_walk_when_the_camera_travels(scored, path):
    street, images = filmed(path, standing=12)
    rows, camera = street.rows()[0], {"homography": homography_of(street)}
    assert scored(images, rows, **camera).metrics["velocity"] < 0.12
    assert scored(images, rows, **camera, settings=STILL).metrics["velocity"] > 0.5
    plain = [np.full_like(image, 128) for image in images]
    for options in ({}, camera):
        assert scored(plain, rows, **options).reason_code == "unseen_camera"
    assert scored(plain, rows, **camera, settings=STILL).status == "ok"


def test_walkers_before_a_plain_background_are_scored(scored, walk):
    images, rows, camera, expected = walk
    assert scored([0 * image for image in images], rows, **camera).metrics == expected


def test_a_homography_ends_at_a_cut(scored, walk):
    images, rows, camera, _ = walk
    edited = images[:14] + [255 - image[::-1] for image in images[14:]]
    clip = scored(edited, rows, **camera)
    assert clip.geometry["rows_left_out"]["no_camera"] == (rows["frame"] > 14).sum()


def test_people_who_sprint_in_a_video_are_a_result(scored, walk):
    images, rows, camera, _ = walk
    doubled = {name: np.r_[column, column] for name, column in rows.items()}
    doubled["frame"] = np.r_[rows["frame"], rows["frame"] + FRAMES]
    doubled["id"] = np.r_[rows["id"], rows["id"] + 100]
    short = Settings(metrics={"min_duration": 0.2}, video={"analysis_rate": 80})
    clip = scored(2 * images, doubled, 80, **camera, settings=short)
    assert clip.metrics["velocity"] > 9 and "implausible_speed" not in str(clip.warnings)


def test_a_tracker_that_numbered_only_the_frames_that_it_saw(scored, walk):
    images, rows, camera, expected = walk
    strided = subset(rows, rows["frame"] % 2 == 1)
    strided["frame"] = strided["frame"] // 2 + 1
    velocity = pytest.approx(expected["velocity"], rel=0.02)
    assert scored(images, strided, **camera).metrics["velocity"] == velocity
    plain = [0 * image for image in images]
    assert "--stride 2" in scored(plain, strided, **camera).reason
    assert scored(plain, strided, **camera, stride=2).metrics["velocity"] == velocity
    vanishing = scored(images, subset(rows, rows["frame"] <= FRAMES / 2), **camera)
    assert vanishing.metrics["velocity"] == velocity and vanishing.metrics["disappearance"] > 50


def test_boxes_in_pixels_that_are_not_square(scored, walk):
    images, rows, camera, expected = walk

    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    narrow = [cv2.resize(image, (360, 270)) for image in images]
    stored = rows | {"box": rows["box"] * (0.75, 1, 0.75, 1)}
    assert "--box-size 360x270" in scored(narrow, stored, prepare=widen, **camera).reason
    clip = scored(narrow, stored, prepare=widen, box_size=(360, 270), **camera)
    assert clip.metrics["velocity"] == pytest.approx(expected["velocity"])


def test_a_stretched_start_frame_is_undone(scored, walk, tmp_path):
    images, rows, *_ = walk
    expected = walk[3]["velocity"]
    Image.fromarray(images[0]).save(tmp_path / "start.png")
    (manifest := tmp_path / "list.csv").write_text("path,start_frame\nclip.mp4,start.png\n")
    wide = [cv2.resize(image, (640, 270)) for image in images]
    stretched = rows | {"box": rows["box"] * (4 / 3, 1, 4 / 3, 1)}
    assert scored(wide, stretched).metrics["velocity"] > 1.1 * expected
    clip = scored(wide, stretched, manifest=manifest)
    assert clip.metrics["velocity"] == pytest.approx(expected, rel=0.05)


def test_a_colour_space_that_cannot_be_converted_is_named(scored, walk):
    def tag(stream):
        stream.codec_context.options = {"x264-params": "colormatrix=bt2020c"}

    clip = scored(walk[0], walk[1], prepare=tag, **walk[2])
    assert clip.metrics == walk[3] or "BT.709" in clip.reason


def test_every_file_of_a_folder_is_a_clip_or_is_listed(tmp_path):
    images = [np.full((32, 32, 3), 40 * shade, np.uint8) for shade in range(5)]
    write_movie(tmp_path / "a.mp4", images)
    for name in ("a-audio.mp4", "b_audio.mp4", "a.mp4.frames.json", "c.dat", "d.csv.gz"):
        shutil.copy(tmp_path / "a.mp4", tmp_path / name)
    first, *others = map(Image.fromarray, images)
    first.save(tmp_path / "e_001.png", save_all=True, append_images=others, duration=100)
    first.save(tmp_path / "e_002.png")
    listing = find_clips([tmp_path])
    clips, skipped = [clip.source for clip in listing.clips], listing.skipped
    assert [path.split("/")[-1] for path in clips] == ["a.mp4", "b_audio.mp4", "e_001.png"]
    assert {path.split("/")[-1] for path in skipped} == {
        "a-audio.mp4",
        "c.dat",
        "d.csv.gz",
        "e_002.png",
    }
