"""Selects features by how well each one alone tells the classes apart: univariate tests, and mRMR."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, fdtrc
from scipy.stats import rankdata

from nodulelab.steps.settings import Mrmr, Univariate
from nodulelab.steps.statistics import TINY, candidates, explained, f_statistics, unit_columns
from nodulelab.steps.training import Entries, Training

# Keeps mRMR's quotient finite for a feature that happens to be uncorrelated.
LEAST_REDUNDANCY = 0.001


def rank_p_values(shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Kruskal-Wallis with its correction for ties, from the `explained` shares of ranks."""
    return chdtrc(max(len(np.unique(labels)) - 1, 1), (len(labels) - 1) * shares)


def anova_p_values(shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    classes = len(np.unique(labels))
    return fdtrc(max(classes - 1, 1), max(len(labels) - classes, 1), f_statistics(shares, labels))


def univariate(training: Training, step: Univariate, entries: Entries) -> Iterator[np.ndarray]:
    offered, labels = candidates(training.features), training.labels
    features = training.features[:, offered]
    of_values = explained(unit_columns(features), labels)
    if step.test == "rank":
        shares = explained(unit_columns(rankdata(features, axis=0)), labels)
        p_values = rank_p_values(shares, labels)
    else:
        shares, p_values = of_values, anova_p_values(of_values, labels)
    # Sums of ranks are often equal.
    order = np.lexsort([-of_values, -shares])
    for entry in entries:
        passed = max(1, int((p_values <= entry.get("max_p", 1)).sum()))
        yield offered[order[: min(passed, entry.get("keep", passed))]]


def mrmr_order(features: np.ndarray, labels: np.ndarray, most: int) -> list[int]:
    """In turn, the column with the largest F statistic over its mean absolute correlation with those chosen."""
    units = unit_columns(features)
    relevance = f_statistics(explained(units, labels), labels)
    chosen, redundancy, available = [int(relevance.argmax())], np.zeros(len(relevance)), relevance > 0
    while len(chosen) < most:
        correlations = np.abs(units[:, chosen[-1]] @ units)
        # Rules out the chosen column, and its copies, which a large F would otherwise carry in.
        available &= correlations < 1 - TINY
        if not available.any():
            break
        redundancy += correlations.clip(LEAST_REDUNDANCY)
        chosen.append(int(np.where(available, relevance / redundancy, -1).argmax()))
    return chosen


def mrmr(training: Training, step: Mrmr, entries: Entries) -> Iterator[np.ndarray]:
    offered = candidates(training.features)
    order = mrmr_order(training.features[:, offered], training.labels, max(entry["keep"] for entry in entries))
    return (offered[order[: entry["keep"]]] for entry in entries)
