"""The measures by which epochs, settings and models are chosen, and the tables of raw scores."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax

SAMPLE_COLUMNS = ["nodule_id", "patient_id", "copy", "repeat", "fold", "role", "label"]
# In log-odds per standard deviation. Calibration may flatten a model's scores, but never turns their order round.
LEAST_SLOPE = 0.05


def share_below(scores: np.ndarray, others: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each score, the share of `others` that lie below it. Ties count half."""
    order = np.argsort(others)
    below = np.append(0, np.cumsum(np.ones(len(others)) if weights is None else weights[order]))
    left, right = np.searchsorted(others[order], scores, "left"), np.searchsorted(others[order], scores, "right")
    return (below[left] + below[right]) / (2 * below[-1])


def one_against_rest(labels: np.ndarray, scores: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Which rows are positive, and their scores: one pair for two classes, else one per rating."""
    scores = scores.reshape(len(labels), -1)
    return [(labels == label, column) for label, column in enumerate(scores.T, start=1)]


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """`scores` has one column for two classes; otherwise one per class, each taken against the rest."""
    sides = [(positive, column) for positive, column in one_against_rest(labels, scores) if positive.any()]
    return float(np.mean([share_below(column[positive], column[~positive]).mean() for positive, column in sides]))


def platt(raw: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The slope and intercept that turn raw scores into log-odds. Softened targets keep them finite."""
    centre, spread = raw.mean(), raw.std() or 1.0
    design = np.column_stack([(raw - centre) / spread, np.ones(len(raw))])
    positives, negatives = (labels == 1).sum(), (labels == 0).sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ weights
        return (np.logaddexp(0, odds) - targets * odds).sum(), design.T @ (expit(odds) - targets)

    slope, intercept = minimize(loss, np.array([1.0, 0]), jac=True, bounds=[(LEAST_SLOPE, None), (None, None)]).x
    return float(slope / spread), float(intercept - slope * centre / spread)


def log_loss(labels: np.ndarray, odds: np.ndarray) -> float:
    return float(np.mean(np.logaddexp(0, odds) - labels * odds))


def calibrated_loss(labels: np.ndarray, raw: np.ndarray) -> float:
    """The log loss once the scores are on the right scale, so that margins and probabilities compete alike."""
    if raw.shape[1] == 1:
        slope, intercept = platt(raw[:, 0], labels)
        return log_loss(labels, slope * raw[:, 0] + intercept)

    def loss(log_scale: float) -> float:
        return -log_softmax(np.exp(log_scale) * raw, axis=1)[np.arange(len(raw)), labels - 1].mean()

    return float(minimize_scalar(loss, bounds=(-3, 3)).fun)


def raw_table(samples: pd.DataFrame, raw: np.ndarray) -> pd.DataFrame:
    """Uncalibrated scores on the scale of log-odds: `raw_0` for two classes, else log-probabilities."""
    columns = {f"raw_{index}": column.astype(float) for index, column in enumerate(raw.T)}
    return samples[SAMPLE_COLUMNS].assign(**columns).reset_index(drop=True)
