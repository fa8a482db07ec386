"""What the user knows about the camera."""

from os import PathLike
from pathlib import Path

from ..data import Camera
from ..errors import InputError, UsageError, input_errors
from ..io.homography import AXES, for_xy, read_matrix
from ..io.options import checked_choice
from ..kernels.arrays import Array
from ..settings import GeometrySettings
from .paper import contradiction


def known_camera(
    homography: str | PathLike[str] | Camera | Array | None,
    axes: str,
    settings: GeometrySettings,
    protocol: str | None = None,
) -> Camera | None:
    """None where the camera is to be found from the clip."""
    axes = checked_choice("homography_axes", axes, AXES)
    if homography is None and (settings.method == "homography" or axes != "xy"):
        raise UsageError("this geometry needs a homography; pass --homography FILE")
    if homography is not None and protocol and settings.method == "depth":
        raise contradiction("uses a homography where there is one", "leave out --geometry depth")
    if homography is None or settings.method in ("people", "depth"):
        return None

    where = ""
    try:
        if isinstance(homography, str | PathLike):
            where = f"{homography}: "
            with input_errors():
                homography = read_matrix(Path(homography))
        camera = homography if isinstance(homography, Camera) else Camera(homography=homography)
    except InputError as error:
        raise UsageError(f"{where}{error}", code="bad_homography") from None
    return camera if axes == "xy" else Camera(homography=for_xy(camera.homography, axes))
