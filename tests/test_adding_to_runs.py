"""A call adds to a run, and loses no result unless a flag says so."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from run_helpers import contents, film, start, summary_of, walk

from pedra_fast import ModelError, Settings, UsageError, compare, score

NAMES = ["a.csv", "b.csv", "c.csv"]
SMOOTHER = Settings(metrics={"tau": 0.3})


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    """Two generators' clips, with the same names."""
    monkeypatch.chdir(tmp_path)
    for seed, path in enumerate(f"clips/{m}/{name}" for m in ("wan", "ltx") for name in NAMES):
        walk(Path(path), seed)


def add(inputs, **options):
    return score(inputs, **{"out": "run", "fps": 10, "workers": 0} | options)


def listed(column="velocity", run="run"):
    return pd.read_parquet(f"{run}/clips.parquet").set_index("clip")[column].to_dict()


def speeds(inputs, prefix="", **options):
    clips = score(inputs, **{"fps": 10} | options).clips
    return {prefix + clip.id: clip.metrics["velocity"] for clip in clips}


def test_a_call_with_one_clip_keeps_the_others_and_its_name(planted):
    add("clips")
    before = contents(Path("run"))
    planted.work()
    for _ in range(2):
        scores = add(Path("clips/wan/b.csv").absolute())
        assert [(clip.id, clip.labels) for clip in scores.clips] == [
            ("wan/b.csv", {"model": "wan"})
        ]
        assert "holds too: 5" in scores.notes[-1]
    assert contents(Path("run")) == before and planted.work()[3] == 0
    assert summary_of(Path("run"))["counts"]["ok"] == 6


def test_new_files_below_a_scored_folder_are_named_as_the_others():
    add("clips")
    add(walk(Path("clips/wan/d.csv"), 10))
    add(walk(Path("clips/sora/e.csv"), 11).parent)
    assert listed() == speeds("clips") and listed("model")["sora/e.csv"] == "sora"


def test_a_clip_that_was_tried_alone_joins_its_folder():
    add("clips/wan/a.csv")
    add("clips")
    add("clips", out="new")
    assert contents(Path("run")) == contents(Path("new"))


def test_other_clips_with_the_same_names_are_added():
    add("clips/wan")
    assert "such as ltx/a.csv" in add("clips/ltx").notes[0]
    expected = speeds("clips/wan") | speeds("clips/ltx", "ltx/")
    for again in ("clips/wan", "clips/ltx", "clips/ltx/a.csv"):
        add(again)
        assert listed() == expected
    assert len(compare("run", resamples=100).models) == 2
    add(walk(Path("later/ltx/a.csv"), 20))
    assert listed() == expected | speeds("later/ltx", "ltx-2/")


def test_names_stay_taken_after_their_inputs_are_deleted():
    for model in ("wan", "ltx"):
        Path(f"clips/{model}/empty.csv").touch()
    add("clips/wan")
    before = listed("status")
    shutil.rmtree("clips/wan")
    add("clips/ltx")
    assert listed("status") == before | {f"ltx/{id}": status for id, status in before.items()}


def test_two_generators_of_one_manifest_stay_two_models():
    Path("suite.csv").write_text("path,category\n" + "".join(f"{name},x\n" for name in NAMES))
    for model in ("wan", "ltx", "ltx"):
        add(f"clips/{model}", manifest="suite.csv")
    add("clips/wan")
    assert {model["name"] for model in compare("run", resamples=100).models} == {"run", "ltx"}
    assert set(listed("category").values()) == {"x"}


def test_flags_replace_and_remove():
    add("clips/wan")
    add("clips/ltx/a.csv", replace=True)
    assert listed() == speeds("clips/wan") | speeds("clips/ltx/a.csv")
    assert "lacks them: 2" in add("clips/wan/b.csv", prune=True).notes[0]
    assert listed() == speeds("clips/wan/b.csv")
    assert set(pd.read_parquet("run/trajectories")["clip"]) == {"b.csv"}


def test_a_changed_file_is_scored_again_even_if_it_now_fails():
    add("clips")
    add(walk(Path("clips/wan/a.csv"), 30))
    assert listed() == speeds("clips")
    Path("clips/wan/a.csv").write_text("")
    add("clips/wan")
    assert listed("status")["wan/a.csv"] == "failed" and len(listed()) == 6


@pytest.mark.parametrize("move", ["folder", "file", "copy", "link", "no inputs.json"])
def test_inputs_that_moved_are_not_counted_twice(move):
    add("clips")
    if move == "file":
        Path("clips/wan/a.csv").rename("clips/wan/z.csv")
    if move == "no inputs.json":
        Path("run/inputs.json").unlink()
    relocate = {"copy": shutil.copytree, "link": lambda old, new: Path(new).symlink_to(old)}
    relocate.get(move, shutil.move)("clips", "there")
    add("there")
    assert listed() == speeds("there")
    add(walk(Path("there/ltx/a.csv"), 31))
    assert listed() == speeds("there") and len(pd.read_parquet("run/scores")) == 6


@pytest.mark.parametrize("first", ["clips", "clips/wan"])
@pytest.mark.parametrize("slip", [(), ("--fps", 10, "--format", "mot")])
def test_a_failure_of_the_call_replaces_no_result(pedra, first, slip):
    add(first)
    before = {
        table: [r for r in rows if "ltx" not in str(r)]
        for table, rows in contents(Path("run")).items()
    }
    status, out, err = pedra("score", "clips", "--out", "run", "--json", *slip)
    assert status == 1 and json.loads(out)["counts"]["failed"] == 6
    assert ("--format was not given, and is mot" if slip else "--fps was 10, and is not") in err
    assert f"keep their stored results: {len(speeds(first))}" in err
    for table, rows in contents(Path("run")).items():
        assert [row for row in rows if "ltx" not in str(row)] == before[table]
    assert summary_of(Path("run"))["options"]["fps"] == 10
    assert {id: listed()[id] for id in speeds(first)} == speeds(first)
    pedra("score", "clips", "--out", "run", "--replace", *slip)
    assert list(listed("status").values()) == ["failed"] * 6


def test_a_crash_a_lost_file_or_a_stopped_job_replaces_no_result(planted):
    film(Path("clips/wan/film.mp4"), 1)
    add("clips")
    before = contents(Path("run"))
    planted.set("raise-a.csv", "nan-film.mp4")
    assert add("clips/wan/a.csv", settings=SMOOTHER, workers=1).counts["failed"] == 1
    with pytest.raises(ModelError):
        add("clips/wan/film.mp4", settings=Settings(detector={"short_side": 320}))
    Path("clips/list.csv").write_text("path\nwan/b.csv\nltx/b.csv\n")
    Path("clips/wan/b.csv").unlink()
    assert add("clips/list.csv").counts["failed"] == 1
    after = contents(Path("run"))
    assert [row[:-1] for row in after.pop("clips")] == [row[:-1] for row in before.pop("clips")]
    assert after == before


def test_clips_may_differ_in_their_rate_but_are_not_compared_with_mixed_settings():
    add("clips")
    add("clips/ltx", fps=12)
    assert listed() == speeds("clips") | speeds("clips/ltx", "ltx/", fps=12)
    assert len(compare("run", resamples=100).models) == 2
    sets = summary_of(Path("run"))["option_sets"]
    assert [
        sets[listed("options_key")[f"{m}/a.csv"]]["options"]["fps"] for m in ("wan", "ltx")
    ] == [10, 12]

    notes = " ".join(add("clips/wan", settings=SMOOTHER).notes)
    assert "metrics.tau was" in notes and "differ in metrics.tau" in notes
    with pytest.raises(UsageError, match=r"its clips differ in metrics\.tau"):
        compare("run")
    add("clips/ltx", settings=SMOOTHER)
    assert len(compare("run", resamples=100).models) == 2
    assert listed() == speeds("clips", settings=SMOOTHER)


def test_calls_at_once_list_all_their_clips():
    jobs = [start(f"clips/{model}", "--fps", 10, "--out", "run") for model in ("wan", "ltx")]
    assert [job.communicate(timeout=120) and job.returncode for job in jobs] == [0, 0]
    assert sorted(listed().values()) == sorted(speeds("clips").values())


def test_many_calls_at_once_lose_nothing():
    files = [walk(Path(f"many/{n}/{'ab'[n % 2]}.csv"), n) for n in range(8)]
    with ThreadPoolExecutor(8) as threads:
        found = {c.id: c.metrics["velocity"] for s in threads.map(add, files) for c in s.clips}
    assert listed() == found and sorted(found.values()) == sorted(speeds("many").values())
    assert len(pd.read_parquet("run/scores")) == summary_of(Path("run"))["counts"]["ok"] == 8


def test_shards_add_to_a_run_on_a_file_system_without_locks(monkeypatch):
    def refuse(*_):
        raise OSError(38, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    add("clips/wan")
    for shard in ("0/2", "1/2"):
        add("clips/ltx", shard=shard)
    assert listed() == speeds("clips/wan") | speeds("clips/ltx", "ltx/")
