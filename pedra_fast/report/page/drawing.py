"""Plots in one style, as SVG. The browser sets their text, so that it may be in any script."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...errors import needs_extra
from .picture import Picture

with needs_extra("report"):
    from matplotlib import style
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

__all__ = ["Axes", "new_axes", "picture_of", "plot_style", "round_ticks"]

# Okabe and Ito's colours. frame.css has the same.
BLUE, VERMILION, GREEN = "#0072b2", "#d55e00", "#009e73"
INK, MUTED, GREY, FAINT = "#1c2127", "#5b6470", "#c9ced4", "#e9ecef"

_PIXELS_AN_INCH = 96
_STYLE: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "grid.color": FAINT,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Whatever the user's matplotlibrc says."""
    with style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_axes(width: int, height: int, margins: tuple[int, int, int, int] = (0, 0, 0, 0)) -> Axes:
    """In pixels: left, bottom, right, top. Fixed margins align plots, and save a layout pass."""
    left, bottom, right, top = margins
    figure = Figure((width / _PIXELS_AN_INCH, height / _PIXELS_AN_INCH), _PIXELS_AN_INCH)
    inner = 1 - (left + right) / width, 1 - (bottom + top) / height
    return figure.add_axes((left / width, bottom / height, *inner))


def picture_of(axes: Axes) -> Picture:
    figure = axes.figure
    assert isinstance(figure, Figure)
    width, height = (round(side) for side in figure.bbox.size)
    unsaid = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(file := io.BytesIO(), format="svg", metadata=unsaid)
    return Picture(file.getvalue(), "image/svg+xml", width, height)


def round_ticks(low: float, high: float, most: int) -> list[float]:
    """They reach at least from `low` to `high`."""
    return [*map(float, MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high))]
