"""Finds features that repeat the label, such as a diagnosis left in the sheet or a stage that only cancers have."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import gammaln

MOST_LEVELS = 20
# A copy of the label stays one after a few labels were corrected.
LEAST_AGREEMENT = 0.99
# The chance that any of a table's columns is blamed although none has to do with the label.
FALSE_ALARM = 0.001
# With so many patients in each class, even a measurement with an AUC of 0.98 has some on the wrong side.
SURE_OVERLAP_PATIENTS = 50


def _patients_by_class(classes: np.ndarray, patients: np.ndarray) -> np.ndarray:
    return np.array([len(np.unique(patients[classes == each])) for each in range(classes.max() + 1)])


def _beyond_chance(counts: np.ndarray, levels: int, columns: int) -> bool:
    """Of all ways to deal the classes out to the patients, how many would a column of so many levels repeat?"""
    log_ways = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    return bool(np.log(columns) + levels * np.log(len(counts)) - log_ways < np.log(FALSE_ALARM))


def _levels_tell(values: pd.Series, classes: np.ndarray, counts: np.ndarray, columns: int) -> bool:
    codes, levels = pd.factorize(values, use_na_sentinel=False)
    if len(levels) > MOST_LEVELS:
        return False
    shares = np.zeros((len(levels), len(counts)))
    np.add.at(shares, (codes, classes), 1 / np.bincount(classes)[classes])
    return float(shares.max(1).sum()) / len(counts) >= LEAST_AGREEMENT and _beyond_chance(counts, len(levels), columns)


def _ranges_tell(values: np.ndarray, classes: np.ndarray, patients: np.ndarray, columns: int) -> bool:
    """The classes do not overlap, and are further apart or larger than a strong measurement would explain."""
    known = ~np.isnan(values)
    by_class = [values[known & (classes == each)] for each in range(classes.max() + 1)]
    if not all(map(len, by_class)):
        return False
    ranges = sorted((each.min(), each.max()) for each in by_class)
    gap = min(upper[0] - lower[1] for lower, upper in pairwise(ranges))
    if gap <= 0:
        return False
    counts = _patients_by_class(classes[known], patients[known])
    apart = gap > max(high - low for low, high in ranges)
    return (apart or counts.min() >= SURE_OVERLAP_PATIENTS) and _beyond_chance(counts, len(counts), columns)


def giveaways(nodules: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """A sentence for each of the columns, of numbers or text, that repeats the nodules' `label`."""
    classes, patients = (pd.factorize(nodules[name])[0] for name in ("label", "patient_id"))
    counts = _patients_by_class(classes, patients)
    if len(counts) < 2:
        return []
    problems = []
    for name in columns:
        values = nodules[name]
        numeric = pd.api.types.is_numeric_dtype(values)
        if values.hasnans and _levels_tell(values.isna(), classes, counts, len(columns)):
            how = "whether its cell is empty tells the class"
        elif _levels_tell(values, classes, counts, len(columns)):
            how = "each of its values belongs to one class"
        elif numeric and _ranges_tell(values.to_numpy(float, na_value=np.nan), classes, patients, len(columns)):
            how = "its values for the classes do not overlap"
        else:
            continue
        problems.append(f"The column '{name}' repeats the label: {how}. Leave it out of the features.")
    return problems
