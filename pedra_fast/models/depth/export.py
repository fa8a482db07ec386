"""Exports a depth network to ONNX, for one input size. Run as a program."""

import gc
import json
from dataclasses import asdict
from pathlib import Path

from ...errors import ModelError, needs_extra
from ...kernels.arrays import NDArray
from ..export import run_as_program, write_onnx
from ..runtimes.base import NamedArrays
from ..runtimes.onnx import OnnxRuntime
from .metadata import DEPTH_GRAPH_FILE, DEPTH_METADATA_FILE, DepthMetadata, DepthTask
from .runner import block_patterns, depth_mismatch

_TOLERANCE = 1e-3
# An exporter treats a length of 1 as static, and VGGT also counts the frames after the first.
_TRACED_FRAMES, _COMPARED_FRAMES = 3, 2
_HINT = "pass --runtime torch, which needs no export"


def _write_graph(checkpoint: Path, task: DepthTask, images: NDArray, graph: Path) -> NamedArrays:
    """Returns the outputs of the unmodified source model on `images`."""
    with needs_extra("video"):
        import onnxscript  # noqa: F401
        import torch

        if task == "metric":
            from .monocular import load_monocular as load
        else:
            from .vggt import load_vggt as load

    network, pixels = load(checkpoint), torch.from_numpy(images)
    with torch.no_grad():
        outputs = [output.numpy() for output in network(pixels)]
    if task == "reconstruction":
        from .vggt import freeze_input_size

        pixels = pixels[:1].repeat(_TRACED_FRAMES, 1, 1, 1)
        freeze_input_size(network, pixels)
    axes = [0] if task == "reconstruction" else []
    write_onnx(network, {"pixels": pixels}, graph, dynamic_axes=axes, external_data=True)
    return dict(zip(network.outputs, outputs, strict=True))


def export(
    name: str, revision: str, checkpoint: Path, folder: Path, task: DepthTask, size: str
) -> None:
    """`size` is WxH."""
    width, height = map(int, size.split("x"))
    images = block_patterns(1 if task == "metric" else _COMPARED_FRAMES, (width, height))
    expected = _write_graph(checkpoint, task, images, folder / DEPTH_GRAPH_FILE)
    gc.collect()  # so that the weights are not held twice
    outputs = OnnxRuntime(folder / DEPTH_GRAPH_FILE).run({"pixels": images})
    if mismatch := depth_mismatch(outputs, expected, _TOLERANCE):
        raise ModelError(f"its export {mismatch}; {_HINT}")
    metadata = DepthMetadata(model=name, revision=revision, task=task, size=(width, height))
    (folder / DEPTH_METADATA_FILE).write_text(json.dumps(asdict(metadata)), "utf-8")


if __name__ == "__main__":
    run_as_program(export, _HINT)
