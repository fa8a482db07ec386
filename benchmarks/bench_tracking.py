import os
from pathlib import Path

import numpy as np
import peers
import pytest
from sequences import Sequence
from truth import identity_scores

from pedra_fast import Detections, Settings
from pedra_fast.tracking import track

SETTINGS = Settings().tracker


@pytest.fixture(scope="module")
def crowd():
    if not os.environ.get("PEDRA_DATA"):
        pytest.skip("PEDRA_DATA does not name the folder of public data")
    return Sequence.read(Path(os.environ["PEDRA_DATA"]), "MOT17-02")


@pytest.mark.parametrize("name", ["ours", *peers.PEERS])
def bench_tracking(time_call, crowd, name):
    """The peers get their input ready made, and their output is not gathered."""
    found, frames = crowd.detections, peers.in_their_form(crowd.detections)
    if name == "ours":
        tracks = time_call("tracking", name, lambda: track(found, SETTINGS))
    else:
        tracks = peers.as_tracks(
            found, time_call("tracking", name, lambda: peers.follow(name, found, frames))
        )
    pair = crowd.truth.tracks, crowd.truth.without_ignored(tracks)
    assert identity_scores([pair])["IDF1"] > 0.35


@pytest.mark.parametrize(("name", "copies"), [("a tenth of the clip", 3), ("ours", 30)])
def bench_growth(time_call, crowd, name, copies):
    one = crowd.detections
    found = Detections(
        frame=(one.frame + len(one.frames) * np.arange(copies)[:, None]).ravel(),
        box=np.tile(one.box, (copies, 1)),
        score=np.tile(one.score, copies),
        fps=30,
        size=one.size,
    )
    assert len(time_call("tracking, 10 minutes", name, lambda: track(found, SETTINGS))) > 0.8 * len(
        found
    )
