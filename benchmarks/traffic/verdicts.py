"""How often the traffic verifier is right: on made-up tracks, and on real clips' pixels."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from real_clips import BREST, CARS, CASES, OF_THE_WHOLE_SCENE, verified
from tables import keep, print_table
from traffic_trials import is_right, other_failures, trials

from pedra_fast.traffic.records.results import PREDICATES, Verdict

# The rules were made with the seeds under 1,000 in view.
SEEDS, NOISES = range(1000, 1300), (0.04, 0.08)


def _made_up():
    found = defaultdict(lambda: defaultdict(list))
    for noise in NOISES:
        for name, faults, _, score in trials(SEEDS, noise):
            found[name][noise].append(
                (is_right(score, faults), bool(other_failures(score, faults)))
            )
    for name, by_noise in found.items():
        shares = [100 * np.mean(by_noise[noise], axis=0) for noise in NOISES]
        keep(f"traffic, {name}: right", shares[0][0], "%", "higher")
        keep(f"traffic, {name}: false alarms", shares[0][1], "%")
        yield name, *np.ravel(shares).tolist()


def _told(score, faults):
    record = score | {"automatic": Verdict(**score["automatic"])}
    failed = [name for name in PREDICATES if score["automatic"][name] == "fail"]
    verdict = f"{', '.join(failed)}: {score['dominant']}" if failed else record["automatic"].success
    was_right = bool(failed) if {*faults} & {*OF_THE_WHOLE_SCENE} else is_right(record, faults)
    return verdict if was_right else f"**{verdict}**"


def real_rows(data, folder):
    scores = verified(data, folder)
    for case, (_, _, faults) in CASES.items():
        yield case, *(_told(scores[site.name, case], faults) for site in (BREST, CARS))


def main(data, *_):
    columns = (
        f"{name}, noise {noise:.0%}" for noise in NOISES for name in ("Right", "False alarms")
    )
    print_table(("Fault", *columns), _made_up())
    with tempfile.TemporaryDirectory() as folder:
        rows = [*real_rows(data, Path(folder))]
    keep("traffic, real clips: wrong", sum(own[0] == "*" for row in rows for own in row), "cases")
    print_table(("Planted", BREST.name, CARS.name), rows)
