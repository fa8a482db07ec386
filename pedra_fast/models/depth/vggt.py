"""VGGT as a torch module, from the frames of one scene to their cameras and depth."""

from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ...errors import MissingExtraError, ModelError, first_line
from ..hub import read_config
from . import VGGT_INSTALL

_ARGUMENTS = ("img_size", "patch_size", "embed_dim")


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


def load_vggt(checkpoint: Path) -> VggtNetwork:
    """Its own `from_pretrained` would pass over missing weights, and leave them random."""
    config = read_config(checkpoint)
    with torch.random.fork_rng(devices=[]):  # a training loop may be the caller
        model = vggt_class()(**{name: config[name] for name in _ARGUMENTS if name in config})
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
