"""The five scenes of ETH (Pellegrini et al. 2009) and UCY (Lerner et al. 2007).

Rates are those that the velocities in each obsmat.txt imply. Axis orders are those that put its
positions on the pavement, or on the annotated pixels.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..kernels.arrays import NDArray

_HEADER_RATE = 25  # of all five videos
_ALIKE = 0.002


@dataclass(frozen=True)
class PublicScene:
    name: str
    names: str  # a pattern for what its files and folders are called
    fps: float
    size: tuple[int, int]
    # The diagonal of the homography that its annotations were made with, by which to know that
    # matrix again. All five take (row, column).
    diagonal: tuple[float, float]
    is_doubtful: bool = False

    def made_with(self, matrix: NDArray) -> bool:
        return _has_diagonal(matrix, self.diagonal)

    def rate(self, header: float | None) -> float:
        """eth's video plays faster than life."""
        if header is None or np.isclose(header, [_HEADER_RATE, self.fps], rtol=_ALIKE).any():
            return self.fps
        raise InputError(
            f"plays at {header:.4g} frames a second, so it is not the published video of "
            f"{self.name}; pass --fps with the frames in a second of real time"
        )


_PAL, _ZARA = (720, 576), (-0.02596, 0.02166)
SCENES = (
    PublicScene("eth", "(seq|biwi)?eth|ethuniv", 15, (640, 480), (0.06081, 0.05447)),
    PublicScene("hotel", "(seq|biwi|eth)?hotel", 25, _PAL, (0.02036, 0.02143)),
    PublicScene("univ", "(ucy)?univ|students0*3", 25, _PAL, (0.03227, 0.02638), is_doubtful=True),
    PublicScene("zara01", "(crowds|ucy)?zara0*1", 25, _PAL, _ZARA),
    PublicScene("zara02", "(crowds|ucy)?zara0*2", 25, _PAL, _ZARA, is_doubtful=True),
)


def _has_diagonal(matrix: NDArray, diagonal: tuple[float, float]) -> bool:
    own = matrix.diagonal()
    return bool(np.allclose(own[:2], np.multiply(diagonal, own[2]), rtol=_ALIKE, atol=0))


def is_unsound(matrix: NDArray) -> bool:
    """Two that circulate for UCY: a plain scale for pixels counted from the picture's centre, and
    Zara's with its two scales exchanged."""
    swapped = matrix[:, [1, 0, 2]] * (1, -1, 1)
    return _has_diagonal(matrix, (0.02105, 0.02387)) or _has_diagonal(swapped, _ZARA)


def scene_of(
    names: Iterable[str], size: tuple[int, int], matrix: NDArray | None
) -> PublicScene | None:
    """A name alone is not enough, since anyone may film a hotel."""
    plain = [re.sub(r"[\W_]", "", name.lower()) for name in names]
    named = [scene for name in plain for scene in SCENES if re.fullmatch(scene.names, name)]
    by_matrix = [scene for scene in SCENES if matrix is not None and scene.made_with(matrix)]
    fitting = [scene for scene in named if scene.size == size or scene in by_matrix]
    return next(iter(fitting + by_matrix), None)
