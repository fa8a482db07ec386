"""Samples, their labels, and the scoring of reasoners."""

import json

import numpy as np
import pytest
from sklearn import metrics
from traffic_helpers import rollout_of, scene

from pedra_fast import InputError, traffic
from pedra_fast.traffic.behavior.answers import parse_labels
from pedra_fast.traffic.records.behavior import BEHAVIORS

SIDE, SIZE = 40, (2000, 2000)


def track_table(centres, name="car", id=1):
    return [
        [frame, id, x - 20, y - 20, SIDE, SIDE, 1, name] for frame, (x, y) in enumerate(centres, 1)
    ]


def cut(tmp_path, rows, fps=6, **options):
    (path := tmp_path / "a.txt").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    counts = traffic.samples(path, out=(out := tmp_path / "s.jsonl"), fps=fps, size=SIZE, **options)
    return counts, [json.loads(line) for line in out.read_text().splitlines()]


def driven(speeds, turns=0.0):
    """From sizes a second and degrees to the left in each frame, starting up the image."""
    heading = np.radians(90 + np.cumsum(np.broadcast_to(turns, len(speeds))))
    steps = np.c_[np.cos(heading), -np.sin(heading)] * np.c_[speeds] * SIDE / 6
    return np.array([1000, 1500]) + steps.cumsum(axis=0)


STEADY = np.full(25, 2.0)
SWERVE = np.r_[np.zeros(16), np.full(4, 7), np.full(4, -7), np.zeros(16)]


@pytest.mark.parametrize(
    ("centres", "labels"),
    [
        (driven(STEADY * 0), ["stationary", "straight_trend"]),
        (driven(STEADY), ["keep_moving", "straight_trend"]),
        (driven(np.r_[STEADY[:16], np.linspace(2, 0, 9)]), ["slowing_or_stop", "straight_trend"]),
        (driven(np.r_[np.zeros(17), np.linspace(0, 2, 8)]), ["start_moving", "straight_trend"]),
        (driven(STEADY, 3.5), ["keep_moving", "left_turn"]),
        (driven(STEADY, -3.5), ["keep_moving", "right_turn"]),
        (driven(np.full(40, 2.0), SWERVE), ["keep_moving", "straight_trend", "left_shift"]),
        (driven(np.full(40, 2.0), -SWERVE), ["keep_moving", "straight_trend", "right_shift"]),
        (
            driven(np.r_[STEADY[:15], np.zeros(6), STEADY[:4]]),
            ["slowing_or_stop", "start_moving", "straight_trend"],
        ),
    ],
    ids=range(9),
)
def test_the_nine_labels(tmp_path, centres, labels):
    jitter = np.random.default_rng(0).normal(0, 0.4, centres.shape)
    assert cut(tmp_path, track_table(centres + jitter))[1][0]["labels"] == labels


def test_the_rules_know_the_class_and_their_margin(tmp_path):
    def first(speed, name):
        return cut(tmp_path, track_table(driven(STEADY * 0 + speed), name))[1][0]

    assert [first(0.25, name)["labels"][0] for name in ("car", "PED")] == [
        "keep_moving",
        "stationary",
    ]
    assert [first(speed, "car")["is_ambiguous"] for speed in (0.1, 0.21, 0.3)] == [
        False,
        True,
        False,
    ]


def test_windows_are_16_and_9_frames_at_6_a_second_from_any_rate(tmp_path):
    _, at_6 = cut(tmp_path, track_table(np.c_[100 + 10 * np.arange(30), np.full(30, 500)]))
    assert len(at_6) == 6 and at_6[1]["frames"] == [*range(2, 27)]
    assert (len(at_6[0]["history"]), len(at_6[0]["future"])) == (16, 9)
    for fps in (10, 30):
        count = int(np.ceil(29 / 6 * fps)) + 1
        rows = track_table(np.c_[100 + 60 * np.arange(count) / fps, np.full(count, 500)])
        assert [sample["future"] for sample in cut(tmp_path, rows, fps)[1]] == [
            sample["future"] for sample in at_6
        ]
    assert len(cut(tmp_path, rows, fps, stride=4)[1]) == 2
    with pytest.raises(InputError, match="too few for samples"):
        cut(tmp_path, rows, 2)


@pytest.mark.parametrize("fault", ["invalid_box", "missing_link", "duplicate_id", "displacement"])
def test_a_fault_rejects_only_the_windows_that_contain_it(tmp_path, fault):
    rows = track_table(driven(np.full(60, 1.0)))
    if fault == "invalid_box":
        rows[29][4] = 0
    elif fault == "displacement":
        rows[29:] = [[*row[:2], row[2] + 200, *row[3:]] for row in rows[29:]]
    else:
        rows[29:30] = rows[29:30] * 2 * (fault == "duplicate_id")
    counts, samples = cut(tmp_path, rows)
    lost = 24 if fault == "displacement" else 25
    assert {k: n for k, n in counts["rejected"].items() if n} == {fault: lost}
    assert len(samples) == 36 - lost
    assert {tuple(sample["labels"]) for sample in samples} == {("keep_moving", "straight_trend")}


def test_the_displacement_limit_depends_on_the_class(tmp_path):
    fast = driven(np.full(25, 8.0))
    assert [cut(tmp_path, track_table(fast, name))[0]["samples"] for name in ("car", "person")] == [
        1,
        0,
    ]


def test_the_topology_gives_each_track_its_route(scenarios):
    boxes = rollout_of("both").boxes(np.arange(48) / 6)[:2] * (1280, 720, 1280, 720)
    track, frame = np.nonzero(~np.isnan(boxes[..., 0]))
    track_data = boxes[track, frame]
    rows = np.c_[frame + 1, track + 1, track_data[:, :2], track_data[:, 2:] - track_data[:, :2]]
    np.savetxt(plain := scenarios / "a.txt", rows, "%g,%g,%g,%g,%g,%g,1,car")
    topology, out = scenarios.parent / "topology.json", scenarios / "s.jsonl"
    traffic.samples(plain, out=out, topology=topology, fps=6, size=(1280, 720))
    samples = [*map(json.loads, out.read_text().splitlines())]
    for track, id in (("1", "A"), ("2", "B")):
        trend = scene().turns[id].replace("straight", "straight_trend")
        track_data = [sample["labels"] for sample in samples if sample["track"] == track]
        assert track_data and all(trend in labels for labels in track_data)


@pytest.mark.parametrize(
    ("response", "labels"),
    [
        ('{"labels": ["left_turn", "Keep moving"], "why": "..."}', ["keep_moving", "left_turn"]),
        ('```json\n{"labels": ["stationary", "stationary"]}\n```', ["stationary"]),
        *(
            (bad, None)
            for bad in ("stationary", '["stationary"]', '{"labels": []}', None, "[" * 9999)
        ),
        *((bad, None) for bad in ('{"labels": ["parked"]}', '{"labels": [["stationary"]]}')),
        ('Sure: {"labels": ["stationary"]}', None),
    ],
    ids=range(10),
)
def test_parsing(response, labels):
    assert parse_labels(response) == labels


def audit(tmp_path, truth, predicted, ambiguous=()):
    box = [0.1, 0.1, 0.2, 0.2]
    common = {
        "track": "1",
        "class": "HDV",
        "frames": [0] * 25,
        "history": [box] * 16,
        "future": [box] * 9,
    }
    samples, responses = [], []
    for index, (true_mask, answer) in enumerate(zip(truth, predicted, strict=True)):
        labels = [np.array(BEHAVIORS)[mask].tolist() for mask in (true_mask, answer)]
        fields = {
            "id": f"s{index}",
            "clip": f"c{index % 12}",
            "labels": labels[0],
            "is_ambiguous": index in ambiguous,
        }
        samples.append(json.dumps(common | fields))
        if labels[1] or index % 2:
            responses.append(
                json.dumps({"sample": f"s{index}", "response": json.dumps({"labels": labels[1]})})
            )
    (tmp_path / "s.jsonl").write_text("\n".join(samples))
    (tmp_path / "r.jsonl").write_text("\n\n".join(responses))
    return traffic.grade(tmp_path / "s.jsonl", tmp_path / "r.jsonl", model="m")["reasoners"][0]


@pytest.mark.parametrize("seed", range(3))
def test_the_metrics_match_scikit_learn(tmp_path, seed):
    rng = np.random.default_rng(seed)
    truth = rng.random((300, 9)) < np.r_[np.linspace(0.6, 0.02, 8), 0]
    truth[~truth.any(axis=1), 0] = True
    predicted = (truth ^ (rng.random(truth.shape) < 0.1 * bool(seed))) & (
        rng.random((300, 1)) > 0.05
    )
    figures = audit(tmp_path, truth, predicted)
    expected = {
        "parse_success": predicted.any(axis=1).mean(),
        "set_f1": metrics.f1_score(truth, predicted, average="samples", zero_division=0),
        "macro_f1": metrics.f1_score(truth, predicted, average="macro", zero_division=0),
        "exact_match": metrics.accuracy_score(truth, predicted),
        "any_overlap": np.mean(
            [
                bool({*np.flatnonzero(a)} & {*np.flatnonzero(b)})
                for a, b in zip(truth, predicted, strict=True)
            ]
        ),
    }
    assert {k: figures[k]["value"] / 100 for k in expected} == pytest.approx(expected)
    assert figures["set_f1"]["low"] < figures["set_f1"]["value"] < figures["set_f1"]["high"]
    assert figures["parse_success"]["low"] is None
    *theirs, support = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0)
    for name, values in zip(("precision", "recall", "f1"), theirs, strict=True):
        assert [(label[name]["value"] or 0) / 100 for label in figures["labels"]] == pytest.approx(
            values
        )
    assert [label["support"] for label in figures["labels"]] == support.tolist()


def test_an_ambiguous_sample_keeps_only_its_route_label(tmp_path):
    truth, predicted = np.zeros((2, 2, 9), bool)
    truth[:, [0, 4]] = predicted[:, [1, 4]] = True
    figures = audit(tmp_path, truth, predicted, ambiguous={0})
    assert (figures["exact_match"]["value"], figures["labels"][0]["support"]) == (50, 1)
    (tmp_path / "r.jsonl").write_text('{"sample": "s9", "labels": ["stationary"]}')
    with pytest.raises(InputError, match=r"r\.jsonl, line 1: the sample 's9' is unknown"):
        traffic.grade(tmp_path / "s.jsonl", tmp_path / "r.jsonl", model="m")
