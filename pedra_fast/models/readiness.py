"""Whether models are on this machine, and getting them there before the first clip."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..errors import ModelError, needs_extra
from .hub import checkpoint_at_hand, find_checkpoint

if TYPE_CHECKING:
    from ..settings import DepthSettings, DetectorSettings


def _require(*modules: str) -> None:
    """Looks for them without the seconds that importing takes."""
    with needs_extra("video"):
        for module in modules:
            if not sys.modules.get(module) and find_spec(module) is None:
                raise ModuleNotFoundError(f"No module named {module!r}")


def revision_at_hand(name: str) -> str | None:
    """The revision that scoring would use; None if the model or the video extra is missing."""
    try:
        _require("huggingface_hub")
        checkpoint = checkpoint_at_hand(name, "the option")
        return checkpoint.revision if checkpoint else None
    except (ImportError, ModelError, OSError, RuntimeError, ValueError):
        return None


def ready_detector(
    settings: "DetectorSettings", announce: Callable[[str], None], *, uses_onnxruntime: bool
) -> None:
    """Fetches, exports and quantises if needed, without loading the network."""
    from .cache import exported_detector, int8_graph

    _require("onnxruntime")
    checkpoint, export, _ = exported_detector(settings.model, announce)
    if uses_onnxruntime and settings.cpu_precision == "int8":
        int8_graph(checkpoint, export, announce)


def ready_depth(
    settings: "DepthSettings", announce: Callable[[str], None], *, reconstructs: bool
) -> None:
    """Fetches the metric-depth checkpoint, and VGGT's if `reconstructs`. Exports wait for a clip,
    whose size they depend on."""
    from .depth.families import require_metric
    from .metric_depth import MetricDepth
    from .reconstructor import Reconstructor

    _require("torch", "transformers")
    # These can fail, and should before gigabytes are fetched.
    MetricDepth.check(settings)
    if reconstructs:
        Reconstructor.check(settings)
    require_metric(find_checkpoint(settings.model, "--depth-model", announce))
    if reconstructs:
        find_checkpoint(settings.reconstruction_model, "--reconstruction-model", announce)
