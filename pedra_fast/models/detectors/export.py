"""Exports a transformers detection checkpoint, with its normalisation and scoring, to ONNX.

Run as a program.
"""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ModelError, needs_extra
from ..exporting import run_as_program, write_onnx
from ..runtime import OnnxRuntime
from .card import CARD_FILE, GRAPH_FILE, DetectorCard

# The deformable-attention models assert on values, which an exporter cannot follow.
os.environ.setdefault("TRANSFORMERS_DISABLE_TORCH_CHECK", "1")

_TRACED_SIZE, _OTHER_SIZE, _FALLBACK_SIZE = (416, 320), (352, 480), (800, 608)
_TOLERANCE = 1e-3


def _images(count: int, size: tuple[int, int]) -> Any:
    import torch

    coarse = torch.rand(count, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    images = torch.nn.functional.interpolate(coarse, size[::-1], mode="bilinear") * 255
    return images.permute(0, 2, 3, 1).to(torch.uint8).contiguous()


def _write_graph(network: Any, graph: Path, fixed_size: tuple[int, int] | None) -> None:
    """Exports, then compares with the source on another batch size and, if free, image size."""
    import torch

    traced = {"images": _images(2, fixed_size or _TRACED_SIZE)}
    free_axes = (0,) if fixed_size else (0, 1, 2)
    write_onnx(network, traced, graph, free_axes=free_axes, weights_apart=False)
    images = _images(1, fixed_size or _OTHER_SIZE)
    answers = OnnxRuntime(graph).run({"images": images.numpy()}).values()
    with torch.no_grad():
        for answer, source in zip(answers, network(images), strict=True):
            # Two-stage models rank their queries, and near ties may swap.
            gap = np.abs(np.sort(answer, axis=1) - np.sort(source.numpy(), axis=1))
            if not (error := np.quantile(gap, 0.95)) <= _TOLERANCE:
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
    card = DetectorCard(
        model=name, revision=revision, labels=labels, fixed_size=fixed_size, stretch=stretch
    )
    (folder / CARD_FILE).write_text(json.dumps(asdict(card)), "utf-8")


if __name__ == "__main__":
    run_as_program(export, "choose a transformers checkpoint for object detection")
