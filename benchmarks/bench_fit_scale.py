"""`fit_scale` against NumPy, scikit-learn and Numba."""

import numba_peers
import numpy as np
import pytest
from numpy.testing import assert_allclose
from regression.inputs import depth_maps
from sklearn.linear_model import HuberRegressor, LinearRegression, RANSACRegressor

from pedra_fast import kernels

SCALE = 3.7


def with_numpy(relative, metric):
    """Our algorithm: RANSAC on 2,048 pixels, then Newton steps on the inliers' Huber loss."""
    rng = np.random.default_rng(0)
    scales = []
    for r, m in zip(relative, metric, strict=True):
        sample = rng.integers(0, len(r), 2048)
        ratios = np.sort(m[sample] / r[sample])
        ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
        hypotheses = rng.choice(ratios, 64)
        low, high = ratios.searchsorted(hypotheses / 1.1), ratios.searchsorted(hypotheses / 0.9)
        best = (high - low).argmax()
        scale = ratios[(low[best] + high[best]) // 2]
        # NaN, infinite and non-positive pixels fail this test too.
        consensus = np.flatnonzero(np.abs(scale * r - m) < 0.1 * m)
        r, m = r[consensus], m[consensus]
        delta = 2 * np.median(np.abs(scale * r[::64] - m[::64]))
        squares = r * r
        for _ in range(20):
            residual = scale * r - m
            clipped = residual.clip(-delta, delta)
            step = (r @ clipped) / (squares @ (clipped == residual))
            scale -= step
            if abs(step) < 1e-6 * scale:
                break
        scales.append(scale)
    return scales


def with_scikit_learn(relative, metric):
    scales = []
    for r, m in zip(relative, metric, strict=True):
        ransac = RANSACRegressor(
            LinearRegression(fit_intercept=False),
            min_samples=1,
            residual_threshold=0.1,
            loss=lambda true, predicted: np.abs(true - predicted) / true,
            max_trials=64,
            random_state=0,
        )
        inliers = ransac.fit(r[:, None], m).inlier_mask_
        huber = HuberRegressor(fit_intercept=False, alpha=0).fit(r[inliers, None], m[inliers])
        scales.append(huber.coef_[0])
    return scales


IMPLEMENTATIONS = {
    "ours": lambda r, m: kernels.fit_scale(r, m).scale,
    "NumPy": with_numpy,
    "scikit-learn": with_scikit_learn,
    "Numba": numba_peers.fit_scale,
}


@pytest.fixture(scope="module")
def depths():
    return depth_maps(16, 294 * 518, SCALE)


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
def bench_fit_scale(time_call, depths, name):
    assert_allclose(
        time_call("fit_scale", name, lambda: IMPLEMENTATIONS[name](*depths)), SCALE, rtol=5e-3
    )


@pytest.mark.parametrize(("name", "copies"), [("a tenth of the batch", 1), ("ours", 10)])
def bench_growth(time_call, depths, name, copies):
    batch = [np.tile(a, (copies, 1)) for a in depths]
    fit = time_call("fit_scale, 160 frames", name, lambda: kernels.fit_scale(*batch))
    assert_allclose(fit.scale, SCALE, rtol=5e-3)
