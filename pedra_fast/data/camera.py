import numpy as np

from ..errors import InputError
from ..kernels.arrays import Array, NDArray, to_host
from .columns import Frozen, checked_floats


def _per_frame(name: str, matrices: Array, columns: int) -> NDArray:
    array = to_host(name, matrices)
    return checked_floats(name, array[None] if array.ndim == 2 else array, ("F", 3, columns))


class Camera(Frozen):
    """A camera for each analysed frame, or one for all of them.

    `homography` [F, 3, 3] takes pixels (x, y, 1) to metres on the ground. `intrinsics` [F, 3, 3]
    and `extrinsics` [F, 3, 4], camera-from-world, are None where they are not known.
    """

    homography: NDArray
    intrinsics: NDArray | None
    extrinsics: NDArray | None

    def __init__(
        self, *, homography: Array, intrinsics: Array | None = None, extrinsics: Array | None = None
    ) -> None:
        matrices = _per_frame("homography", homography, 3)
        # Rows differ by orders of magnitude when the ground is in map coordinates.
        lengths = np.linalg.norm(matrices, axis=2, keepdims=True)
        if not (
            len(matrices)
            and lengths.all()
            and (np.linalg.matrix_rank(matrices / lengths) == 3).all()
        ):
            raise InputError("homography: expected an invertible 3×3 matrix, got a singular one")
        self._set(
            homography=matrices,
            intrinsics=None if intrinsics is None else _per_frame("intrinsics", intrinsics, 3),
            extrinsics=None if extrinsics is None else _per_frame("extrinsics", extrinsics, 4),
        )

    def __repr__(self) -> str:
        return f"<Camera: {len(self.homography)} homographies>"
