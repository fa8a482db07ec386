"""VGGT as a torch module, and the changes that let it be exported."""

from collections.abc import Callable, Sized
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ...errors import MissingExtraError, ModelError, first_line
from ..hub import read_config
from . import VGGT_INSTALL
from .reconstructor import PATCH_SIZE

_CONFIG_KEYS = ("img_size", "patch_size", "embed_dim")
_LAYERS = 24


class VggtNetwork(torch.nn.Module):  # type: ignore[misc]
    """As VGGT's authors run it: weights and heads in float32, and the body under autocast."""

    outputs = ("pose_enc", "depth", "depth_conf")

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.precision = model, torch.float32
        self.head_options: dict[str, Any] = {}

    def forward(self, pixels: Any) -> tuple[Any, Any, Any]:
        scene = pixels[None]
        if self.precision == torch.float32:
            tokens, first_patch = self.model.aggregator(scene)
        else:
            with torch.autocast(pixels.device.type, self.precision):
                tokens, first_patch = self.model.aggregator(scene)
        refinements = self.model.camera_head(tokens)
        depth, confidence = self.model.depth_head(tokens, scene, first_patch, **self.head_options)
        return refinements[-1][0], depth[0, ..., 0], confidence[0]


def vggt_class() -> Any:
    try:
        return import_module("vggt.models.vggt").VGGT
    except ImportError as error:
        raise MissingExtraError(
            f"the depth method needs the vggt package ({first_line(error)}); run: {VGGT_INSTALL}"
        ) from error


def kept_layers() -> int:
    """How many layers' outputs the installed VGGT keeps for its heads. Older versions keep all."""
    aggregator = import_module("vggt.models.aggregator").Aggregator
    cached = signature(aggregator).parameters.get("cached_layer_indices")
    return len(cached.default) if cached and isinstance(cached.default, Sized) else _LAYERS


def load_vggt(checkpoint: Path) -> VggtNetwork:
    """VGGT's `from_pretrained` would ignore missing weights, and leave them random."""
    config = read_config(checkpoint)
    with torch.random.fork_rng(devices=[]):  # a training loop may be the caller
        model = vggt_class()(**{name: config[name] for name in _CONFIG_KEYS if name in config})
    model.point_head = model.track_head = None
    missing = set(model.state_dict())
    for shard in sorted(checkpoint.glob("*.safetensors")):
        missing.intersection_update(model.load_state_dict(load_file(shard), strict=False)[0])
    if missing:
        raise ModelError(
            f"has no weights for {min(missing)}; give --reconstruction-model a VGGT checkpoint"
        )
    network = VggtNetwork(model)
    # Autocast would keep a second copy of every weight that requires a gradient.
    network.eval().requires_grad_(False)
    return network


class _StaticPositions:
    """Positions whose maximum is a constant. The rotary embedding sizes its table by
    `int(positions.max())`, which no exporter can trace."""

    def __init__(self, positions: Any, maximum: int) -> None:
        self._positions, self._maximum = positions, maximum
        self.ndim, self.shape = positions.ndim, positions.shape

    def max(self) -> int:
        return self._maximum

    def __getitem__(self, index: Any) -> Any:
        return self._positions[index]


def _cached_by_shape(compute: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that depends only on the shape of one frame of its first argument."""
    results: dict[tuple[int, ...], Any] = {}

    def cached(batch: Any, *arguments: Any) -> Any:
        if (shape := tuple(map(int, batch.shape[1:]))) not in results:
            results[shape] = compute(torch.zeros(1, *shape), *arguments)
        return results[shape]

    return cached


def freeze_input_size(network: VggtNetwork, pixels: Any) -> None:
    """Makes VGGT exportable at the size of `pixels`, for any number of frames.

    Position tables and embeddings depend on the size alone. VGGT's code computes them once, and
    they become constants of the graph.
    """
    aggregator, head = network.model.aggregator, network.model.depth_head
    maximum = max(pixels.shape[2:]) // PATCH_SIZE
    aggregator.rope.register_forward_pre_hook(
        lambda _, arguments: (arguments[0], _StaticPositions(arguments[1], maximum))
    )
    # TensorRT has no antialiased resizing.
    encoder = aggregator.patch_embed
    encoder.interpolate_pos_encoding = _cached_by_shape(encoder.interpolate_pos_encoding)
    # ONNX has no product of float32 with float64.
    embedding = _cached_by_shape(head._apply_pos_embed)
    head._apply_pos_embed = lambda maps, *size: maps + embedding(maps, *size)
    # A loop over eight frames at a time would make their number static.
    network.head_options = {"frames_chunk_size": None}
    # This also fills VGGT's caches, and so keeps `cartesian_prod` out of the graph.
    with torch.no_grad():
        network(pixels[:1])
