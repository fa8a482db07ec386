"""Exports a transformers detection checkpoint, with its normalisation and scoring, to ONNX.

It runs as a subprocess, so that torch's memory is released afterwards.
"""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ModelError, needs_extra
from ..export import run_as_program, write_onnx
from ..runtimes.onnx import OnnxRuntime
from .metadata import GRAPH_FILE, METADATA_FILE, DetectorMetadata

# The deformable-attention models assert on values, which the exporter cannot trace.
os.environ.setdefault("TRANSFORMERS_DISABLE_TORCH_CHECK", "1")

_TRACED_SIZE, _CHECKED_SIZE, _FALLBACK_SIZE = (416, 320), (352, 480), (800, 608)
_TOLERANCE = 1e-3


def _random_images(count: int, size: tuple[int, int]) -> Any:
    import torch

    coarse = torch.rand(count, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    images = torch.nn.functional.interpolate(coarse, size[::-1], mode="bilinear") * 255
    return images.permute(0, 2, 3, 1).to(torch.uint8).contiguous()


def _write_graph(network: Any, graph: Path, fixed_size: tuple[int, int] | None) -> None:
    """Exports, then compares with torch at another batch size and, if dynamic, image size."""
    import torch

    traced = {"images": _random_images(2, fixed_size or _TRACED_SIZE)}
    free_axes = (0,) if fixed_size else (0, 1, 2)
    write_onnx(network, traced, graph, dynamic_axes=free_axes, external_data=False)
    images = _random_images(1, fixed_size or _CHECKED_SIZE)
    outputs = OnnxRuntime(graph).run({"images": images.numpy()}).values()
    with torch.no_grad():
        for output, expected in zip(outputs, network(images), strict=True):
            # Two-stage models rank their queries, and near ties may swap.
            difference = np.abs(np.sort(output, axis=1) - np.sort(expected.numpy(), axis=1))
            if not (error := np.quantile(difference, 0.95)) <= _TOLERANCE:
                raise ModelError(f"its export is off by {error:.2g}; choose another detector")


def export(name: str, revision: str, checkpoint: Path, folder: Path) -> None:
    with needs_extra("video"):
        import onnxscript  # noqa: F401

        from .checkpoint import load_detector

    network = load_detector(checkpoint, attention="eager")
    model, size = network.model, network.image_size
    stretch = bool(size.get("height"))
    width, height = (size.get(side) or size.get(f"max_{side}") for side in ("width", "height"))
    fixed_size = (width, height) if width and height else None
    try:
        _write_graph(network, folder / GRAPH_FILE, fixed_size)
    except Exception:
        if fixed_size:
            raise
        # Some networks bake the traced size into their graph.
        fixed_size = _FALLBACK_SIZE
        _write_graph(network, folder / GRAPH_FILE, fixed_size)
    names = model.config.id2label
    labels = tuple(str(names.get(index, "")) for index in range(model.config.num_labels))
    metadata = DetectorMetadata(
        model=name, revision=revision, labels=labels, fixed_size=fixed_size, stretch=stretch
    )
    (folder / METADATA_FILE).write_text(json.dumps(asdict(metadata)), "utf-8")


if __name__ == "__main__":
    run_as_program(export, "choose a transformers checkpoint for object detection")
