import numba_peers
import numpy as np
import oracle
import pytest
from numba.typed import List
from numpy.testing import assert_allclose
from scenes import crowd

from pedra_fast import Trajectories, score

CLIPS, FPS, SCIPY_CLIPS = 900, 16, 9


@pytest.fixture(scope="module")
def clips():
    crowds = (crowd(seed, people=57, frames=81, fps=FPS, noise=0.02) for seed in range(CLIPS))
    return [Trajectories(**rows, fps=FPS) for rows in crowds]


def with_scipy(clips):
    return [list(oracle.trajectory_metrics(c.frame, c.id, c.xy, FPS).values()) for c in clips]


@pytest.fixture(scope="module")
def expected(clips):
    return with_scipy(clips[:SCIPY_CLIPS])


@pytest.mark.parametrize(
    ("name", "count"), [("ours", CLIPS), ("a tenth of the batch", CLIPS // 10)]
)
def bench_ours(race, clips, expected, name, count):
    """The whole public call, with its warnings and result objects."""
    scores = race("trajectory metrics", name, lambda: score(clips[:count]))
    found = [list(clip.metrics.values())[:8] for clip in scores.clips[:SCIPY_CLIPS]]
    assert_allclose(found, expected, rtol=1e-7)


def bench_scipy(race, clips, expected):
    name, part = f"SciPy, from {SCIPY_CLIPS} clips", clips[:SCIPY_CLIPS]
    found = race("trajectory metrics", name, lambda: with_scipy(part), share=SCIPY_CLIPS / CLIPS)
    assert np.isfinite(found).all()


def bench_numba(race, clips, expected):
    columns = zip(*((c.frames.time, c._frame_index, c.xy, c.offsets) for c in clips), strict=True)
    lists = [List(map(np.array, column)) for column in columns]
    found = race("trajectory metrics", "Numba", lambda: numba_peers.trajectory_metrics(*lists))
    assert_allclose(found[:SCIPY_CLIPS], expected, rtol=1e-7)
