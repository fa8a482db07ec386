"""The example video, from the file to metrics. Both sides have their model loaded beforehand."""

from pathlib import Path

import av
import numpy as np
import oracle
import pytest
import supervision
import torch
import transformers
from trackers import ByteTrackTracker

from pedra_fast import Settings, score
from pedra_fast.models.detector import Detector

EXAMPLES = Path(__file__).parents[1] / "examples"
VIDEO, HOMOGRAPHY, FPS = EXAMPLES / "pets.mp4", np.loadtxt(EXAMPLES / "pets_homography.txt"), 7
TRUE_VELOCITY = 0.862


def with_stock_tools(model, processor):
    tracker, rows = ByteTrackTracker(frame_rate=FPS), []
    with av.open(VIDEO) as container, torch.inference_mode():
        for number, frame in enumerate(container.decode(video=0)):
            image = frame.to_ndarray(format="rgb24")
            answer = model(**processor(images=image, return_tensors="pt"))
            found = processor.post_process_object_detection(answer, 0.5, [image.shape[:2]])[0]
            boxes = supervision.Detections.from_transformers(found)
            boxes = tracker.update(boxes[boxes.class_id == model.config.label2id["person"]])
            for id, (left, _, right, bottom) in zip(boxes.tracker_id, boxes.xyxy, strict=True):
                rows.append((number, id, (left + right) / 2, bottom, 1))
    rows = np.array(rows)
    # SciPy's spline needs five points.
    ids, counts = np.unique(rows[:, 1], return_counts=True)
    rows = rows[np.isin(rows[:, 1], ids[(ids >= 0) & (counts >= 5)])]
    ground = rows[:, 2:] @ HOMOGRAPHY.T
    return oracle.trajectory_metrics(rows[:, 0], rows[:, 1], ground[:, :2] / ground[:, 2:], FPS)


def bench_ours(race, monkeypatch):
    detector = Detector.load(Settings().detector, print)
    monkeypatch.setattr(Detector, "load", lambda *_: detector)
    detector.detect(np.zeros((576, 768, 3), np.uint8))
    scores = race(
        "video to metrics", "ours", lambda: score(VIDEO, homography=HOMOGRAPHY), warm=True
    )
    assert scores.summary["velocity"] == pytest.approx(TRUE_VELOCITY, rel=0.1)


def bench_stock(race):
    name = Settings().detector.model
    model = transformers.AutoModelForObjectDetection.from_pretrained(name).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    with torch.inference_mode():
        model(**processor(images=np.zeros((576, 768, 3), np.uint8), return_tensors="pt"))
    contender = "transformers + trackers + SciPy"
    found = race(
        "video to metrics", contender, lambda: with_stock_tools(model, processor), warm=True
    )
    assert found["velocity"] == pytest.approx(TRUE_VELOCITY, rel=0.3)
