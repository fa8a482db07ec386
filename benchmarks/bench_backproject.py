"""`backproject` against NumPy, torch, Numba and a plain memory copy."""

from concurrent.futures import ThreadPoolExecutor

import numba_peers
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from pedra_fast import kernels
from pedra_fast.kernels import twins

FRAMES, HEIGHT, WIDTH = 81, 294, 518


def rays_and_origins(k, pose):
    to_world = pose[:, :, :3].transpose(0, 2, 1)
    return to_world @ np.linalg.inv(k), -(to_world @ pose[:, :, 3:])[..., 0]


def pixel_grid():
    v, u = np.indices((HEIGHT, WIDTH), np.float32).reshape(2, -1)
    return np.column_stack([u, v, np.ones_like(u)])


def with_numpy(depth, k, pose):
    rays, origin = rays_and_origins(k, pose)
    points = pixel_grid() @ rays.transpose(0, 2, 1)
    points *= depth.reshape(len(depth), -1, 1)
    points += origin[:, None]
    return points.reshape(*depth.shape, 3)


def with_torch(depth, k, pose):
    rays, origin = map(torch.from_numpy, rays_and_origins(k, pose))
    points = torch.from_numpy(pixel_grid()) @ rays.transpose(1, 2)
    z = torch.from_numpy(depth).reshape(len(depth), -1, 1)
    return torch.addcmul(origin[:, None], points, z, out=points).reshape(*depth.shape, 3).numpy()


IMPLEMENTATIONS = {
    "ours": kernels.backproject,
    "NumPy": with_numpy,
    "torch": with_torch,
    "Numba": lambda depth, k, pose: numba_peers.backproject(depth, *rays_and_origins(k, pose)),
}


@pytest.fixture(scope="module")
def scene():
    rng = np.random.default_rng(0)
    k = np.tile([[400, 0, 259], [0, 400, 147], [0, 0, 1]], (FRAMES, 1, 1))
    rotation = Rotation.from_rotvec(rng.normal(size=(FRAMES, 3))).as_matrix()
    pose = np.concatenate([rotation, rng.normal(size=(FRAMES, 3, 1))], axis=2)
    return [a.astype(np.float32) for a in (rng.uniform(1, 30, (FRAMES, HEIGHT, WIDTH)), k, pose)]


def check(points, scene):
    assert points.dtype == np.float32
    assert_allclose(points[::40], twins.backproject(*(a[::40] for a in scene)), atol=1e-4)


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
def bench_backproject(time_call, scene, name):
    check(time_call("backproject", name, lambda: IMPLEMENTATIONS[name](*scene)), scene)


def bench_a_tenth(time_call, scene):
    part = [a[:8] for a in scene]
    # Every result is kept, or the allocator would hand the small batch warm pages, which the
    # large one never gets.
    kept = []
    time_call(
        "backproject",
        "a tenth of the batch",
        lambda: kept.append(kernels.backproject(*part)),
        fraction=80 / FRAMES,
        rounds=20,
    )
    check(kept[-1], part)


def bench_into_out(time_call, scene):
    out = np.zeros((FRAMES, HEIGHT, WIDTH, 3), np.float32)
    check(
        time_call("backproject", "ours, out=", lambda: kernels.backproject(*scene, out=out)), scene
    )


def bench_copy(time_call, scene):
    """A pixel is 4 bytes read and 12 written; the copy reads 8 and writes 8, on as many threads."""
    threads = kernels.get_num_threads()
    source, target = np.ones(2 * scene[0].size, np.float32), np.zeros(2 * scene[0].size, np.float32)
    parts = np.array_split(target, threads), np.array_split(source, threads)
    with ThreadPoolExecutor(threads) as pool:
        time_call("backproject", "copy", lambda: list(pool.map(np.copyto, *parts)))
    assert target.all()
