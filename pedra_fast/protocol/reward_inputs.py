"""What the reward takes of each clip in a comparison: the same stretch of time for all models, and
the worst case for whatever a clip does not show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import Frames, Notice, Trajectories
from ..data.columns import TIME_SLACK
from ..kernels.arrays import NDArray
from ..metrics import measure_trajectories
from ..metrics.boxes import measured_rows
from ..settings import MetricSettings
from .clips import Clips
from .lengths import Judged, judged_lengths, short_clips_warning
from .reference import Reference
from .reward import realism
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


def _means(clips: Clips, judged: NDArray, is_unknown: NDArray) -> dict[str, NDArray]:
    """Only the clips that are cut, or whose events are unknown, are read again."""
    means, settings = clips.means(), clips.run.settings.metrics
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


def _unknown_events_warning(clips: Clips, is_unknown: NDArray) -> Notice:
    fix = "score them with --size WxH" if clips.has_boxes[is_unknown].all() else "give their boxes"
    message = (
        f"{is_unknown.sum():,} clips do not tell where the image ends, so realism counts each "
        f"track that may have vanished or appeared; {fix}"
    )
    return Notice("unknown_events", f"{clips.name}: {message}")


def _ceilings(
    models: Sequence[Clips], lengths: Sequence[Judged], rewards: list[NDArray]
) -> list[NDArray]:
    """The most that each clip can earn. For one that ends early, that is the least that a whole
    clip of its prompt earns; a model that has none of that prompt gives its mean."""
    ceilings = [1.0 * (judged.seconds > 0) for judged in lengths]
    early = [clips.unit[judged.ends_early] for clips, judged in zip(models, lengths, strict=True)]
    worst = dict.fromkeys(np.concatenate(early), 1.0)
    for clips, judged, of_clips in zip(models, lengths, rewards, strict=True):
        is_whole = (judged.seconds > 0) & ~judged.ends_early
        if not is_whole.any():
            continue
        for unit, reward in zip(clips.unit[is_whole], of_clips[is_whole], strict=True):
            if unit in worst:
                worst[unit] = min(worst[unit], reward)
        mean = of_clips[is_whole].mean()
        worst |= {unit: min(worst[unit], mean) for unit in worst.keys() - set(clips.unit)}
    for ceiling, judged, units in zip(ceilings, lengths, early, strict=True):
        ceiling[judged.ends_early] = [worst[unit] for unit in units]
    return ceilings


def with_reward_inputs(
    models: Sequence[Clips], reference: Reference, warnings: list[Notice], *, common: bool
) -> list[Clips]:
    # Where all clips are trajectory files, the terms that need boxes are left out for all alike.
    any_boxes, each = any(clips.has_boxes.any() for clips in models), []
    lengths = judged_lengths(models, common=common)
    for clips, (judged, _) in zip(models, lengths, strict=True):
        is_unknown = clips.is_ok & ~clips.has_events & any_boxes
        each.append(_means(clips, judged, is_unknown))
        warnings += short_clips_warning(clips, clips.is_ok & (judged == 0), "pass --common")
        if is_unknown.any():
            warnings.append(_unknown_events_warning(clips, is_unknown))
    detected = [means["detected"][~np.isnan(means["detected"])] for means in each]
    worst = min((shares.mean() for shares in detected if len(shares)), default=np.nan)
    for means in each:
        means["detected"][np.isnan(means["detected"])] = worst
    rewards = [
        realism(reference, means, means["seconds"], clips.is_ok)
        for clips, means in zip(models, each, strict=True)
    ]
    for means, ceiling in zip(each, _ceilings(models, lengths, rewards), strict=True):
        means["ceiling"] = ceiling
    columns = [(name, float) for name in each[0]]
    return [
        replace(clips, reward_inputs=np.rec.fromarrays([*means.values()], columns))
        for clips, means in zip(models, each, strict=True)
    ]
