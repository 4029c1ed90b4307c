"""How far test scores can be taken for probabilities: their calibration, and the net benefit of acting on them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from nodulelab.evaluation.intervals import ALPHA, Interval
from nodulelab.evaluation.ranks import is_positive

THRESHOLDS = np.arange(1, 100) / 100
# Scores of exactly 0 and 1 have no log-odds.
NEAREST_TO_CERTAIN = 1e-9
MOST_STEPS = 60
UNDEFINED = Interval(np.nan, np.nan, np.nan)


def _last_weight(
    design: np.ndarray, offset: np.ndarray, positive: np.ndarray, patients: np.ndarray, inflation: float
) -> Interval:
    """Of an unpenalised logistic regression, with a sandwich variance in which each patient counts once."""

    def loss(weights: np.ndarray) -> float:
        odds = design @ weights + offset
        return (np.logaddexp(0, odds) - positive * odds).sum()

    weights = np.zeros(design.shape[1])
    for _ in range(MOST_STEPS):
        fitted = expit(design @ weights + offset)
        bread = np.linalg.pinv(design.T * (fitted * (1 - fitted)) @ design)
        pulls = design * (positive - fitted)[:, None]
        step = bread @ pulls.sum(0)
        while loss(weights + step) > loss(weights):
            step /= 2
        weights += step
        if np.abs(step).max() < 1e-9:
            break
    sways, count = np.bincount(patients, pulls @ bread[-1]), patients.max() + 1
    reach = stdtrit(count - 1, 1 - ALPHA / 2) * np.sqrt(inflation * (sways**2).sum() * count / max(count - 1, 1))
    return Interval(weights[-1], weights[-1] - reach, weights[-1] + reach)


def calibration_line(rows: pd.DataFrame, inflation: float = 1.0) -> dict[str, Interval]:
    """One model's `slope`, and its `intercept` with the slope held at 1. The ideal is 1 and 0."""
    positive, patients = is_positive(rows), pd.factorize(rows["patient_id"])[0]
    odds = logit(rows["score"].to_numpy(float).clip(NEAREST_TO_CERTAIN, 1 - NEAREST_TO_CERTAIN))
    line, ones = {"slope": UNDEFINED, "intercept": UNDEFINED}, np.ones((len(rows), 1))
    if positive.any() and not positive.all():
        line["intercept"] = _last_weight(ones, odds, positive, patients, inflation)
        # Where the classes' scores do not overlap, the best slope is infinite.
        if odds[positive].min() < odds[~positive].max() and odds[~positive].min() < odds[positive].max():
            line["slope"] = _last_weight(np.column_stack([ones, odds]), 0 * odds, positive, patients, inflation)
    return line


def calibration_table(predictions: pd.DataFrame, inflations: Mapping[str, float]) -> pd.DataFrame:
    rows = [
        [model, metric, *found]
        for model, own in predictions.groupby("model", sort=False)
        for metric, found in calibration_line(own, inflations[str(model)]).items()
    ]
    return pd.DataFrame(rows, columns=["model", "metric", *Interval._fields])


def decision_curves(predictions: pd.DataFrame) -> pd.DataFrame:
    """The `net_benefit` of acting on each score from a `threshold` on, and that of acting on every nodule."""
    harm, curves = THRESHOLDS / (1 - THRESHOLDS), []
    for model, rows in predictions.groupby("model", sort=False):
        positive, scores = is_positive(rows), rows["score"].to_numpy()
        hits, alarms = (
            side.sum() - np.searchsorted(np.sort(scores[side]), THRESHOLDS) for side in (positive, ~positive)
        )
        own, everyone = (hits - harm * alarms) / len(rows), positive.mean() - harm * (~positive).mean()
        curves += [[model, *point] for point in zip(THRESHOLDS, own, everyone, strict=True)]
    return pd.DataFrame(curves, columns=["model", "threshold", "net_benefit", "net_benefit_of_all"])
