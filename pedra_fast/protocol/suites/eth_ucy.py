"""Recognises the five scenes of ETH (Pellegrini et al. 2009) and UCY (Lerner et al. 2007).

The frame rates are those that the velocities in each obsmat.txt imply. The axis orders are those
that project its positions onto the pavement, or onto the annotated pixels.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...errors import InputError
from ...io.homography import to_xy_axes
from ...kernels.arrays import NDArray

_HEADER_FPS = 25  # in all five videos
_RTOL = 0.002


@dataclass(frozen=True)
class EthUcyScene:
    name: str
    name_pattern: str  # matches the names of its files and folders
    fps: float
    size: tuple[int, int]
    # Identifies the homography that it was annotated with. All five take (row, column).
    diagonal: tuple[float, float]
    has_bad_copies: bool = False  # some of its published homographies are wrong

    def was_annotated_with(self, homography: NDArray) -> bool:
        return _has_diagonal(homography, self.diagonal)

    def true_fps(self, header_fps: float | None) -> float:
        """The video of eth plays faster than real time."""
        if header_fps is None or np.isclose(header_fps, [_HEADER_FPS, self.fps], rtol=_RTOL).any():
            return self.fps
        raise InputError(
            f"plays at {header_fps:.4g} frames a second, so it is not the published video of "
            f"{self.name}; pass --fps with the frames in a second of real time"
        )

    def checked_homography(
        self, homography: NDArray, axes: str | None, size: tuple[int, int], warnings: list[str]
    ) -> NDArray:
        """The homography from (x, y, 1) in a video of that size."""
        hint = "check it with `pedra overlay`"
        if _is_bad_copy(homography):
            raise InputError(
                "its homography is a copy that is known to be unsound; give the one that the "
                "scene's obsmat.txt was made with, or one that you measured"
            )
        if self.has_bad_copies:
            warnings.append(f"not all published homographies of {self.name} are sound; {hint}")
        if not self.was_annotated_with(homography):
            if axes is None:
                raise InputError(
                    f"its homography is not the one that {self.name} was annotated with, so its "
                    "axis order is not known; pass --homography-axes xy or rc"
                )
            return to_xy_axes(homography, axes)
        if axes not in (None, "rc"):
            raise InputError(f"this homography of {self.name} takes rc; leave out the axes")
        width, height = self.size
        if size[1] != height or size[0] < width:
            raise InputError(
                f"is {size[0]}x{size[1]}, but this homography of {self.name} is for "
                f"{width}x{height}; give the published video"
            )
        if size[0] != width:
            warnings.append(
                f"its {width} stored columns are taken to be shown as {size[0]}; {hint}"
            )
        return np.asarray(homography[:, [1, 0, 2]] * (width / size[0], 1, 1))


_PAL, _ZARA = (720, 576), (-0.02596, 0.02166)
_SCENES = (
    EthUcyScene("eth", "(seq|biwi)?eth|ethuniv", 15, (640, 480), (0.06081, 0.05447)),
    EthUcyScene("hotel", "(seq|biwi|eth)?hotel", 25, _PAL, (0.02036, 0.02143)),
    EthUcyScene(
        "univ", "(ucy)?univ|students0*3", 25, _PAL, (0.03227, 0.02638), has_bad_copies=True
    ),
    EthUcyScene("zara01", "(crowds|ucy)?zara0*1", 25, _PAL, _ZARA),
    EthUcyScene("zara02", "(crowds|ucy)?zara0*2", 25, _PAL, _ZARA, has_bad_copies=True),
)


def _has_diagonal(homography: NDArray, expected: tuple[float, float]) -> bool:
    """Up to scale."""
    diagonal = homography.diagonal()
    return bool(np.allclose(diagonal[:2], np.multiply(expected, diagonal[2]), rtol=_RTOL, atol=0))


def _is_bad_copy(homography: NDArray) -> bool:
    """Two wrong matrices circulate for UCY: a plain scale for pixels counted from the image centre,
    and Zara's with its two scales exchanged."""
    swapped = homography[:, [1, 0, 2]] * (1, -1, 1)
    return _has_diagonal(homography, (0.02105, 0.02387)) or _has_diagonal(swapped, _ZARA)


def identify_scene(
    names: Iterable[str], size: tuple[int, int], homography: NDArray | None
) -> EthUcyScene | None:
    """By name and size, or by homography. A name is not enough, since anyone may film a hotel."""
    plain = [re.sub(r"[\W_]", "", name.lower()) for name in names]
    by_name = [s for name in plain for s in _SCENES if re.fullmatch(s.name_pattern, name)]
    by_matrix = [s for s in _SCENES if homography is not None and s.was_annotated_with(homography)]
    confirmed = [scene for scene in by_name if scene.size == size or scene in by_matrix]
    return next(iter(confirmed + by_matrix), None)
