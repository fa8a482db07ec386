"""Exports a network that gives depth to ONNX, for one size of picture. Run as a program."""

import gc
import json
from dataclasses import asdict
from pathlib import Path

from ...errors import ModelError, needs_extra
from ...kernels.arrays import NDArray
from ..export import run_as_program, write_onnx
from ..runtimes.base import NamedArrays
from ..runtimes.onnx import OnnxRuntime
from .card import CARD_FILE, GRAPH_FILE, DepthCard, Task
from .comparison import blotches, disagreement

_TOLERANCE = 1e-3
# An exporter takes a length of 1 as fixed, and VGGT also counts the frames after the first.
_TRACED_FRAMES, _COMPARED_FRAMES = 3, 2
_MEND = "pass --runtime torch, which needs no export"


def _write_graph(checkpoint: Path, task: Task, probe: NDArray, graph: Path) -> NamedArrays:
    """Returns the untouched source model's answer to `probe`."""
    with needs_extra("video"):
        import onnxscript  # noqa: F401
        import torch

        if task == "metric":
            from .monocular import load_monocular as load
        else:
            from .vggt import load_vggt as load

    network, pixels = load(checkpoint), torch.from_numpy(probe)
    with torch.no_grad():
        results = [result.numpy() for result in network(pixels)]
    if task == "reconstruction":
        from .tracing import fix_size

        pixels = pixels[:1].repeat(_TRACED_FRAMES, 1, 1, 1)
        fix_size(network, pixels)
    free_axes = [0] if task == "reconstruction" else []
    write_onnx(network, {"pixels": pixels}, graph, free_axes=free_axes, weights_apart=True)
    return dict(zip(network.outputs, results, strict=True))


def export(
    name: str, revision: str, checkpoint: Path, folder: Path, task: Task, shape: str
) -> None:
    width, height = map(int, shape.split("x"))
    probe = blotches(1 if task == "metric" else _COMPARED_FRAMES, (width, height))
    expected = _write_graph(checkpoint, task, probe, folder / GRAPH_FILE)
    gc.collect()  # so that the weights are not held twice
    answer = OnnxRuntime(folder / GRAPH_FILE).run({"pixels": probe})
    if fault := disagreement(answer, expected, _TOLERANCE):
        raise ModelError(f"its export {fault}; {_MEND}")
    card = DepthCard(model=name, revision=revision, task=task, size=(width, height))
    (folder / CARD_FILE).write_text(json.dumps(asdict(card)), "utf-8")


if __name__ == "__main__":
    run_as_program(export, _MEND)
