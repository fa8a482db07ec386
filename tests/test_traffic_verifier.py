"""Verdicts from tracks."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from traffic_helpers import causes, edited, scene, take_of, verified, write_tracks
from traffic_trials import NONE, is_right, other_failures, trials

from pedra_fast import Tracks
from pedra_fast.io.tables.mot import write_mot
from pedra_fast.traffic.example.faults import FAULTS
from pedra_fast.traffic.records.results import Finding
from pedra_fast.traffic.taxonomy import classify


@pytest.fixture(scope="module")
def results():
    found = defaultdict(list)
    for name, faults, _, score in trials(range(500, 530)):
        found[name].append((is_right(score, faults), bool(other_failures(score, faults))))
    return found


@pytest.mark.parametrize("name", [NONE, *FAULTS, "two_at_once"])
def test_each_kind_of_fault_fails_its_predicate_with_its_label(results, name):
    right, false_alarms = np.mean(results[name], axis=0)
    assert right >= 0.9 and false_alarms <= 0.1


def score_of(scenarios, kind, take):
    return verified(write_tracks(scenarios / "out.txt", take), scenarios / f"{kind}.json")


def changed(take, id, **fields):
    return replace(
        take, agents=tuple(replace(a, **fields) if a.id == id else a for a in take.agents)
    )


def test_a_sound_output_has_every_diagnostic(scenarios):
    score = score_of(scenarios, "insertion", take_of("insertion"))["score"]
    assert set(score["automatic"].values()) == {"pass", False} and not score["findings"]
    told = score["diagnostics"]
    assert told["edit"]["completed"] and told["edit"]["target_seconds"] > 4
    assert (
        told["edit"]["scale"] == pytest.approx(1, abs=0.08) and told["edit"]["heading_error"] < 15
    )
    route = told["routes"]["A"]
    times = [own["time"] for own in route["anchors"]]
    assert route["corridor_occupancy"] == 1 and route["exit_matches"] and times == sorted(times)
    assert told["passage_order"] == {"centre": ["A", "B"]} and told["displacement"]["P1"] < 0.1
    assert told["camera"] == {"drift": 0, "from": "standing_actors"} and told["background"] is None
    assert "entered" in {own["is"] for own in told["unmatched_tracks"]}
    a, b, _ = sorted(score["passages"], key=lambda own: own["actor"])
    truth = (150 - 3.5 - scene().a.start) / scene().a.speeds[0][1]
    assert a["entry"] == pytest.approx(truth, abs=0.3) and a["wait"] == 0 and b["wait"] > 0.5
    assert score["flicker"] is None and score["raters"] == {} and score["adjudicated"] is None


@pytest.mark.parametrize(
    ("kind", "id", "fields", "predicate", "cause"),
    [
        ("insertion", "A", {"during": (9, 9)}, "initial", "not_inserted"),
        ("insertion", "A", {"during": (0, 1.5)}, "initial", "target_lost"),
        ("alone", "B", {"during": (0, 2)}, "behavior", "target_lost"),
        ("alone", "B", {"speeds": ((0, 5), (1, 0), (3, 0), (4, 7))}, "behavior", "stops"),
        ("alone", "B", {"speeds": ((0, 1.5),)}, "behavior", "exit_not_reached"),
        ("alone", "C", {"speeds": ((5, 0), (6, 3))}, "behavior", "moves"),
    ],
)
def test_other_faults_are_unclassified(scenarios, kind, id, fields, predicate, cause):
    own = score_of(scenarios, kind, changed(take_of(kind), id, **fields))
    score = own["score"]
    assert score["automatic"][predicate] == "fail" and cause in causes(own)
    assert (score["dominant"], score["repair"]) == ("unclassified", None)
    assert (score["automatic"]["identity"] == "fail") == ("during" in fields)


def test_a_removal_that_was_not_made(scenarios):
    own = score_of(scenarios, "removal", take_of("both"))
    assert "not_removed" in causes(own) and not own["score"]["diagnostics"]["edit"]["completed"]


def test_a_return_after_the_persistence_is_an_extra_actor(scenarios):
    take = take_of("removal")
    take = replace(take, agents=(*take.agents, replace(scene().a, speeds=((0, 0),), during=(4, 9))))
    assert causes(score_of(scenarios, "removal", take)) == {"returns"}
    edited(scenarios / "removal.json", {"intervention.persistence": 2})
    assert causes(score_of(scenarios, "removal", take)) == {"extra_actor"}


def moved_rows(scenarios, change):
    tracks = take_of("both").tracks(np.random.default_rng(0), noise=0.01)
    columns = {name: getattr(tracks, name).copy() for name in ("frame", "id", "box", "label")}
    columns = change(columns)
    whole = {"frames": tracks.frames, "size": tracks.size, "classes": tracks.classes}
    write_mot(scenarios / "out.txt", Tracks(**columns, **whole))
    return verified(scenarios / "out.txt", scenarios / "both.json")


def test_a_double_is_a_reappearance_and_a_second_box_is_nothing(scenarios):
    def doubled(drift):
        def change(rows):
            own = (rows["id"] % 100 == 3) & (rows["frame"] > 20)
            new = {name: column[own] for name, column in rows.items()}
            new["id"] = new["id"] * 0 + 999
            new["box"][:, 0] += drift * (new["frame"] - 20).clip(0, 15)
            return {name: np.concatenate([rows[name], new[name]]) for name in rows}

        return change

    assert not causes(moved_rows(scenarios, doubled(0)))
    own = moved_rows(scenarios, doubled(-12))
    assert causes(own) == {"duplicate"} and own["score"]["dominant"] == "reappearance"


def test_two_actors_in_one_place(scenarios):
    def through_a_parked_car(rows):
        parked, own = rows["box"][rows["id"] == 4][0], (rows["id"] % 100 == 3)
        share = ((rows["frame"][own] - 20) / 20).clip(0, 1)[:, None]
        rows["box"][own] += share * (parked - rows["box"][own])
        return rows

    own = moved_rows(scenarios, through_a_parked_car)
    assert "interpenetration" in causes(own) and own["score"]["automatic"]["relation"] == "fail"
    assert own["score"]["automatic"]["interaction"] == "pass"


def test_what_cannot_be_told_is_undecided(scenarios):
    take = changed(take_of("both"), "B", speeds=scene().b.speeds)
    own = verified(
        write_tracks(scenarios / "out.txt", take),
        edited(scenarios / "both.json", {"program.1.mode": "keep_moving"}),
        settings=edited_settings(scenarios, "order_margin = 2"),
    )
    verdict = own["score"]["automatic"]
    assert "order_unclear" in causes(own) and verdict["interaction"] == "undecided"


def edited_settings(folder, line):
    (path := folder / "settings.toml").write_text(f"[traffic]\n{line}\n")
    return path


def test_an_actor_too_small_to_follow_is_never_a_failure(scenarios):
    path = write_tracks(scenarios / "out.txt", changed(take_of("alone"), "B", during=(9, 9)))
    own = verified(
        path, scenarios / "alone.json", settings=edited_settings(scenarios, "min_size = 0.5")
    )
    assert own["score"]["automatic"]["success"] == "undecided" and own["score"]["dominant"] is None


def test_rate_size_and_layout_change_no_verdict(scenarios):
    tracks = take_of("both", "wrong_exit").tracks(np.random.default_rng(0), fps=24, noise=0.01)
    rows = np.c_[tracks.frame, tracks.id, tracks.box / 2][::-1]
    np.savetxt(
        path := scenarios / "plain.csv",
        rows,
        "%g",
        ";",
        header="Frame;ID;Left;Top;W;H",
        comments="",
    )
    own = verified(path, scenarios / "both.json", fps=24, size=(640, 360))
    repair = own["score"]["repair"]
    assert causes(own) == {"wrong_exit"} and (repair["rule"], repair["actor"]) == (
        "route_drift",
        "A",
    )


def finding(predicate, cause, start, outcome="fail"):
    return Finding(
        predicate=predicate, outcome=outcome, cause=cause, start=start, end=9, message=""
    )


def test_dominant_secondary_and_repair():
    moves, extra = (
        finding("preservation", "bystander_moves", 3),
        finding("preservation", "extra_actor", 1),
    )
    dominant, secondary, repair = classify([moves, extra])
    assert (dominant, secondary, repair.rule) == (
        "hallucination",
        ["non_target_motion"],
        "hallucination",
    )
    assert classify([extra, finding("relation", "extra_actor", 2)])[0] == "hallucination"
    drift = finding("behavior", "route_drift", 2)
    assert classify([moves, drift]) == ("coupled", ["route_drift", "non_target_motion"], None)
    assert (
        classify([moves, finding("behavior", "target_lost", 2, "undecided")])[0]
        == "non_target_motion"
    )
    assert classify([finding("preservation", "camera_drift", 1)]) == ("unclassified", [], None)
