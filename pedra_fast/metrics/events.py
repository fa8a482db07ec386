"""Why each track starts and ends. A start is an end with time reversed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Tracks
from ..data.boxes import intersection_area
from ..data.columns import TIME_SLACK, equal_pairs
from ..kernels.arrays import NDArray
from ..settings import MetricSettings

# The first that holds is the cause.
CAUSES = ("clip_edge", "cut", "frame_edge", "merged", "hidden", "too_small", "vanished")
# Someone who goes behind another and never comes out has merged with them as well.
INTO_ANOTHER = CAUSES.index("merged"), CAUSES.index("hidden")
# A box touches the image's edge within this fraction of its height.
_EDGE_MARGIN = 0.04
_VELOCITY_SECONDS, _LOOKAHEAD_SECONDS = 0.5, 0.3

# The lower edges of the bands of box height, in pixels, by which events are counted.
_HEIGHT_BANDS = (0, 25, 50, 100, 200)
_COUNTED = ("disappearance", "appearance", "merge")
NO_HEIGHT_COUNTS = np.zeros((len(_HEIGHT_BANDS), 1 + len(_COUNTED)), np.int64)


@dataclass(frozen=True)
class Endpoints:
    """One end of every track."""

    id: NDArray
    frame: NDArray
    time: NDArray  # from the clip's first frame
    foot: NDArray
    height: NDArray
    cause: NDArray  # indices into CAUSES
    counted: NDArray  # as a disappearance, or an appearance


@dataclass(frozen=True)
class Events:
    starts: Endpoints
    ends: Endpoints

    @property
    def appears(self) -> NDArray:
        return self.starts.counted

    @property
    def disappears(self) -> NDArray:
        return self.ends.counted

    @property
    def merges(self) -> NDArray:
        return np.asarray(self.ends.counted & np.isin(self.ends.cause, INTO_ANOTHER))

    def columns(self) -> dict[str, NDArray]:
        """In order of time."""
        both = {k: np.concatenate([v, vars(self.ends)[k]]) for k, v in vars(self.starts).items()}
        columns = {
            "kind": np.repeat(["start", "end"], len(self.starts.id)),
            "track": both["id"],
            "cause": np.array(CAUSES)[both["cause"]],
            "counted": both["counted"],
            "frame": both["frame"],
            "time": both["time"].round(6),
            "x": both["foot"][:, 0].round(1),
            "y": both["foot"][:, 1].round(1),
            "height": both["height"].round(1),
        }
        order = np.argsort(both["frame"], kind="stable")
        return {name: column[order] for name, column in columns.items()}

    def to_dicts(self) -> list[dict[str, Any]]:
        columns = self.columns()
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]


def _displacement(tracks: Tracks, rows: NDArray, ahead: float) -> NDArray:
    """How far each row's box would go in `ahead` seconds, at the velocity of the rows before it."""
    track = tracks.offsets.searchsorted(rows, "right") - 1
    steps = np.ceil(_VELOCITY_SECONDS / np.median(np.diff(tracks.frames.time))) * np.sign(ahead)
    behind = (rows - int(steps)).clip(tracks.offsets[track], tracks.offsets[track + 1] - 1)
    time, foot = tracks.time, tracks.foot
    span = np.where(behind == rows, np.inf, time[rows] - time[behind])
    return np.asarray((foot[rows] - foot[behind]) * (ahead / span)[:, None])


def _merged_or_hidden(
    tracks: Tracks, rows: NDArray, ahead: float, settings: MetricSettings
) -> tuple[NDArray, NDArray]:
    """Whether each of `rows` overlaps a continuing track at the same depth, or a nearer one. A
    detector loses one of two people just before they meet, so both are extrapolated by `ahead`."""
    continuing = np.delete(np.arange(len(tracks)), rows)
    which, other = equal_pairs(tracks.frame[rows], tracks.frame[continuing])

    a, b = tracks.box[rows[which]], tracks.box[continuing[other]]
    extrapolated = a.copy()
    extrapolated[:, :2] += _displacement(tracks, rows, ahead)[which] - _displacement(
        tracks, continuing[other], ahead
    )
    a = np.where(
        (intersection_area(extrapolated, b) > intersection_area(a, b))[:, None], extrapolated, a
    )
    covered = intersection_area(a, b) / (a[:, 2] * a[:, 3])
    nearer = (b[:, 1] + b[:, 3] - a[:, 1] - a[:, 3]) / a[:, 3]
    # Someone much larger is nearer, even if the image's edge cuts their feet off.
    larger = np.log(b[:, 3] / a[:, 3])
    beside = (np.abs(nearer) <= settings.merge_depth) & (np.abs(larger) <= settings.merge_depth)
    merged = beside & (covered > settings.merge_overlap)
    hidden = ~beside & (nearer > -settings.merge_depth) & (covered > settings.hidden_overlap)
    each = np.arange(len(rows))
    return np.isin(each, which[merged]), np.isin(each, which[hidden])


def _ends(
    tracks: Tracks, cuts: NDArray, size: tuple[int, int], settings: MetricSettings, *, last: bool
) -> Endpoints:
    rows, times = tracks.offsets[1:] - 1 if last else tracks.offsets[:-1], tracks.frames.time
    shot_ends = times[np.r_[cuts - 1, -1] if last else np.r_[0, cuts]]
    shot_end = shot_ends[cuts.searchsorted(tracks._frame_index[rows], "right")]
    time, box, foot = tracks.time[rows], tracks.box[rows], tracks.foot[rows]
    in_mid_shot = np.abs(shot_end - time) > settings.event_margin + TIME_SLACK
    central = np.abs(foot / size - 0.5).max(axis=1) <= settings.central_share / 2
    gaps = np.hstack([box[:, :2], size - box[:, :2] - box[:, 2:]])
    # A head above the image is no way out of it.
    touching = gaps[:, [0, 2, 3]].min(axis=1) <= _EDGE_MARGIN * box[:, 3]
    small = box[:, 3] < settings.small_share * min(size)
    ahead = _LOOKAHEAD_SECONDS * (1 if last else -1)
    holds = [
        ~in_mid_shot & (shot_end == times[-last]),
        ~in_mid_shot,
        ~central | touching,
        *_merged_or_hidden(tracks, rows, ahead, settings),
        small,
        True,
    ]
    return Endpoints(
        id=tracks.id[rows],
        frame=tracks.frame[rows],
        time=time - tracks.frames.time[0],
        foot=foot,
        height=box[:, 3],
        cause=np.argmax(np.broadcast_arrays(*holds), axis=0),
        counted=in_mid_shot & central,
    )


def find_events(
    tracks: Tracks, size: tuple[int, int], settings: MetricSettings, cuts: NDArray | None = None
) -> Events:
    """`cuts` are the indices of the frames that follow one."""
    cuts = np.zeros(0, np.int64) if cuts is None else cuts
    return Events(*(_ends(tracks, cuts, size, settings, last=last) for last in (False, True)))


def count_by_height(tracks: Tracks, events: Events) -> NDArray:
    """[bands, 4]: the tracks of each mean height, and those that disappear, appear and merge."""
    height = np.add.reduceat(tracks.box[:, 3], tracks.offsets[:-1]) / np.diff(tracks.offsets)
    columns = np.ones(len(height), int), events.disappears, events.appears, events.merges
    counts = NO_HEIGHT_COUNTS.copy()
    np.add.at(counts, np.digitize(height, _HEIGHT_BANDS) - 1, np.column_stack(columns))
    return counts


def rates_by_height(counts: NDArray) -> list[dict[str, Any]]:
    """Percentages, for the bands that hold a track."""
    bands = zip(_HEIGHT_BANDS, [*_HEIGHT_BANDS[1:], None], counts.tolist(), strict=True)
    return [
        {"from": low, "to": high, "tracks": tracks}
        | {name: 100 * count / tracks for name, count in zip(_COUNTED, failed, strict=True)}
        for low, high, (tracks, *failed) in bands
        if tracks
    ]
