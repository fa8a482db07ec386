"""Makes VGGT fit for export, at one size of picture and for any number of frames.

Whatever depends on the size alone is worked out once, by VGGT's own code, and becomes a constant.
"""

from collections.abc import Callable
from typing import Any

import torch

from .framing import PATCH
from .vggt import VggtNetwork


class _Positions:
    """The rotary embedding sizes its table by `int(positions.max())`, a value that no exporter can
    follow. These positions know it beforehand."""

    def __init__(self, positions: Any, largest: int) -> None:
        self._positions, self._largest = positions, largest
        self.ndim, self.shape = positions.ndim, positions.shape

    def max(self) -> int:
        return self._largest

    def __getitem__(self, index: Any) -> Any:
        return self._positions[index]


def _once_per_shape(compute: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of nothing but the shape of one frame of its first argument."""
    known: dict[tuple[int, ...], Any] = {}

    def remembered(batch: Any, *arguments: Any) -> Any:
        if (shape := tuple(map(int, batch.shape[1:]))) not in known:
            known[shape] = compute(torch.zeros(1, *shape), *arguments)
        return known[shape]

    return remembered


def fix_size(network: VggtNetwork, pixels: Any) -> None:
    aggregator, head = network.model.aggregator, network.model.depth_head
    largest = max(pixels.shape[2:]) // PATCH
    aggregator.rope.register_forward_pre_hook(
        lambda _, arguments: (arguments[0], _Positions(arguments[1], largest))
    )
    # TensorRT lacks the antialiased resizing of the first, and ONNX the mixed types of the second.
    encoder = aggregator.patch_embed
    encoder.interpolate_pos_encoding = _once_per_shape(encoder.interpolate_pos_encoding)
    embedding = _once_per_shape(head._apply_pos_embed)
    head._apply_pos_embed = lambda maps, *size: maps + embedding(maps, *size)
    # A loop over eight frames at a time would fix their number.
    network.head_options = {"frames_chunk_size": None}
    # This also fills VGGT's own caches, and so keeps `cartesian_prod` out of the graph.
    with torch.no_grad():
        network(pixels[:1])
