import csv
import io
import json
import re
from collections import Counter

import pytest
from run_helpers import film

from pedra_fast.io.manifest import read_manifest
from pedra_fast.protocol.suites.prompts import AXES, find_level, find_prompt_name

STILL = "fixed|static|still|lock|motion|station|unmoving|move|bolted|stays"
WHOLE = "head|whole|full|entire|complete|crop|cut off|boots|shoe|heel|sandals"


@pytest.fixture
def rows(pedra):
    status, out, err = pedra("prompts")
    assert status == 0 and "model-written and are not the paper's" in err
    return list(csv.DictReader(io.StringIO(out)))


def test_the_suite_has_the_papers_shape(rows):
    assert list(rows[0]) == ["path", "prompt", "seed", "density", "interaction", "category"]
    assert len({row["path"] for row in rows}) == len({row["seed"] for row in rows}) == 900
    assert list(Counter(row["category"] for row in rows).values()) == [100] * 9
    assert list(Counter(row["prompt"] for row in rows).values()) == [5] * 180


def test_a_files_name_tells_its_prompt_and_category(rows):
    assert len({(find_prompt_name(row["path"]), row["prompt"]) for row in rows}) == 180
    assert len({find_prompt_name(row["path"]) for row in rows}) == 180
    assert all(find_level(axis, [row["path"]]) == row[axis] for row in rows for axis in AXES)


def test_each_prompt_asks_for_what_can_be_measured(rows):
    for prompt in {row["prompt"].lower() for row in rows}:
        camera = prompt.rpartition(". ")[2]
        assert re.search("flat|level", prompt), prompt
        assert re.search(f"{STILL}|steady|no panning", camera) and re.search(WHOLE, camera), prompt


def test_a_smaller_suite_keeps_names_and_seeds(pedra, rows, tmp_path):
    out = tmp_path / "new/few.jsonl"
    assert pedra("prompts", "--out", out, "--scenes", 2, "--samples", 1, "--suffix", "gif")[0] == 0
    few = [json.loads(line) for line in out.read_text().splitlines()]
    whole = {row["path"].replace(".mp4", ".gif"): row for row in rows}
    assert len(few) == len(read_manifest(out)) == 18
    assert few[-1]["path"] == "crowded-converging-02-1.gif" and few[-1]["seed"] == 90201
    for row in few:
        assert (row["prompt"], str(row["seed"])) == tuple(
            map(whole[row["path"]].get, list(row)[1:3])
        )


@pytest.mark.parametrize("manifest", ["prompts.csv", "videos/wan/prompts.csv", "prompts.jsonl"])
def test_score_reads_it_as_it_is(pedra, tmp_path, monkeypatch, blobs_for_people, manifest):
    monkeypatch.chdir(tmp_path)
    pedra("prompts", "--out", manifest, "--scenes", 1, "--samples", 1)
    film(tmp_path / "videos/wan/sparse-converging-01-1.mp4", 1)
    _, out, _ = pedra("score", "videos/wan", "--manifest", manifest, "--json", "--workers", 0)
    made, *missing = json.loads(out)["clips"]
    assert made["id"] == "sparse-converging-01-1.mp4" and made["status"] == "ok"
    assert made["labels"].keys() == {"prompt", "seed", "density", "interaction", "category"}
    assert [clip["status"] for clip in missing] == ["failed"] * 8
    assert all(clip["source"].startswith("videos/wan/") for clip in missing)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--scenes", 21), "1 to 20"),
        (("--samples", 0), "1 to 99"),
        (("--suffix", ".exe"), "expected one of"),
        (("--out", "prompts.xlsx"), ".csv or .jsonl"),
        (("--out", "mine.csv"), "holds something else"),
        (("--out", "mine.csv/a.csv"), "cannot be written"),
    ],
)
def test_a_wrong_call_gets_one_line(pedra, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    (mine := tmp_path / "mine.csv").write_text("mine")
    status, out, err = pedra("prompts", *flags)
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"
