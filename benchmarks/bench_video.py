"""The example video, from the file to metrics, with the model loaded beforehand.

Each contender has a new process, as a user's script has: torch's speed depends much on the state
in which earlier work has left the allocator.
"""

import multiprocessing
from functools import cache
from pathlib import Path

import av
import numpy as np
import oracle
import pytest
import supervision
import torch
import transformers
from trackers import ByteTrackTracker

from pedra_fast import Settings, kernels, score
from pedra_fast.models.detectors.detector import Detector
from pedra_fast.models.hardware import Hardware

EXAMPLES = Path(__file__).parents[1] / "examples"
VIDEO, HOMOGRAPHY, FPS = EXAMPLES / "pets.mp4", np.loadtxt(EXAMPLES / "pets_homography.txt"), 7
TRUE_VELOCITY = 0.862
# glibc then keeps its memory, where it would map and fault in each large tensor anew.
TUNED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
BLANK = np.zeros((576, 768, 3), np.uint8)


@cache
def stock_model():
    torch.set_num_threads(kernels.get_num_threads())
    name = Settings().detector.model
    model = transformers.AutoModelForObjectDetection.from_pretrained(name).eval()
    return model, transformers.AutoImageProcessor.from_pretrained(name)


def warm_stock_tools():
    model, processor = stock_model()
    with torch.inference_mode():
        model(**processor(images=BLANK, return_tensors="pt"))


def with_stock_tools():
    model, processor = stock_model()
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


def warm_ours():
    detector = Detector.load(Settings().detector, print, Hardware())
    detector.runtime.run({"images": np.stack([BLANK] * detector.runtime.batch_size)})
    Detector.load = lambda *_: detector


def with_ours():
    return score(VIDEO, homography=HOMOGRAPHY).summary


CONTENDERS = {
    "ours": (warm_ours, with_ours, {}, 0.1),
    "transformers + trackers + SciPy": (warm_stock_tools, with_stock_tools, {}, 0.3),
    "the same with malloc tuned": (warm_stock_tools, with_stock_tools, TUNED_MALLOC, 0.3),
}


@pytest.mark.once
@pytest.mark.parametrize("name", CONTENDERS)
def bench_video(race, monkeypatch, name):
    warm_up, work, environment, tolerance = CONTENDERS[name]
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    with multiprocessing.get_context("spawn").Pool(1) as process:
        process.apply(warm_up)
        metrics = race("video to metrics", name, lambda: process.apply(work), rounds=1)
    assert metrics["velocity"] == pytest.approx(TRUE_VELOCITY, rel=tolerance)
