import numpy as np
import pytest
from backend import close_pairs, nearest_neighbors
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

from pedra_fast import InputError
from pedra_fast.kernels import twins

# Around the vector widths and the change from brute force to the tree.
SIZES = st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 8, 9, 33, 70, 512, 513]), max_size=4)


def frames(seed, sizes, on_grid, dtype):
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 12, (sum(sizes), 2))
    return (xy.round() if on_grid else xy).astype(dtype), np.cumsum([0, *sizes])


@given(st.integers(0, 99), SIZES, st.booleans(), st.sampled_from([1, 2, 3, 4, 7, 9, 40]))
def test_neighbours_equal_the_twin_ties_included(dtype, seed, sizes, on_grid, k):
    xy, offsets = frames(seed, sizes, on_grid, dtype)
    result, twin = nearest_neighbors(xy, offsets, k=k), twins.nearest_neighbors(xy, offsets, k=k)
    assert_array_equal(result.distance, twin.distance, strict=True)
    assert_array_equal(result.index, twin.index, strict=True)


@given(st.integers(0, 99), SIZES, st.booleans(), st.sampled_from([0, 0.3, 1, 2**0.5, 5, np.inf]))
def test_pairs_equal_the_twin(dtype, seed, sizes, on_grid, radius):
    xy, offsets = frames(seed, sizes, on_grid, dtype)
    expected = twins.close_pairs(xy, offsets, radius)
    assert_array_equal(close_pairs(xy, offsets, radius), expected, strict=True)


def test_mixed_frames_match_scipy(rng):
    offsets = np.cumsum([0, 30, 40_000, 100, 3000, 7])
    xy = rng.normal(size=(offsets[-1], 2)) * 20
    apart = np.c_[xy, 1e6 * np.repeat(np.arange(5), np.diff(offsets))]
    tree = cKDTree(apart)
    distance, index = tree.query(apart, k=4)
    result = nearest_neighbors(xy, offsets, k=3)
    assert_allclose(result.distance, distance[:, 1:], rtol=1e-14)
    assert_array_equal(result.index, index[:, 1:])
    assert_array_equal(close_pairs(xy, offsets, 0.3), sorted(tree.query_pairs(0.3)))


def test_a_million_duplicates_go_to_the_lowest_rows():
    # A quadratic search would need hours.
    result = nearest_neighbors(np.ones((10**6, 2)), [0, 10**6], k=2)
    assert result.index[:3].tolist() == [[1, 2], [0, 2], [0, 1]]
    assert (result.index[3:] == [0, 1]).all() and not result.distance.any()


def test_tight_clusters_far_apart(rng):
    xy = rng.integers(0, 3, (200_000, 2)) * 1e6 + rng.normal(size=(200_000, 2)) * 1e-3
    expected = cKDTree(xy).query(xy, k=2)[0][:, 1:]
    assert_allclose(nearest_neighbors(xy, [0, len(xy)]).distance, expected, rtol=1e-14)


def test_the_radius_is_strict():
    xy = [[0, 0], [3, 4]]
    assert close_pairs(xy, [0, 2], 5).shape == (0, 2)
    assert close_pairs(xy, [0, 2], np.nextafter(5, 6)).tolist() == [[0, 1]]


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([1, 3], "start at 0, got 1"),
        ([0, 2], "end at the number of rows, 3, got 2"),
        ([0, 2**62, 3], "non-decreasing"),
        ([0, -1, 3], "non-decreasing"),
        ([], "at least one entry"),
        ([0.0, 3.0], "expected integers"),
        ([[0, 3]], r"expected shape \[F\+1\]"),
    ],
)
def test_bad_offsets(offsets, message, check):
    with pytest.raises(InputError, match=message):
        nearest_neighbors(np.zeros((3, 2)), offsets, check=check)
    with pytest.raises(InputError, match=message):
        close_pairs(np.zeros((3, 2)), offsets, 1, check=check)


def test_input_errors():
    xy = np.zeros((50_000, 2), np.float32)
    xy[[9000, 45_000], 1] = np.nan
    for call, message in [
        (lambda: nearest_neighbors(xy, np.arange(0, 50_001, 10)), "NaN in row 9000$"),
        (lambda: close_pairs(xy, [0, 50_000], 1), "NaN in row 9000$"),
        (lambda: nearest_neighbors(xy[:2] + 1e30, [0, 2]), "within"),
        (lambda: nearest_neighbors(xy[:2], [0, 2], k=0), "k: expected 1 to"),
        (lambda: nearest_neighbors(np.zeros((2, 3)), [0, 2]), r"\[N, 2\], got \[2, 3\]"),
        (lambda: close_pairs(xy[:2], [0, 2], -1), "radius: expected 0 or more"),
        (lambda: close_pairs(np.zeros((512_000 * 5, 2)), np.arange(5001) * 512, 1), "at most"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
