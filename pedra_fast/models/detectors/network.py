"""A detector as the runtimes see it."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import needs_extra
from ...kernels.arrays import NDArray
from ..runtime import Answer, Network
from .card import GRAPH_FILE

# Of the best queries, this share must agree within the tolerance: in the box, as a share of the
# image, and in every score, as a share of the source's best. Half precision moves DETR's by 0.011
# at most, and another image's differ by 0.27 at least.
_BEST_QUERIES, _AGREEING_SHARE, _TOLERANCE = 20, 0.75, 0.05
_BLOTCH_SIDES = (13, 41)
# A flatter image leaves a detector's queries tied, and rounding would then choose among them.
_LEAST_CONTRAST = 8


def probes(first: Answer) -> Answer:
    """Two fixed images, so that the comparison can fail even if the user's first frame is blank."""
    frame, rng = first["images"], np.random.default_rng(0)
    rows, columns = np.arange(frame.shape[1])[:, None], np.arange(frame.shape[2])
    colours = rng.integers(0, 256, frame.shape[1:], np.uint8)
    images = [colours[None, rows // side, columns // side] for side in _BLOTCH_SIDES]
    return {"images": np.concatenate([*images, frame] if frame.std() > _LEAST_CONTRAST else images)}


def _gap(queries: NDArray, others: NDArray) -> float:
    """Queries are matched, since two-stage models rank theirs, and near ties may swap."""
    best = queries[np.argsort(-queries[:, 4:].max(axis=1))[:_BEST_QUERIES]]
    nearest = np.abs(best[:, None] - others).max(axis=2).min(axis=1)
    return float(np.quantile(nearest, _AGREEING_SHARE))


def disagreement(answer: Answer, expected: Answer) -> str | None:
    best = max(expected["scores"].max(), np.finfo(np.float32).tiny)
    given, source = (np.hstack([a["boxes"][0], a["scores"][0] / best]) for a in (answer, expected))
    if not np.isfinite(given).all():
        return "gives NaN"
    gap = max(_gap(given, source), _gap(source, given))
    return f"differs from the source model by {gap:.2g}" if gap > _TOLERANCE else None


def _load_torch(checkpoint: Path) -> Any:
    with needs_extra("video"):
        from .checkpoint import load_detector
    return load_detector(checkpoint)


def detection_network(checkpoint: Path, export: Path, int8_graph: Path | None = None) -> Network:
    return Network(
        graph=export / GRAPH_FILE,
        load_torch=partial(_load_torch, checkpoint),
        probes=probes,
        disagreement=disagreement,
        int8_graph=int8_graph,
    )
