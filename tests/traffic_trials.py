"""Seeded trials of the verifier on synthetic scenes, given as noisy tracks."""

from itertools import product
from pathlib import Path

import numpy as np

from pedra_fast import Settings
from pedra_fast.traffic.example.scenes import FAULTS, KINDS, SyntheticScene, inject_faults
from pedra_fast.traffic.records.results import PREDICATES
from pedra_fast.traffic.scenario.actors import TrafficScene
from pedra_fast.traffic.scenario.readers import track_table
from pedra_fast.traffic.site.topology import Site
from pedra_fast.traffic.verifier.association import dense_tracks
from pedra_fast.traffic.verifier.camera import FrameAlignment
from pedra_fast.traffic.verifier.verdict import verify_tracks

SETTINGS = Settings()
NONE, TWO = "none", "two_at_once"
_BYSTANDER_FAULTS = [name for name, fault in FAULTS.items() if fault.predicate == "preservation"]
_PAIRS = [*product((name for name in FAULTS if name not in _BYSTANDER_FAULTS), _BYSTANDER_FAULTS)]


def traffic_scene_of(scene, kind):
    return TrafficScene(
        scene.scenario(kind), Site(scene.junction.topology), SETTINGS.traffic, Path()
    )


def score_tracks(traffic_scene, tracks):
    alignment = FrameAlignment.stretched(tracks.size, traffic_scene.site.extent)
    return verify_tracks(
        traffic_scene, dense_tracks(track_table(tracks), alignment, 8, SETTINGS), None
    )


def is_right(score, faults):
    """The faults' predicates fail, with their label. Without a fault, all four pass."""
    verdict = score["automatic"]
    if not faults:
        return verdict.success == "pass"
    label = FAULTS[faults[0]].label if len(faults) == 1 else "coupled"
    fail = all(getattr(verdict, FAULTS[name].predicate) == "fail" for name in faults)
    return fail and score["dominant"] == label


def other_failures(score, faults):
    """Predicates that fail, though nothing was planted against them."""
    expected = {FAULTS[name].predicate for name in faults}
    if {"reversed_order", "wrong_heading"} & {*faults}:
        expected.add("behavior")  # A does stop, or leave its route
    return [p for p in PREDICATES if p not in expected and getattr(score["automatic"], p) == "fail"]


def trials(seeds, noise=0.04):
    """Each seed is another camera and scene, with no fault, with each, and with two."""
    for seed in seeds:
        scene, rng = SyntheticScene(seed), np.random.default_rng([seed, 3])
        traffic_scenes = {kind: traffic_scene_of(scene, kind) for kind in KINDS}
        pair = _PAIRS[rng.integers(len(_PAIRS))]
        for name, faults in {NONE: (), **{fault: (fault,) for fault in FAULTS}, TWO: pair}.items():
            kind = str(rng.choice(FAULTS[faults[0]].kinds if faults else KINDS))
            tracks = inject_faults(scene, kind, faults, rng).tracks(rng, noise=noise)
            yield name, faults, seed, score_tracks(traffic_scenes[kind], tracks)
