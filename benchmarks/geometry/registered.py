"""How much PETS's velocity changes when its clips are resized, stretched, cropped or padded."""

import tempfile
from pathlib import Path

import numpy as np
from regenerating import CHANGES, UNCHANGED, regenerate, write_true_tracks
from tables import keep, print_table

from pedra_fast import score
from pedra_fast.pipeline import Progress
from pedra_fast.protocol.suites.recordings import RecordingSpec, open_recordings
from pedra_fast.protocol.suites.start_frames import write_start_frames

SECONDS, FRAMES = 5, 35
# The detector sees each of these clips five times.
DETECTED_CLIPS = 3


def _suite(data, folder, most):
    given = RecordingSpec(homography=data / "pets/H.txt")
    recordings = open_recordings([data / "pets/video.mp4"], None, given)
    write_start_frames(recordings, folder, Progress(), seconds=SECONDS, most=most, suffix=".mp4")
    return folder


def _score_suite(data, suite, name, change, *, detect):
    clips, tracks, manifest = suite / "real", None, suite / "real.csv"
    if change is not UNCHANGED:
        clips, manifest = suite / name, suite / "generated.csv"
        if not clips.exists():
            regenerate(suite, clips, change)
    if not detect and not (tracks := suite / f"{name}_tracks").exists():
        write_true_tracks(data / "pets/gt.txt", suite, tracks, change, FRAMES)
    scores = score(clips, manifest=manifest, tracks=tracks, out=suite / f"{name}_run", workers=0)
    assert scores.counts["ok"] == len(scores.clips), [clip.reason for clip in scores.clips]
    return scores


def _rows(data, suite, boxes, *, detect):
    real = _score_suite(data, suite, "unchanged", UNCHANGED, detect=detect)
    for name, change in CHANGES.items():
        changed = _score_suite(data, suite, name, change, detect=detect)
        pooled = 100 * (changed.summary["velocity"] / real.summary["velocity"] - 1)
        pairs = zip(changed.clips, real.clips, strict=True)
        by_clip = [100 * (a.metrics["velocity"] / b.metrics["velocity"] - 1) for a, b in pairs]
        scales = np.array([clip.geometry["registration"]["scale"] for clip in changed.clips])
        scale = 100 * np.abs(scales * change.zoom - 1).max()
        tracks = [sum(clip.tracks["measured"] for clip in run.clips) for run in (changed, real)]
        keep(f"registration, {boxes}, {name}: change in velocity", abs(pooled), "%")
        yield boxes, name, pooled, max(by_clip, key=abs), scale, "{} of {}".format(*tracks)


def measure(data, folder):
    header = "Boxes", "Change", "Velocity, %", "Worst clip, %", "Error of scale, %", "Tracks"
    for boxes, most in (("detected", DETECTED_CLIPS), ("true", None)):
        suite = folder / boxes if (folder / boxes).exists() else _suite(data, folder / boxes, most)
        print_table(header, _rows(data, suite, boxes, detect=boxes == "detected"))


def main(data, *_):
    with tempfile.TemporaryDirectory() as folder:
        measure(data, Path(folder))
