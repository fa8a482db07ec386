"""What the programs that export a network share."""

import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from ..errors import PedraError, first_line


def write_onnx(
    network: Any,
    inputs: dict[str, Any],
    graph: Path,
    *,
    free_axes: Collection[int],
    weights_apart: bool,
) -> None:
    """An ONNX file holds 2 GB at most. `weights_apart` puts the weights in a file beside it."""
    import torch

    axes = dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC)
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        graph,
        input_names=list(inputs),
        output_names=list(network.outputs),
        dynamic_shapes=dict.fromkeys(inputs, axes) if axes else None,
        opset_version=18,
        dynamo=True,
        external_data=weights_apart,
        verbose=False,
    )


def run_as_program(export: Callable[..., None], mend: str) -> None:
    """After a failure, the last line of standard output says why."""
    name, revision, checkpoint, folder, *options = sys.argv[1:]
    try:
        export(name, revision, Path(checkpoint), Path(folder), *options)
    except Exception as failure:
        known = isinstance(failure, PedraError)
        # torch's exporter wraps the cause in coloured advice for its own developers.
        is_wrapped = type(failure).__module__.startswith("torch.onnx")
        cause = first_line((is_wrapped and failure.__cause__) or failure)
        print(failure if known else f"cannot be exported ({cause}); {mend}")
        raise
