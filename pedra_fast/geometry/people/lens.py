"""Weighs what each cue says of the focal length. A lens is the log of one over the usual one."""

from dataclasses import dataclass

import numpy as np

from ...kernels.arrays import Host
from ...settings import GeometrySettings
from .pose import focal_length

LENSES, _FINE_LENSES = np.linspace(-1.05, 1.2, 16), np.linspace(-1.05, 1.2, 226)
_USUAL_SPREAD = 0.3
# However much of a cue there is, it leaves this much doubt: buildings are not quite square, and one
# way across a square may really be the quicker.
_BLUR = 0.08
# And it may mislead altogether, as where nothing is square or the motion is no real camera's.
_MISLEADING = 0.01
# A cue counts as telling if it narrows the usual spread to this share.
_TELLING = 0.8


@dataclass(frozen=True)
class Lens:
    value: float
    spread: float
    cues: list[str]  # those that tell


def usual_focal(size: tuple[int, int], settings: GeometrySettings) -> float:
    """Other formats are mostly cut from 16:9, or widen it, and keep its shorter side."""
    return focal_length(min(size) * 16 / 9, settings.usual_fov)


def bell(middle: float | Host, spread: float) -> Host:
    return np.asarray(np.exp(-(((_FINE_LENSES - middle) / spread) ** 2) / 2))


def likelihood(cost: Host) -> Host:
    """From twice its negative logarithm at each of LENSES."""
    from scipy.interpolate import Akima1DInterpolator  # slow to import

    fine, blur = Akima1DInterpolator(LENSES, cost)(_FINE_LENSES), bell(_FINE_LENSES[:, None], _BLUR)
    return np.asarray(blur @ np.exp((fine.min() - fine) / 2) / blur.sum(axis=1))


def _moments(*evidence: Host) -> tuple[float, float]:
    chance = np.prod([bell(0, _USUAL_SPREAD), *(e / e.max() + _MISLEADING for e in evidence)], 0)
    mean = np.average(_FINE_LENSES, weights=chance)
    return float(mean), float(np.sqrt(np.average((_FINE_LENSES - mean) ** 2, weights=chance)))


def weighed(evidence: dict[str, Host]) -> Lens:
    telling = (name for name, e in evidence.items() if _moments(e)[1] < _TELLING * _USUAL_SPREAD)
    return Lens(*_moments(*evidence.values()), list(telling))
