"""Turns raw scores into probabilities and decisions, as fitted on scores of patients who were held out."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, softmax

from nodulelab.sampling.scores import platt

BLUR_LOG_ODDS = 0.25


def _threshold(odds: np.ndarray, labels: np.ndarray, positive_share: float) -> float:
    """Where accuracy at this share of positives is highest, blurred so that no single nodule decides."""
    cuts = np.linspace(np.clip(odds.min() - 1, -12, 12), np.clip(odds.max() + 1, -12, 12), 400)
    above = [expit((odds[labels == label, None] - cuts) / BLUR_LOG_ODDS).mean(0) for label in (0, 1)]
    return float(expit(cuts[np.argmax(positive_share * above[1] - (1 - positive_share) * above[0])]))


def fit_calibration(raw: np.ndarray, labels: np.ndarray, positive_share: float) -> dict[str, float]:
    """Platt's logistic fit, and the threshold. Five classes get none."""
    if raw.shape[1] > 1:
        return {}
    slope, intercept = platt(raw[:, 0], labels)
    threshold = _threshold(slope * raw[:, 0] + intercept, labels, positive_share)
    return {"slope": slope, "intercept": intercept, "threshold": threshold}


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
