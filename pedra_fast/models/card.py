"""What must be known about an exported detector to feed it and to read its answers.

Its graph takes `images` [B, H, W, 3], RGB in uint8. It gives `scores` [B, queries, classes] from 0
to 1, and `boxes` [B, queries, 4] as centre and size, in shares of the image.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

GRAPH_FILE, CARD_FILE = "detector.onnx", "detector.json"
# Exports of another version stay where they are, and are made again under a new name.
EXPORT_VERSION: Literal[1] = 1


class DetectorCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: Literal[1] = EXPORT_VERSION
    model: str
    revision: str
    labels: tuple[str, ...]
    # Width and height, for a graph that takes one size only.
    fixed_size: tuple[int, int] | None
    # Whether an image is stretched to the fixed size, or keeps its shape and is padded.
    stretch: bool
