"""`emd` against POT, SciPy and Numba."""

from concurrent.futures import ThreadPoolExecutor

import numba_peers
import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose
from scipy.stats import wasserstein_distance

from pedra_fast import kernels
from pedra_fast.kernels import twins

POOL = ThreadPoolExecutor(kernels.get_num_threads())

IMPLEMENTATIONS = {
    "ours": kernels.emd,
    "POT, batched": lambda a, b: ot.wasserstein_1d(a.T, b.T, p=1),
    "POT, emd2_1d": lambda a, b: [
        ot.emd2_1d(x, y, metric="cityblock") for x, y in zip(a, b, strict=True)
    ],
    "SciPy": lambda a, b: list(map(wasserstein_distance, a, b)),
    "Numba": lambda a, b: numba_peers.emd(a, b, POOL),
}


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    return rng.normal(1.3, 0.3, (1000, 2000)), rng.gamma(4, 0.3, (1000, 1500))


def check(distances, a, b):
    assert_allclose(distances[::50], list(map(twins.emd, a[::50], b[::50])), rtol=1e-9)


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
def bench_emd(time_call, samples, name):
    check(time_call("emd", name, lambda: IMPLEMENTATIONS[name](*samples)), *samples)


def bench_a_tenth(time_call, samples):
    part = [side[:100] for side in samples]
    check(time_call("emd", "a tenth of the batch", lambda: kernels.emd(*part)), *part)
