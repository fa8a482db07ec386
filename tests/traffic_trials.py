"""Seeded trials of the verifier on made-up scenes, given as noisy tracks."""

from itertools import product
from pathlib import Path

import numpy as np

from pedra_fast import Settings
from pedra_fast.traffic.cast import Cast
from pedra_fast.traffic.example.faults import FAULTS, planted
from pedra_fast.traffic.example.scenes import KINDS, Scene
from pedra_fast.traffic.readers.tracks import rows_of
from pedra_fast.traffic.records.results import PREDICATES
from pedra_fast.traffic.site import Site
from pedra_fast.traffic.verifier.sightings import Framing, sightings_of
from pedra_fast.traffic.verifier.verdict import judge

SETTINGS = Settings()
NONE, TWO = "none", "two_at_once"
_OF_BYSTANDERS = [name for name, own in FAULTS.items() if own.predicate == "preservation"]
_PAIRS = [*product((name for name in FAULTS if name not in _OF_BYSTANDERS), _OF_BYSTANDERS)]


def cast_of(scene, kind):
    return Cast(scene.scenario(kind), Site(scene.junction.topology), SETTINGS.traffic, Path())


def judged(cast, tracks):
    framing = Framing.stretched(tracks.size, cast.site.extent)
    return judge(cast, sightings_of(rows_of(tracks), framing, 8, SETTINGS), None)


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
        scene, rng = Scene(seed), np.random.default_rng([seed, 3])
        casts = {kind: cast_of(scene, kind) for kind in KINDS}
        pair = _PAIRS[rng.integers(len(_PAIRS))]
        for name, faults in {NONE: (), **{own: (own,) for own in FAULTS}, TWO: pair}.items():
            kind = str(rng.choice(FAULTS[faults[0]].kinds if faults else KINDS))
            tracks = planted(scene, kind, faults, rng).tracks(rng, noise=noise)
            yield name, faults, seed, judged(casts[kind], tracks)
