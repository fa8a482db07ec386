"""Trajectories in pandas and PedPy."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from run_helpers import walk
from scenes import crowd

from pedra_fast import Frames, InputError, MissingExtraError, Trajectories, score
from pedra_fast.io.options import ReadOptions
from pedra_fast.io.tables.formats import read_rows


@pytest.fixture(scope="module")
def pedpy():
    return pytest.importorskip("pedpy")


def speeds(pedpy, trajectory, seconds=0.2):
    """PedPy's, over `seconds` either side of each row."""
    return pedpy.compute_individual_speed(
        traj_data=trajectory,
        frame_step=round(seconds * trajectory.frame_rate),
        speed_calculation=pedpy.SpeedCalculation.BORDER_SINGLE_SIDED,
    )


def steady(time, id=7):
    """Someone who walks along x at 1.5 m/s."""
    number, xy = np.arange(len(time)), np.outer(time, [1.5, 0])
    frames = Frames(number=number, time=time)
    return Trajectories(frame=number, id=[id] * len(time), xy=xy, frames=frames)


def test_pandas_gets_a_copy_of_every_class():
    columns = {"frame": [4, 2, 2], "id": ["b", "b", "a"], "xy": [[5, 6], [3, 4], [1, 2]]}
    rows = Trajectories(**columns, fps=4, label=[0, 0, 1], classes=["person", "cart"])
    table = rows.to_pandas()
    assert [*table] == ["id", "frame", "time", "x", "y", "label"]
    assert table.to_numpy().tolist() == [
        ["a", 2, 0.5, 1, 2, "cart"],
        ["b", 2, 0.5, 3, 4, "person"],
        ["b", 4, 1.0, 5, 6, "person"],
    ]
    table.loc[0, "x"] = 99
    assert rows.xy[0, 0] == 1


def test_a_stored_clip_gives_its_trajectories(tmp_path):
    path, short = walk(tmp_path / "a.csv", 3), walk(tmp_path / "b.csv", 3, frames=2)
    clip, unmeasured = score([path, short], fps=10, out=tmp_path / "run", workers=0).clips
    table = clip.trajectories.to_pandas()[["frame", "id", "x", "y"]]
    assert_array_equal(table, np.loadtxt(path, delimiter=",", skiprows=1))
    assert clip.seconds == pytest.approx(1.1) and unmeasured.trajectories is None
    assert_array_equal(score(path, fps=10).clips[0].trajectories.xy, clip.trajectories.xy)


@pytest.mark.parametrize(
    ("name", "unit", "fps", "within"),
    [
        ("traj_UNI_CORR_500_01", "m", None, 0.005),
        ("uo-050-180-180", "cm", 16, 0.005),
        ("bo-360-050-050", "cm", 16, 0.005),
        # In a jam people sway on the spot, which our spline takes out.
        ("040_c_56_h-", "m", None, 0.07),
    ],
)
def test_speeds_agree_with_pedpy_on_juelich(pedpy, data, name, unit, fps, within):
    path = data / f"trajectories/juelich/{name}.txt"
    theirs = pedpy.load_trajectory_from_txt(
        trajectory_file=path,
        default_frame_rate=fps,
        default_unit=pedpy.TrajectoryUnit.METER if unit == "m" else pedpy.TrajectoryUnit.CENTIMETER,
    )
    rows = read_rows(path, ReadOptions(fps=fps, unit=unit))[0]
    ours, columns = rows.to_pedpy(), ["id", "frame", "x", "y"]
    assert ours.frame_rate == theirs.frame_rate
    assert_allclose(ours.data[columns], theirs.data.sort_values(columns[:2])[columns], atol=1e-12)
    expected = speeds(pedpy, theirs).groupby("id").speed.mean().mean()
    assert score(rows).summary["velocity"] == pytest.approx(expected, rel=within)


def test_frames_that_count_in_tens_are_counted_in_ones(pedpy):
    rows = crowd(people=2, frames=9)
    result = Trajectories(**rows | {"frame": 10 * rows["frame"]}, fps=25).to_pedpy()
    assert result.frame_rate == 2.5
    assert_array_equal(result.data[["frame", "x", "y"]], np.c_[rows["frame"], rows["xy"]])


@pytest.mark.parametrize(
    ("time", "fps", "rate"),
    [
        (np.rint(np.arange(41) * 1.6) / 16, None, 10),
        (np.round(np.arange(61) / 30, 3), None, 30),
        (np.delete(np.arange(40), [7, 8, 20]) / 10, None, 10),
        (np.arange(11) / 2.5, 25, 25),
    ],
)
def test_uneven_frames_keep_their_speed(pedpy, time, fps, rate):
    result = steady(time).to_pedpy(fps=fps)
    assert result.frame_rate == pytest.approx(rate, rel=1e-3)
    assert (np.diff(result.data.frame) == 1).all()
    assert_allclose(speeds(pedpy, result).speed, 1.5, rtol=5e-3)


def test_a_long_gap_is_not_filled(pedpy):
    result = steady(np.r_[0:10, 50:60] / 10).to_pedpy(fps=10)
    assert result.data.frame.tolist() == [*range(10), *range(50, 60)]


def test_names_become_numbers_and_only_people_go(pedpy):
    rows = crowd(people=3, frames=5)
    names = np.array(["Bo", "van", "Ann"])[rows["id"] - 1]
    label, classes = (names == "van").astype(int), ["person", "car"]
    table = (
        Trajectories(**rows | {"id": names}, fps=10, label=label, classes=classes).to_pedpy().data
    )
    assert dict(zip(table.id, table.name, strict=True)) == {0: "Ann", 1: "Bo"}
    assert_array_equal(table[table.name == "Bo"][["x", "y"]], rows["xy"][:5])


def test_what_cannot_go_to_pedpy(pedpy, monkeypatch):
    with pytest.raises(InputError, match="two frames or more"):
        steady([0.0]).to_pedpy()
    with pytest.raises(InputError, match="fps: expected"):
        steady([0.0, 0.1]).to_pedpy(fps=0)
    monkeypatch.setitem(sys.modules, "pedpy", None)
    with pytest.raises(MissingExtraError, match="pip install pedpy"):
        steady([0.0, 0.1]).to_pedpy()
