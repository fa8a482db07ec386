"""Results with several fields. They cannot be unpacked, so that fields can be added."""

from dataclasses import dataclass

from .arrays import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class ScaleFit:
    scale: Array  # [B]
    inlier_ratio: Array  # [B], the consensus as a share of the valid pixels


@dataclass(frozen=True, kw_only=True, eq=False)
class Neighbors:
    distance: Array  # [N, k], nearest first; inf where there is none
    index: Array  # [N, k], rows of xy; -1 where there is none


@dataclass(frozen=True, kw_only=True, eq=False)
class SmoothTracks:
    position: Array  # [N, 2]
    velocity: Array  # [N, 2]
    acceleration: Array  # [N, 2]
