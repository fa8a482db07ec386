"""What must be known about an exported detector to feed it and to read its answers.

Its graph takes `images` [B, H, W, 3], RGB in uint8. It gives `scores` [B, queries, classes] from 0
to 1, and `boxes` [B, queries, 4] as centre and size, in shares of the image.
"""

from dataclasses import dataclass
from typing import Literal

from ..folders import EXPORT_VERSION

GRAPH_FILE, CARD_FILE = "detector.onnx", "detector.json"
INT8_GRAPH_FILE, INT8_CARD_FILE = "detector.int8.onnx", "detector.int8.json"


@dataclass(frozen=True, kw_only=True)
class DetectorCard:
    version: Literal[1] = EXPORT_VERSION
    model: str
    revision: str
    labels: tuple[str, ...]
    # Width and height, for a graph that takes one size only.
    fixed_size: tuple[int, int] | None
    # Whether an image is stretched to the fixed size, or keeps its shape and is padded.
    stretch: bool


@dataclass(frozen=True, kw_only=True)
class Int8Card:
    """How the INT8 graph compared with float32. One that was not accepted is not kept."""

    version: Literal[1] = EXPORT_VERSION
    accepted: bool
    reason: str
