"""Verdicts from tracks."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from traffic_helpers import causes, edited, rollout_of, scene, verified, write_tracks
from traffic_trials import NONE, is_right, other_failures, trials

from pedra_fast import Tracks
from pedra_fast.io.tables.mot import write_mot
from pedra_fast.traffic.example.scenes import FAULTS
from pedra_fast.traffic.records.results import Finding
from pedra_fast.traffic.verifier.findings import classify


@pytest.fixture(scope="module")
def results():
    results = defaultdict(list)
    for name, faults, _, score in trials(range(500, 530)):
        results[name].append((is_right(score, faults), bool(other_failures(score, faults))))
    return results


@pytest.mark.parametrize("name", [NONE, *FAULTS, "two_at_once"])
def test_each_kind_of_fault_fails_its_predicate_with_its_label(results, name):
    right, false_alarms = np.mean(results[name], axis=0)
    assert right >= 0.9 and false_alarms <= 0.1


def score_of(scenarios, kind, rollout):
    return verified(write_tracks(scenarios / "out.txt", rollout), scenarios / f"{kind}.json")


def changed(rollout, id, **fields):
    return replace(
        rollout, agents=tuple(replace(a, **fields) if a.id == id else a for a in rollout.agents)
    )


def test_a_correct_output_has_every_diagnostic(scenarios):
    score = score_of(scenarios, "insertion", rollout_of("insertion"))["score"]
    assert set(score["automatic"].values()) == {"pass", False} and not score["findings"]
    diagnostics = score["diagnostics"]
    assert diagnostics["edit"]["completed"] and diagnostics["edit"]["target_seconds"] > 4
    assert (
        diagnostics["edit"]["scale"] == pytest.approx(1, abs=0.08)
        and diagnostics["edit"]["heading_error"] < 15
    )
    route = diagnostics["routes"]["A"]
    times = [anchor["time"] for anchor in route["anchors"]]
    assert route["corridor_occupancy"] == 1 and route["exit_matches"] and times == sorted(times)
    assert (
        diagnostics["passage_order"] == {"centre": ["A", "B"]}
        and diagnostics["displacement"]["P1"] < 0.1
    )
    assert (
        diagnostics["camera"] == {"drift": 0, "from": "standing_actors"}
        and diagnostics["background"] is None
    )
    assert "entered" in {track["is"] for track in diagnostics["unmatched_tracks"]}
    a, b, _ = sorted(score["passages"], key=lambda passage: passage["actor"])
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
    output = score_of(scenarios, kind, changed(rollout_of(kind), id, **fields))
    score = output["score"]
    assert score["automatic"][predicate] == "fail" and cause in causes(output)
    assert (score["dominant"], score["repair"]) == ("unclassified", None)
    assert (score["automatic"]["identity"] == "fail") == ("during" in fields)


def test_a_removal_that_was_not_made(scenarios):
    output = score_of(scenarios, "removal", rollout_of("both"))
    assert (
        "not_removed" in causes(output) and not output["score"]["diagnostics"]["edit"]["completed"]
    )


def test_a_return_after_the_persistence_is_an_extra_actor(scenarios):
    rollout = rollout_of("removal")
    rollout = replace(
        rollout, agents=(*rollout.agents, replace(scene().a, speeds=((0, 0),), during=(4, 9)))
    )
    assert causes(score_of(scenarios, "removal", rollout)) == {"returns"}
    edited(scenarios / "removal.json", {"intervention.persistence": 2})
    assert causes(score_of(scenarios, "removal", rollout)) == {"extra_actor"}


def moved_rows(scenarios, change):
    tracks = rollout_of("both").tracks(np.random.default_rng(0), noise=0.01)
    columns = {name: getattr(tracks, name).copy() for name in ("frame", "id", "box", "label")}
    columns = change(columns)
    whole = {"frames": tracks.frames, "size": tracks.size, "classes": tracks.classes}
    write_mot(scenarios / "out.txt", Tracks(**columns, **whole))
    return verified(scenarios / "out.txt", scenarios / "both.json")


def test_a_duplicate_actor_is_a_reappearance_and_a_duplicate_detection_is_not(scenarios):
    def doubled(drift):
        def change(rows):
            selected = (rows["id"] % 100 == 3) & (rows["frame"] > 20)
            new = {name: column[selected] for name, column in rows.items()}
            new["id"] = new["id"] * 0 + 999
            new["box"][:, 0] += drift * (new["frame"] - 20).clip(0, 15)
            return {name: np.concatenate([rows[name], new[name]]) for name in rows}

        return change

    assert not causes(moved_rows(scenarios, doubled(0)))
    output = moved_rows(scenarios, doubled(-12))
    assert causes(output) == {"duplicate"} and output["score"]["dominant"] == "reappearance"


def test_interpenetration(scenarios):
    def through_a_parked_car(rows):
        parked, selected = rows["box"][rows["id"] == 4][0], (rows["id"] % 100 == 3)
        fraction = ((rows["frame"][selected] - 20) / 20).clip(0, 1)[:, None]
        rows["box"][selected] += fraction * (parked - rows["box"][selected])
        return rows

    output = moved_rows(scenarios, through_a_parked_car)
    assert (
        "interpenetration" in causes(output) and output["score"]["automatic"]["relation"] == "fail"
    )
    assert output["score"]["automatic"]["interaction"] == "pass"


def test_an_ambiguous_order_is_undecided(scenarios):
    rollout = changed(rollout_of("both"), "B", speeds=scene().b.speeds)
    output = verified(
        write_tracks(scenarios / "out.txt", rollout),
        edited(scenarios / "both.json", {"program.1.mode": "keep_moving"}),
        settings=edited_settings(scenarios, "order_margin = 2"),
    )
    verdict = output["score"]["automatic"]
    assert "order_unclear" in causes(output) and verdict["interaction"] == "undecided"


def edited_settings(folder, line):
    (path := folder / "settings.toml").write_text(f"[traffic]\n{line}\n")
    return path


def test_an_actor_too_small_to_track_is_never_a_failure(scenarios):
    path = write_tracks(scenarios / "out.txt", changed(rollout_of("alone"), "B", during=(9, 9)))
    output = verified(
        path, scenarios / "alone.json", settings=edited_settings(scenarios, "min_size = 0.5")
    )
    assert (
        output["score"]["automatic"]["success"] == "undecided"
        and output["score"]["dominant"] is None
    )


def test_rate_size_and_layout_change_no_verdict(scenarios):
    tracks = rollout_of("both", "wrong_exit").tracks(np.random.default_rng(0), fps=24, noise=0.01)
    rows = np.c_[tracks.frame, tracks.id, tracks.box / 2][::-1]
    np.savetxt(
        path := scenarios / "plain.csv",
        rows,
        "%g",
        ";",
        header="Frame;ID;Left;Top;W;H",
        comments="",
    )
    output = verified(path, scenarios / "both.json", fps=24, size=(640, 360))
    repair = output["score"]["repair"]
    assert causes(output) == {"wrong_exit"} and (repair["rule"], repair["actor"]) == (
        "route_drift",
        "A",
    )


def finding(predicate, cause, start, outcome="fail"):
    return Finding(
        predicate=predicate, outcome=outcome, cause=cause, start=start, end=9, message=""
    )


def test_dominant_secondary_and_repair():
    moves = finding("preservation", "bystander_moves", 3)
    extra = finding("preservation", "extra_actor", 1)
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
