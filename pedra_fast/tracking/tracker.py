"""Duplicates out, then short sure pieces, then links between those, then gaps and boxes mended."""

from functools import partial
from typing import Any

import numpy as np

from ..data import Detections, RowFlag, Tracks
from ..data.boxes import edges_reached
from ..kernels.arrays import Host
from ..settings import TrackerSettings
from .appearance import ColourMeasure
from .cues import NO_CUES, Cues, moved
from .cutting import cut_at_doubts, is_clutter, with_loose_ends
from .gaps import Gaps, with_boxes_in_gaps
from .hiding import hidden_rows
from .linking import joined
from .native import associate, unduplicated
from .pieces import Pieces, Sightings
from .repair import repaired_boxes
from .shots import shot_by_shot

# A detector stops short of the image's edge by about this share of a box's height.
_EDGE_MARGIN = 0.04
# A certain box scores this far from a sure one towards the clip's best.
_CERTAINTY = 0.75
_NEARLY_THE_SAME = 0.7, 0.95  # in overlap, and in containment
# A track that is sure for so many seconds stays, however it fades.
_SURE_SECONDS = 1.5


def _thresholds(score: Host, settings: TrackerSettings) -> tuple[float, float]:
    """The scores of a sure box and of a certain one. Detectors are not calibrated alike: DETR gives
    a clear person 0.99 and a traffic cone 0.6, where others give a person 0.7."""
    likely = score[score >= settings.start_score]
    best = float(np.quantile(likely, 0.9)) if len(likely) else 0
    sure = max(settings.start_score, settings.start_share * best)
    return sure, sure + _CERTAINTY * max(best - sure, 0)


def _distinct(detections: Detections, settings: TrackerSettings) -> Host:
    """Two boxes that are both certain are two people, unless they are nearly the same."""
    keep = unduplicated(detections, settings.max_iou, settings.max_containment)
    score = np.nan_to_num(detections.score, nan=1)
    spared = ~keep & (score >= _thresholds(score[keep], settings)[1])
    return keep | spared & unduplicated(detections, *_NEARLY_THE_SAME) if spared.any() else keep


def _sightings(detections: Detections, cues: Cues) -> Sightings:
    box, frame = detections.box, detections._frame_index
    edges = np.zeros((len(box), 4), bool)
    if detections.size is not None:
        edges = edges_reached(box, detections.size, _EDGE_MARGIN * box[:, 3:])
    if cues.to_first_frame is not None:
        box = moved(box, *cues.to_first_frame[frame].T)
    score = np.nan_to_num(detections.score, nan=1)
    return Sightings(frame, detections.frames.time, box, score, edges, cues.colours)


def _follow(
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
    colour = None if seen.colours is None else ColourMeasure.learn(tracks, seen.colours)
    tracks = joined(tracks, colour, settings)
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


def _mended(tracks: Pieces, settings: TrackerSettings) -> tuple[Host, Host, Host, Host]:
    """Each row's track, frame, box and flags. The detected rows come first."""
    box, repaired = repaired_boxes(tracks, settings)
    rows = tracks.owner, tracks.seen.frame[tracks.rows], box, repaired * int(RowFlag.REPAIRED)

    def plus(track: Host, frame: Host, box: Host, flags: int) -> tuple[Host, Host, Host, Host]:
        flagged = np.r_[rows[3], np.full(len(track), flags)]
        return np.r_[rows[0], track], np.r_[rows[1], frame], np.r_[rows[2], box], flagged

    if settings.fill_gaps:
        gaps = Gaps.of(tracks)
        rows = plus(tracks.owner[gaps.before], gaps.frame, gaps.boxes(box), RowFlag.FILLED)
        hidden = hidden_rows(tracks, box, rows[1], rows[2], settings)
        rows = plus(*hidden, RowFlag.FILLED | RowFlag.FEET_HIDDEN)
    return rows


def _voted_labels(tracks: Pieces, detections: Detections) -> Host:
    votes = np.zeros((len(tracks), len(detections.classes)))
    np.add.at(votes, (tracks.owner, detections.label[tracks.rows]), tracks.seen.score[tracks.rows])
    return np.asarray(votes.argmax(axis=1))


def track(
    detections: Detections, settings: TrackerSettings, cues: Cues = NO_CUES, *, upright: bool = True
) -> Tracks:
    """Follows things of one kind, whatever their labels; each track gets its commonest one.
    `upright` says that they are of one height, as people are."""
    return shot_by_shot(detections, cues, partial(_track_shot, settings=settings, upright=upright))


def _track_shot(
    detections: Detections, cues: Cues, settings: TrackerSettings, *, upright: bool
) -> Tracks:
    keep = ~(detections.score < settings.min_score)
    keep[keep] = _distinct(detections._where(keep), settings)
    detections, cues = detections._where(keep), cues.of_rows(keep)
    seen = _sightings(detections, cues)
    tracks = _follow(detections, seen, settings, upright=upright)
    clip: dict[str, Any] = {
        "frames": detections.frames,
        "size": detections.size,
        "classes": detections.classes,
    }
    if not len(tracks):
        return Tracks(frame=[], id=[], box=[], **clip)

    owner, frame, box, flags = _mended(tracks, settings)
    if cues.to_first_frame is not None:
        scale, shift = cues.to_first_frame[frame].T
        box = moved(box, 1 / scale, -shift / scale)
    # Rounded, so that a MOT file holds them exactly in a few digits.
    box = box.round(2).clip((-1e9, -1e9, 0.01, 0.01), 1e9)
    score = np.full(len(frame), np.nan)
    score[: len(tracks.rows)] = detections.score[tracks.rows]
    flags[: len(tracks.rows)] |= detections.flags[tracks.rows]
    label = _voted_labels(tracks, detections)[owner]
    numbers = detections.frames.number[frame]
    return Tracks(
        frame=numbers, id=owner + 1, box=box, score=score, label=label, flags=flags, **clip
    )
