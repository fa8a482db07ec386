"""Tables 13 and 14."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...protocol.bootstrap import Series
from ..records.behavior import BEHAVIORS, FAMILIES, Answer
from .rates import NO_FIGURE, Clusters


def reasoner_figures(answers: Sequence[Answer], clusters: Clusters) -> dict[str, Any]:
    """An answer that could not be parsed is the empty set."""
    clips = [own.clip for own in answers]
    truth = np.array([[label in own.labels for label in BEHAVIORS] for own in answers])
    said = np.array([[label in (own.predicted or ()) for label in BEHAVIORS] for own in answers])
    is_state = [FAMILIES[label] == "longitudinal" for label in BEHAVIORS]
    is_scored = ~np.outer([own.is_ambiguous for own in answers], is_state)
    truth, said = truth & is_scored, said & is_scored
    is_parsed = np.array([own.predicted is not None for own in answers])
    hits, both = truth & said, truth * 1 + said
    f1 = [clusters.series(clips, 200 * hits[:, at], both[:, at]) for at in range(len(BEHAVIORS))]
    # A label that neither side has counts as 0, but a resample that merely lacks it must not.
    values = np.nan_to_num(
        [np.where(np.isnan(own.values), own.values[0], own.values) for own in f1]
    )
    labels = [
        {
            "label": label,
            "family": FAMILIES[label],
            "support": int(truth[:, at].sum()),
            "precision": clusters.share(clips, hits[:, at], said[:, at]),
            "recall": clusters.share(clips, hits[:, at], truth[:, at]),
            "f1": f1[at].figure(0, 100),
        }
        for at, label in enumerate(BEHAVIORS)
    ]
    return {
        "samples": len(answers),
        "clips": len(set(clips)),
        "ambiguous": sum(own.is_ambiguous for own in answers),
        "parse_success": NO_FIGURE | {"value": 100 * float(is_parsed.mean())},
        "set_f1": clusters.share(clips, 2 * hits.sum(axis=1) / both.sum(axis=1).clip(1)),
        "any_overlap": clusters.share(clips, hits.any(axis=1)),
        "exact_match": clusters.share(clips, is_parsed & (truth == said).all(axis=1)),
        "macro_f1": Series(values.mean(axis=0), len(set(clips)) - 1).figure(0, 100),
        "labels": labels,
    }
