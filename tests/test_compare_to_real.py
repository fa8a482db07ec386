"""`compare` for image to video."""

import json

import numpy as np
import oracle
import ot
import pytest
from dtaidistance import dtw_ndim
from scenes import View, crowd, subset, write_mot, write_rows

from pedra_fast import Trajectories, UsageError, compare, score
from pedra_fast.protocol.comparison import paths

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
    for above, shift in (("real", 0), ("generated/copy", 0), ("generated/slow", 2)):
        for scene in SCENES:
            for number in range(8):
                rows = clip(scene, number, shift)
                path = folder / above / scene / f"{number}.csv"
                write_rows(path, rows["frame"], rows["id"], *rows["xy"].T, header="frame,id,x,y\n")
    return folder


@pytest.fixture(scope="module")
def comparison(folder):
    return compare(stored(folder / "generated"), reference=stored(folder / "real"))


def pooled(scene, shift):
    clips = (clip(scene, number, shift) for number in range(8))
    each = [oracle.trajectory_samples(rows["frame"], rows["id"], rows["xy"], 10) for rows in clips]
    return {
        name: np.concatenate([samples[name] for samples in each], dtype=float) for name in each[0]
    }


def test_it_matches_pot_on_scipys_samples(comparison):
    slow = comparison.models[1]
    samples = {scene: (pooled(scene, 2), pooled(scene, 0)) for scene in SCENES}
    for name in samples["lane"][0]:
        normalised = []
        for scene, (a, b) in samples.items():
            a, b, emd = a[name], b[name], slow["scenes"][scene]["emd"][name]
            assert emd["plain"]["value"] == pytest.approx(
                ot.emd2_1d(a, b, metric="euclidean"), abs=1e-6
            )
            if b.std():
                a, b = (a - b.mean()) / b.std(), (b - b.mean()) / b.std()
                normalised.append(ot.emd2_1d(a, b, metric="euclidean"))
            assert emd["value"] == (pytest.approx(normalised[-1], abs=1e-6) if b.std() else None)
        assert slow["emd"][name]["scenes_skipped"] == 2 - len(normalised)
        expected = pytest.approx(np.mean(normalised), abs=1e-6) if normalised else None
        assert slow["emd"][name]["value"] == expected
    assert [slow["emd"][name]["scenes_skipped"] for name in ("collision", "stationary")] == [1, 2]


def test_a_copy_has_no_distance_and_ranks_first(comparison):
    copy, slow = comparison.models
    assert (copy["name"], copy["rank_range"], slow["rank_range"]) == ("copy", [1, 1], [2, 2])
    assert copy["mean_emd"]["high"] == pytest.approx(0, abs=1e-12) and copy["mean_emd"]["floor"] > 0
    assert not copy["emd"]["velocity"]["above_floor"] and slow["emd"]["velocity"]["above_floor"]
    assert copy["metrics"]["path_error"]["value"] == 0 < slow["metrics"]["path_error"]["value"]
    assert comparison.reference["metrics"]["path_error"]["value"] > 0
    sizes = {key: slow["scenes"]["lane"][key] for key in ("trajectories", "detections", "enough")}
    assert sizes == {"trajectories": 68, "detections": 68 * 21, "enough": False}
    assert "too_few_trajectories" in {warning.code for warning in comparison.warnings}


def test_a_single_models_run_may_have_its_scenes_as_folders(folder, comparison, pedra):
    stored(folder / "generated/slow")
    arguments = "compare", folder / "generated/slow-run", "--reference", folder / "real-run"
    [model] = json.loads(pedra(*arguments, "--json")[1])["models"]
    assert model["emd"] == comparison.models[1]["emd"]
    assert "plain EMD" in pedra(*arguments)[1]


def test_scenes_must_match(folder, comparison, tmp_path):
    for scene in ("lane", "elsewhere"):
        rows, path = clip("lane", 1, 0), tmp_path / f"clips/model/{scene}/0.csv"
        write_rows(path, rows["frame"], rows["id"], *rows["xy"].T, header="frame,id,x,y\n")
    partly = compare(stored(tmp_path / "clips"), reference=folder / "real-run")
    assert [warning.code for warning in partly.warnings].count("other_scenes") == 2
    (tmp_path / "clips/model/lane/0.csv").unlink()
    with pytest.raises(UsageError, match="none of the scenes"):
        compare(stored(tmp_path / "clips", prune=True), reference=folder / "real-run")


def test_boxes_add_the_events_the_confidence_and_people_who_are_not_placed(tmp_path):
    for name, lasts in (("real", 21), ("generated", 8)):
        for seed in range(4):
            boxes = VIEW.boxes(crowd(seed, 4, frames=21, side=5))
            boxes["box"][boxes["id"] == 4, 1] = 700  # the feet are out of the image
            boxes = subset(boxes, (boxes["frame"] <= lasts) | (boxes["id"] > 1))
            write_mot(tmp_path / name / f"{seed}.txt", boxes, score=boxes["id"] / 4)
    options = {"size": VIEW.size, "homography": VIEW.homography}
    generated, real = (stored(tmp_path / name, **options) for name in ("generated", "real"))
    comparison = compare(generated, reference=real)
    [model] = comparison.models
    assert generated.clips[0].tracks["measured"] == 3
    assert model["emd"]["disappearance"]["plain"]["value"] == pytest.approx(25)
    assert model["emd"]["population"]["plain"]["value"] == pytest.approx(13 / 21)
    assert np.flatnonzero(comparison.reference["shares"]["population"]).tolist() == [1]
    confidence = model["metrics"]["mot_confidence"]["value"]
    assert confidence == pytest.approx(generated.summary["mot_confidence"])
    for band, plain in zip(model["by_height"], generated.by_height, strict=True):
        assert band["disappearance"]["value"] == pytest.approx(plain["disappearance"])


def paths_in(*crowds, fps=10):
    clips = (Trajectories(**rows, fps=fps) for rows in crowds)
    return paths.concatenate_paths(
        [paths.resample_paths(rows, index, 0.5) for index, rows in enumerate(clips)]
    )


def test_path_metrics_match_a_plain_dtw():
    generated, real = crowd(0, 6, frames=21), crowd(1, 5, frames=29)
    a, b = generated["xy"].reshape(6, 21, 2)[:, ::4], real["xy"].reshape(5, 29, 2)[:, ::4]

    def metres(one, other):
        cost = dtw_ndim.distance(one.copy(), other.copy(), inner_dist="euclidean")
        return cost / max(len(one), len(other))

    sums, counts = paths.path_error(paths_in(generated), paths_in(real), 1)
    assert sums / counts == pytest.approx(np.mean([min(metres(p, q) for q in b) for p in a]))
    pairs = [metres(p - p[0], q - q[0]) for i, p in enumerate(a) for q in a[:i]]
    sums, counts = paths.path_diversity(paths_in(crowd(2, 1), generated), 2)
    assert sums == pytest.approx([0, np.mean(pairs)]) and counts.tolist() == [0, 1]


def test_people_who_all_walk_alike_have_no_diversity_at_any_frame_rate():
    one = crowd(0, 1, frames=41)
    many = {name: np.concatenate([column] * 30) for name, column in one.items()}
    many |= {"id": np.repeat(range(30), 41), "xy": many["xy"] + np.repeat(range(30), 41)[:, None]}
    assert paths.path_diversity(paths_in(many), 1)[0] == pytest.approx(0, abs=1e-12)
    halved = subset(one, one["frame"] % 2 == 1)
    assert paths.path_error(paths_in(halved), paths_in(one), 1)[0] == pytest.approx(0, abs=1e-12)
