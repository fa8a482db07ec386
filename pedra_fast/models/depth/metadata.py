"""The metadata that is stored beside an exported depth network.

The graph takes `pixels` [B, 3, height, width] in float32, as its source model does. For `metric`, B
is 1. For `reconstruction`, B is dynamic, and counts the frames of one scene.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..folders import EXPORT_VERSION

DEPTH_GRAPH_FILE, DEPTH_METADATA_FILE = "network.onnx", "network.json"

DepthTask: TypeAlias = Literal["metric", "reconstruction"]


@dataclass(frozen=True, kw_only=True)
class DepthMetadata:
    version: Literal[1] = EXPORT_VERSION
    model: str
    revision: str
    task: DepthTask
    size: tuple[int, int]  # width and height
