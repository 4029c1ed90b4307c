"""Turns raw scores into probabilities and decisions, as fitted on validation patients."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

# Calibration may flatten a model's scores, but never turns their order round.
LEAST_SLOPE = 0.05
BLUR_LOG_ODDS = 0.25
# Twice the log-likelihood that two parameters gain by chance alone, one time in twenty.
CHANCE_EVIDENCE = 6.0


def _threshold(odds: np.ndarray, labels: np.ndarray, positive_share: float) -> float:
    """Where accuracy at this share of positives is highest, blurred so that no single nodule decides."""
    cuts = np.linspace(np.clip(odds.min() - 1, -12, 12), np.clip(odds.max() + 1, -12, 12), 400)
    above = [expit((odds[labels == label, None] - cuts) / BLUR_LOG_ODDS).mean(0) for label in (0, 1)]
    return float(expit(cuts[np.argmax(positive_share * above[1] - (1 - positive_share) * above[0])]))


def fit_calibration(raw: np.ndarray, labels: np.ndarray, positive_share: float) -> dict[str, float]:
    """Platt's logistic fit, whose softened targets keep it finite on separable scores. Five classes get none.

    The fit is shrunk towards no change unless the evidence is clear. Otherwise each fold would add
    its own noise to scores that were right already, and lower the AUC of the pooled folds.
    """
    if raw.shape[1] > 1:
        return {}
    centre, spread = raw.mean(), raw.std() or 1.0
    design = np.column_stack([(raw[:, 0] - centre) / spread, np.ones(len(raw))])
    positives, negatives = (labels == 1).sum(), (labels == 0).sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ weights
        return (np.logaddexp(0, odds) - targets * odds).sum(), design.T @ (expit(odds) - targets)

    fitted = minimize(loss, np.array([1.0, 0]), jac=True, bounds=[(LEAST_SLOPE, None), (None, None)])
    unchanged = np.array([spread, centre])
    evidence = 2 * (loss(unchanged)[0] - fitted.fun)
    slope, intercept = unchanged + (1 - CHANCE_EVIDENCE / max(evidence, CHANCE_EVIDENCE)) * (fitted.x - unchanged)
    fit = {"slope": float(slope / spread), "intercept": float(intercept - slope * centre / spread)}
    return fit | {"threshold": _threshold(design @ [slope, intercept], labels, positive_share)}


def probabilities(raw: np.ndarray, calibration: Mapping[str, float]) -> dict[str, np.ndarray]:
    """`score`; for five classes it is the chance of a 4 or 5, and `score_1` to `score_5` follow."""
    if raw.shape[1] == 1:
        return {"score": expit(calibration["slope"] * raw[:, 0].astype(float) + calibration["intercept"])}
    shares = softmax(raw.astype(float), axis=1)
    return {"score": shares[:, 3:].sum(1)} | {f"score_{index + 1}": share for index, share in enumerate(shares.T)}


def decisions(scores: Mapping[str, np.ndarray], threshold: float | None) -> np.ndarray:
    if threshold is None:
        return np.argmax([scores[f"score_{rating}"] for rating in range(1, 6)], axis=0) + 1
    return (scores["score"] >= threshold).astype(int)
