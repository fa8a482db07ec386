"""The cases on which the `people` method is measured."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from footage import BOX_JITTER, PETS, WINDOW_SECONDS, travelling_streets, true_windows
from scenes import write_movie
from videos import track_frames
from warping import filmed_by_hand
from windows import cues_of, outcome, placed, velocity

from pedra_fast import Camera, Frames, Tracks, score
from pedra_fast.io.video import Video


def true_boxes(data, scene, *, with_fov, pictures=None):
    *_, size, focal = scene
    fov = float(np.degrees(2 * np.arctan(size[0] / 2 / focal))) if with_fov else None
    for tracks, xy in true_windows(data, scene):
        seen = pictures and [cues_of((pictures[n - 1] for n in tracks.frames.number), tracks)]
        yield outcome(tracks, xy, *seen or (), fov=fov)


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
        yield outcome(tracks, xy, cues, standing=np.arange(street.standing) + 1)


def _velocities(reader, pictures, homographies):
    """With no camera data, and of the same rows through the true homographies."""
    reading, tracks = track_frames(reader, pictures)
    if (found := placed(tracks, reading.cues).trajectories) is None:
        return np.nan, np.nan
    same = tracks._where(np.isin(tracks.id + 1j * tracks.frame, found.id + 1j * found.frame))
    known = score(same, homography=Camera(homography=homographies))
    return velocity(found), known.summary["velocity"]


def pets_in_hand(reader, pictures, homography, first_seed):
    """For each window, both velocities with a pan, zoom and shake added, and both without."""
    length = WINDOW_SECONDS * PETS[1]
    for seed, first in enumerate(range(0, len(pictures) - length + 1, length), first_seed):
        still = pictures[first : first + length]
        warped, warps = filmed_by_hand(
            [p.image for p in still], PETS[3] if seed % 2 else None, seed
        )
        moving = [replace(p, image=image) for p, image in zip(still, warped, strict=True)]
        in_hand = _velocities(reader, moving, homography @ np.linalg.inv(warps))
        yield *in_hand, *_velocities(reader, still, homography)


def generated_clips(data, reader):
    for path in sorted((data / "generated").iterdir()):
        reading, tracks = track_frames(reader, reader.open_video(path))
        clip = placed(tracks, reading.cues)
        yield path.name, clip, clip.trajectories and velocity(clip.trajectories)
