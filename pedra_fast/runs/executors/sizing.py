"""How many workers a machine gets, and how the clips are dealt out."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ...kernels.runtime import get_num_threads
from ...pipeline.clip import ClipSpec
from ...pipeline.config import ScoreConfig
from ..keys import depth_models
from .job import Batch
from .process import WorkerSlot

_GROUPS, _OWN_GROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_BYTES_PER_DETECTOR = 2 << 30
# A batch is what a kill loses, and what one file holds. On a GPU, several videos overlap.
_MOST_CLIPS, _MOST_BYTES, _VIDEOS_ON_A_GPU = 256, 16 << 20, 8
# A worker is worth starting for this many small clips, or for this many bytes.
_FEWEST_CLIPS, _FEWEST_BYTES = 8, 1 << 20


def _limits(file: str) -> Iterator[list[int]]:
    """Those of this process's control group and the ones above it, as in a container or Slurm."""
    own = Path()
    with suppress(OSError):
        own = Path(_OWN_GROUP.read_text().rpartition("0::/")[2].strip())
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):  # "max" is no limit
            yield [*map(int, (_GROUPS / group / file).read_text().split())]


def usable_cores() -> int:
    quotas = (math.ceil(quota / period) for quota, period in _limits("cpu.max"))
    return min([get_num_threads(), *quotas])


def _usable_bytes() -> int:
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(limit for [limit] in _limits("memory.max"))])


def weight(size: int) -> int:
    """How many small clips one of that many bytes counts as."""
    return min(max(size * _FEWEST_CLIPS // _FEWEST_BYTES, 1), _FEWEST_CLIPS)


def seats(plan: ScoreConfig, workers: int | None, heavy: int, light: int) -> list[WorkerSlot]:
    """For so many clips that need decoding, and so many small ones that do not."""
    cores, on_gpu = usable_cores(), plan.choice.on_gpu and heavy > 0
    cards = plan.choice.cards() if on_gpu else [None]
    if workers is None and on_gpu:
        workers = len(cards)
    elif workers is None:
        need = _BYTES_PER_DETECTOR + plan.settings.depth.memory_gb * 1e9 * bool(depth_models(plan))
        workers = min(cores, int(_usable_bytes() // need)) if heavy else cores
    workers = max(min(workers, heavy + math.ceil(light / _FEWEST_CLIPS)), 1)
    threads = (max((cores + place) // workers, 1) for place in range(workers))
    return [WorkerSlot(own, cards[place % len(cards)]) for place, own in enumerate(threads)]


def batches(
    heavy: Sequence[ClipSpec], light: Sequence[tuple[ClipSpec, int]], workers: int, *, on_gpu: bool
) -> Iterator[Batch]:
    """`light` has each clip's bytes. Batches shrink toward the end, so that all workers finish
    together."""
    first = 0
    while first < len(heavy):
        count = min((len(heavy) - first) // (2 * workers), _VIDEOS_ON_A_GPU) if on_gpu else 1
        yield Batch(list(heavy[first : (first := first + max(count, 1))]), is_heavy=True)
    own: list[ClipSpec] = []
    held, taken, left = 0, 0, sum(weight(size) for _, size in light)
    for subject, size in light:
        own.append(subject)
        held, taken, left = held + size, taken + weight(size), left - weight(size)
        fair = max(left // (2 * workers), _FEWEST_CLIPS)
        if held >= _MOST_BYTES or len(own) >= _MOST_CLIPS or taken >= fair:
            yield Batch(own)
            own, held, taken = [], 0, 0
    if own:
        yield Batch(own)
