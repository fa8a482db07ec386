"""LabelMe, Pascal VOC and MOT, and `pedra traffic init` on them."""

import json
from pathlib import Path

import numpy as np
import pytest
from traffic_helpers import SMALL, edited, problems, rollout_of, scene, verified

from pedra_fast import InputError, Settings, Tracks, traffic
from pedra_fast.io.options import ReadOptions
from pedra_fast.io.tables.mot import write_mot
from pedra_fast.traffic.example.rendering import render_video
from pedra_fast.traffic.scenario.loader import load_site
from pedra_fast.traffic.scenario.readers import read_tracks, read_voc

USUAL = Settings().traffic


def drawing(path, *others):
    shapes = [
        ("lane south", "rectangle", [[120, 200], [100, 120]]),
        ("Lane: North", "polygon", [[100, 0], [120, 0], [120, 80], [100, 80]]),
        ("lane_west", "rectangle", [[0, 80], [80, 100]]),
        ("connection south -> North", "line", [[110, 195], [110, 5]]),
        ("connection south to west", "linestrip", [[110, 195], [110, 90], [5, 90]]),
        ("Conflict zone", "rectangle", [[80, 80], [120, 120]]),
        ("stop-line a", "line", [[100, 122], [120, 122]]),
        ("crosswalk", "rectangle", [[80, 125], [120, 135]]),
        ("entry south", "rectangle", [[100, 190], [120, 203]]),
        ("occluder tree", "rectangle", [[0, 0], [20, 20]]),
        *others,
    ]
    keys = "label", "shape_type", "points"
    shapes = [
        dict(zip(keys, shape, strict=True)) | {"group_id": None, "flags": {}} for shape in shapes
    ]
    whole = {"version": "5.4.1", "shapes": shapes, "imageData": "QQ==", "imagePath": "a.png"}
    path.write_text(json.dumps(whole | {"imageWidth": 400, "imageHeight": 200}))
    return path


def test_a_whole_topology_from_labelme(tmp_path):
    corridor = "corridor south->west", "rectangle", [[0, 70], [130, 200]]
    topology = load_site(drawing(tmp_path / "plaza.json", corridor)).topology
    assert (topology.site, topology.size) == ("plaza", (400, 200))
    assert [lane.id for lane in topology.lanes] == ["south", "North", "west"]
    assert topology.lanes[0].polygon == [(0.25, 0.6), (0.3, 0.6), (0.3, 1), (0.25, 1)]
    # Driving up the image, the image's left is the driver's.
    assert [connection.maneuver for connection in topology.connections] == ["straight", "left_turn"]
    assert [bool(connection.corridor) for connection in topology.connections] == [False, True]
    parts = "conflict_zones", "stop_lines", "crosswalks", "entry_regions", "occluders"
    assert all(len(getattr(topology, part)) == 1 for part in parts)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (("lame east", "rectangle", [[0, 0], [9, 9]]), "did you mean lane?"),
        (("lane", "rectangle", [[0, 0], [9, 9]]), "needs a name"),
        (("lane east", "circle", [[0, 0], [9, 9]]), "is a circle"),
        (("lane east", "polygon", [[0, 0], [9, 9], [9, 0], [0, 9]]), "crosses itself"),
        (("lane east", "rectangle", [[0, 0], [900, 9]]), "outside the image"),
        (("lane west", "rectangle", [[0, 0], [9, 9]]), "is also"),
        (("connection west", "line", [[5, 90], [110, 5]]), "expected two lanes"),
        (("connection west -> nort", "line", [[5, 90], [110, 5]]), "did you mean North?"),
        (("connection west -> North", "line", [[110, 5], [5, 90]]), "drawn backwards"),
        (("connection west -> North", "linestrip", [[5, 90], [60, 70], [110, 5]]), "bends by 32°"),
        (("connection west -> North lef turn", "line", [[5, 90], [110, 5]]), "mean left_turn?"),
        (("corridor west -> North", "rectangle", [[0, 0], [9, 9]]), "has no connection"),
    ],
)
def test_a_bad_shape_is_named(tmp_path, shape, expected):
    [problem] = problems(drawing(tmp_path / "plaza.json", shape))
    assert problem.startswith(f"shapes[10] {shape[0]!r}: ") and expected in problem


@pytest.mark.parametrize("name", ["brest", "cars_cyclist"])
def test_the_real_clips_drawings_are_valid(name):
    assert not problems(Path(__file__).parent / f"sites/{name}.json")


def voc(path, *objects, size=(200, 100)):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    parts = (
        f"<object><name>{o[0]}</name><bndbox>{box.format(*o[1:])}</bndbox></object>"
        for o in objects
    )
    head = "<size><width>{}</width><height>{}</height></size>".format(*size)
    path.write_text(
        f'\n<?xml version="1.0"?><Annotation>{head}{"".join(parts)}</Annotation>', "utf-8-sig"
    )
    return path


def test_voc_in_the_six_classes(tmp_path):
    names = ["HDV", "av", " Ped ", "bicycle", "E-Scooter", "MC", "tram", "cone"]
    path = voc(tmp_path / "a.xml", *((name, 21, "11,0", 60, 50.0) for name in names))
    settings = Settings(traffic={"classes": {"Tram": "hdv", "cone": "ignore"}}).traffic
    annotation = read_voc(path, settings)
    assert annotation.kinds == ["HDV", "AV", "PED", "BC", "SCO", "MC", "HDV"]
    assert annotation.size == (200, 100) and annotation.boxes[0].tolist() == [0.1, 0.1, 0.3, 0.5]
    with pytest.raises(InputError, match=r"a\.xml: has the class 'tram'.*traffic\.classes"):
        read_voc(path, USUAL)


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ((9, 9, 5, 20), "object 1: its box is empty"),
        ((9, 9, 500, 20), "outside the image"),
        ((0.1, 0.1, 0.3, 0.3), "give pixels"),
        ((9, "top", 20, 20), "object 1: bndbox/ymin is 'top'"),
        ((9, "<", 20, 20), "is not XML"),
    ],
)
def test_bad_voc(tmp_path, box, expected):
    with pytest.raises(InputError, match=expected):
        read_voc(voc(tmp_path / "a.xml", ("car", *box)), USUAL)


def test_voc_entity_expansion_is_bounded(tmp_path):
    steps = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    (path := tmp_path / "a.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "x">{steps}]><a>&e10;</a>')
    with pytest.raises(InputError, match="is not XML"):
        read_voc(path, USUAL)


@pytest.mark.parametrize(
    ("text", "labels", "classes"),
    [
        ("1,1,5,5,9,9,1,car,1\n1,2,5,5,9,9,1,Scooter,1\n", None, {}),
        ("1,1,5,5,9,9,1,car\n1,2,5,5,9,9,1,SCO\n", None, {}),
        ("1,1,5,5,9,9,1,PED\n2,1,5,5,9,9,1,car\n3,1,5,5,9,9,1,car\n1,2,5,5,9,9,1,SCO", None, {}),
        ("1,1,5,5,9,9,1,2,1\n1,2,5,5,9,9,1,1,1\n", "scooter\ncar\n", {}),
        ("1,1,5,5,9,9,1,3,1\n1,2,5,5,9,9,1,8,1\n", None, {"3": "HDV", "8": "SCO"}),
        ("Site A\n\nClass;Frame;ID;Left;Top;W;H\nHDV;1;1;5;5;9;9\nSCO;1;2;5;5;9;9\n", None, {}),
    ],
)
def test_where_a_mot_file_has_its_classes(tmp_path, text, labels, classes):
    (path := tmp_path / "gt.txt").write_text(text)
    if labels:
        (tmp_path / "labels.txt").write_text(labels)
    rows = read_tracks(path, ReadOptions(fps=6, size=(99, 99)))
    assert rows.kinds(Settings(traffic={"classes": classes}).traffic, needed=True) == ["HDV", "SCO"]
    assert (rows.box == (5, 5, 14, 14)).all()


def test_a_class_is_never_guessed_but_can_be_set_for_each_track(tmp_path):
    (path := tmp_path / "a.txt").write_text("1,1,5,5,9,9,1,3,7,0\n1,2,5,5,9,9,1,1,7,0\n")
    rows = read_tracks(path, ReadOptions(fps=6, size=(99, 99)))
    with pytest.raises(InputError, match="names no class"):
        rows.kinds(USUAL, needed=True)
    chosen = Settings(traffic={"classes": {"-1": "HDV"}, "track_classes": {"2": "AV"}})
    assert rows.kinds(chosen.traffic, needed=True) == ["HDV", "AV"]
    assert hash(chosen) is not None


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder, rollout = tmp_path_factory.mktemp("clip"), rollout_of("both")
    render_video(rollout, folder / "clip.mp4", SMALL)
    boxes = rollout.boxes(np.arange(80) / 10) * np.tile(SMALL, 2)
    track, frame = np.nonzero(~np.isnan(boxes[..., 0]))
    box = np.c_[boxes[track, frame, :2], boxes[track, frame, 2:] - boxes[track, frame, :2]]
    ids = np.array([agent.id for agent in rollout.agents])[track]
    names = {"label": (ids == "W") * 1, "classes": ("car", "person")}
    write_mot(
        folder / "clip.txt", Tracks(frame=frame + 1, id=ids, box=box, fps=10, size=SMALL, **names)
    )
    return folder / "clip.mp4"


def test_init_drafts_what_the_clip_shows(clip, scenarios, pedra):
    out, topology = scenarios.parent / "draft", scenarios.parent / "topology.json"
    arguments = clip, "--topology", topology, "--tracks", clip.with_suffix(".txt"), "--out", out
    status, printed, _ = pedra("traffic", "init", *arguments, "--remove", "A")
    assert status == 0 and "A and B may meet in centre" in printed
    draft, truth = json.loads((out / "scenario.json").read_text()), scene().scenario("both")
    actors = {actor["id"]: actor for actor in draft["actors"]}
    for record in truth.actors:
        assert actors[record.id]["class"] == record.kind
        assert np.abs(np.subtract(actors[record.id]["box"], record.box)).max() < 0.02
    for drafted, record in zip(draft["program"], truth.program[:2], strict=True):
        assert (drafted["route"], drafted["mode"]) == (record.route.model_dump(), record.mode)
    assert draft["program"][1]["order"][0] == {"zone": "centre", "passes": "after", "actor": "A"}
    assert draft["source"] == {"clip": draft["source"]["clip"], "frames": [1, 1]}
    assert (out / draft["source"]["clip"]).samefile(clip) and (out / "actors.png").exists()

    tracks = clip.with_suffix(".txt")
    assert verified(tracks, out / "scenario.json")["score"]["automatic"]["success"] == "pass"
    assert verified(tracks, out / "removal.json")["score"]["automatic"]["initial"] == "fail"
    edited(out / "scenario.json", {"actors.0.class": "AV"})
    status, _, err = pedra("traffic", "init", *arguments)
    assert status == 2 and "holds something else" in err


def test_init_later_in_the_clip_and_from_voc(clip, scenarios):
    common = {"topology": scenarios.parent / "topology.json"}
    later = traffic.init(clip, **common, tracks=clip.with_suffix(".txt"), at=3, out=scenarios / "a")
    assert later["scenario"]["source"]["frames"] == [5, 31] and later["seconds_left"] == 4.9
    walker = next(actor for actor in later["scenario"]["actors"] if actor["id"] == "W")
    rollout = rollout_of("both")
    truth = rollout.boxes(np.array([3]))[[agent.id for agent in rollout.agents].index("W"), 0]
    assert np.abs(walker["box"] - truth).max() < 0.002
    boxes = voc(scenarios / "a.xml", ("AV", 129, 73, 256, 144), size=(1280, 720))
    [actor] = traffic.init(scenarios / "both.png", **common, tracks=boxes, out=scenarios / "b")[
        "scenario"
    ]["actors"]
    assert (actor["class"], actor["box"], actor["state"]) == ("AV", [0.1, 0.1, 0.2, 0.2], "free")
