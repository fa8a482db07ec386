"""What a manifest and the folders say about each clip, when it is scored."""

import json

import numpy as np
import pandas as pd
import pytest
from run_helpers import VIEW, boxes, film, walk
from scenes import write_mot

from pedra_fast import UsageError, score


def test_labels_come_from_the_folders(tmp_path):
    for name in ("wan/eth/sparse/deep/a.csv", "scene=eth/sora/dense/b.csv", "c.csv"):
        walk(tmp_path / name, 1)
    assert [clip.labels for clip in score(tmp_path, fps=10).clips] == [
        {},
        {"model": "sora", "scene": "eth", "category": "dense"},
        {"model": "wan", "scene": "eth", "category": "sparse"},
    ]


def test_a_manifest_gives_each_clip_its_labels_rate_and_homography(tmp_path, pedra, planted):
    file, video = write_mot(tmp_path / "in/a.txt", boxes(1)), film(tmp_path / "in/b.mp4", 2)
    np.savetxt(tmp_path / "h.txt", VIEW.homography[:, [1, 0, 2]])
    rows = [
        {"path": "in/a.txt", "model": "wan", "prompt": '<b>a, "crowd"', "fps": 10, "seed": 7}
        | {"homography": "h.txt", "homography_axes": "rc"},
        {"path": "in/b.mp4", "fps": 20, "homography": VIEW.homography.tolist()},
        {"path": "in/never-made.mp4", "model": "wan"},
    ]
    (manifest := tmp_path / "m.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = "--fps", 3, "--json", "--out", tmp_path / "run", "--workers", 0
    status, out, _ = pedra("score", manifest, *flags)
    first, second, missing = json.loads(out)["clips"]
    assert first["labels"] == {"model": "wan", "prompt": '<b>a, "crowd"', "seed": "7"}
    assert first["metrics"] == score(file, fps=10, homography=VIEW.homography).summary
    assert second["metrics"] == score(video, fps=20, homography=VIEW.homography).summary
    assert (status, missing["reason_code"]) == (1, "unreadable")

    manifest.write_text(manifest.read_text().replace("wan", "sora"))
    film(tmp_path / "in/never-made.mp4", 3)
    planted.work()
    assert pedra("score", "--manifest", manifest, *flags)[0] == 0 and planted.work()[3] == 1
    assert list(pd.read_parquet(tmp_path / "run/clips.parquet").model.dropna()) == ["sora"] * 2


def test_a_manifest_beside_inputs_describes_them(tmp_path):
    walk(tmp_path / "in/wan/a.csv", 1), walk(tmp_path / "in/wan/b.csv", 1)
    for manifest in (tmp_path / "m.csv", tmp_path / "in/m.csv"):
        manifest.write_text("path,prompt,fps\nwan/a.csv,a street,5\n")
        first, second = score(tmp_path / "in", manifest=manifest, fps=10).clips
        assert first.labels == {"model": "wan", "prompt": "a street"}
        assert first.metrics["velocity"] == pytest.approx(second.metrics["velocity"] / 2, rel=0.01)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("path\nb.csv", {}, "line 2: b.csv does not exist, nor"),
        ("path\na.csv\n../in/a.csv", {}, "line 3: names the clip of line 2"),
        ("path,homography\na.csv,h.txt", {}, "line 2: .*h.txt: cannot be read"),
        ("path,homography\na.csv,0 0 0 0 0 0 0 0 0", {}, "line 2: .*singular"),
        ("path\na.csv", {"geometry": "homography"}, "line 2: this geometry needs a homography"),
    ],
)
def test_a_wrong_manifest_is_refused_before_any_clip(tmp_path, text, options, cause):
    walk(tmp_path / "in/a.csv", 1)
    (tmp_path / "in/m.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        score(manifest=tmp_path / "in/m.csv", fps=10, **options)


def test_a_manifest_reached_by_a_link_names_the_same_clips(tmp_path):
    walk(tmp_path / "real/a.csv", 1)
    (tmp_path / "real/list.csv").write_text("path,model\na.csv,wan\n")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    scores = score(tmp_path / "real", manifest=tmp_path / "link/list.csv", fps=10)
    assert [(clip.id, clip.labels) for clip in scores.clips] == [("a.csv", {"model": "wan"})]


def test_a_clip_that_is_not_made_yet_changes_no_id(tmp_path):
    walk(tmp_path / "clips/a.csv", 1)
    (tmp_path / "list.csv").write_text("path\na.csv\nb.csv\n")
    scores = score(tmp_path / "clips", manifest=tmp_path / "list.csv", fps=10)
    assert [(clip.id, clip.status) for clip in scores.clips] == [
        ("a.csv", "ok"),
        ("b.csv", "failed"),
    ]
