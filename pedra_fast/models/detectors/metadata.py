"""The files of an exported checkpoint, and the JSON metadata that lies beside each graph.

The graph takes `images`, RGB uint8 [B, H, W, 3]. It returns `scores` [B, queries, classes] in 0..1,
and `boxes` [B, queries, 4] as normalised cxcywh.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..folders import EXPORT_VERSION

GRAPH_FILE, METADATA_FILE = "detector.onnx", "detector.json"
INT8_GRAPH_FILE, INT8_METADATA_FILE = "detector.int8.onnx", "detector.int8.json"


@dataclass(frozen=True, kw_only=True)
class DetectorMetadata:
    version: Literal[1] = EXPORT_VERSION
    model: str
    revision: str
    labels: tuple[str, ...]
    # Width and height, for a graph that takes one size only.
    fixed_size: tuple[int, int] | None
    # Whether an image is stretched to the fixed size. Otherwise it is letterboxed.
    stretch: bool


@dataclass(frozen=True, kw_only=True)
class Int8Metadata:
    """The result of comparing the INT8 graph with float32. A rejected graph is deleted."""

    version: Literal[1] = EXPORT_VERSION
    accepted: bool
    reason: str


def sidecar_files(graph: Path) -> tuple[Path, Path, Path]:
    """The files that may describe a user's graph: `<name>.json`, and the `config.json` and
    `preprocessor_config.json` of transformers. The hub keeps those above a folder `onnx`."""
    folder = graph.absolute().parent
    if folder.name == "onnx" and not (folder / "config.json").exists():
        folder = folder.parent
    return graph.with_suffix(".json"), folder / "config.json", folder / "preprocessor_config.json"
