"""`compare` for image to video."""

import json

import numpy as np
import oracle
import ot
import pytest
from dtaidistance import dtw_ndim
from scenes import View, crowd, subset, write_mot, write_rows

from pedra_fast import Trajectories, UsageError, compare, score
from pedra_fast.protocol import paths

SCENES, VIEW = {"square": 6, "lane": 40}, View()


def clip(scene, number, shift):
    rows = crowd(10 * shift + number, 5 + number, frames=21, side=SCENES[scene], noise=0.01)
    rows["xy"] = (rows["xy"] * (1 - 0.3 * shift)).round(4)
    if (scene, number) == ("square", 0):  # the only collisions
        rows["xy"][21:42] = rows["xy"][:21] + 0.03
    return rows


def stored(folder, **options):
    return score(folder, fps=10, out=folder.with_name(f"{folder.name}-run"), workers=0, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for above, shift in (("real", 0), ("made/copy", 0), ("made/slow", 2)):
        for scene in SCENES:
            for number in range(8):
                rows = clip(scene, number, shift)
                path = folder / above / scene / f"{number}.csv"
                write_rows(path, rows["frame"], rows["id"], *rows["xy"].T, header="frame,id,x,y\n")
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return compare(stored(folder / "made"), reference=stored(folder / "real"))


def pooled(scene, shift):
    clips = (clip(scene, number, shift) for number in range(8))
    each = [oracle.trajectory_samples(own["frame"], own["id"], own["xy"], 10) for own in clips]
    return {name: np.concatenate([own[name] for own in each], dtype=float) for name in each[0]}


def test_it_matches_pot_on_scipys_samples(found):
    slow = found.models[1]
    samples = {scene: (pooled(scene, 2), pooled(scene, 0)) for scene in SCENES}
    for name in samples["lane"][0]:
        normalised = []
        for scene, (a, b) in samples.items():
            a, b, own = a[name], b[name], slow["scenes"][scene]["emd"][name]
            assert own["plain"]["value"] == pytest.approx(
                ot.emd2_1d(a, b, metric="euclidean"), abs=1e-6
            )
            if b.std():
                a, b = (a - b.mean()) / b.std(), (b - b.mean()) / b.std()
                normalised.append(ot.emd2_1d(a, b, metric="euclidean"))
            assert own["value"] == (pytest.approx(normalised[-1], abs=1e-6) if b.std() else None)
        assert slow["emd"][name]["scenes_skipped"] == 2 - len(normalised)
        expected = pytest.approx(np.mean(normalised), abs=1e-6) if normalised else None
        assert slow["emd"][name]["value"] == expected
    assert [slow["emd"][name]["scenes_skipped"] for name in ("collision", "stationary")] == [1, 2]


def test_a_copy_has_no_distance_and_ranks_first(found):
    copy, slow = found.models
    assert (copy["name"], copy["rank_range"], slow["rank_range"]) == ("copy", [1, 1], [2, 2])
    assert copy["mean_emd"]["high"] == pytest.approx(0, abs=1e-12) and copy["mean_emd"]["floor"] > 0
    assert not copy["emd"]["velocity"]["above_floor"] and slow["emd"]["velocity"]["above_floor"]
    assert copy["metrics"]["path_error"]["value"] == 0 < slow["metrics"]["path_error"]["value"]
    assert found.reference["metrics"]["path_error"]["value"] > 0
    sizes = {key: slow["scenes"]["lane"][key] for key in ("trajectories", "detections", "enough")}
    assert sizes == {"trajectories": 68, "detections": 68 * 21, "enough": False}
    assert "too_few_trajectories" in {warning.code for warning in found.warnings}


def test_a_models_own_run_may_have_its_scenes_as_folders(folder, found, pedra):
    stored(folder / "made/slow")
    arguments = "compare", folder / "made/slow-run", "--reference", folder / "real-run"
    [model] = json.loads(pedra(*arguments, "--json")[1])["models"]
    assert model["emd"] == found.models[1]["emd"]
    assert "plain EMD" in pedra(*arguments)[1]


def test_scenes_must_match(folder, found, tmp_path):
    for scene in ("lane", "elsewhere"):
        rows, path = clip("lane", 1, 0), tmp_path / f"clips/model/{scene}/0.csv"
        write_rows(path, rows["frame"], rows["id"], *rows["xy"].T, header="frame,id,x,y\n")
    partly = compare(stored(tmp_path / "clips"), reference=folder / "real-run")
    assert [warning.code for warning in partly.warnings].count("other_scenes") == 2
    (tmp_path / "clips/model/lane/0.csv").unlink()
    with pytest.raises(UsageError, match="none of the scenes"):
        compare(stored(tmp_path / "clips", prune=True), reference=folder / "real-run")


def test_boxes_add_the_events_the_confidence_and_people_who_are_not_placed(tmp_path):
    for name, lasts in (("real", 21), ("made", 8)):
        for seed in range(4):
            boxes = VIEW.boxes(crowd(seed, 4, frames=21, side=5))
            boxes["box"][boxes["id"] == 4, 1] = 700  # the feet are out of the picture
            boxes = subset(boxes, (boxes["frame"] <= lasts) | (boxes["id"] > 1))
            write_mot(tmp_path / name / f"{seed}.txt", boxes, score=boxes["id"] / 4)
    options = {"size": VIEW.size, "homography": VIEW.homography}
    made, real = (stored(tmp_path / name, **options) for name in ("made", "real"))
    found = compare(made, reference=real)
    [model] = found.models
    assert made.clips[0].tracks["measured"] == 3
    assert model["emd"]["disappearance"]["plain"]["value"] == pytest.approx(25)
    assert model["emd"]["population"]["plain"]["value"] == pytest.approx(13 / 21)
    assert np.flatnonzero(found.reference["shares"]["population"]).tolist() == [1]
    confidence = model["metrics"]["mot_confidence"]["value"]
    assert confidence == pytest.approx(made.summary["mot_confidence"])
    for band, plain in zip(model["by_height"], made.by_height, strict=True):
        assert band["disappearance"]["value"] == pytest.approx(plain["disappearance"])


def paths_in(*crowds, fps=10):
    own = (Trajectories(**rows, fps=fps) for rows in crowds)
    return paths.joined([paths.paths_of(rows, place, 0.5) for place, rows in enumerate(own)])


def test_path_figures_match_a_plain_dtw():
    made, real = crowd(0, 6, frames=21), crowd(1, 5, frames=29)
    a, b = made["xy"].reshape(6, 21, 2)[:, ::4], real["xy"].reshape(5, 29, 2)[:, ::4]

    def metres(one, other):
        cost = dtw_ndim.distance(one.copy(), other.copy(), inner_dist="euclidean")
        return cost / max(len(one), len(other))

    sums, counts = paths.errors(paths_in(made), paths_in(real), 1)
    assert sums / counts == pytest.approx(np.mean([min(metres(p, q) for q in b) for p in a]))
    pairs = [metres(p - p[0], q - q[0]) for i, p in enumerate(a) for q in a[:i]]
    sums, counts = paths.diversity(paths_in(crowd(2, 1), made), 2)
    assert sums == pytest.approx([0, np.mean(pairs)]) and counts.tolist() == [0, 1]


def test_people_who_all_walk_alike_have_no_diversity_at_any_frame_rate():
    one = crowd(0, 1, frames=41)
    many = {name: np.concatenate([own] * 30) for name, own in one.items()}
    many |= {"id": np.repeat(range(30), 41), "xy": many["xy"] + np.repeat(range(30), 41)[:, None]}
    assert paths.diversity(paths_in(many), 1)[0] == pytest.approx(0, abs=1e-12)
    halved = subset(one, one["frame"] % 2 == 1)
    assert paths.errors(paths_in(halved), paths_in(one), 1)[0] == pytest.approx(0, abs=1e-12)
