"""The emulation must notice what would go wrong on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
from emulation import cupy

from pedra_fast.kernels import programs

PRELUDE = replace(programs.checks(4), threads=64).source()
REVERSE = """
PEDRA_KERNEL reverse(Index* values) {
  __shared__ Index tile[kThreads];
  tile[threadIdx.x] = values[threadIdx.x];
  BARRIER;
  values[threadIdx.x] = tile[kThreads - 1 - threadIdx.x];
}
"""


def reversed_with(barrier, values):
    values = cupy.asarray(values)
    cupy.RawKernel(PRELUDE + REVERSE.replace("BARRIER", barrier), "reverse")((1,), (64,), [values])
    return values.get().tolist()


def test_a_missing_barrier_gives_wrong_results():
    expected = list(range(63, -1, -1))
    assert reversed_with("__syncthreads()", np.arange(64)) == expected
    assert reversed_with("", np.arange(64)) != expected


def test_a_barrier_that_some_threads_miss_is_an_error():
    with pytest.raises(AssertionError, match="different barriers"):
        reversed_with("if (threadIdx.x < 40) __syncthreads()", np.arange(64))


def test_an_argument_of_another_type_is_an_error():
    with pytest.raises(AssertionError, match="the kernel takes"):
        reversed_with("", np.arange(64.0))


def test_arrays_of_the_host_and_the_gpu_do_not_mix():
    with pytest.raises(TypeError):
        cupy.zeros(3) + np.zeros(3)
    with pytest.raises(TypeError):
        np.asarray(cupy.zeros(3))
