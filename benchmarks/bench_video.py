"""The whole `pedra score` command on one thread, beside DETR in stock torch.

The peer sees ten frames a second at our short side. It is timed on its first frames alone, with the
model loaded and glibc's allocator tuned for it, and it neither tracks nor measures.
"""

import json
import multiprocessing
import os
import subprocess
import sys
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from command import run_score
from targets import VIDEO_SCENES

from pedra_fast import Settings
from pedra_fast.io.video import Video

pytestmark = pytest.mark.once

ONE_THREAD = dict.fromkeys(("PEDRA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# glibc then keeps its memory, where it would map and fault in each large tensor anew.
TUNED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
PEER_FRAMES, DEFAULTS = 8, Settings()


@pytest.fixture(params=VIDEO_SCENES)
def scene(request, monkeypatch):
    if not os.environ.get("PEDRA_DATA"):
        pytest.skip("PEDRA_DATA is not set")
    for variable, value in ONE_THREAD.items():
        monkeypatch.setenv(variable, value)
    return Path(os.environ["PEDRA_DATA"], "footage", request.param)


def open_video(scene):
    return Video(scene / "video.mp4", fps=None, rate=DEFAULTS.video.analysis_rate)


@cache
def stock_model():
    import transformers

    name, side = DEFAULTS.detector.model, DEFAULTS.detector.short_side
    size = {"shortest_edge": side, "longest_edge": 2 * side}
    model = transformers.AutoModelForObjectDetection.from_pretrained(name).eval()
    return model, transformers.AutoImageProcessor.from_pretrained(name, size=size)


def people_by_stock_torch(scene, frames):
    import torch

    (model, processor), counts = stock_model(), []
    for frame in islice(open_video(scene), frames):
        with torch.inference_mode():
            answer = model(**processor(images=frame.image, return_tensors="pt"))
        [found] = processor.post_process_object_detection(answer, 0.5, [frame.image.shape[:2]])
        counts.append(int((found["labels"] == model.config.label2id["person"]).sum()))
    return counts


def bench_stock_torch(time_call, monkeypatch, scene):
    for variable, value in TUNED_MALLOC.items():
        monkeypatch.setenv(variable, value)
    with multiprocessing.get_context("spawn").Pool(1) as process:
        process.apply(people_by_stock_torch, (scene, 1))
        counts = time_call(
            scene.name,
            f"stock torch, from {PEER_FRAMES} frames",
            lambda: process.apply(people_by_stock_torch, (scene, PEER_FRAMES)),
            fraction=PEER_FRAMES / len(open_video(scene)),
            rounds=1,
        )
    assert min(counts) >= 3


def bench_command(time_call, figure, scene, tmp_path):
    subprocess.run([sys.executable, "-m", "pedra_fast", "fetch"], check=True)
    with (tmp_path / "scores.json").open("w+") as out:
        arguments = scene / "video.mp4", "--json"
        peak = time_call(scene.name, "ours", lambda: run_score(*arguments, stdout=out), rounds=1)
    figure(f"{scene.name}, memory", peak)
    document = json.loads((tmp_path / "scores.json").read_text())
    frame = np.loadtxt(scene / "gt/gt.txt", delimiter=",", usecols=0)
    boxes_per_frame = len(frame) / len(np.unique(frame))
    assert 0.4 < document["summary"]["population"] / boxes_per_frame < 1.5
