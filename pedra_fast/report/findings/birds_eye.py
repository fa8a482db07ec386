"""A clip's paths, from above."""

from collections.abc import Sequence

import numpy as np

from ...data.columns import run_offsets
from ...runs.store.arrow import Table, to_numpy
from ..page.drawing import BLUE, FAINT, INK, VERMILION, new_axes, picture_of, round_ticks
from ..page.picture import Picture
from ..text import printable
from .events import track_names

# These bound the size of a plot, however long the clip.
MOST_SECONDS, _MOST_POINTS, _POINTS_A_SECOND = 20, 3000, 4
_SIDE, _LONGEST_NAME = 200, 8


def birds_eye(rows: Table, lost: Sequence[str], named: int) -> Picture:
    """`rows` are of the table `trajectories`. The `lost` tracks end in a cross, and the first
    `named` of them have their name beside it."""
    time, track = to_numpy(rows["time"]), to_numpy(rows["track"])
    shown = np.flatnonzero(time <= time.min() + MOST_SECONDS)
    offsets = run_offsets(track[shown])
    firsts, lasts = shown[offsets[:-1]], shown[offsets[1:] - 1]
    ticks = shown[np.diff(np.floor(time[shown] * _POINTS_A_SECOND), prepend=-np.inf) != 0]
    kept = np.unique(np.r_[firsts, lasts, ticks[:: len(ticks) // _MOST_POINTS + 1]])
    xy = np.column_stack([to_numpy(rows["x"]), to_numpy(rows["y"])])
    xy -= (xy[kept].min(axis=0) + xy[kept].max(axis=0)) / 2
    half = 1.25 * max(np.abs(xy[kept]).max(), 1)
    step = np.diff(round_ticks(0, 2 * half, 10))[0]
    xy[:, 1] += 0.05 * half  # clear of the scale bar
    lines = np.arange(-0.92 * half, half, step)
    is_whole = np.r_[track[1:] != track[:-1], True][lasts]
    names = track_names(rows)[lasts]
    is_lost = is_whole & np.isin(names, lost)

    axes = new_axes(_SIDE, _SIDE)
    along, across = np.repeat(lines, 3), np.tile([-half, half, np.nan], len(lines))
    axes.plot(np.r_[along, across], np.r_[across, along], color=FAINT, linewidth=0.6)
    paths = np.insert(xy[kept], kept.searchsorted(firsts[1:]), np.nan, axis=0)
    axes.plot(*paths.T, color=BLUE, linewidth=0.8, alpha=0.75)
    axes.plot(*xy[lasts[~is_lost]].T, ".", color=BLUE, markersize=3.5)
    axes.plot(*xy[lasts[is_lost]].T, "x", color=VERMILION, markeredgewidth=1.2)
    for place in np.flatnonzero(is_whole & np.isin(names, lost[:named])):
        x, y = xy[lasts[place]]
        name = printable(names[place])[:_LONGEST_NAME]
        axes.text(x, y + 0.05 * half, name, ha="center", size=7.5, color=VERMILION)
    axes.plot([lines[0], lines[0] + step], [lines[0]] * 2, color=INK, solid_capstyle="butt")
    axes.text(lines[0] + step + 0.04 * half, lines[0], f"{step:g} m", va="center", size=8.5)
    axes.set(xlim=(-half, half), ylim=(-half, half))
    axes.set_axis_off()
    return picture_of(axes)
