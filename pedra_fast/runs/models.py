"""The networks that a job needs, and their revisions."""

from collections.abc import Callable

from ..models.readiness import ready_depth, ready_detector, revision_at_hand
from ..pipeline.config import ScoreConfig
from .keys import Revisions, depth_models


def model_names(plan: ScoreConfig, *, detects: bool) -> list[str]:
    return [plan.settings.detector.model] * detects + depth_models(plan)


def ready_models(plan: ScoreConfig, detects: bool, announce: Callable[[str], None]) -> Revisions:
    """Fetches and exports them once, so that a missing one fails before the first clip."""
    if detects:
        uses_onnxruntime = not plan.choice.on_gpu and plan.choice.runtime != "torch"
        ready_detector(plan.settings.detector, announce, uses_onnxruntime=uses_onnxruntime)
    if names := depth_models(plan):
        ready_depth(plan.settings.depth, announce, reconstructs=len(names) > 1)
    return {name: revision_at_hand(name) for name in model_names(plan, detects=detects)}
