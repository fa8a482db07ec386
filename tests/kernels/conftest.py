import numpy as np
import pytest

from pedra_fast import _core, kernels


@pytest.fixture(autouse=True, params=_core.supported_simd_variants())
def simd_variant(request):
    """Every kernel test runs on every variant that this processor has."""
    before = _core.simd_variant()
    _core.select_simd_variant(request.param)
    yield request.param
    _core.select_simd_variant(before)
    kernels.set_num_threads(None)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
