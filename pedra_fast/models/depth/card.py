"""What is kept beside an exported network that gives depth.

Its graph takes `pixels` [B, 3, height, width] in float32, as its source model does. For `metric`, B
is 1. For `reconstruction`, B is free, and counts the frames of one scene.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..folders import EXPORT_VERSION

GRAPH_FILE, CARD_FILE = "network.onnx", "network.json"

Task: TypeAlias = Literal["metric", "reconstruction"]


@dataclass(frozen=True, kw_only=True)
class DepthCard:
    version: Literal[1] = EXPORT_VERSION
    model: str
    revision: str
    task: Task
    size: tuple[int, int]  # width and height
