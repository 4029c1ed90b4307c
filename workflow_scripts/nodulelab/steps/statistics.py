"""Column statistics that several steps share."""

import numpy as np

# Standardised features that vary by less than this vary by rounding alone.
TINY = 1e-9
# Scores that agree to so many decimals are equal, so that rounding never decides between two features.
DECIMALS = 10


def varies(features: np.ndarray) -> np.ndarray:
    return np.ptp(features, axis=0) > TINY


def unit_columns(features: np.ndarray) -> np.ndarray:
    """Centred and of length one, so that products of columns are correlations. A constant becomes zeros."""
    centred = features - features.mean(0)
    return centred / np.where(varies(features), np.linalg.norm(centred, axis=0), np.inf)


def indicators(labels: np.ndarray) -> np.ndarray:
    """Rows x classes: whether the row is of that class."""
    return (labels[:, None] == np.unique(labels)).astype(float)


def explained(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The share of each of the `unit_columns`' variance that lies between the classes."""
    classes = indicators(labels)
    shares = ((classes.T @ units) ** 2 / classes.sum(0)[:, None]).sum(0)
    return shares.round(DECIMALS).clip(0, 1 - TINY)


def f_statistics(shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of a one-way analysis of variance, from the `explained` shares."""
    classes = len(np.unique(labels))
    return shares / (1 - shares) * max(len(labels) - classes, 1) / max(classes - 1, 1)


def candidates(features: np.ndarray) -> np.ndarray:
    """The columns that a supervised step chooses from: those that vary, or else the first, as it must keep one."""
    varying = np.flatnonzero(varies(features))
    return varying if len(varying) else np.zeros(1, int)
