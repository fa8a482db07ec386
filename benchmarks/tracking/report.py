"""Prints the tracker's accuracy beside its peers on detection files, and the errors on PETS."""

import numpy as np
import peers
import planting
import videos
from sequences import Sequence
from tables import keep, print_table
from truth import FILES, identity_scores
from windows import placed, velocity

from pedra_fast import score

IN_PIXELS = ["population", "disappearance", "appearance", "merge"]
IN_METRES = ["velocity", "acceleration"]
OTHERS = ["distance", "stationary", "collision", "flow", "nearest_neighbor"]


def measured(homography, tracks):
    summary = score(tracks, homography=homography).summary
    return (
        summary
        if homography is not None
        else dict.fromkeys(summary) | {n: summary[n] for n in IN_PIXELS}
    )


def beside_peers(name, parts, title):
    true, names = [part.truth.tracks for part in parts], IN_METRES + IN_PIXELS
    yield [
        f"**{name}**: true boxes",
        None,
        None,
        *map(measured(parts[0].homography, true).get, names),
    ]
    for tracker in [*peers.PEERS, "Ours"]:
        found = [
            part.truth.without_ignored(
                part.tracked() if tracker == "Ours" else peers.track_with(tracker, part.detections)
            )
            for part in parts
        ]
        identity = identity_scores(zip(true, found, strict=True))
        del identity["recall"]
        for measure, value in identity.items():
            label = f"{name}, {title.lower()}: {measure}, {tracker}"
            keep(label, value, "", "higher", peer=tracker != "Ours")
        yield [tracker, *identity.values(), *map(measured(parts[0].homography, found).get, names)]


def floors(windows, reader, homography):
    true = [part.truth.tracks for part in windows]
    found = [part.truth.without_ignored(videos.seen(reader, part.video)[1]) for part in windows]
    pooled = measured(homography, true), measured(homography, found)
    each = [
        (measured(homography, a), measured(homography, b)) for a, b in zip(true, found, strict=True)
    ]
    for name in IN_METRES + OTHERS + IN_PIXELS:
        errors = [abs(b[name] - a[name]) for a, b in each if None not in (a[name], b[name])]
        keep(f"PETS, video: pooled error of {name}", abs(pooled[1][name] - pooled[0][name]), "")
        yield [
            f"`{name}`",
            pooled[0][name],
            f"{pooled[1][name] - pooled[0][name]:+.2f}",
            max(errors),
        ]


def planted_in_boxes(name, sequence):
    outcomes = [
        (failure.kind, failure.is_found(planting.in_detections(window, failure).tracked()))
        for window in sequence.windows(step=1)
        for failure in planting.failures(window)
    ]
    share = 100 * np.mean([found for _, found in outcomes])
    keep(f"{name}: planted failures found", share, "%", "higher")
    return planting.found_share(name, outcomes)


def main(data, reader):
    sequences = {name: Sequence.read(data, name) for name in FILES}
    for title, cut in (("Whole", lambda whole: [whole]), ("In 5 s windows", Sequence.windows)):
        rows = (
            row for name, one in sequences.items() for row in beside_peers(name, cut(one), title)
        )
        print_table([title, "HOTA", "IDF1", *IN_METRES, *IN_PIXELS], rows)
    planted = ("PETS, DETR", "MOT17-02", "TUD-Stadtmitte")
    rows = (planted_in_boxes(name, sequences[name]) for name in planted)
    print_table(["Planted in", *planting.KINDS, "all"], rows)

    homography, pets = sequences["PETS, DETR"].homography, videos.whole(data, "PETS")
    print_table(
        ["Metric", "True", "Error, pooled", "Error, worst clip"],
        floors(videos.windows(data, "PETS"), reader, homography),
    )
    reading, tracks = videos.seen(reader, pets.video)
    tracks = pets.truth.without_ignored(tracks)
    known = measured(homography, tracks)["velocity"]
    unaided = velocity(placed(tracks, reading.cues).trajectories)
    print(f"\nAll of PETS: velocity {known:.2f} with its homography, and {unaided:.2f} without")
