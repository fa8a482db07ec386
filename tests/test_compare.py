"""`compare` for text to video, and what it refuses or warns of."""

import json
import shutil

import numpy as np
import pytest
from run_helpers import film, walk
from scenes import crowd, write_rows

from pedra_fast import Settings, UsageError, compare, score
from pedra_fast.protocol.suites.prompts import DENSITIES, INTERACTIONS, prompt_name

PEOPLE = dict(zip(DENSITIES, (4, 14, 45), strict=True))


def write(path, seed, people, pace=1.0, frames=51):
    rows = crowd(seed, people, frames, side=25, noise=0.01)
    xy = rows["xy"] - (1 - pace) * (rows["xy"] - np.repeat(rows["xy"][::frames], frames, axis=0))
    write_rows(path, rows["frame"], rows["id"], *xy.round(3).T, header="frame,id,x,y\n")


def stored(folder, **options):
    out = options.pop("out", folder.with_name(f"{folder.name}-run"))
    score(folder, **{"fps": 10, "workers": 0} | options, out=out)
    return out


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """`twin` is as good as `good`. `slow` ignores the density, and spoils its crowded prompts."""
    folder = tmp_path_factory.mktemp("suite") / "clips"
    kinds = np.ndindex(3, 3, 2, 2)
    for seed, (density, interaction, number, sample) in enumerate(kinds):
        name = f"{prompt_name(DENSITIES[density], INTERACTIONS[interaction], number)}-{sample}.csv"
        write(folder / "good" / name, seed, PEOPLE[DENSITIES[density]] + seed % 3)
        write(folder / "twin" / name, 100 + seed, PEOPLE[DENSITIES[density]] + seed % 4 // 2 * 2)
        is_spoilt = density == 2 and number == 0
        write(folder / "slow" / name, seed, 9 - density, 0.3, 3 if is_spoilt else 51)
    (folder / "slow/crowded-converging-00-0.csv").write_text("")
    return folder


@pytest.fixture(scope="module")
def run(suite):
    return stored(suite)


@pytest.fixture(scope="module")
def comparison(run):
    return compare(run)


def by_name(comparison):
    return {model["name"]: model for model in comparison.models}


def codes(comparison):
    return {warning.code for warning in comparison.warnings}


def test_means_are_those_of_score_with_intervals_around_them(suite, comparison):
    for name, model in by_name(comparison).items():
        crowded = sorted((suite / name).glob("crowded*"))
        for group, files in ((model, suite / name), (model["by_density"]["crowded"], crowded)):
            plain = score(files, fps=10)
            assert group["counts"] == plain.counts | {"unfinished": 0}
            for metric, value in plain.summary.items():
                interval = group["metrics"][metric]
                assert interval["value"] == (value and pytest.approx(value, rel=1e-12))
                assert value is None or interval["low"] <= interval["value"] <= interval["high"]
        assert model["units"] == 18 and sum(model["shares"]["velocity"]) == pytest.approx(1)


def test_the_ranking_says_what_is_significant(comparison):
    models = by_name(comparison)
    assert [model["rank_range"] for model in comparison.models] == [[1, 2], [1, 2], [3, 3]]
    assert models["slow"]["counts"] == {"ok": 30, "unmeasurable": 5, "failed": 1, "unfinished": 0}
    real = {
        (test["a"], test["b"], test["figure"]) for test in comparison.differences if test["real"]
    }
    assert ("good", "slow", "velocity") in real and not any(
        pair[:2] == ("good", "twin") for pair in real
    )
    assert [models[name]["population_rises"] for name in ("good", "slow")] == ["yes", "no"]


def test_the_average_weighs_models_alike_and_ranges_follow_the_density(comparison):
    each = [
        model["by_interaction"]["converging"]["metrics"]["flow"]["value"]
        for model in comparison.models
    ]
    average = comparison.average["by_interaction"]["converging"]["metrics"]["flow"]
    assert average["value"] == pytest.approx(np.mean(each))
    real = [
        group["real"]["nearest_neighbor"]["mean"]
        for group in by_name(comparison)["good"]["by_density"].values()
    ]
    assert real[0] > real[1] > real[2]


def test_spoilt_clips_count_against_a_model_unless_only_common_prompts_are_used(run, comparison):
    common = by_name(compare(run, common=True))
    assert [model["clips_compared"] for model in common.values()] == [30, 30, 30]
    assert common["slow"]["counts"]["unmeasurable"] == 5
    with_all, on_common = (
        models["slow"]["metrics"]["realism"] for models in (by_name(comparison), common)
    )
    assert with_all["value"] == pytest.approx(on_common["value"] * 30 / 36)


def test_separate_runs_are_as_labels_in_one(suite, comparison, tmp_path):
    runs = [stored(suite / name, out=tmp_path / name) for name in ("good", "slow", "twin")]
    for one, other in zip(compare(runs).models, comparison.models, strict=True):
        assert one | {"run": ""} == other | {"run": ""}
    assert compare(runs, seed=1).models[0]["metrics"] != comparison.models[0]["metrics"]


def test_labels_and_folders_give_categories_too(tmp_path):
    rows = ["path,density,interaction,prompt"]
    for n, density in enumerate(["Sp.", "sparse", "CROWDED", "cr", "dense"]):
        walk(tmp_path / f"listed/{n}.csv", n)
        rows.append(f"{n}.csv,{density},Multi-directional,prompt {n // 2}")
        walk(tmp_path / f"filed/{DENSITIES[n % 2]}/converging/{n}.csv", n)
    (tmp_path / "list.csv").write_text("\n".join(rows))
    comparison = compare(
        [stored(tmp_path / "listed", manifest=tmp_path / "list.csv"), stored(tmp_path / "filed")]
    )
    listed, filed = (by_name(comparison)[name] for name in ("listed-run", "filed-run"))
    assert [*listed["by_density"], *listed["by_interaction"]] == [
        "sparse",
        "crowded",
        "multidirectional",
    ]
    assert [*filed["by_density"], *filed["by_interaction"]] == ["sparse", "moderate", "converging"]
    assert (listed["units"], filed["units"]) == (3, 5)
    assert {"unknown_category", "few_clips"} <= codes(comparison)


def test_models_of_one_name_are_told_apart_without_their_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "alice"))
    walk(home / "clips/wan/0.csv", 0)
    outs = "a/run", "b/run", "old", "run", "c/d/run", "e/d/run"
    comparison = compare([stored(home / "clips", out=home / out) for out in outs])
    runs = {"a/run", "b/run", "old", "run (3)", "run (4)", "run (5)"}
    assert {model["run"] for model in comparison.models} == runs
    assert {*by_name(comparison)} == {f"{run}/wan" for run in runs}
    assert "alice" not in json.dumps(comparison.to_dict())
    monkeypatch.chdir(home / "a")
    shown = [model["run"] for model in compare(["run", "../old", "../c/d/run"]).models]
    assert shown == ["run", "old", "d/run"]


def test_detector_settings_matter_only_if_both_runs_ran_a_detector(tmp_path, blobs_for_people):
    film(tmp_path / "video/a.mp4", 1)
    walk(tmp_path / "table/a.csv", 0)

    def run_with(kind, side):
        settings = Settings(detector={"short_side": side})
        return stored(tmp_path / kind, out=tmp_path / f"{kind}{side}", settings=settings)

    video, other_video, table, other_table = (
        run_with(kind, side) for kind in ("video", "table") for side in (240, 224)
    )
    assert len(compare([video, other_table]).models) == 2
    assert len(compare([table, other_table]).models) == 2
    with pytest.raises(UsageError, match=r"detector\.short_side is 224, but 240"):
        compare([video, other_video])


def test_other_settings_are_refused_and_other_lengths_warned_of(tmp_path, run, comparison):
    write(tmp_path / "brief/0.csv", 0, 5, frames=21)
    other = stored(tmp_path / "brief", settings=Settings(metrics={"tau": 0.3}))
    with pytest.raises(UsageError, match=r"metrics\.tau is 0\.3, but 0\.25"):
        compare([run, other])
    other = stored(tmp_path / "brief", settings=Settings(detector={"gpu_batch": 2}), fps=8)
    assert {"unequal_lengths", "unequal_rates"} <= codes(compare([run, other])) - codes(comparison)


def test_unfinished_and_unmeasured_models_are_shown_as_such(tmp_path):
    for n in range(4):
        walk(tmp_path / f"clips/fine/{n}.csv", n)
        walk(tmp_path / f"clips/short/{n}.csv", n, frames=2)
    comparison = compare(stored(tmp_path / "clips", shard=(0, 2)))
    assert [model["counts"]["unfinished"] for model in comparison.models] == [2, 2]
    assert comparison.models[1]["metrics"]["realism"]["value"] == 0
    assert {"unfinished", "nothing_measured"} <= codes(comparison)
    json.dumps(comparison.to_dict(), allow_nan=False)


def test_the_command_prints_tables_or_one_document(run, comparison, pedra, tmp_path):
    status, output, _ = pedra("compare", run, "--tables", tmp_path)
    assert status == 0 and "as published" in output and "good: yes" in output
    assert {"ranking.csv", "metrics.md", "prompts.tex"} <= {
        path.name for path in tmp_path.iterdir()
    }
    assert json.loads(pedra("compare", run, "--json")[1]) == comparison.to_dict()


def test_wrong_calls_get_one_line(suite, run, pedra, tmp_path):
    damaged = shutil.copytree(run, tmp_path / "damaged")
    shutil.rmtree(damaged / "trajectories")
    for arguments in (
        [suite],
        [tmp_path / "none"],
        [damaged],
        [run, "--resamples", 5],
        [run, "--seed", -1],
        [run, "--reference", suite],
        [run, "--reference", run / "run.json"],
    ):
        status, output, errors = pedra("compare", *arguments)
        assert (status, output, errors.count("\n")) == (2, "", 1), arguments
    with pytest.raises(UsageError, match="out="):
        compare(score(suite / "good", fps=10))


def test_an_automatic_memory_budget_compares_with_a_stated_one(tmp_path):
    walk(tmp_path / "a.csv", 1)
    for name, gb in {"auto": None, "16": 16, "32": 32}.items():
        settings = Settings(depth={"memory_gb": gb})
        score(tmp_path / "a.csv", fps=10, settings=settings, out=tmp_path / name)
    assert len(compare([tmp_path / "auto", tmp_path / "16"], resamples=100).models) == 2
    with pytest.raises(UsageError, match=r"depth\.memory_gb"):
        compare([tmp_path / "16", tmp_path / "32"])
