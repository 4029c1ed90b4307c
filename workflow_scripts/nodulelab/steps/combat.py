"""ComBat (Johnson, Li and Rabinovic 2007) with parametric priors, as a scale and a shift for each batch and feature.

It is written here because neuroCombat stops at a batch that training lacked, as does combatlearn, which would also
bring umap-learn and plotly along.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from nodulelab.features.tables import categories
from nodulelab.steps.settings import Combat
from nodulelab.steps.statistics import TINY
from nodulelab.steps.training import Entries, Rows, Training

# With fewer rows, a batch's effect cannot be told from its nodules' own values.
LEAST_ROWS = 3
MOST_ROUNDS = 100


def _names(columns: pd.DataFrame, column: str) -> list[str | None]:
    """Each row's batch, or None."""
    if column not in columns:
        return [None] * len(columns)
    return [name if isinstance(name, str) and name else None for name in categories(columns[column]).tolist()]


def _places(names: Sequence[str | None], batches: Sequence[str]) -> np.ndarray:
    """Each row's place among the batches, or -1."""
    known: dict[str | None, int] = {batch: place for place, batch in enumerate(batches)}
    return np.array([known.get(name, -1) for name in names], int)


def _large_batches(names: Sequence[str | None]) -> list[str]:
    found, counts = np.unique([name for name in names if name], return_counts=True)
    return found[counts >= LEAST_ROWS].tolist()


@dataclass(frozen=True)
class Adjustment:
    """`scale` and `shift` are batches x features. A row of any other batch, or of none, stays as it is."""

    column: str
    batches: list[str]
    scale: np.ndarray
    shift: np.ndarray

    def apply(self, features: np.ndarray, columns: pd.DataFrame) -> np.ndarray:
        places = _places(_names(columns, self.column), self.batches)
        known, adjusted = places >= 0, features.copy()
        adjusted[known] = features[known] * self.scale[places[known]] + self.shift[places[known]]
        return adjusted

    def of_features(self, indices: np.ndarray) -> Self:
        return replace(self, scale=self.scale[:, indices], shift=self.shift[:, indices])

    def unseen(self, columns: pd.DataFrame) -> list[str]:
        """For each row, why it stays as it is, or an empty text."""
        reasons = (
            "is missing" if name is None else "" if name in self.batches else f"'{name}' was absent or rare in training"
            for name in _names(columns, self.column)
        )
        return [reason and f"not harmonised: {self.column} {reason}" for reason in reasons]


def _shrunk(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One batch's mean and variance of each standardised feature, drawn towards those of its other features."""
    rows, means, variances = len(batch), batch.mean(0), batch.var(0, ddof=1)
    squares = (rows - 1) * variances
    variances = np.where(variances > TINY, variances, 1)
    # A lone feature has no others to borrow from: its priors have no spread, and it keeps its own estimates.
    ddof = min(1, len(means) - 1)
    prior_mean, mean_spread = means.mean(), means.var(ddof=ddof)
    prior_variance, variance_spread = variances.mean(), variances.var(ddof=ddof)
    for _ in range(MOST_ROUNDS):
        location = (rows * mean_spread * means + variances * prior_mean) / (rows * mean_spread + variances)
        residual = squares + rows * (means - location) ** 2
        # The inverse gamma's posterior mean, multiplied out so that a spread of zero divides nothing.
        above = variance_spread * (residual / 2 + prior_variance) + prior_variance**3
        before, variances = variances, above / (variance_spread * (rows / 2 + 1) + prior_variance**2)
        if np.abs(variances / before - 1).max() < 1e-8:
            break
    return location, variances


def _scale_and_shift(features: np.ndarray, places: np.ndarray, batches: int) -> tuple[np.ndarray, np.ndarray]:
    scale, shift = np.ones((batches, features.shape[1])), np.zeros((batches, features.shape[1]))
    if batches < 2:
        return scale, shift
    means = np.stack([features[places == place].mean(0) for place in range(batches)])
    spread = np.sqrt(((features - means[places]) ** 2).mean(0))
    # A column of two values is a category, which a shift would turn into a marker of the batch.
    continuous = ((features > features.min(0) + TINY) & (features < features.max(0) - TINY)).any(0)
    adjusted = np.flatnonzero(continuous & (spread > TINY))
    if len(adjusted):
        centre, spread = features[:, adjusted].mean(0), spread[adjusted]
        standardised = (features[:, adjusted] - centre) / spread
        for place in range(batches):
            location, variances = _shrunk(standardised[places == place])
            scale[place, adjusted] = variances**-0.5
            shift[place, adjusted] = centre - (centre + spread * location) * variances**-0.5
    return scale, shift


def combat(training: Training, step: Combat, entries: Entries) -> Iterator[Adjustment]:
    names = _names(training.rows.columns, step.batch)
    batches = _large_batches(names)
    places = _places(names, batches)
    scale, shift = _scale_and_shift(training.features[places >= 0], places[places >= 0], len(batches))
    return (Adjustment(step.batch, batches, scale, shift) for _ in entries)


def problems(rows: Rows, step: Combat) -> list[str]:
    batches = _large_batches(_names(rows.columns, step.batch))
    if len(batches) > 1:
        return []
    found = f"only '{batches[0]}' has" if batches else "none has"
    return [
        f"The step {step.name} needs two values of {step.batch} with at least {LEAST_ROWS} nodules each, and {found} "
        f"so many. Name another column as its batch, or remove the step."
    ]
