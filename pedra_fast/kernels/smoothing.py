"""Smoothing splines of tracks, with their velocity and acceleration."""

from dataclasses import dataclass

from .arrays import Array, Operands, checked_float


@dataclass(frozen=True, kw_only=True, eq=False)
class SmoothTracks:
    """The result of `smooth_tracks`."""

    position: Array  # [N, 2]
    velocity: Array  # [N, 2]
    acceleration: Array  # [N, 2]


def smooth_tracks(
    t: Array, xy: Array, offsets: Array, *, tau: float = 0.25, check: bool = True
) -> SmoothTracks:
    """Each track's natural cubic smoothing spline g, and g' and g'', at the track's times.

    g minimises sum |xy_i - g(t_i)|^2 + (tau^4 / dt) * integral |g''|^2, where dt is the mean of the
    steps that are at most 1.75 times the median step. Two points give a line; one stands still.

    t [N], increasing within each track; xy [N, 2]; offsets [T + 1] -> three arrays [N, 2].
    """
    with Operands(t=t, xy=xy) as operands:
        times = operands.take("t", ("N",))
        points = operands.take("xy", (len(times), 2))
        tracks = operands.offsets("offsets", offsets, "T")
        position, velocity, acceleration = (operands.empty(points.shape) for _ in range(3))
        operands.core.smooth_tracks(
            times,
            points,
            tracks,
            checked_float("tau", tau),
            bool(check),
            position,
            velocity,
            acceleration,
        )
        return SmoothTracks(
            position=operands.export(position),
            velocity=operands.export(velocity),
            acceleration=operands.export(acceleration),
        )
