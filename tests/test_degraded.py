"""Real crowds, damaged in known ways, against other windows of the same scenes.

In 500 random halvings with no damage, the mean over scenes stayed at the floor this often: velocity
96%, acceleration 96%, distance 97%, stationary 98%, plain collision 100%, population 96%, flow 93%,
nearest_neighbor 96%.
"""

from dataclasses import replace

import degraded
import numpy as np
import pytest
from degraded import FPS, SCENES, windows_of, write_clip

from pedra_fast import compare, score
from pedra_fast.protocol.bootstrap import Bootstrap
from pedra_fast.protocol.comparison.emd import estimate_emds, mean_emd, resampled_clips
from pedra_fast.protocol.comparison.grouping import real_clips
from pedra_fast.protocol.comparison.statistics import summarize_trajectories
from pedra_fast.runs.reader import RunReader

# What each damage must move, and what it must leave at the floor.
EFFECTS = {
    "slowed": ("velocity", "population"),
    "jittered": ("acceleration", "population"),
    "frozen": ("stationary", "population"),
    "thinned": ("population", "velocity"),
    "ignoring_each_other": ("collision", None),
}
SEVERITIES = (1 / 3, 2 / 3, 1)
METRICS = "velocity acceleration distance stationary collision population flow nearest_neighbor"
TRIALS = 200


@pytest.fixture(scope="module")
def windows(data):
    return {scene: windows_of(data, scene) for scene in SCENES}


def scored(folder):
    return score(folder, fps=FPS, out=folder.with_name(f"{folder.name}-run"), workers=0)


@pytest.fixture(scope="module")
def runs(windows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("degraded")
    for scene, scene_windows in windows.items():
        for number, rows in enumerate(scene_windows):
            if number % 2:
                write_clip(folder / f"real/{scene}/{number}.csv", rows)
                continue
            write_clip(folder / f"generated/undamaged/{scene}/{number}.csv", rows)
            for name in EFFECTS:
                for level, severity in enumerate(SEVERITIES):
                    rng = np.random.default_rng([number, len(scene_windows)])
                    damaged = getattr(degraded, name)(rows, severity, rng, scene_windows)
                    write_clip(folder / f"generated/{name}{level}/{scene}/{number}.csv", damaged)
    return scored(folder / "generated"), scored(folder / "real")


@pytest.fixture(scope="module")
def models(runs):
    return {
        model["name"]: model for model in compare(runs[0], reference=runs[1], resamples=200).models
    }


@pytest.mark.parametrize("damage", EFFECTS)
def test_the_right_metric_moves_in_order_of_severity(models, damage):
    moved, unmoved = EFFECTS[damage]
    ladder = [models[name]["emd"] for name in ("undamaged", *(f"{damage}{n}" for n in range(3)))]
    emds = [rung[moved]["plain"] if moved == "collision" else rung[moved] for rung in ladder]
    assert (np.diff([emd["value"] for emd in emds]) > 0).all()
    assert [emd["above_floor"] for emd in emds] == [False, True, True, True]
    if unmoved:
        assert not any(rung[unmoved]["above_floor"] for rung in ladder)
    assert models["undamaged"]["rank"] < models[f"{damage}2"]["rank"]


def test_with_no_real_clips_the_damage_still_lowers_the_realism(runs):
    realism = {
        model["name"]: model["metrics"]["realism"]["value"] for model in compare(runs[0]).models
    }
    for damage in ("slowed", "jittered", "frozen", "ignoring_each_other"):
        ladder = [realism["undamaged"], *(realism[f"{damage}{level}"] for level in range(3))]
        assert (np.diff(ladder) < 0).all(), damage


def half(clips, summary, keep, bootstrap):
    """As `summarize_trajectories` would give for those clips, without reading them again."""
    index = np.cumsum(keep) - 1
    samples = {
        m: (v[keep[clip]], index[clip[keep[clip]]]) for m, (v, clip) in summary.samples.items()
    }
    kept = clips.where(keep)
    return resampled_clips(
        kept, replace(summary, samples=samples), bootstrap.of(kept.unit.tolist())
    )


def fractions_at_the_floor(run, trials):
    """Each trial splits every scene's windows at random."""
    real, rng, at_floor = real_clips(RunReader(run)), np.random.default_rng(0), []
    scenes = [real.where(real.scene == scene) for scene in SCENES]
    summaries = [summarize_trajectories(clips, keep_samples=True) for clips in scenes]
    for trial in range(trials):
        by_scene = []
        for number, (clips, summary) in enumerate(zip(scenes, summaries, strict=True)):
            keep = rng.permutation(len(clips)) % 2 == 0
            strata = {unit: (side, None) for unit, side in zip(clips.unit, keep, strict=True)}
            bootstrap = Bootstrap(strata, 200, seed := len(SCENES) * trial + number)
            generated, true = (
                half(clips, summary, keep, bootstrap),
                half(clips, summary, ~keep, bootstrap),
            )
            plain, normalised = estimate_emds(generated, true, seed)
            by_scene.append(normalised | {"collision": plain["collision"]})
        for name in METRICS.split():
            each = [emds[name] for emds in by_scene]
            at_floor.append(not mean_emd(each, independent=True).to_dict()["above_floor"])
    return dict(zip(METRICS.split(), np.reshape(at_floor, (trials, -1)).mean(axis=0), strict=True))


def test_undamaged_clips_stay_at_the_floor_in_about_95_percent_of_trials(windows, tmp_path):
    for scene, scene_windows in windows.items():
        for number, rows in enumerate(scene_windows):
            write_clip(tmp_path / f"all/{scene}/{number}.csv", rows)
    scored(tmp_path / "all")
    fractions = fractions_at_the_floor(tmp_path / "all-run", TRIALS)
    # Three standard errors of 200 trials are 4.6 points.
    assert min(fractions.values()) >= 0.9 and 0.93 <= np.mean([*fractions.values()]) <= 0.98, (
        fractions
    )
