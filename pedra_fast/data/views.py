from dataclasses import dataclass

from ..kernels.arrays import NDArray


@dataclass(frozen=True, kw_only=True)
class Views:
    """Cameras and depth for a run of frames, in one world whose unit may be unknown.

    Each map covers the whole image, which may be stretched to the map's size.
    """

    intrinsics: NDArray  # [S, 3, 3], OpenCV's, in the pixels of the maps
    extrinsics: NDArray  # [S, 3, 4], camera-from-world
    depth: NDArray  # [S, h, w], along the camera's z; NaN where it is not known
    confidence: NDArray | None  # [S, h, w]; higher is more confident

    def __len__(self) -> int:
        return len(self.depth)
