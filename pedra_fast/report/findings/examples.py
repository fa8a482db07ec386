"""Chooses the few clips of each model that the page shows, however many it has."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...kernels.arrays import NDArray
from ...pipeline import ClipScore
from ...protocol.clips import Clips
from ...protocol.reference import Reference
from ...protocol.reward import faults
from ...protocol.text_to_video import realism_of
from ..page.picture import Picture
from .birds_eye import birds_eye
from .events import losses_of
from .footage import Wanted

_CLIPS_A_LIST, _LOSSES_A_CLIP = 3, 2
# A smaller one costs a clip under a tenth of its realism.
_LEAST_FAULT = 1 / 3


class Example(NamedTuple):
    score: ClipScore
    realism: float
    faults: list[str]  # what lowers it most, in order
    losses: int
    merges: int
    from_above: Picture | None
    wanted: Wanted


class Reason(NamedTuple):
    """Why some clips have no result."""

    status: str
    code: str
    clips: int
    examples: list[ClipScore]


@dataclass(frozen=True, kw_only=True)
class Examples:
    spread: dict[str, Example]  # from the most realistic to the least
    least_real: list[Example]
    most_losses: list[Example]  # but for those in the list above
    reasons: list[Reason]


def _example(clips: Clips, place: int, realism: NDArray, sizes: dict[str, NDArray]) -> Example:
    run, row = clips.run, int(clips.row[place])
    score, losses = run.clip(row), losses_of(run, row)
    rows = run.rows("trajectories", row) if score.status == "ok" else None
    worst_first = sorted(sizes, key=lambda name: -sizes[name][place])
    return Example(
        score=score,
        realism=realism[place],
        faults=[name for name in worst_first if sizes[name][place] >= _LEAST_FAULT],
        losses=len(losses),
        merges=round(run.column("merge_sum")[row] / 100),
        from_above=birds_eye(rows, [own.track for own in losses], _LOSSES_A_CLIP) if rows else None,
        wanted=Wanted(run, row, losses[:_LOSSES_A_CLIP]),
    )


def _reasons(clips: Clips) -> Iterator[Reason]:
    status, code = clips.column("status"), clips.column("reason_code")
    for own in sorted({*zip(status, code, strict=True)}):
        if own[0] in ("unmeasurable", "failed"):
            rows = clips.row[(status == own[0]) & (code == own[1])].tolist()
            yield Reason(*own, len(rows), [*map(clips.run.clip, rows[:_CLIPS_A_LIST])])


def examples_of(clips: Clips, reference: Reference) -> Examples:
    realism, losses = realism_of(clips, reference), clips.column("disappearance_sum")
    measured = np.flatnonzero(clips.is_ok)
    rising = measured[np.argsort(realism[measured], kind="stable")].tolist()
    least_real = rising[:_CLIPS_A_LIST]
    by_losses = np.argsort(-losses, kind="stable")[: np.count_nonzero(losses)]
    most_losses = [p for p in by_losses[:_CLIPS_A_LIST] if p not in least_real]
    ranks = {0: "lowest", len(rising) // 2: "median", len(rising) - 1: "highest"} if rising else {}
    if len(rising) == 1:
        ranks = {0: "only"}
    spread = {name: rising[rank] for rank, name in reversed(ranks.items())}
    places = sorted({*least_real, *most_losses, *spread.values()})
    sizes = faults(reference, clips.means(), clips.column("seconds"))
    made = {place: _example(clips, place, realism, sizes) for place in places}
    return Examples(
        spread={name: made[place] for name, place in spread.items()},
        least_real=[made[place] for place in least_real],
        most_losses=[made[place] for place in most_losses],
        reasons=sorted(_reasons(clips), key=lambda own: -own.clips),
    )
