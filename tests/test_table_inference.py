"""One square with six walkers at 1.25 m/s, in the layouts that other programs write."""

import numpy as np
import pytest
from scenes import View, write_rows

from pedra_fast import Settings, score

SPEED, PEOPLE, FRAMES, VIEW = 1.25, 6, 40, View()
FRAME, ID = np.divmod(np.arange(FRAMES * PEOPLE), PEOPLE) + np.array([[1], [1]])
_starts = np.random.default_rng(3).uniform(-4, 4, (PEOPLE, 2)) @ (1, 1j)
_xy = _starts[ID - 1] + SPEED * np.exp(2.4j * ID) * (FRAME - 20) / 10
X, Y = _xy.real.round(4), _xy.imag.round(4)
LEFT, TOP, WIDTH, HEIGHT = VIEW.boxes({"frame": FRAME, "id": ID, "xy": np.c_[X, Y]})["box"].T
BOX, ONES = (LEFT, TOP, WIDTH, HEIGHT), np.ones(len(X), int)
CORNERS = LEFT, TOP, LEFT + WIDTH, TOP + HEIGHT
CAMERA = {"size": VIEW.size, "homography": VIEW.homography}


def with_cars(*columns, person, car):
    """Two more tracks, which are those of the first two people at a frame's stride of three."""
    rows = np.flatnonzero((ID <= 2) & (FRAME % 3 == 1))
    frame, ids = np.r_[FRAME, FRAME[rows] // 3 + 1], np.r_[ID, ID[rows] + 90]
    kinds = [person] * len(X) + [car] * len(rows)
    return frame, ids, *(np.r_[column, column[rows]] for column in columns), kinds


def changed(column, rows, value):
    return np.where(np.isin(np.arange(len(column)), rows), value, column)


def repeated(*columns, shift=0):
    last = [column[50] + shift * (place == 2) for place, column in enumerate(columns)]
    return [np.r_[column, value] for column, value in zip(columns, last, strict=True)]


def grouped(values):
    return [f"{round(1000 * value):,}".replace(",", ".") for value in values]


LONGITUDE, LATITUDE = 11 + X / 78_847, 45 + Y / 111_132
TIME = (FRAME - 1) / 10
# Each is a header, columns, and options beside --fps 10.
READ_AS_THEY_ARE = {
    "named classes": (
        "frame,id,x,y,Agent_Type",
        with_cars(X, Y, person="Pedestrian", car="bus"),
        {},
    ),
    "nuScenes' classes": (
        "frame,id,x,y,category",
        with_cars(X, Y, person="human.pedestrian.adult", car="vehicle.car"),
        {},
    ),
    "ages": (
        "frame,id,x,y,type",
        (FRAME, ID, X, Y, np.where(ID > 2, "adult", "child")),
        {},
    ),
    "positions beside corners": ("frame,id,x,y,x1,y1,x2,y2", (FRAME, ID, X, Y, *CORNERS), {}),
    "words fifth": ("", with_cars(X, Y, person="ped", car="car"), {}),
    "words after a score": ("", with_cars(*BOX, ONES, person="person", car="car"), CAMERA),
    "a label that flickers": (
        "frame,id,x,y,class",
        (FRAME, ID, X, Y, np.where(FRAME % 5 == 0, "bicycle", "person")),
        {},
    ),
    "ids for each class": (
        "frame,id,x,y,class",
        (
            *(np.tile(c, 2) for c in (FRAME, ID)),
            np.r_[X, 3 * X],
            np.r_[Y, Y],
            np.repeat(["ped", "car"], len(X)),
        ),
        {},
    ),
    "a class that is one number": ("frame,id,x,y,class", (FRAME, ID, X, Y, 3 * ONES), {}),
    "classes of boxes": (
        "frame,id,left,top,w,h,label",
        with_cars(*BOX, person="person", car="traffic light"),
        CAMERA,
    ),
    "seconds": ("t,id,x,y", (TIME + 1.7e9, ID, X, Y), {"fps": None}),
    "milliseconds": ("timestamp_ms,id,x,y", (100 * FRAME, ID, X, Y), {"fps": None}),
    "unsynchronised timestamps": ("time (s),id,x,y", (TIME + 0.004 * ID, ID, X, Y), {"fps": None}),
    "frames and seconds": ("frame,id,x,y,time", (3 * FRAME, ID, X, Y, TIME), {"fps": None}),
    "a rate in a comment": ("# recorded at 10 fps", (FRAME, ID, X, Y), {"fps": None}),
    "a unit in a comment": ("# Coordinates are in Millimetres", (FRAME, ID, 1e3 * X, 1e3 * Y), {}),
    "a unit in brackets": ("# positions [cm]", (FRAME, ID, 100 * X, 100 * Y), {}),
    "another thing's unit": (
        "# positions; body height in cm, speed in mm/s",
        (FRAME, ID, X, Y),
        {},
    ),
    "thousands": ("frame,id,x (mm),y (mm)", (FRAME, ID, grouped(X), grouped(Y)), {}),
    "degrees": ("frame,id,lat,lon", (FRAME, ID, LATITUDE, LONGITUDE), {}),
    "pandas' header": ("0,1,2,3", (FRAME, ID, X, Y), {}),
    "y up": ("frame,id,x,y,z", (FRAME, ID, X, 0.9 * ONES, Y), {}),
    "z is a stature": ("frame,id,x,y,z", (FRAME, ID, X, Y, 160 + 5 * ID), {}),
    "id first": ("", (ID, FRAME, X, Y), {}),
    "frame first, with z": ("", (FRAME, ID, X, Y, 0 * ONES), {}),
    "centres on the ground": ("trackId,frame,xCenter,yCenter,width", (ID, FRAME, X, Y, ONES), {}),
    "centres of boxes": (
        "frame,id,cx,cy,w,h",
        (FRAME, ID, LEFT + WIDTH / 2, TOP + HEIGHT / 2, WIDTH, HEIGHT),
        CAMERA,
    ),
    "named corners": ("frame,id,xmin,ymin,xmax,ymax", (FRAME, ID, *CORNERS), CAMERA),
    "unnamed corners": ("", (FRAME, ID, *CORNERS, ONES), CAMERA),
    "raw scores": ("", (FRAME, -ONES, *BOX, 0.5 + ID), CAMERA),
    "a row twice": ("", repeated(FRAME, ID, X, Y), {}),
    "a box twice": ("", repeated(FRAME, ID, *BOX, shift=2), CAMERA),
    "one id on two people, once": ("", repeated(FRAME, ID, *BOX, shift=300), CAMERA),
    **{
        f"the placeholder {mark}": (
            "",
            (FRAME, ID, *(changed(axis, [40, 99, 105], mark) for axis in (X, Y))),
            {},
        )
        for mark in (-1, 0, -999)
    },
}
# Each also has the words of its error, and the options that settle it.
REFUSED = {
    "centimetres": ("", (FRAME, ID, 100 * X, 100 * Y), {}, "--unit cm", {"unit": "cm"}),
    "kilometres": ("", (FRAME, ID, X / 1e3, Y / 1e3), {}, "--unit", {"unit": "1000m"}),
    "feet": (
        "frame,id,x_ft,y_ft",
        (FRAME, ID, X / 0.3048, Y / 0.3048),
        {},
        "304.8mm",
        {"unit": "304.8mm"},
    ),
    "degrees": ("", (FRAME, ID, LONGITUDE, LATITUDE), {}, "--unit deg", {"unit": "deg"}),
    "a wrong rate": ("", (FRAME, ID, X, Y), {"fps": 100}, "--fps", {"fps": 10}),
    "rows a second, for frame numbers": ("", (10 * FRAME, ID, X, Y), {}, "--fps", {"fps": 100}),
    "fractions of the scene": (
        "",
        (FRAME, ID, X / 16 + 0.5, Y / 16 + 0.5),
        {},
        "--unit",
        {"unit": "16m"},
    ),
    "unnamed seconds": ("", (TIME, ID, X, Y), {}, "--format time", {"format": "time,id,x,y"}),
    "a class fifth": (
        "",
        with_cars(X, Y, person=1, car=4),
        {},
        "--person-class",
        {"person_class": 1},
    ),
    "a homography in feet": (
        "",
        (FRAME, ID, *BOX),
        CAMERA | {"homography": VIEW.homography * [[1], [1], [0.3048]]},
        "another unit",
        CAMERA,
    ),
    "a wrong rate of boxes": ("", (FRAME, ID, *BOX), CAMERA | {"fps": 100}, "--fps", {"fps": 10}),
    "a type before x": (
        "",
        (FRAME, ID, 3 * ONES, X, Y),
        {},
        "--format frame,id,class,x,y",
        {"format": "frame,id,class,x,y"},
    ),
    "y up, and bobbing": (
        "frame,id,x,y,z",
        (FRAME, ID, X, 1.6 + 0.02 * np.sin(FRAME), Y),
        {},
        "--format frame,id,x,-,y",
        {"format": "frame,id,x,-,y"},
    ),
    "a homography in cm": (
        "",
        (FRAME, ID, *BOX),
        CAMERA | {"homography": VIEW.homography * [[100], [100], [1]]},
        "another unit",
        CAMERA,
    ),
    "a transposed homography": (
        "",
        (FRAME, ID, *BOX),
        CAMERA | {"homography": VIEW.homography.T},
        "--homography-axes transposed",
        {"homography_axes": "transposed"},
    ),
    "a homography of rows and columns": (
        "",
        (FRAME, ID, *BOX),
        CAMERA | {"homography": VIEW.homography[:, [1, 0, 2]]},
        "--homography-axes rc",
        {"homography_axes": "rc"},
    ),
    "an unknown kind of person": (
        "frame,id,x,y,type",
        (FRAME, ID, X, Y, np.where(ID > 2, "adult", "senior")),
        {},
        "--person-class",
        {"person_class": "Adult,senior"},
    ),
    "numbered classes": (
        "frame,id,x,y,class_id",
        with_cars(X, Y, person=0, car=2),
        {},
        "--person-class 0",
        {"person_class": 0},
    ),
    "a class seventh": (
        "",
        with_cars(*BOX, person=0, car=1),
        CAMERA,
        "--person-class",
        {"person_class": "0"},
    ),
    "a class eighth": (
        "",
        with_cars(*BOX, 0.5 + ID / 20, person=0, car=2),
        CAMERA,
        "--person-class",
        {"person_class": "0"},
    ),
}


@pytest.fixture
def scored(tmp_path):
    def run(header, columns, options, name="rows.txt"):
        path = write_rows(tmp_path / name, *columns, header=header + "\n" * bool(header))
        return score(path, **{"fps": 10} | options).clips[0]

    return run


def assert_right(clip):
    assert clip.status == "ok", clip.reason
    assert clip.metrics["velocity"] == pytest.approx(SPEED, rel=0.01)
    assert clip.metrics["population"] == pytest.approx(PEOPLE, rel=0.015)
    assert clip.metrics["acceleration"] < 0.05


@pytest.mark.parametrize("name", READ_AS_THEY_ARE)
def test_columns_units_and_rates_are_inferred(scored, name):
    assert_right(scored(*READ_AS_THEY_ARE[name]))


@pytest.mark.parametrize("name", REFUSED)
def test_an_ambiguous_table_names_the_option_that_resolves_it(scored, name):
    header, columns, options, words, settling = REFUSED[name]
    clip = scored(header, columns, options)
    assert clip.metrics["velocity"] is None and words in clip.reason
    assert_right(scored(header, columns, options | settling))


def test_cvat_names_its_classes_beside_the_boxes(scored, tmp_path):
    (tmp_path / "gt").mkdir()
    (tmp_path / "gt/labels.txt").write_text("Car\nPerson\n")
    columns = with_cars(*BOX, ONES, person=2, car=1)
    assert_right(scored("", (*columns, np.ones(len(columns[0]))), CAMERA, "gt/gt.txt"))


def test_a_file_of_cars_has_no_people(scored):
    clip = scored("frame,id,x,y,type", (FRAME, ID, X, Y, ["car"] * len(X)), {})
    assert clip.reason_code == "no_people"


def test_a_walk_through_the_origin_is_no_placeholder(scored):
    along = np.arange(-4, 5) / 8
    clip = scored("frame,id,x,y", (np.arange(9), np.ones(9, int), along, along), {})
    assert clip.metrics["distance"] == pytest.approx(np.sqrt(2)) and not clip.warnings


def test_two_clips_in_one_file_are_rejected(scored):
    columns = np.r_[FRAME, FRAME], np.r_[ID, ID], np.r_[X, Y], np.r_[Y, X]
    assert scored("", columns, {}).reason_code == "duplicate_rows"


def test_a_sequence_goes_on_after_its_last_row(scored, tmp_path):
    (tmp_path / "seqinfo.ini").write_text(f"[Sequence]\nseqLength={2 * FRAMES}\n")
    metrics = scored("", (FRAME, ID, *BOX), CAMERA).metrics
    assert metrics["population"] == PEOPLE / 2 and metrics["disappearance"] == 100
    every_other = scored("", (2 * FRAME - 1, ID, *BOX), CAMERA | {"fps": 20})
    assert every_other.metrics["population"] == PEOPLE


def test_yolo_labels_are_named(scored):
    normalized = np.transpose(BOX)[:PEOPLE] / np.tile(VIEW.size, 2)
    assert "YOLO labels" in scored("", (0 * ID[:PEOPLE], *normalized.T, ID[:PEOPLE]), {}).reason


def test_runners_and_frozen_people_are_results(scored):
    assert scored("", (FRAME, ID, X, Y), {"fps": 40}).metrics["velocity"] == pytest.approx(5, 1e-3)
    jitter = np.random.default_rng(0).normal(0, 0.002, len(X))
    assert scored("", (FRAME, ID, X[ID] + jitter, Y[ID]), {}).metrics["stationary"] == 100
    lifted = {"fps": 100, "settings": Settings(metrics={"max_speed": 20})}
    assert scored("", (2 * FRAME, ID, 2 * X, 2 * Y), lifted).metrics["velocity"] > 12


def test_boxes_from_straight_above_give_no_metres_by_their_heights(scored):
    size = np.random.default_rng(0).uniform(25, 55, (2, PEOPLE + 1))[:, ID]
    columns = FRAME, ID, 640 + 45 * X - size[0] / 2, 400 + 45 * Y - size[1], *size
    assert "--homography" in scored("", columns, {"size": VIEW.size}).reason
    assert_right(scored("", columns, {"size": VIEW.size, "homography": np.diag([1, 1, 45])}))
