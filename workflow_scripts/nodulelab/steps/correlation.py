"""Keeps one feature of each group that says the same, without looking at labels."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from nodulelab.guards.errors import InputError
from nodulelab.steps.settings import Correlation
from nodulelab.steps.statistics import DECIMALS, TINY, unit_columns, varies
from nodulelab.steps.training import Entries, Training

# Columns compared at a time: all the correlations of 10,000 features would take 800 MB.
BLOCK = 256


def _greedy(units: np.ndarray, limit: float) -> list[int]:
    """From left to right, each column that is within the limit of all those kept before it."""
    kept: list[int] = []
    columns = np.ascontiguousarray(units.T)
    for start in range(0, len(columns), BLOCK):
        block = columns[start : start + BLOCK]
        dropped = (np.abs(columns[kept] @ block.T) > limit).any(0)
        close = np.abs(block @ block.T) > limit
        for place in range(len(block)):
            if not dropped[place]:
                kept.append(start + place)
                dropped |= close[place]
    return kept


def uncorrelated(training: Training, step: Correlation, entries: Entries) -> Iterator[np.ndarray]:
    varying = np.flatnonzero(varies(training.features))
    if not len(varying):
        raise InputError(
            f"The step {step.name} leaves no feature at max_correlation = {entries[0]['max_correlation']}: every "
            f"feature is constant, so the largest variance is 0. Give the model other features."
        )
    features = training.features[:, varying]
    values = unit_columns(features)
    units = unit_columns(rankdata(features, axis=0)) if step.method == "spearman" else values
    mean_squared_correlation = (units * np.linalg.multi_dot([units, units.T, units])).sum(0) / len(varying)
    # A radius and a volume have the same ranks; the one with the lighter tails suits a classifier better.
    tails = np.square(np.square(values)).sum(0)
    order = np.lexsort([tails.round(DECIMALS), mean_squared_correlation.round(DECIMALS)])
    for entry in entries:
        yield varying[order[_greedy(units[:, order], entry["max_correlation"] + TINY)]]
