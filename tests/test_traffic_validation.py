"""Each check names its field."""

import json

import pytest
from traffic_helpers import edited, problems

from pedra_fast import traffic
from pedra_fast.traffic.example.scenes import KINDS

BOW_TIE = [[0.1, 0.1], [0.3, 0.3], [0.3, 0.1], [0.1, 0.3]]
AFTER_B = {"zone": "centre", "passes": "after", "actor": "B"}


def test_correct_files_are_valid(scenarios, pedra):
    files = [scenarios / f"{kind}.json" for kind in KINDS]
    status, out, _ = pedra("traffic", "validate", scenarios.parent / "topology.json", *files)
    assert status == 0 and out.count(": valid") == 5 and "warning" not in out


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {"lanes.2.polygon": BOW_TIE},
            "lanes[2].polygon: the polygon crosses itself at (0.200, 0.200)",
        ),
        (
            {"lanes.0.polygon": [[10, 400], [640, 300], [9, 9]]},
            "lanes[0].polygon[0][0]: 10 looks like pixels",
        ),
        (
            {"lanes.0.polygon": [[0, 0], [0.5, 0.5], [1, 1]]},
            "lanes[0].polygon: the polygon has no area",
        ),
        ({"lanes.0.polygon.1.1": -0.2}, "lanes[0].polygon[1][1]: -0.2 is outside the image"),
        (
            {"conflict_zone": []},
            "conflict_zone: this key is not known; did you mean conflict_zones?",
        ),
        (
            {"connections.1.exit": "west_ot"},
            "connections[1].exit: there is no lane 'west_ot'; did you mean west_out?",
        ),
        ({"crosswalks.1.id": "west"}, "crosswalks[1].id: west is also crosswalks[0]"),
        ({"connections.0.maneuver": "sideways"}, "connections[0].maneuver: expected 'straight'"),
        (
            {"connections.0.path": [[0.5, 0.5], [0.5, 0.51]]},
            "connections[0].path: must begin in west_in",
        ),
        ({"size": None}, "size: is missing"),
        ({"version": 2, "new": 1}, "version: is 2, and only 1 is known"),
    ],
)
def test_a_topologys_problem(scenarios, changes, expected):
    [problem] = problems(edited(scenarios.parent / "topology.json", changes))
    assert problem.startswith(expected)


def test_a_path_that_is_drawn_backwards(scenarios):
    path = scenarios.parent / "topology.json"
    backwards = json.loads(path.read_text())["connections"][0]["path"][::-1]
    assert "drawn backwards" in problems(edited(path, {"connections.0.path": backwards}))[0]


@pytest.mark.parametrize(
    ("kind", "changes", "field", "expected"),
    [
        ("both", {"program.2.actor": "Z"}, "program[2].actor", "there is no actor 'Z'"),
        ("both", {"program.2.actor": "A"}, "program[2].actor", "is also program[0]"),
        ("both", {"program.1.order.0.actor": "a"}, "program[1].order[0].actor", "did you mean A?"),
        ("both", {"program.1.order.0.actor": "B"}, "program[1].order[0].actor", "itself"),
        ("both", {"program.1.order.0.zone": "center"}, "program[1].order[0].zone", "mean centre?"),
        ("both", {"program.0.maneuver": "u_turn"}, "program[0].maneuver", "is u_turn, but west_in"),
        ("both", {"program.0.route.exit": "west_out"}, "program[0].route", "no legal connection"),
        (
            "both",
            {"program.2.route": {"lane": "north_in", "exit": "south_out"}},
            "program[2].route",
            "C is not on",
        ),
        ("both", {"program.0.window": [0, 9]}, "program[0].window", "after the horizon of 8 s"),
        ("both", {"program.0.window": [3, 2]}, "program[0].window", "lower one first"),
        (
            "both",
            {"program.0.window": [-1, 2]},
            "program[0].window[0]",
            "greater than or equal to 0",
        ),
        ("both", {"program.2.reach_exit": True}, "program[2].mode", "cannot reach its exit"),
        ("both", {"program.2.mode": "keep_moving"}, "program[2].mode", "C is standing at 0 s"),
        ("both", {"program.0.mode": "start_moving"}, "program[0].mode", "A is moving at 0 s"),
        ("both", {"program.1.order.0.actor": "C"}, "program[2].mode", "cannot pass before B"),
        ("both", {"program.0.order": [AFTER_B]}, "program[0].order[0]", "is a cycle"),
        (
            "both",
            {"program.0.window": [5, 8], "program.1.window": [0, 4], "program.1.reach_exit": True},
            "program[1].order[0]",
            "cannot go first",
        ),
        (
            "both",
            {"program.1.order.0.actor": "P1"},
            "program[1].order[0].zone",
            "P1 does not cross",
        ),
        ("both", {"program.0.manoeuvre": "straight"}, "program[0].manoeuvre", "mean maneuver?"),
        ("both", {"actors.1.box": [300, 200, 380, 260]}, "actors[1].box[0]", "looks like pixels"),
        (
            "both",
            {"actors.1.box": [0.5, 0.5, 0.1, 0.1]},
            "actors[1].box",
            "left, top, right, bottom",
        ),
        ("both", {"actors.0.class": "lorry"}, "actors[0].class", "expected 'HDV'"),
        ("both", {"preserve": ["B"]}, "preserve[0]", "is controlled"),
        ("both", {"topology.revision": "2"}, "topology.revision", "the topology's is 1"),
        ("both", {"topology.path": "gone.json"}, "topology.path", "there is no"),
        ("both", {"image.path": "/etc/frame.png"}, "image.path", "from this file's folder"),
        ("both", {"image.sha256": "0" * 64}, "image.sha256", "is not that of both.png"),
        ("both", {"image.size": [800, 600]}, "image.size", "not of the shape"),
        ("both", {"factual": "other"}, "factual", "only an intervention"),
        ("removal", {"intervention.actor": "B"}, "program[0].actor", "B is removed"),
        ("removal", {"intervention.actor": "Q"}, "intervention.actor", "there is no actor"),
        ("removal", {"intervention.region": BOW_TIE}, "intervention.region", "crosses itself"),
        (
            "removal",
            {"intervention.persistance": 3},
            "intervention.persistance",
            "mean persistence?",
        ),
        ("removal", {"interacting": ["A"]}, "interacting[0]", "is the target"),
        (
            "insertion",
            {"intervention.box": [0.45, 0.01, 0.5, 0.05]},
            "intervention.box",
            "not stand in",
        ),
        ("insertion", {"intervention.entry_lane": "up"}, "intervention.entry_lane", "no lane 'up'"),
        (
            "insertion",
            {"intervention.scale_range": [2, 3]},
            "intervention.scale_range",
            "leaves out 1",
        ),
        (
            "insertion",
            {"program.1.order": [], "program.0": None},
            "intervention.actor",
            "no record",
        ),
    ],
)
def test_a_scenarios_problem(scenarios, kind, changes, field, expected):
    messages = problems(edited(scenarios / f"{kind}.json", changes))
    assert any(message.startswith(f"{field}: ") and expected in message for message in messages), (
        messages
    )


def test_a_heading_against_the_lane(scenarios):
    heading = json.loads((path := scenarios / "insertion.json").read_text())["intervention"][
        "heading"
    ]
    assert not problems(edited(path, {"intervention.heading": heading + 20}))
    [problem] = problems(edited(path, {"intervention.heading": heading + 90}))
    assert problem.startswith("intervention.heading: is")


def test_a_cycle_of_three(scenarios):
    changes = {"program.2.mode": "start_moving", "program.2.order": [AFTER_B]}
    assert not problems(edited(scenarios / "both.json", changes))
    path = edited(scenarios / "both.json", {"program.0.order": [AFTER_B | {"actor": "C"}]})
    [problem] = problems(path)
    assert "is a cycle" in problem and problem.count(" before ") == 3


def test_uncertainty_overrides_nothing(scenarios):
    changes = {"program.0.uncertainty": "it may be a U-turn", "program.0.maneuver": "u_turn"}
    assert len(problems(edited(scenarios / "both.json", changes))) == 1


def test_who_interacts_and_who_is_preserved(scenarios):
    def sets(changes):
        [file] = traffic.validate(edited(scenarios / "removal.json", changes))["files"]
        return file["interacting"], file["preserve"], len(file["warnings"])

    interacting, preserve, warnings = sets({"program": []})
    assert (interacting, warnings) == (["B", "C"], 1) and {"P1", "W"} <= {*preserve}
    assert "A" not in preserve
    assert sets({"preserve": ["C"], "interacting": ["W"]})[0] == ["W", "B"]
    # Nobody can get to the zone in so short a time, or else the target has left it.
    assert (
        sets({"preserve": [], "interacting": [], "horizon": 1, "actors.0.velocity": [0, 0]})[0]
        == []
    )


def test_letter_case_a_bom_and_numbers_as_names(scenarios):
    path = scenarios / "removal.json"
    clean = traffic.validate(path)["files"][0]
    text = path.read_text().replace('"keep_moving"', '"Keep moving"').replace('"HDV"', '"hdv"')
    text = text.replace('"type": "removal"', '"Type": "Removal"').replace('"horizon"', '"Horizon"')
    path.write_text(text.replace('"P1"', "7").replace("\n", "\r\n"), "utf-8-sig")
    clean["preserve"] = [{"P1": "7"}.get(id, id) for id in clean["preserve"]]
    assert traffic.validate(path)["files"][0] == clean


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "is not JSON"),
        (b'{"id": 1,}', "line 1 column"),
        (b'{"id": 1, "id": 2}', "given twice"),
        (b"[" * 100_000, "nests too deeply"),
        (b"[1]", "expected an object"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b'{"lanes": [], "site": "a", "size": [NaN, 1], "connections": []}', "size[0]"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_record(tmp_path, pedra, content, expected):
    (path := tmp_path / "bad.json").write_bytes(content)
    status, out, err = pedra("traffic", "validate", path)
    assert status == 1 and not err and out.startswith(f"error: {path}: ") and expected in out
