"""The Stanford Drone, Edinburgh and MOT15 world readers, against plain parsing."""

import re
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pedra_fast import UsageError, score
from pedra_fast.io.options import FORMATS, ReadOptions
from pedra_fast.io.tables.formats import read_rows
from pedra_fast.io.tables.sdd import find_scales_file

SDD = "".join(
    f'{id} {10 * n} {y} {10 * n + 20} {y + 40} {6 * n} {int(n == 9)} 0 1 "{label}"\n'
    for id, y, label in ((0, 100, "Pedestrian"), (1, 200, "Biker"))
    for n in range(10)
)
SCALES = (
    "quad:\n   video1:\n      scale: 0.5\n   video0:\n      certainty: 0.9\n      scale: 0.02\n"
)
FORUM = (
    "% Total number of trajectories in file are  2 \n\n"
    "Properties.R1=[3 10 12 454.92];\n TRACK.R1=[[100 20 10];[106 20 11];[130 20 15]];\n"
    "Properties.R2=[2 10 11 360.93];\n TRACK.R2=[[300 40 10];[300 70 15]];\n"
)
WORLD = "".join(f"{n},7,5,5,20,50,1,{n / 8},2.5,0\n" for n in range(1, 9))


def read(path, **options):
    rows, notices = read_rows(path, ReadOptions(**options))
    return rows, {notice.code: notice.message for notice in notices}


def assert_holds(rows, expected, fps):
    """`expected` has the position of each id and frame."""
    keys = sorted(expected)
    assert [*zip(rows.id.tolist(), rows.frame.tolist(), strict=True)] == keys
    assert_allclose(rows.xy, [expected[key] for key in keys], rtol=1e-12)
    assert_allclose(rows.time, rows.frame / fps)


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("name", "scale"), [("hyang_video7", 0.03540125), ("quad_video0", 0.043606807)]
)
def test_stanford_drone(data, name, scale):
    path, expected, walkers = data / f"trajectories/sdd/{name}.txt", {}, set()
    for line in path.read_text().splitlines():
        *numbers, label = line.split()
        id, left, top, right, bottom, frame, lost, _, _ = map(int, numbers)
        if not lost:
            expected[id, frame] = (left + right) / 2 * scale, (top + bottom) / 2 * scale
            walkers |= {id} if label == '"Pedestrian"' else set()
    rows, notices = read(path)
    assert_holds(rows, expected, 30)
    assert set(rows.to_pandas().query("label == 'person'").id) == walkers
    assert set(notices) == {"unit_of_data_set", "fps_of_data_set"}


def test_edinburgh(data):
    path, expected = data / "trajectories/edinburgh/tracks.01Aug.txt", {}
    for line in path.read_text().splitlines():
        name, _, points = line.strip().partition("=")
        for point in points.strip("[];").split("];[") if name.startswith("TRACK") else ():
            x, y, frame = map(int, point.split())
            expected.setdefault((int(name[7:]), frame), (0.0247 * x, 0.0247 * y))
    rows, notices = read(path)
    assert_holds(rows, expected, 9)
    assert len(set(rows.id)) == 146 and "missing_tracks" not in notices
    assert {"unit_of_data_set", "fps_of_data_set", "shared_points"} <= set(notices)
    metrics = score(path).summary
    assert metrics["velocity"] > 0 and metrics["collision"] is metrics["nearest_neighbor"] is None


@pytest.mark.parametrize(
    ("name", "fps"),
    [("pets/gt.txt", 7), ("boxes/kitti_0016.txt", 10), ("mot/TUD-Stadtmitte/gt/gt.txt", 25)],
)
def test_world_positions_of_mot15(data, name, fps):
    table = np.loadtxt(data / name, delimiter=",")
    expected = {(int(row[1]), int(row[0])): row[7:9] for row in table if row[6]}
    assert_holds(read(data / name, format="mot-world", fps=fps)[0], expected, fps)


def test_the_classes_of_mot17_are_not_taken_for_metres(data):
    (clip,) = score(data / "mot/MOT17-02-FRCNN/gt/gt.txt", format="mot-world", fps=30).clips
    assert clip.reason_code == "missing_column"


@pytest.mark.parametrize(
    ("name", "scales"),
    [
        ("quad_video0.txt", SCALES),
        ("annotations/quad/video0/annotations.txt", SCALES),
        ("Quad-Video0.txt", "\ufeff" + SCALES.replace("\n", "  # checked\r\n")),
        ("quad_video0.txt", '{"quad": {"video0": {"scale": 2e-2}}}'),
    ],
)
def test_the_scale_beside_a_scene(tmp_path, name, scales):
    path, file = written(tmp_path / name, SDD), written(tmp_path / "estimated_scales.yaml", scales)
    assert find_scales_file(str(path)) == str(file)
    assert find_scales_file(str(tmp_path / "walk.txt")) is None
    (clip,) = score(path).clips
    assert clip.metrics["velocity"] == pytest.approx(10 * 0.02 * 30 / 6)
    assert clip.metrics["distance"] == pytest.approx(8 * 10 * 0.02)
    assert clip.metrics["population"] == 1
    assert score(path, unit="4cm", fps=15).summary["distance"] == pytest.approx(8 * 10 * 0.04)


@pytest.mark.parametrize(
    "scales",
    ["", "quad: [", "- 1\n- 2", "quad: 3", "quad: {video1: {scale: 1}}", "\0"]
    + [
        f"quad: {{video0: {{scale: {bad}}}}}"
        for bad in ("0", "-1", ".nan", ".inf", "x", "[1]", "yes")
    ],
)
def test_a_damaged_scales_file(tmp_path, scales):
    written(tmp_path / "estimated_scales.yaml", scales)
    (clip,) = score(written(tmp_path / "quad_video0.txt", SDD)).clips
    assert clip.reason_code == "bad_unit"
    assert re.fullmatch(r".*estimated_scales.yaml .* quad video0; .*--unit 37mm", clip.reason)


def test_a_folder_of_data_sets_holds_only_their_clips(data, tmp_path):
    shutil.copy(data / "trajectories/sdd/estimated_scales.yaml", tmp_path)
    written(tmp_path / "quad_video0.txt", SDD)
    written(tmp_path / "tracks.txt", FORUM)
    assert [clip.status for clip in score(tmp_path).clips] == ["ok", "ok"]


def test_a_misspelt_label_is_warned_of(tmp_path):
    text = SDD.replace('12 0 0 1 "Pedestrian"', '12 0 0 1 "Pedestrain"')
    _, notices = read(written(tmp_path / "rows.txt", text), unit="2cm", fps=30)
    assert "'pedestrain' on line 3" in notices["unknown_labels"]


def test_options_override_the_forums_defaults(tmp_path):
    rows, notices = read(written(tmp_path / "day.txt", FORUM), unit="1cm", fps=5)
    points = {(1, 10): (1, 0.2), (1, 11): (1.06, 0.2), (1, 15): (1.3, 0.2)}
    assert_holds(rows, points | {(2, 10): (3, 0.4), (2, 15): (3, 0.7)}, 5)
    assert not notices


def test_a_forum_file_that_ends_between_tracks(tmp_path):
    _, notices = read(written(tmp_path / "day.txt", FORUM.partition("Properties.R2")[0]))
    assert "has 2 tracks, but has 1" in notices["missing_tracks"]


def test_world_rows_that_do_not_count(tmp_path):
    text = WORLD + "1,8,5,5,20,50,0,3,3,0\n1,9,5,5,20,50,1,-1,-1,-1\n"
    rows, notices = read(written(tmp_path / "gt.txt", text), format="mot-world", fps=8)
    assert set(rows.id) == {7} and "from line 10 on" in notices["missing_positions"]


PIXEL, METRES = {"unit": "2cm", "format": "sdd"}, {"format": "mot-world", "fps": 8}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (SDD, {}, "is in pixels; pass the length of one"),
        (SDD, {"unit": "cm"}, "--unit says cm"),
        (SDD, {"unit": "2cm"}, "pass --fps"),
        (SDD[:-20], PIXEL, "line 20: "),
        (SDD.replace("0 30 100", "0 3o 100"), PIXEL, "line 4: xmin is '3o'"),
        (SDD.replace(" 18 0 ", " 18 2 "), PIXEL, "line 4: lost is '2'"),
        (SDD.replace(" 0 0 1 ", " 1 0 1 "), PIXEL, "every row is marked as lost"),
        (SDD + SDD, PIXEL, "two rows in frame 0"),
        ("1 2 3 4\n", PIXEL, "sdd needs 10"),
        (FORUM[:-8], {}, "line 6: track R2 is damaged or cut short"),
        (FORUM.replace("106 20 11", "106 11"), {}, "line 4: track R1"),
        (FORUM.replace("106", "NaN"), {}, "line 4: track R1"),
        (FORUM.replace("20 11]", f"20 {10**20}]"), {}, "frame number over"),
        (FORUM + FORUM, {}, "two tracks of one name"),
        (FORUM, {"unit": "mm"}, "--unit says mm"),
        (SDD, {"format": "edinburgh"}, "check --format"),
        (WORLD, {"format": "mot-world"}, "pass --fps"),
        (WORLD.replace("0.25,", "far,"), METRES, "line 2: x is 'far'"),
        (WORLD.replace(",50,1,", ",50,0,"), METRES, "every row has the flag 0"),
        ("1,7,5,5,20,50,1,-1,-1,-1\n", METRES, "no row has both an x and a y"),
    ],
)
def test_a_damaged_file_fails_with_one_line(tmp_path, text, options, message):
    (clip,) = score(written(tmp_path / "rows.txt", text), **options).clips
    assert clip.status == "failed" and message in clip.reason and "\n" not in clip.reason


@pytest.mark.parametrize("unit", ["0mm", "-3mm", "24.7", "24,7mm", "px", "1e400m"])
def test_a_unit_that_is_no_length(tmp_path, unit):
    with pytest.raises(UsageError, match=r"such as 24\.7mm"):
        score(written(tmp_path / "day.txt", FORUM), unit=unit)


def test_help_names_every_format(pedra):
    words = set(re.findall(r"[\w.-]+", pedra("reference", "--help")[1]))
    assert set(FORMATS) <= words and "24.7mm." in words
