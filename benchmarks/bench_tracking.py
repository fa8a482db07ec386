import os
from pathlib import Path

import numpy as np
import peers
import pytest
from sequences import MotSequence
from truth import identity_scores

from pedra_fast import Detections, Settings
from pedra_fast.tracking import track

SETTINGS = Settings().tracker


@pytest.fixture(scope="module")
def crowd():
    if not os.environ.get("PEDRA_DATA"):
        pytest.skip("PEDRA_DATA does not name the folder of public data")
    return MotSequence.read(Path(os.environ["PEDRA_DATA"]), "MOT17-02")


@pytest.mark.parametrize("name", ["ours", *peers.PEERS])
def bench_tracking(time_call, crowd, name):
    """Converting the peers' input and output is not timed."""
    detections, frames = crowd.detections, peers.to_supervision(crowd.detections)
    if name == "ours":
        tracks = time_call("tracking", name, lambda: track(detections, SETTINGS))
    else:
        tracks = peers.to_tracks(
            detections,
            time_call("tracking", name, lambda: peers.run_tracker(name, detections, frames)),
        )
    pair = crowd.truth.tracks, crowd.truth.without_ignored(tracks)
    assert identity_scores([pair])["IDF1"] > 0.35


@pytest.mark.parametrize(("name", "copies"), [("a tenth of the clip", 3), ("ours", 30)])
def bench_growth(time_call, crowd, name, copies):
    original = crowd.detections
    detections = Detections(
        frame=(original.frame + len(original.frames) * np.arange(copies)[:, None]).ravel(),
        box=np.tile(original.box, (copies, 1)),
        score=np.tile(original.score, copies),
        fps=30,
        size=original.size,
    )
    tracks = time_call("tracking, 10 minutes", name, lambda: track(detections, SETTINGS))
    assert len(tracks) > 0.8 * len(detections)
