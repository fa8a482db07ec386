"""The cases on which the `people` method is measured."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from footage import BOX_JITTER, PETS, WINDOW_SECONDS, ground_truth_windows, travelling_streets
from scenes import write_movie
from videos import track_frames
from warping import filmed_by_hand
from windows import cues_of, evaluate_window, placed, velocity

from pedra_fast import Camera, Frames, Settings, Tracks, score
from pedra_fast.io.video import Video


def ground_truth_boxes(data, scene, *, with_fov, frames=None):
    *_, size, focal = scene
    fov = float(np.degrees(2 * np.arctan(size[0] / 2 / focal))) if with_fov else None
    for tracks, xy in ground_truth_windows(data, scene):
        cues = frames and [cues_of((frames[n - 1] for n in tracks.frames.number), tracks)]
        yield evaluate_window(tracks, xy, *cues or (), fov=fov)


def rendered_streets():
    """Through H.264, with jitter on the boxes."""
    for street in travelling_streets():
        boxes, true = street.rows(BOX_JITTER)
        frames = Frames(number=np.arange(len(street)) + 1, time=street.times)
        tracks = Tracks(**boxes, frames=frames, size=street.size)
        with tempfile.TemporaryDirectory() as folder:
            movie = write_movie(Path(folder) / "street.mp4", street.images())
            cues = cues_of(Video(movie, fps=None, rate=street.fps), tracks)
        xy = true["xy"][np.lexsort((true["frame"], true["id"]))]
        yield evaluate_window(tracks, xy, cues, standing=np.arange(street.standing) + 1)


def _velocities(models, frames, homographies):
    """With no camera data, and of the same rows through the true homographies."""
    _, cues, tracks = track_frames(models, frames)
    if (estimated := placed(tracks, cues).projected) is None:
        return np.nan, np.nan
    same_rows = tracks._where(
        np.isin(tracks.id + 1j * tracks.frame, estimated.id + 1j * estimated.frame)
    )
    known = score(same_rows, homography=Camera(homography=homographies))
    return velocity(estimated), known.summary["velocity"]


def handheld_pets(models, frames, homography, first_seed):
    """For each window, both velocities with a pan, zoom and shake added, and both without."""
    length = WINDOW_SECONDS * PETS[1]
    for seed, first in enumerate(range(0, len(frames) - length + 1, length), first_seed):
        still = frames[first : first + length]
        warped, warps = filmed_by_hand(
            [frame.image for frame in still], PETS[3] if seed % 2 else None, seed
        )
        moving = [replace(frame, image=image) for frame, image in zip(still, warped, strict=True)]
        handheld = _velocities(models, moving, homography @ np.linalg.inv(warps))
        yield *handheld, *_velocities(models, still, homography)


def analysed_frames(path):
    return list(Video(path, fps=None, rate=Settings().video.analysis_rate))


def generated_clips(data, models):
    for path in sorted((data / "generated").iterdir()):
        _, cues, tracks = track_frames(models, analysed_frames(path))
        clip = placed(tracks, cues)
        yield path.name, clip, clip.projected and velocity(clip.projected)
