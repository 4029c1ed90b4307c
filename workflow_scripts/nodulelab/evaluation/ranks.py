"""Puts the folds' scores on one scale, so that the AUC compares nodules and not the levels of different fits."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from nodulelab.sampling.scores import one_against_rest, share_below


def score_columns(predictions: pd.DataFrame) -> list[str]:
    return [f"score_{rating}" for rating in range(1, 6)] if "score_1" in predictions else ["score"]


def is_positive(predictions: pd.DataFrame) -> np.ndarray:
    """What `score` is the probability of: the positive class, or of five classes a 4 or 5."""
    return predictions["label"].to_numpy() >= (4 if "score_1" in predictions else 1)


def rank_columns(predictions: pd.DataFrame) -> list[str]:
    return [name.replace("score", "rank") for name in score_columns(predictions)]


def _percentiles(positive: np.ndarray, scores: np.ndarray, folds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each score's percentile in its fold, had the fold the same share of positives as all folds together."""
    members = [folds == fold for fold in np.unique(folds)]
    if len(members) == 1 or any(positive[rows].all() or not positive[rows].any() for rows in members):
        return scores
    ranks = np.zeros(len(scores))
    for side in (positive, ~positive):
        share = weights[side].sum() / weights.sum()
        for rows in members:
            ranks[rows] += share * share_below(scores[rows], scores[rows & side], weights[rows & side])
    # Rounding errors would break ties between folds.
    return ranks.round(9)


def with_ranks(predictions: pd.DataFrame) -> pd.DataFrame:
    """Adds `rank`, or `rank_1` to `rank_5`: the scores in the same order within a fold, and comparable between folds.

    Every patient weighs the same in a fold's percentiles. A repeat in which a fold lacks a class keeps its scores.
    """
    labels, folds = predictions["label"].to_numpy(), predictions["fold"].to_numpy()
    scores = predictions[score_columns(predictions)].to_numpy(float)
    nodules = predictions.groupby(["model", "repeat", "fold", "patient_id"])["label"].transform("size").to_numpy()
    ranks = np.empty_like(scores)
    for rows in predictions.groupby(["model", "repeat"]).indices.values():
        sides = one_against_rest(labels[rows], scores[rows])
        ranks[rows] = np.column_stack([_percentiles(*side, folds[rows], 1 / nodules[rows]) for side in sides])
    return predictions.assign(**dict(zip(rank_columns(predictions), ranks.T, strict=True)))


def pooled(predictions: pd.DataFrame, fixed: Collection[str]) -> pd.DataFrame:
    """An existing score has one scale in all folds, so they count as one."""
    return predictions.assign(fold=predictions["fold"].mask(predictions["model"].isin(fixed), 0))


def roc_curve(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """One model's false and true positive rates, for two classes. The area under them is the reported AUC.

    Repeats are averaged along the lines on which the two rates have the same sum, which keeps the mean area.
    """
    curves = []
    for _, rows in with_ranks(predictions).groupby("repeat"):
        counts = pd.crosstab(-rows["rank"].to_numpy(), rows["label"].to_numpy()).cumsum()
        false, true = (np.append(0, counts[label] / counts[label].max()) for label in (0, 1))
        curves.append((false + true, true))
    sums = np.unique(np.concatenate([along for along, _ in curves]))
    true = np.mean([np.interp(sums, *curve) for curve in curves], axis=0)
    return sums - true, true
