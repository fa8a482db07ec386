"""Decides which of the flow's tracklets are real, by the votes of the keyframes that saw them.

A detector's false boxes come and go from one view to the next, while a person is seen again and
again. So many weak detections make a person, and a single strong one does not.
"""

from dataclasses import replace

import numpy as np

from ..data import Detections, RowFlag
from ..data.boxes import area, height_at_foot, intersection_area
from ..data.columns import run_offsets
from ..kernels.arrays import NDArray
from ..settings import TrackerSettings
from .nms import overlapping_pairs, without_duplicates, without_tails
from .pieces import Pieces, Sightings

# A detection gets half a vote at odds this many times below those of the clip's best ones.
_HALF_VOTE_ODDS = 25
_MAX_SCORE = 0.9985
# A detection that lies wholly inside a better one has its odds divided by this.
_COVERED_ODDS = 7
# And one that is far too short or tall for its place, by this.
_ODD_SIZE_ODDS = 30
_MIN_TRACKLET_VOTES = 0.6
_MAX_FLOW_GAP = 0.25  # seconds
# A track whose centre scatters by under this share of its height needs this share of the votes.
_FIXED, _FIXED_VOTE_SHARE = 0.03, 0.6


def _odds(score: NDArray) -> NDArray:
    score = np.minimum(score, _MAX_SCORE)
    return np.asarray(score / (1 - score))


def is_detected(rows: Detections) -> NDArray:
    return np.asarray(rows.flags & RowFlag.PROPAGATED == 0)


def half_vote_odds(detections: Detections, settings: TrackerSettings) -> float:
    """Detectors are not calibrated alike: DETR gives a clear person 0.999 and a traffic cone 0.8,
    where others give a person 0.7. So votes are relative to the clip's best scores."""
    score = detections.score[is_detected(detections) & (detections.score >= settings.start_score)]
    best = np.quantile(_odds(score), 0.9) if len(score) else 0
    return float(max(best / _HALF_VOTE_ODDS, _odds(np.array(settings.start_score)), 1e-3))


def vote(score: NDArray, half_vote: NDArray | float) -> NDArray:
    """From 0 to 1. `half_vote` is in odds."""
    return np.asarray(_odds(score) / (_odds(score) + half_vote))


def votes_of(detections: Detections, settings: TrackerSettings) -> NDArray:
    """Each row's. Only keyframes vote."""
    detected = is_detected(detections)
    box, score = detections.box[detected], detections.score[detected]
    i, j = overlapping_pairs(detections._frame_index[detected], box)
    covered, votes = np.zeros(len(box)), np.zeros(len(detections))
    np.maximum.at(
        covered, i, intersection_area(box[i], box[j]) / area(box[i]) * (score[j] > score[i])
    )
    votes[detected] = vote(score, half_vote_odds(detections, settings) * _COVERED_ODDS**covered)
    return votes


def with_size_prior(
    votes: NDArray, detections: Detections, seen: Sightings, settings: TrackerSettings
) -> NDArray:
    """Lowers the votes for boxes that fit nobody who stands where they end: heads, posters, groups,
    and dummies in raised windows. For things of one height."""
    box, in_view = detections.box, ~seen.edges[:, [1, 3]].any(axis=1)
    if not len(box):
        return votes
    expected = height_at_foot(box, votes**2 * in_view + 1e-4).clip(1)
    share = np.minimum(box[:, 3] / expected, expected / box[:, 3])
    is_odd = in_view & (share < settings.min_height_share)
    return np.where(is_odd, votes / (votes + _ODD_SIZE_ODDS * (1 - votes)), votes)


def elected_tracklets(
    tracklets: Pieces, detected: NDArray, votes: NDArray, settings: TrackerSettings
) -> Pieces:
    """Those that are worth linking."""
    tracklets = tracklets.where(tracklets.total(votes) >= _MIN_TRACKLET_VOTES)
    if not len(tracklets):
        return tracklets
    tracklets = without_duplicates(without_tails(tracklets, detected), votes, settings)
    # Where the flow was lost, only two guesses' overlap made the join. Linking sees colours too.
    starts = (np.diff(tracklets.time) > _MAX_FLOW_GAP) | (np.diff(tracklets.owner) > 0)
    return replace(tracklets, offsets=run_offsets(np.r_[0, starts].cumsum()))


def elected_tracks(
    tracks: Pieces, detected: NDArray, votes: NDArray, settings: TrackerSettings, *, upright: bool
) -> Pieces:
    total, frame = tracks.total(votes), tracks.seen.frame
    keyframes = tracks.total(np.isin(frame, frame[detected]))
    # A shot's first or last frame cuts a track short, so only the share of its votes can tell.
    is_cut_short = tracks.total((frame == 0) | (frame == len(tracks.seen.times) - 1)) > 0
    # A rack of clothes or a dummy is seen at every keyframe too, but faintly, and it never moves.
    centre, height = tracks.seen.centre[tracks.rows], tracks.mean(tracks.seen.box[tracks.rows, 3])
    scatter = np.sqrt(tracks.mean((centre - tracks.mean(centre)[tracks.owner]) ** 2).sum(axis=1))
    is_fixed = upright & (scatter < _FIXED * height)
    share = np.maximum(settings.min_vote_share, _FIXED_VOTE_SHARE * is_fixed)
    needed = np.maximum(settings.min_votes * ~is_cut_short, share * keyframes)
    return tracks.where(total >= needed)
