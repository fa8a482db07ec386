"""Weighs what each cue says of the focal length. A lens is the log of one over the usual one."""

from dataclasses import dataclass

import numpy as np

from ...kernels.arrays import NDArray
from ...settings import GeometrySettings
from ..placement import NINETY
from .pose import focal_length

LENSES = np.r_[np.linspace(-1.05, 0.9, 14), 1.15, 1.45, 1.8, 2.2]
_FINE_LENSES = np.linspace(LENSES[0], LENSES[-1], 326)
# Most lenses are near the usual one, and a few are anything up to a telephoto.
_USUAL_SPREAD, _ODD_SHARE, _ODD_LENS, _ODD_SPREAD = 0.28, 0.06, 0.5, 0.9
# However much of a cue there is, it leaves this much doubt: buildings are not quite square, and one
# way across a square may really be the quicker.
_BLUR = 0.08
# And it may mislead altogether, as where nothing is square or the motion is no real camera's.
_MISLEADING = {"edges": 1e-2, "motion": 1e-3, "heights": 1e-4, "headings": 1e-4}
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


def bell(middle: float | NDArray, spread: float) -> NDArray:
    return np.asarray(np.exp(-(((_FINE_LENSES - middle) / spread) ** 2) / 2))


def likelihood(cost: NDArray) -> NDArray:
    """From twice its negative logarithm at each of LENSES."""
    place = np.interp(_FINE_LENSES, LENSES, np.arange(len(LENSES)))
    left = place.astype(int).clip(max=len(LENSES) - 2)
    # Straight lines between the costs would move a sharp minimum onto one of the lenses.
    bend, share = np.pad(np.diff(cost, 2), 1), place - left
    fine = np.interp(_FINE_LENSES, LENSES, cost)
    fine -= np.minimum(bend[left], bend[left + 1]).clip(0) * share * (1 - share) / 2
    blur = bell(_FINE_LENSES[:, None], _BLUR)
    return np.asarray(blur @ np.exp((fine.min() - fine) / 2) / blur.sum(axis=1))


def _summary(evidence: dict[str, NDArray]) -> tuple[float, float]:
    """The median, and the spread of a bell that reaches as far at 90%."""
    chance = bell(0, _USUAL_SPREAD) + _ODD_SHARE * _USUAL_SPREAD / _ODD_SPREAD * bell(
        _ODD_LENS, _ODD_SPREAD
    )
    for name, cue in evidence.items():
        chance = chance * (cue / max(cue.max(), 1e-300) + _MISLEADING[name])
    low, middle, high = np.interp(
        [0.05, 0.5, 0.95], (chance.cumsum() - chance / 2) / chance.sum(), _FINE_LENSES
    )
    return float(middle), float(high - low) / (2 * NINETY)


def weighed(evidence: dict[str, NDArray]) -> Lens:
    unaided = _summary({})[1]
    telling = (
        name for name, cue in evidence.items() if _summary({name: cue})[1] < _TELLING * unaided
    )
    return Lens(*_summary(evidence), list(telling))
