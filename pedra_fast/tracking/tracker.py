"""The offline tracker: detections, then tracklets, then tracks.

A video's tracklets come from optical flow, and a detection file's from a Kalman filter. Each shot
is tracked separately, so no track crosses a cut.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..data import Detections, Frames, RowFlag, Tracks
from ..data.boxes import round_boxes
from ..data.columns import group_of_rows, run_offsets
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from . import association, voting
from .boxes import interpolate_gaps, repair_boxes
from .cues import NO_CUES, Cues
from .linking import link_tracklets
from .occlusion import complete_amodal_boxes, extrapolate_occluded, split_at_unoccluded_gaps
from .tracklets import StabilisedBoxes, Tracklets


def track(
    detections: Detections,
    settings: TrackerSettings,
    cues: Cues = NO_CUES,
    *,
    pedestrians: bool = True,
) -> Tracks:
    """Tracks the detections whatever their labels. `pedestrians` turns on the steps that assume
    upright objects of about one height."""
    shots = [
        _track_shot(shot, shot_cues, settings, pedestrians)
        for shot, shot_cues in _split_into_shots(detections, cues)
    ]
    tracks = shots[0] if len(shots) == 1 else concatenate_tracks(shots, frames=detections.frames)
    return finalise_tracks(tracks, cues, settings)


def _track_shot(
    detections: Detections, cues: Cues, settings: TrackerSettings, pedestrians: bool
) -> Tracks:
    has_flow = cues.tracklets is not None

    # 1. Threshold the scores, and run NMS. With optical flow, NMS works on tracklets instead.
    keep = ~(detections.score < settings.min_score)  # keeps NaN
    if not has_flow:
        keep[keep] = association.distinct_detections(detections._where(keep), settings)
    detections, cues = detections._where(keep), cues.select(keep)

    # 2. Compensate the camera's motion.
    observations = StabilisedBoxes.from_rows(detections, cues)

    # 3. Form tracklets, link them, and drop the false positives.
    if cues.tracklets is None:
        linked = _link_kalman_tracklets(detections, observations, settings, pedestrians)
    else:
        tracklets = Tracklets.from_ids(observations, cues.tracklets)
        linked = _link_flow_tracklets(detections, tracklets, settings, pedestrians)

    # 4. Repair the boxes, and return to each frame's pixels.
    tracks = _to_tracks(linked, detections, cues, settings)
    if not len(tracks):
        return tracks

    # 5. Interpolate the gaps. In a video, people's occlusions are checked around that.
    if not (has_flow and pedestrians):
        return interpolate_gaps(tracks, cues)
    return split_at_unoccluded_gaps(interpolate_gaps(complete_amodal_boxes(tracks), cues))


def finalise_tracks(tracks: Tracks, cues: Cues, settings: TrackerSettings) -> Tracks:
    """With `fill_gaps`, adds the extrapolated rows. Without, removes the interpolated ones."""
    if settings.fill_gaps:
        return extrapolate_occluded(tracks, cues, settings)
    return tracks._where(tracks.flags & RowFlag.FILLED == 0)


def _link_flow_tracklets(
    detections: Detections, tracklets: Tracklets, settings: TrackerSettings, pedestrians: bool
) -> Tracklets:
    detected, votes = voting.is_detected(detections), voting.detection_votes(detections, settings)
    if pedestrians:
        votes = voting.apply_height_prior(votes, detections, tracklets.observations, settings)
    tracklets = voting.filter_tracklets(tracklets, detected, votes, settings)
    if not len(tracklets):
        return tracklets
    tracks = link_tracklets(tracklets, settings)
    tracks = voting.filter_tracks(tracks, detected, votes, settings, pedestrians=pedestrians)
    return tracks.select(tracks.length >= settings.min_rows)


def _link_kalman_tracklets(
    detections: Detections,
    observations: StabilisedBoxes,
    settings: TrackerSettings,
    pedestrians: bool,
) -> Tracklets:
    confident, certain = association.ScoreThresholds.from_scores(observations.score, settings)
    forward, margin = association.associate(observations, confident, settings)
    if not len(forward):
        return forward
    tracklets, is_long = association.split_at_ambiguities(forward, margin, settings)
    is_clutter = association.is_clutter(tracklets, detections.box, certain, settings) & pedestrians
    linkable = tracklets.select(is_long & ~is_clutter)
    if not len(linkable):
        return linkable
    tracks = association.confident_tracks(link_tracklets(linkable, settings), confident, settings)
    if not len(tracks):
        return tracks

    # Recover the detections that are left over, at both ends of each track and in its gaps. Weak
    # boxes start no tracklet, so only a backward pass finds those before a track's start.
    usable = np.ones(len(observations), bool)
    usable[tracklets.rows] = ~is_clutter[tracklets.index]
    backward, _ = association.associate(observations, confident, settings, backwards=True)
    tracks = association.extend_tracks(tracks, forward, usable, forwards=True)
    tracks = association.extend_tracks(tracks, backward, usable, forwards=False)
    return association.assign_to_gaps(tracks)


def _to_tracks(
    linked: Tracklets, detections: Detections, cues: Cues, settings: TrackerSettings
) -> Tracks:
    """With repaired boxes. Each track gets the label with the highest total score."""
    clip: dict[str, Any] = {
        "frames": detections.frames,
        "size": detections.size,
        "classes": detections.classes,
    }
    if not len(linked):
        return Tracks(frame=[], id=[], box=[], **clip)
    rows, (box, is_repaired) = linked.rows, repair_boxes(linked, settings)
    label_scores = np.zeros((len(linked), len(detections.classes)))
    np.add.at(label_scores, (linked.index, detections.label[rows]), linked.score)
    return Tracks(
        frame=detections.frame[rows],
        id=linked.index + 1,
        box=round_boxes(cues.unstabilise(box, linked.frame)),
        score=detections.score[rows],
        label=label_scores.argmax(axis=1)[linked.index],
        flags=detections.flags[rows] | is_repaired * int(RowFlag.REPAIRED),
        **clip,
    )


def _split_into_shots(detections: Detections, cues: Cues) -> Iterator[tuple[Detections, Cues]]:
    if not len(cues.cuts):
        yield detections, cues
        return
    for first, end in pairwise([0, *cues.cuts, len(detections.frames)]):
        rows, span = slice(*detections.offsets[[first, end]]), slice(first, end)
        frames = Frames(number=detections.frames.number[span], time=detections.frames.time[span])
        transforms = None if cues.to_first_frame is None else cues.to_first_frame[span]
        shot_cues = replace(cues.select(rows), to_first_frame=transforms)
        yield detections._rebuilt(rows, frames=frames), shot_cues


def concatenate_tracks(parts: Sequence[Tracks], **changes: Any) -> Tracks:
    """Each part's ids count from 1, and are shifted to follow those of the part before. `changes`
    go to the constructor."""
    shifts = np.cumsum([0, *(len(part.offsets) - 1 for part in parts[:-1])])
    ids = np.concatenate([part.id + shift for part, shift in zip(parts, shifts, strict=True)])
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("frame", "box", "score", "label", "flags")
    }
    return parts[0]._rebuilt(id=ids, **columns, **changes)


def split_at_cuts(tracks: Tracks, cuts: NDArray) -> Tracks:
    """For another tracker's output: the part of a track after a cut gets a new id."""
    shot = cuts.searchsorted(tracks._frame_index, "right")
    is_after_cut = shot > shot[tracks.offsets[:-1]][group_of_rows(tracks.offsets)]
    if not is_after_cut.any():
        return tracks
    if tracks.id.dtype.kind == "U":
        new_id = np.strings.add(np.strings.add(tracks.id, " in shot "), (shot + 1).astype(str))
    else:
        part = group_of_rows(np.union1d(tracks.offsets, run_offsets(shot)))
        new_id = tracks.id.max() + 1 + np.unique(part[is_after_cut]).searchsorted(part)
    return tracks._rebuilt(id=np.where(is_after_cut, new_id, tracks.id))
