"""Where a call's work is done and stored, and which part of it."""

import re
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

from ..errors import UsageError
from ..metrics import Metric
from ..metrics.registry import checked_user_metrics

DEFAULT_TIMEOUT = 900.0
_MAX_WORKERS = 1024


def _shard(shard: Any) -> tuple[int, int]:
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not match or not 0 < int(match[2]) >= int(match[1]):
        raise UsageError(f"shard: expected i/N with i from 0 to N, such as 3/8, got {shard!r}")
    # So that Slurm's --array=0-7 and --array=1-8 both cover all eight.
    return int(match[1]) % int(match[2]), int(match[2])


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    out: Path | None
    workers: int | None  # 0 is this process
    shard: tuple[int, int] | None
    scheduler: str | None
    retry_failed: bool
    timeout: float | None
    replace: bool
    prune: bool
    metrics: tuple[Metric, ...]  # the user's, which this process computes from the trajectories

    @classmethod
    def of(
        cls,
        *,
        out: Any = None,
        workers: Any = None,
        shard: Any = None,
        scheduler: Any = None,
        retry_failed: bool = False,
        timeout: Any = None,
        replace: bool = False,
        prune: bool = False,
        metrics: Any = None,
    ) -> Self:
        if out is not None and (not isinstance(out, str | PathLike) or out == ""):
            raise UsageError(f"out: expected the path of a folder, got {out!r}")
        if workers is not None and not (
            isinstance(workers, Integral) and 0 <= int(workers) <= _MAX_WORKERS
        ):
            raise UsageError(f"workers: expected 0 to {_MAX_WORKERS}, got {workers!r}")
        if scheduler is not None and not (isinstance(scheduler, str) and scheduler.strip()):
            raise UsageError(
                f"scheduler: expected an address such as tcp://host:8786, got {scheduler!r}"
            )
        if scheduler and workers is not None:
            raise UsageError("--scheduler uses the cluster's workers; leave out --workers")
        if timeout is not None and not (isinstance(timeout, Real) and float(timeout) >= 1):
            raise UsageError(f"timeout: expected 1 second or more, got {timeout!r}")
        if timeout is not None and workers == 0:
            raise UsageError("--timeout needs a worker that it can stop; leave out --workers 0")
        for flag, is_set in {
            "retry-failed": retry_failed,
            "replace": replace,
            "prune": prune,
        }.items():
            if is_set and out is None:
                raise UsageError(f"--{flag} is for a stored run; add --out RUN")
        return cls(
            out=None if out is None else Path(out),
            workers=None if workers is None else int(workers),
            shard=None if shard is None else _shard(shard),
            scheduler=scheduler and scheduler.strip(),
            retry_failed=bool(retry_failed),
            timeout=None if timeout is None else float(timeout),
            replace=bool(replace),
            prune=bool(prune),
            metrics=checked_user_metrics(metrics),
        )

    def in_shard(self, index: int) -> bool:
        return self.shard is None or index % self.shard[1] == self.shard[0]
