"""Ground truth boxes, and the evaluation of tracks against them.

The regression checks also run this file with older commits, so it uses only the public API.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from pedra_fast import Frames, Tracks

# Ground truth, detections, frame rate and size.
FILES = {
    "PETS, DETR": ("pets/gt.txt", "pets/det_detr.txt", 7, (768, 576)),
    "PETS, Faster R-CNN": ("pets/gt.txt", "pets/det_frcnn.txt", 7, (768, 576)),
    "MOT17-02": (*(f"mot/MOT17-02-FRCNN/{n}/{n}.txt" for n in ("gt", "det")), 30, (1920, 1080)),
    "TUD-Stadtmitte": (*(f"mot/TUD-Stadtmitte/{n}/{n}.txt" for n in ("gt", "det")), 25, (640, 480)),
}
# MOTChallenge's person on a vehicle, static person, distractor and reflection.
DISTRACTORS = (2, 7, 8, 12)
MIN_VISIBILITY = 0.25
VISIBLE, OCCLUDED, IGNORED, NO_PERSON = 2, 1, 0, -1


def iou_matrix(a, b):
    a, b = a[:, None], b[None]
    far = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    intersection = (far - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=2)
    return intersection / (a[..., 2:].prod(axis=2) + b[..., 2:].prod(axis=2) - intersection)


@dataclass(frozen=True)
class Truth:
    """`rows` are frame, id, box, and one of VISIBLE, OCCLUDED, IGNORED and NO_PERSON."""

    rows: np.ndarray
    frames: Frames
    size: tuple

    @classmethod
    def read(cls, path, fps, size):
        table = np.loadtxt(path, delimiter=",")
        state = np.where(table[:, 6] > 0, VISIBLE, IGNORED)
        if table.shape[1] == 9:
            state[(state == IGNORED) & ~np.isin(table[:, 7], DISTRACTORS)] = NO_PERSON
            state[(state == VISIBLE) & (table[:, 8] < MIN_VISIBILITY)] = OCCLUDED
        table[:, 6] = state
        numbers = np.arange(1, table[:, 0].max() + 1)
        return cls(table[:, :7], Frames(number=numbers, time=(numbers - 1) / fps), size)

    def during(self, frames):
        return Truth(self.rows[np.isin(self.rows[:, 0], frames.number)], frames, self.size)

    def _tracks(self, min_state):
        rows = self.rows[self.rows[:, 6] >= min_state]
        columns = {"frame": rows[:, 0], "id": rows[:, 1], "box": rows[:, 2:6]}
        return Tracks(**columns, frames=self.frames, size=self.size)

    @property
    def tracks(self):
        """Including occluded people."""
        return self._tracks(OCCLUDED)

    @property
    def visible(self):
        return self._tracks(VISIBLE)

    def people_in(self, number):
        return self.rows[(self.rows[:, 0] == number) & (self.rows[:, 6] != NO_PERSON), 2:6]

    def without_ignored(self, tracks, states=(IGNORED,)):
        """MOTChallenge's rule: a box matched to an ignored one is neither right nor wrong."""
        keep = np.ones(len(tracks), bool)
        for number in self.frames.number:
            true = self.rows[(self.rows[:, 0] == number) & (self.rows[:, 6] != NO_PERSON)]
            rows = np.flatnonzero(tracks.frame == number)
            overlap = iou_matrix(true[:, 2:6], tracks.box[rows])
            i, j = linear_sum_assignment(np.where(overlap >= 0.5, overlap, 0), maximize=True)
            keep[rows[j[(overlap[i, j] >= 0.5) & np.isin(true[i, 6], states)]]] = False
        columns = {name: getattr(tracks, name) for name in ("frame", "id", "box", "score", "flags")}
        kept = {name: column[keep] for name, column in columns.items() if column is not None}
        return Tracks(**kept, frames=tracks.frames, size=tracks.size)


def identity_scores(pairs):
    """HOTA, IDF1 and recall by trackeval, pooled over pairs of ground truth and tracker output."""
    from trackeval.metrics import CLEAR, HOTA, Identity

    metrics = HOTA(), Identity({"PRINT_CONFIG": False}), CLEAR({"PRINT_CONFIG": False})
    results = []
    for true, predicted in pairs:
        data, boxes = {"num_timesteps": len(true.frames)}, []
        for side, tracks in (("gt", true), ("tracker", predicted)):
            names, ids = np.unique(tracks.id, return_inverse=True)
            masks = [tracks.frame == number for number in true.frames.number]
            data |= {f"{side}_ids": [ids[mask] for mask in masks], f"num_{side}_ids": len(names)}
            data[f"num_{side}_dets"] = len(tracks)
            boxes.append([tracks.box[mask] for mask in masks])
        data["similarity_scores"] = list(map(iou_matrix, *boxes))
        results.append([metric.eval_sequence(data) for metric in metrics])
    hota, identity, clear = (
        metric.combine_sequences(dict(enumerate(column)))
        for metric, column in zip(metrics, zip(*results, strict=True), strict=True)
    )
    return {"HOTA": hota["HOTA"].mean(), "IDF1": identity["IDF1"], "recall": clear["CLR_Re"]}
