"""What a threshold makes of test scores: confusion matrices, and operating points that are set by sensitivity."""

from collections.abc import Mapping
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from nodulelab.evaluation.bootstrap import Resamples
from nodulelab.evaluation.intervals import Interval, interval
from nodulelab.evaluation.settings import Evaluation
from nodulelab.sampling.folds import Fold

RATES = ("sensitivity", "specificity", "ppv", "npv")
COUNTS = ("tn", "fp", "fn", "tp")
# By model, sensitivity and fold, on the scale of `score`.
Thresholds = Mapping[str, Mapping[float, Mapping[str, float]]]


def confusion(predictions: pd.DataFrame) -> pd.DataFrame:
    """How many `nodules` of each `label` were `predicted` as each class, in the mean repeat."""
    classes = range(1, 6) if "score_1" in predictions else range(2)
    key = ["model", "label", "predicted"]
    cells = pd.MultiIndex.from_product([predictions["model"].unique(), classes, classes], names=key)
    counts = predictions.groupby(key).size().reindex(cells, fill_value=0) / predictions["repeat"].nunique()
    return counts.rename("nodules").reset_index()


def thresholds(choices: Mapping[str, Any], settings: Evaluation) -> Thresholds:
    """Existing scores keep their own scale."""

    def scaled(model: str, fit: Mapping[str, Any], sensitivity: float) -> float:
        raw, line = fit["raw_thresholds"][str(sensitivity)], fit["calibration"]
        return raw if model in settings.fixed else float(expit(line["slope"] * raw + line["intercept"]))

    return {
        model: {
            sensitivity: {fold: scaled(model, fit, sensitivity) for fold, fit in described["folds"].items()}
            for sensitivity in settings.sensitivities
        }
        for model, described in choices["models"].items()
    }


def threshold_by_row(rows: pd.DataFrame, by_fold: Mapping[str, float], external: bool) -> np.ndarray:
    """Each fold has its own. An external cohort gets their median."""
    if external:
        return np.full(len(rows), median_low(by_fold.values()))
    return np.array([by_fold[Fold(*pair).name] for pair in rows[["repeat", "fold"]].to_numpy().tolist()])


def operating_point(rows: pd.DataFrame, cuts: np.ndarray, resamples: Resamples, inflation: float) -> list[list[Any]]:
    """One model's median threshold, counts and rates, as rows of a metric with its interval."""
    # No rate depends on the ranks, and equal ones cost nothing.
    decided = rows.assign(predicted=(rows["score"].to_numpy() >= cuts).astype(int), rank=0.0)
    draws = resamples.draws(decided)
    plain = {"threshold": median_low(cuts), **dict(zip(COUNTS, confusion(decided)["nodules"], strict=True))}
    found = {name: Interval(value, np.nan, np.nan) for name, value in plain.items()}
    found |= {name: interval(draws[name], inflation) for name in RATES}
    return [[name, *values] for name, values in found.items()]


def operating_points(
    predictions: pd.DataFrame, cuts: Thresholds, resamples: Resamples, inflations: Mapping[str, float], external: bool
) -> pd.DataFrame:
    found = [
        [model, sensitivity, *metric]
        for model, rows in predictions.groupby("model", sort=False)
        for sensitivity, by_fold in cuts[str(model)].items()
        for metric in operating_point(
            rows, threshold_by_row(rows, by_fold, external), resamples, inflations[str(model)]
        )
    ]
    return pd.DataFrame(found, columns=["model", "target_sensitivity", "metric", *Interval._fields])
