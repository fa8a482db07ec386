"""Prints the tracker's accuracy beside its peers, on the public data in PEDRA_DATA."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import peers
import planting
from sequences import Sequence
from tables import keep, print_table
from truth import FILES, identity_scores
from windows import placed, velocity

from pedra_fast import score
from pedra_fast.io.tensors import TensorClip

IN_PIXELS = ["population", "disappearance", "appearance", "merge"]
IN_METRES = ["velocity", "acceleration"]
OTHERS = ["distance", "stationary", "collision", "flow", "nearest_neighbor"]
PLANTED_IN_VIDEO = 3  # of each kind, since each takes a run of the detector


def measured(parts, tracks):
    homography = parts[0].homography
    summary = score(tracks, homography=homography).summary
    return (
        summary
        if homography is not None
        else dict.fromkeys(summary) | {n: summary[n] for n in IN_PIXELS}
    )


def beside_peers(name, parts, title):
    true, names = [part.truth.tracks for part in parts], IN_METRES + IN_PIXELS
    yield [f"**{name}**: true boxes", None, None, *map(measured(parts, true).get, names)]
    for tracker in [*peers.PEERS, "Ours"]:
        found = [
            part.truth.without_ignored(
                part.tracked() if tracker == "Ours" else peers.track_with(tracker, part.detections)
            )
            for part in parts
        ]
        identity = identity_scores(zip(true, found, strict=True))
        for measure, value in identity.items():
            label = f"{name}, {title.lower()}: {measure}, {tracker}"
            keep(label, value, "", "higher", peer=tracker != "Ours")
        yield [tracker, *identity.values(), *map(measured(parts, found).get, names)]


def floors(windows):
    true = [part.truth.tracks for part in windows]
    found = [part.truth.without_ignored(part.tracked()) for part in windows]
    pooled = measured(windows, true), measured(windows, found)
    each = [(measured(windows, a), measured(windows, b)) for a, b in zip(true, found, strict=True)]
    for name in IN_METRES + OTHERS + IN_PIXELS:
        errors = [abs(b[name] - a[name]) for a, b in each if None not in (a[name], b[name])]
        keep(f"PETS, video: pooled error of {name}", abs(pooled[1][name] - pooled[0][name]), "")
        yield [
            f"`{name}`",
            pooled[0][name],
            f"{pooled[1][name] - pooled[0][name]:+.2f}",
            max(errors),
        ]


def found_share(name, cases):
    outcomes = defaultdict(list)
    for failure, window in cases:
        outcomes[failure.kind].append(failure.is_found(window.tracked()))
    columns = [*(outcomes[kind] for kind in planting.KINDS), sum(outcomes.values(), [])]  # noqa: RUF017
    keep(f"{name}: planted failures found", 100 * np.mean(columns[-1]), "%", "higher")
    return [name, *(f"{sum(column)} of {len(column)}" for column in columns)]


def planted_in_boxes(sequence):
    for window in sequence.windows(step=1):
        for failure in planting.failures(window):
            yield failure, planting.in_detections(window, failure)


def planted_in_video(sequence, reader, path):
    images = np.stack([picture.image for picture in reader.open_video(path)])
    background, cases = np.median(images[::10], axis=0).astype(np.uint8), defaultdict(list)
    for window in sequence.windows():
        for failure in planting.failures(window):
            cases[failure.kind].append((failure, window))
    for kind in cases.values():
        for index in np.unique(np.linspace(0, len(kind) - 1, PLANTED_IN_VIDEO).astype(int)):
            failure, window = kind[index]
            real = images[window.truth.frames.number - 1]
            clip = np.stack(list(planting.in_pixels(real, background, failure)))
            seen = reader.read(
                TensorClip(clip.transpose(0, 3, 1, 2), FILES["PETS, DETR"][2], (0, 1))
            )
            yield failure, replace(window, detections=seen.rows, cues=seen.cues)


def main(data, reader, seen):
    """`seen` is the reading of the PETS video."""
    sequences, video = {name: Sequence.read(data, name) for name in FILES}, data / "pets/video.mp4"
    from_video = replace(sequences["PETS, DETR"], detections=seen.rows, cues=seen.cues)
    sequences = {"PETS, video": from_video} | sequences
    for title, cut in (("Whole", lambda whole: [whole]), ("In 5 s windows", Sequence.windows)):
        rows = (
            row for name, one in sequences.items() for row in beside_peers(name, cut(one), title)
        )
        print_table([title, "HOTA", "IDF1", *IN_METRES, *IN_PIXELS], rows)
    tracks = from_video.truth.without_ignored(from_video.tracked())
    unaided = velocity(placed(tracks, seen.cues).trajectories)
    print(f"\nPETS from the video with no homography: velocity {unaided:.2f}")
    print_table(
        ["Metric", "True", "Error, pooled", "Error, worst clip"], floors(from_video.windows())
    )

    cases = {
        name: planted_in_boxes(sequences[name])
        for name in ("PETS, video", "MOT17-02", "TUD-Stadtmitte")
    }
    cases["PETS, in the pixels"] = planted_in_video(from_video, reader, video)
    print_table(
        ["Planted in", *planting.KINDS, "all"], (found_share(*case) for case in cases.items())
    )
