"""LPIPS (Zhang et al. 2018), through its authors' library."""

import contextlib
import sys
import warnings

import numpy as np

from ...errors import ModelError, first_line, needs_extra
from ...kernels.arrays import NDArray

with needs_extra("lpips"):
    import lpips
    import torch


class Lpips:
    """Version 0.1 on AlexNet, whose weights torchvision downloads into TORCH_HOME."""

    def __init__(self) -> None:
        try:
            # It calls torchvision in a way that is deprecated, which prints its download.
            with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
                warnings.simplefilter("ignore", UserWarning)
                self._network = lpips.LPIPS(net="alex", spatial=True, verbose=False)
        except (OSError, RuntimeError) as error:
            raise ModelError(
                f"LPIPS cannot get AlexNet's weights ({first_line(error)}); copy them into "
                "TORCH_HOME from a machine with a network, or leave out --lpips"
            ) from None

    def __call__(self, a: NDArray, b: NDArray) -> NDArray:
        pair = (torch.tensor(image).permute(2, 0, 1)[None] / 255 for image in (a, b))
        with torch.inference_mode():
            return np.asarray(self._network(*pair, normalize=True)[0, 0].numpy())
