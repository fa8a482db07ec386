"""Registers a clip's first frame to the image that it was generated from."""

from pathlib import Path

import numpy as np

from ..errors import InputError, UnmeasurableError, naming_file, needs_extra
from ..geometry.registration import Registration
from ..io.video import Video
from ..kernels.arrays import NDArray
from ..timing import timed

# Redrawn copies reach 0.7 and more. A mirrored street has reached 0.34.
_MIN_SIMILARITY = 0.5


def _read_start_frame(path: Path) -> NDArray:
    with needs_extra("onnx"):
        from ..io.video.pillow import read_rgb_image
    try:
        with naming_file(path):
            if not path.is_file():
                raise InputError("is no file; give its path from the manifest's folder")
            image = read_rgb_image(path)
    except InputError as error:
        raise InputError(f"its start frame {error}", code="bad_start_frame") from None
    return image


@timed("geometry")
def register_start_frame(video: Video, start_frame: Path) -> Registration | UnmeasurableError:
    """Its figures are rounded, so that those of a stored run give the same metres."""
    start = _read_start_frame(start_frame)
    from ..motion.registration import register

    match = register(start, next(iter(video.at(np.array([1])))).image)
    if match.likeness < _MIN_SIMILARITY:
        return UnmeasurableError(
            f"its first frame is not its start frame, however resized, cropped or padded "
            f"(their similarity is {max(match.likeness, 0):.2f}, and {_MIN_SIMILARITY} is needed); "
            "check the manifest's start_frame, and that the generator begins with that image",
            code="not_start_frame",
        )
    scale, shift = match.transform
    area = np.prod((match.picture[2:] - match.picture[:2]) * scale)
    return Registration(
        scale=scale.round(6).tolist(),
        shift=(shift.round(3) + 0.0).tolist(),
        picture=match.picture.tolist(),
        shown=round(min(float(area / np.prod(start.shape[:2])), 1.0), 3),
        likeness=round(match.likeness, 3),
        changed=round(match.changed, 3),
    )
