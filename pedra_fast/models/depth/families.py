"""Which of transformers' depth models give metres. The others look the same from outside."""

from ...errors import ModelError
from ..hub import Checkpoint, read_config

_MEND = "give --depth-model a Depth Pro, metric Depth Anything, ZoeDepth or GLPN checkpoint"


def _shortcoming(config: dict[str, object]) -> str | None:
    match config.get("model_type"):
        case "depth_pro" if not config.get("use_fov_model"):
            return "has no field-of-view head, without which Depth Pro gives no metres"
        case "depth_anything" if config.get("depth_estimation_type") == "metric":
            return None
        case "depth_pro" | "zoedepth" | "glpn":
            return None
        case "depth_anything" | "dpt":
            return "gives relative depth, not metres"
        case family:
            return f"is of the type {family!r}, which is not known to give metres from a picture"


def require_metric(checkpoint: Checkpoint) -> None:
    if shortcoming := _shortcoming(read_config(checkpoint.folder)):
        raise ModelError(f"{checkpoint.name}: {shortcoming}; {_MEND}")
