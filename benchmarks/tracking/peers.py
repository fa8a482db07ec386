"""The trackers of the `trackers` package, at their defaults but for the frame rate."""

import numpy as np
import supervision
import trackers

from pedra_fast import Tracks

PEERS = {
    "ByteTrack": trackers.ByteTrackTracker,
    "OC-SORT": trackers.OCSORTTracker,
    "BoT-SORT": trackers.BoTSORTTracker,
}


def to_supervision(detections):
    xyxy = np.hstack([detections.box[:, :2], detections.box[:, :2] + detections.box[:, 2:]])
    parts = (np.split(column, detections.offsets[1:-1]) for column in (xyxy, detections.score))
    return [
        supervision.Detections(box, confidence=score) for box, score in zip(*parts, strict=True)
    ]


def run_tracker(name, detections, frames):
    tracker = PEERS[name](frame_rate=(len(detections.frames) - 1) / detections.frames.duration)
    return [tracker.update(boxes) for boxes in frames]


def to_tracks(detections, results):
    results = [boxes[boxes.tracker_id >= 0] for boxes in results]
    xyxy = np.concatenate([boxes.xyxy for boxes in results])
    return Tracks(
        frame=np.repeat(detections.frames.number, list(map(len, results))),
        id=np.concatenate([boxes.tracker_id for boxes in results]),
        box=np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]),
        frames=detections.frames,
        size=detections.size,
    )


def track_with(name, detections):
    return to_tracks(detections, run_tracker(name, detections, to_supervision(detections)))
