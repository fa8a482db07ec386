"""What the reward takes of each clip in a comparison: the same stretch of time for all models, and
the worst case for whatever a clip does not show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import Frames, Notice, Trajectories
from ..data.columns import TIME_SLACK
from ..kernels.arrays import Host
from ..metrics import measure_trajectories
from ..metrics.pixels import measured_rows
from ..settings import MetricSettings
from .clips import Clips
from .lengths import judged_seconds, short_clips_warning
from .stored_tracks import StoredTracks, stored_tracks
from .track_ends import extent_of, known_ends, worst_case_ends

_Totals = dict[str, tuple[float, int]]


def _beginning(clip: Trajectories, seconds: float) -> Trajectories:
    end = clip.frames.time[0] + seconds + TIME_SLACK
    rows, kept = clip.time <= end, clip.frames.time <= end
    frames = Frames(number=clip.frames.number[kept], time=clip.frames.time[kept])
    return Trajectories(frame=clip.frame[rows], id=clip.id[rows], xy=clip.xy[rows], frames=frames)


def _measure(clip: Trajectories, tracks: StoredTracks | None, settings: MetricSettings) -> _Totals:
    """As `score` does, for a clip that is cut. Boxes count even where they have no position."""
    totals: _Totals = {**measure_trajectories([clip], settings)[0]}
    if tracks is not None:
        tracks = tracks.until(clip.frames.time[-1])
        rows, kept = measured_rows(tracks.time, tracks.offsets, settings)
        totals["population"] = rows.sum(), len(clip.frames)
        totals["dropped_tracks"] = (~kept).sum(), len(kept)
        totals["detected"] = tracks.unfilled_rows()
    return totals


def _means(clips: Clips, judged: Host, is_unknown: Host) -> dict[str, Host]:
    """Only the clips that are cut, or whose events are unknown, are read again."""
    means, settings = clips.means() | {"seconds_judged": judged}, clips.run.settings.metrics
    is_cut, has_boxes = (judged > 0) & (judged < means["seconds"]), clips.has_boxes
    means["seconds"][is_cut] = judged[is_cut]
    extent, has_events = extent_of(clips.where(is_unknown & has_boxes)), clips.has_events
    for place in np.flatnonzero(is_cut | is_unknown).tolist():
        row = int(clips.row[place])
        whole = clips.run.trajectories(row)
        tracks = stored_tracks(clips.run, row) if has_boxes[place] else None
        part = _beginning(whole, judged[place]) if is_cut[place] else whole
        totals = _measure(part, tracks, settings) if is_cut[place] else {}
        if has_events[place] or is_unknown[place]:
            ends = (
                worst_case_ends(whole, tracks, extent, settings)
                if is_unknown[place]
                else known_ends(*clips.sized_copy[place] or (clips.run, row))
            )
            totals |= ends.totals(part.frames.duration, settings)
        for name, (total, count) in totals.items():
            means[name][place] = total / count if count else np.nan
    return means


def _unknown_events_warning(clips: Clips, is_unknown: Host) -> Notice:
    fix = "score them with --size WxH" if clips.has_boxes[is_unknown].all() else "give their boxes"
    message = (
        f"{is_unknown.sum():,} clips do not tell where the image ends, so realism counts each "
        f"track that may have vanished or appeared; {fix}"
    )
    return Notice("unknown_events", f"{clips.name}: {message}")


def with_reward_inputs(
    models: Sequence[Clips], warnings: list[Notice], *, common: bool
) -> list[Clips]:
    # Where all clips are trajectory files, the terms that need boxes are left out for all alike.
    any_boxes, each = any(clips.has_boxes.any() for clips in models), []
    for clips, judged in zip(models, judged_seconds(models, common=common), strict=True):
        is_unknown = clips.is_ok & ~clips.has_events & any_boxes
        each.append(_means(clips, judged, is_unknown))
        warnings += short_clips_warning(clips, clips.is_ok & (judged == 0), "pass --common")
        if is_unknown.any():
            warnings.append(_unknown_events_warning(clips, is_unknown))
    detected = [means["detected"][~np.isnan(means["detected"])] for means in each]
    worst = min((shares.mean() for shares in detected if len(shares)), default=np.nan)
    for means in each:
        means["detected"][np.isnan(means["detected"])] = worst
    columns = [(name, float) for name in each[0]]
    return [
        replace(clips, reward_inputs=np.rec.fromarrays([*means.values()], columns))
        for clips, means in zip(models, each, strict=True)
    ]
