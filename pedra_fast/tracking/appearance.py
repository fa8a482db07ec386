"""Tells people apart by colour. Each clip teaches the measure: how much one person's colours change
from second to second, against how much people differ."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data.columns import run_offsets
from ..kernels.arrays import NDArray
from .pieces import Pieces

_CHUNK_SECONDS, _FREEDOM = 0.7, 3
# What is assumed where a clip says little, in levels of 255, and how many samples that counts as.
_USUAL_CHANGE, _USUAL_SPREAD, _PRIOR_SAMPLES = (12, 3, 3), (35, 7, 9), 10
# A stranger can look the same, and light or an obstacle can change anyone.
_MOST_FOR, _MOST_AGAINST = 6, 8


def _covariance(deviations: NDArray, usual: tuple[int, ...]) -> NDArray:
    prior = np.diag(np.resize(np.square(usual), deviations.shape[1]))
    scatter = deviations.T @ deviations + _PRIOR_SAMPLES * prior
    return np.asarray(scatter / (len(deviations) + _PRIOR_SAMPLES))


@dataclass(frozen=True)
class ColourMeasure:
    axes: NDArray  # along these, one person's change has variance 1,
    spread: NDArray  # and the difference between two people has this

    @classmethod
    def learn(cls, pieces: Pieces, colours: NDArray) -> Self:
        elapsed = pieces.time - pieces.time[pieces.first][pieces.owner]
        chunks = np.union1d(run_offsets(elapsed // _CHUNK_SECONDS), pieces.offsets)
        means = np.add.reduceat(colours[pieces.rows], chunks[:-1]) / np.diff(chunks)[:, None]
        owner = pieces.owner[chunks[:-1]]
        change = _covariance(np.diff(means, axis=0)[owner[1:] == owner[:-1]], _USUAL_CHANGE)
        people = pieces.mean(colours[pieces.rows])
        between = change + 2 * _covariance(people - people.mean(axis=0), _USUAL_SPREAD)
        whiten = np.linalg.inv(np.linalg.cholesky(change))
        spread, turn = np.linalg.eigh(whiten @ between @ whiten.T)
        return cls(whiten.T @ turn, spread)

    def evidence(self, a: NDArray, b: NDArray) -> NDArray:
        """Twice the log-odds that two mean colours are one person's."""
        squared = ((a - b) @ self.axes) ** 2
        # Student's tails, since an obstacle changes colours far more than is usual.
        same, other = (
            np.log1p(squared @ (1 / v) / _FREEDOM) for v in (self.spread**0, self.spread)
        )
        odds = np.log(self.spread).sum() - (_FREEDOM + len(self.spread)) * (same - other)
        return np.asarray(odds.clip(-_MOST_AGAINST, _MOST_FOR))
