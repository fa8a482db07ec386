"""`nearest_neighbors` against SciPy's k-d tree and Numba."""

from itertools import pairwise

import numba_peers
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

from pedra_fast import kernels
from pedra_fast.kernels import twins

SIDE = 30


def ours(xy, offsets, k):
    neighbors = kernels.nearest_neighbors(xy, offsets, k=k)
    return neighbors.distance, neighbors.index


def query(xy, k, workers):
    tree = cKDTree(xy, balanced_tree=False, compact_nodes=False)
    return tree.query(xy, k=range(2, k + 2), workers=workers)


def tree_per_frame(xy, offsets, k):
    distance, index = np.empty((len(xy), k)), np.empty((len(xy), k), np.int64)
    for first, end in pairwise(offsets):
        distance[first:end], rows = query(xy[first:end], k, 1)
        index[first:end] = first + rows
    return distance, index


def one_tree(xy, offsets, k):
    """The frames side by side on a grid, too far apart to be each other's neighbours."""
    cell = np.column_stack(np.divmod(np.arange(len(offsets) - 1), 90))
    tiled = xy + np.repeat(cell * 3 * SIDE, np.diff(offsets), axis=0)
    return query(tiled, k, kernels.get_num_threads())


IMPLEMENTATIONS = {
    "ours": ours,
    "SciPy, a tree per frame": tree_per_frame,
    "SciPy, one tree": one_tree,
    "Numba": numba_peers.nearest_neighbors,
}


@pytest.fixture(scope="module")
def crowds():
    rng = np.random.default_rng(0)
    offsets = np.r_[0, rng.integers(5, 111, 8100).cumsum()]
    return rng.uniform(0, SIDE, (offsets[-1], 2)), offsets


def check(answer, xy, offsets, k):
    rows = offsets[300]
    expected = twins.nearest_neighbors(xy[:rows], offsets[:301], k=k)
    assert_allclose(answer[0][:rows], expected.distance, atol=1e-9)
    assert_array_equal(answer[1][:rows], expected.index)


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
@pytest.mark.parametrize("k", [1, 4])
def bench_small_frames(time_call, crowds, name, k):
    check(
        time_call(f"nearest_neighbors k={k}", name, lambda: IMPLEMENTATIONS[name](*crowds, k)),
        *crowds,
        k,
    )


def bench_a_tenth(time_call, crowds):
    xy, offsets = crowds[0][: crowds[1][810]], crowds[1][:811]
    answer = time_call(
        "nearest_neighbors k=1", "a tenth of the batch", lambda: ours(xy, offsets, 1)
    )
    check(answer, xy, offsets, 1)


@pytest.mark.parametrize("name", ["ours", "SciPy"])
def bench_one_huge_frame(time_call, name):
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 1000, (20, 2))[rng.integers(0, 20, 10**6)] + rng.normal(size=(10**6, 2))
    search = {
        "ours": lambda: ours(xy, [0, len(xy)], 1),
        "SciPy": lambda: query(xy, 1, kernels.get_num_threads()),
    }
    distance, _ = time_call("a million clustered points", name, search[name])
    expected = [np.partition(np.hypot(*(xy - point).T), 1)[1] for point in xy[:10]]
    assert_allclose(distance[:10, 0], expected)
