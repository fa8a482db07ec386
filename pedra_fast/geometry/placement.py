"""What every method gives, and how it accounts for the rows that it cannot place."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data import Camera, Notice, Tracks, Trajectories
from ..errors import UnmeasurableError
from ..kernels.arrays import NDArray
from ..settings import GeometrySettings

# The normal quantile that leaves 5% on either side.
NINETY = 1.645
# A normal distribution's standard deviation, over its median absolute one.
SPREAD_PER_DEVIATION = 1.4826
_WORTH_A_WARNING = 0.1


@dataclass(frozen=True)
class Placement:
    trajectories: Trajectories
    camera: Camera | None
    details: dict[str, Any]  # for the clip's `geometry`
    notices: list[Notice] = field(default_factory=list)
    confidence: NDArray | None = None  # of the depth at each placed row's foot point


def nearest_known(known: NDArray, frames: int) -> NDArray:
    """For each frame, the place in `known` of the last one up to it, or else of the first."""
    return np.asarray((known.searchsorted(np.arange(frames), "right") - 1).clip(0))


def interval_of(spread: float) -> list[float]:
    """From the standard deviation of the logarithm of the clip's velocity."""
    factor = float(np.exp(NINETY * min(spread, 5)))
    return [round(1 / factor, 4), round(factor, 4)]


def scale_interval(spread: float, settings: GeometrySettings, mend: str) -> list[float]:
    """The same, but a clip that is too uncertain is refused."""
    interval = interval_of(spread)
    if not (factor := interval[1]) <= settings.max_scale_factor:
        raise UnmeasurableError(
            f"its speeds could be off by a factor of {factor:.3g}; {mend}",
            code="uncertain_geometry",
        )
    return interval


def placement_of(
    tracks: Tracks, xy: NDArray, left_out: dict[str, NDArray], settings: GeometrySettings, mend: str
) -> Placement:
    """`left_out` marks rows for the causes `feet_hidden`, `too_far` and `no_camera`. A row counts
    under the first that holds."""
    words = {
        "feet_hidden": "do not show the feet",
        "too_far": f"are so small or far that a pixel is over {settings.max_ground_step:g} m",
        "no_camera": "are in a part of the clip whose camera cannot be known",
    }
    placed, counts = np.ones(len(tracks), bool), {}
    for cause in words:
        counts[cause] = int((placed & left_out.get(cause, False)).sum())
        placed &= ~np.asarray(left_out.get(cause, False))
    shares = (f"{count / len(tracks):.0%} {words[c]}" for c, count in counts.items() if count)
    causes = f"of the boxes, {' and '.join(shares)}"
    # Figures in the distance take nothing from the near ones, however many the detector finds.
    in_range = len(tracks) - counts["too_far"]
    if not placed.any() or placed.sum() < settings.min_placed_share * in_range:
        raise UnmeasurableError(f"{causes}; {mend}", code="no_usable_geometry")

    trajectories = Trajectories(
        frame=tracks.frame[placed], id=tracks.id[placed], xy=xy[placed], frames=tracks.frames
    )
    lost = len(tracks.offsets) - len(trajectories.offsets)
    details = {"rows_placed": len(trajectories), "rows_left_out": counts, "tracks_left_out": lost}
    notice = Notice("rows_not_placed", f"{causes}; those are left out of the metres")
    return Placement(
        trajectories, None, details, [notice] * int(1 - placed.mean() > _WORTH_A_WARNING)
    )
