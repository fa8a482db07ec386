"""Finds the revision of a model on this machine, and prepares models before the first clip."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import ModelError, needs_extra
from .folders import is_installed
from .hub import checkpoint_at_hand, find_checkpoint, local_onnx_file, onnx_revision

if TYPE_CHECKING:
    from ..settings import DepthSettings, DetectorSettings


def _require(extra: str, *modules: str) -> None:
    with needs_extra(extra):
        for module in modules:
            if not is_installed(module):
                raise ModuleNotFoundError(f"No module named {module!r}")


def revision_at_hand(name: str) -> str | None:
    """The revision that scoring would use, or None if the model or the onnx extra is missing."""
    try:
        _require("onnx", "onnxruntime")
        if graph := local_onnx_file(name):
            return onnx_revision(graph)
        checkpoint = checkpoint_at_hand(name, "the option")
        return checkpoint.revision if checkpoint else None
    except (ImportError, ModelError, OSError, RuntimeError, ValueError):
        return None


def ready_detector(
    settings: "DetectorSettings", announce: Callable[[str], None], *, uses_onnxruntime: bool
) -> None:
    """Downloads, exports and quantises if needed, without loading the network."""
    from .cache import exported_detector, int8_graph

    _require("onnx", "onnxruntime")
    if local_onnx_file(settings.model):
        return
    checkpoint, export, _ = exported_detector(settings.model, announce)
    if uses_onnxruntime and settings.cpu_precision == "int8":
        int8_graph(checkpoint, export, announce)


def ready_depth(
    settings: "DepthSettings", announce: Callable[[str], None], *, reconstructs: bool
) -> None:
    """Downloads the metric-depth checkpoint, and VGGT's if `reconstructs`.

    Exports wait for a clip, since they depend on its size.
    """
    from .depth.metric import MetricDepth, require_metric
    from .depth.reconstructor import Reconstructor

    _require("video", "torch", "transformers")
    # These can fail, and should before gigabytes are downloaded.
    MetricDepth.check(settings)
    if reconstructs:
        Reconstructor.check(settings)
    require_metric(find_checkpoint(settings.model, "--depth-model", announce))
    if reconstructs:
        vggt = find_checkpoint(settings.reconstruction_model, "--reconstruction-model", announce)
        _ = vggt.folder  # downloads the weights
