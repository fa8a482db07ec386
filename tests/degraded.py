"""Five-second windows of the ETH and UCY scenes, and known ways to damage them."""

import numpy as np
from scenes import subset, write_rows

SCENES = {"eth": 15, "hotel": 25, "zara01": 25, "zara02": 25, "students03": 25}
FPS, FRAMES = 2.5, 13


def windows_of(data, scene):
    """Columns for Trajectories, at the scenes' step of 0.4 s."""
    table = np.loadtxt(data / "trajectories" / scene / "obsmat.txt")
    step = np.rint((table[:, 0] - table[:, 0].min()) * FPS / SCENES[scene]).astype(int)
    window, frame = np.divmod(step, FRAMES)
    rows = {"frame": frame, "id": table[:, 1].astype(int), "xy": table[:, [2, 4]]}
    windows = (subset(rows, window == number) for number in np.unique(window))
    return [candidate for candidate in windows if len(set(candidate["frame"])) == FRAMES]


def _starts(rows):
    """Where each row's person is first seen."""
    order = np.argsort(rows["frame"], kind="stable")
    ids, first = np.unique(rows["id"][order], return_index=True)
    return rows["xy"][order[first]][ids.searchsorted(rows["id"])]


def _some(rows, fraction, rng):
    """With one seed, a larger fraction holds the people of a smaller."""
    ids = np.unique(rows["id"])
    return np.isin(rows["id"], ids[rng.random(len(ids)) < fraction])


def slowed(rows, severity, rng, others):
    return rows | {"xy": rows["xy"] + 0.6 * severity * (_starts(rows) - rows["xy"])}


def jittered(rows, severity, rng, others):
    return rows | {"xy": rows["xy"] + rng.normal(0, 0.15 * severity, rows["xy"].shape)}


def frozen(rows, severity, rng, others):
    still = _some(rows, 0.75 * severity, rng)
    return rows | {"xy": np.where(still[:, None], _starts(rows), rows["xy"])}


def thinned(rows, severity, rng, others):
    gone = _some(rows, 0.75 * severity, rng) & (rows["id"] != rows["id"][0])
    return subset(rows, ~gone)


def ignoring_each_other(rows, severity, rng, others):
    """Some people are replaced by people from other times, who cannot have seen the rest."""
    gone = _some(rows, 0.8 * severity, rng)
    parts = [subset(rows, ~gone)]
    for person in np.unique(rows["id"][gone]):
        other = others[rng.integers(len(others))]
        stranger = subset(other, other["id"] == rng.choice(np.unique(other["id"])))
        parts.append(stranger | {"id": np.full(len(stranger["id"]), person)})
    return {name: np.concatenate([part[name] for part in parts]) for name in rows}


def write_clip(path, rows):
    write_rows(path, rows["frame"], rows["id"], *rows["xy"].round(4).T, header="frame,id,x,y\n")
