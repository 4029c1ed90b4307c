"""Turns raw scores into probabilities and decisions, as fitted on scores of patients who were held out."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, logit, softmax

from nodulelab.sampling.scores import LEAST_SLOPE, log_loss, platt

BLUR_LOG_ODDS = 0.25


def _threshold(odds: np.ndarray, labels: np.ndarray, positive_share: float) -> float:
    """Where accuracy at this share of positives is highest, blurred so that no single nodule decides."""
    cuts = np.linspace(np.clip(odds.min() - 1, -12, 12), np.clip(odds.max() + 1, -12, 12), 400)
    above = [expit((odds[labels == label, None] - cuts) / BLUR_LOG_ODDS).mean(0) for label in (0, 1)]
    return float(expit(cuts[np.argmax(positive_share * above[1] - (1 - positive_share) * above[0])]))


def _shrunk_fit(raw: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Platt's slope and intercept, drawn towards the share of positives as far as the evidence for a slope is weak.

    Noise in a fitted slope makes new patients' probabilities too extreme on average.
    """
    slope, intercept = platt(raw, labels)
    level = logit((labels.sum() + 0.5) / (len(labels) + 1))
    chi_square = max(0, 2 * len(raw) * (log_loss(labels, level) - log_loss(labels, slope * raw + intercept)))
    kept = max(chi_square / (chi_square + 1), LEAST_SLOPE / (slope * (raw.std() or 1.0)))
    return float(kept * slope), float(kept * intercept + (1 - kept) * level)


def fit_calibration(raw: np.ndarray, labels: np.ndarray, positive_share: float) -> dict[str, float]:
    """A logistic fit, and the threshold. Five classes get none."""
    if raw.shape[1] > 1:
        return {}
    slope, intercept = _shrunk_fit(raw[:, 0], labels)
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
