"""From detections to tracks: tracklets, then links between them, then boxes and gaps repaired.

A video's tracklets come from optical flow. Those of a detection file come from a Kalman filter.
"""

from functools import partial
from typing import Any

import numpy as np

from ..data import Detections, RowFlag, Tracks
from ..data.boxes import round_boxes
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .appearance import ColourMeasure
from .cues import NO_CUES, Cues
from .cutting import cut_at_doubts, is_clutter, with_loose_ends
from .gaps import with_boxes_in_gaps, with_filled_gaps
from .linking import joined
from .native import associate, unduplicated
from .occlusion import split_at_open_gaps, with_supposed_rows, with_whole_bodies
from .pieces import Pieces, Sightings
from .repair import repaired_boxes
from .shots import shot_by_shot
from .voting import elected_tracklets, elected_tracks, is_detected, votes_of, with_size_prior

# A certain box scores this far from a sure one towards the clip's best.
_CERTAINTY = 0.75
_NEARLY_THE_SAME = 0.7, 0.95  # in overlap, and in containment
# A track that is sure for so many seconds stays, however it fades.
_SURE_SECONDS = 1.5


def _thresholds(score: NDArray, settings: TrackerSettings) -> tuple[float, float]:
    """The scores of a sure box and of a certain one. Detectors are not calibrated alike: DETR gives
    a clear person 0.99 and a traffic cone 0.6, where others give a person 0.7."""
    likely = score[score >= settings.start_score]
    best = float(np.quantile(likely, 0.9)) if len(likely) else 0
    sure = max(settings.start_score, settings.start_share * best)
    return sure, sure + _CERTAINTY * max(best - sure, 0)


def _distinct(detections: Detections, settings: TrackerSettings) -> NDArray:
    """Two boxes that are both certain are two people, unless they are nearly the same."""
    keep = unduplicated(detections, settings.max_iou, settings.max_containment)
    score = np.nan_to_num(detections.score, nan=1)
    spared = ~keep & (score >= _thresholds(score[keep], settings)[1])
    return keep | spared & unduplicated(detections, *_NEARLY_THE_SAME) if spared.any() else keep


def _linked(tracklets: Pieces, settings: TrackerSettings) -> Pieces:
    colours = tracklets.seen.colours
    colour = None if colours is None else ColourMeasure.learn(tracklets, colours)
    return joined(tracklets, colour, settings)


def _by_votes(
    detections: Detections,
    seen: Sightings,
    ids: NDArray,
    settings: TrackerSettings,
    *,
    upright: bool,
) -> Pieces:
    detected, votes = is_detected(detections), votes_of(detections, settings)
    if upright:
        votes = with_size_prior(votes, detections, seen, settings)
    tracklets = elected_tracklets(Pieces.of(seen, ids), detected, votes, settings)
    if not len(tracklets):
        return tracklets
    tracks = elected_tracks(
        _linked(tracklets, settings), detected, votes, settings, upright=upright
    )
    return tracks.where(np.diff(tracks.offsets) >= settings.min_rows)


def _by_kalman_filter(
    detections: Detections, seen: Sightings, settings: TrackerSettings, *, upright: bool
) -> Pieces:
    sure, certain = _thresholds(seen.score, settings)
    chain, lead = associate(seen, sure, settings)
    chains = Pieces.of(seen, chain)
    if not len(chains):
        return chains
    pieces, lasting = cut_at_doubts(chains, lead, settings)
    clutter = is_clutter(pieces, detections.box, certain, settings) & upright
    tracks = pieces.where(lasting & ~clutter)
    if not len(tracks):
        return tracks
    tracks = _linked(tracks, settings)
    share = tracks.mean(seen.score[tracks.rows] >= sure)
    real = (share >= settings.min_sure_share) | (share * tracks.duration >= _SURE_SECONDS)
    tracks = tracks.where(real & (np.diff(tracks.offsets) >= settings.min_rows))
    if not len(tracks):
        return tracks
    usable = np.ones(len(seen.frame), bool)
    usable[pieces.rows] = ~clutter[pieces.owner]
    # Unsure boxes start no chain, so those before a track's start are found only from its far side.
    backwards = Pieces.of(seen, associate(seen, sure, settings, backwards=True)[0])
    tracks = with_loose_ends(tracks, chains, usable, forwards=True)
    return with_boxes_in_gaps(with_loose_ends(tracks, backwards, usable, forwards=False))


def _voted_labels(tracks: Pieces, detections: Detections) -> NDArray:
    votes = np.zeros((len(tracks), len(detections.classes)))
    np.add.at(votes, (tracks.owner, detections.label[tracks.rows]), tracks.seen.score[tracks.rows])
    return np.asarray(votes.argmax(axis=1))


def track(
    detections: Detections, settings: TrackerSettings, cues: Cues = NO_CUES, *, upright: bool = True
) -> Tracks:
    """Follows things of one kind, whatever their labels; each track gets its commonest one.
    `upright` says that they are of one height, as people are."""
    follow = partial(_track_shot, settings=settings, upright=upright)
    return finished(shot_by_shot(detections, cues, follow), cues, settings)


def finished(tracks: Tracks, cues: Cues, settings: TrackerSettings) -> Tracks:
    """Tracks whose gaps are filled, with all the unseen rows or none, as `fill_gaps` says."""
    if settings.fill_gaps:
        return with_supposed_rows(tracks, cues, settings)
    return tracks._where(tracks.flags & RowFlag.FILLED == 0)


def _track_shot(
    detections: Detections, cues: Cues, settings: TrackerSettings, *, upright: bool
) -> Tracks:
    keep = ~(detections.score < settings.min_score)
    if cues.tracklets is None:
        keep[keep] = _distinct(detections._where(keep), settings)
    detections, cues = detections._where(keep), cues.of_rows(keep)
    seen = Sightings.of(detections, cues)
    if cues.tracklets is None:
        pieces = _by_kalman_filter(detections, seen, settings, upright=upright)
    else:
        pieces = _by_votes(detections, seen, cues.tracklets, settings, upright=upright)
    clip: dict[str, Any] = {
        "frames": detections.frames,
        "size": detections.size,
        "classes": detections.classes,
    }
    if not len(pieces):
        return Tracks(frame=[], id=[], box=[], **clip)

    rows, (box, repaired) = pieces.rows, repaired_boxes(pieces, settings)
    tracks = Tracks(
        frame=detections.frame[rows],
        id=pieces.owner + 1,
        box=round_boxes(cues.in_frame(box, seen.frame[rows])),
        score=detections.score[rows],
        label=_voted_labels(pieces, detections)[pieces.owner],
        flags=detections.flags[rows] | repaired * int(RowFlag.REPAIRED),
        **clip,
    )
    if not upright or cues.tracklets is None:
        return with_filled_gaps(tracks, cues)
    return split_at_open_gaps(with_filled_gaps(with_whole_bodies(tracks), cues))
