"""Real crowds, damaged in known ways, against other windows of the same scenes."""

from dataclasses import replace

import degraded
import numpy as np
import pytest
from degraded import FPS, SCENES, windows_of, write_clip

from pedra_fast import compare, score
from pedra_fast.protocol.bootstrap import Resamples
from pedra_fast.protocol.details import details_of
from pedra_fast.protocol.distances import distances, mean_distance, side_of
from pedra_fast.protocol.grouping import real_clips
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
    for scene, own in windows.items():
        for number, rows in enumerate(own):
            if number % 2:
                write_clip(folder / f"real/{scene}/{number}.csv", rows)
                continue
            write_clip(folder / f"made/undamaged/{scene}/{number}.csv", rows)
            for name in EFFECTS:
                for level, severity in enumerate(SEVERITIES):
                    rng = np.random.default_rng([number, len(own)])
                    damaged = getattr(degraded, name)(rows, severity, rng, own)
                    write_clip(folder / f"made/{name}{level}/{scene}/{number}.csv", damaged)
    return scored(folder / "made"), scored(folder / "real")


@pytest.fixture(scope="module")
def models(runs):
    return {own["name"]: own for own in compare(runs[0], reference=runs[1], resamples=200).models}


@pytest.mark.parametrize("damage", EFFECTS)
def test_the_right_metric_moves_in_order_of_severity(models, damage):
    moved, unmoved = EFFECTS[damage]
    ladder = [models[name]["emd"] for name in ("undamaged", *(f"{damage}{n}" for n in range(3)))]
    emds = [own[moved]["plain"] if moved == "collision" else own[moved] for own in ladder]
    assert (np.diff([own["value"] for own in emds]) > 0).all()
    assert [own["above_floor"] for own in emds] == [False, True, True, True]
    if unmoved:
        assert not any(own[unmoved]["above_floor"] for own in ladder)
    assert models["undamaged"]["rank"] < models[f"{damage}2"]["rank"]


def test_with_no_real_clips_the_damage_still_lowers_the_realism(runs):
    found = {own["name"]: own["metrics"]["realism"]["value"] for own in compare(runs[0]).models}
    for damage in ("slowed", "jittered", "frozen", "ignoring_each_other"):
        ladder = [found["undamaged"], *(found[f"{damage}{level}"] for level in range(3))]
        assert (np.diff(ladder) < 0).all(), damage


def half(clips, details, keep, resamples):
    """As `details_of` would give for those clips, without reading them again."""
    place = np.cumsum(keep) - 1
    samples = {
        m: (v[keep[clip]], place[clip[keep[clip]]]) for m, (v, clip) in details.samples.items()
    }
    own = clips.where(keep)
    return side_of(own, replace(details, samples=samples), resamples.of(own.unit.tolist()))


def shares_at_the_floor(run, trials):
    """Each trial splits every scene's windows at random."""
    real, rng, found = real_clips(RunReader(run)), np.random.default_rng(0), []
    scenes = [real.where(real.scene == scene) for scene in SCENES]
    details = [details_of(own, keeps_samples=True) for own in scenes]
    for trial in range(trials):
        by_scene = []
        for number, (clips, own) in enumerate(zip(scenes, details, strict=True)):
            keep = rng.permutation(len(clips)) % 2 == 0
            strata = {unit: (side, None) for unit, side in zip(clips.unit, keep, strict=True)}
            drawn = Resamples(strata, 200, seed := len(SCENES) * trial + number)
            made, true = half(clips, own, keep, drawn), half(clips, own, ~keep, drawn)
            plain, normalised = distances(made, true, seed)
            by_scene.append(normalised | {"collision": plain["collision"]})
        for name in METRICS.split():
            each = [own[name] for own in by_scene]
            found.append(not mean_distance(each, are_independent=True).to_dict()["above_floor"])
    return dict(zip(METRICS.split(), np.reshape(found, (trials, -1)).mean(axis=0), strict=True))


def test_undamaged_clips_stay_at_the_floor_in_about_95_percent_of_trials(windows, tmp_path):
    for scene, own in windows.items():
        for number, rows in enumerate(own):
            write_clip(tmp_path / f"all/{scene}/{number}.csv", rows)
    scored(tmp_path / "all")
    shares = shares_at_the_floor(tmp_path / "all-run", TRIALS)
    # Three standard errors of 200 trials are 4.6 points.
    assert min(shares.values()) >= 0.9 and 0.93 <= np.mean([*shares.values()]) <= 0.98, shares
