"""Every metric on the real patients and on thousands of resamples of them at once.

A resample is a weight per patient. All models and repeats share the weights, so differences
are paired, and a patient who is tested in several repeats still counts once.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

Draws = dict[str, np.ndarray]


class Resamples:
    """Element 0 of each result belongs to the data as it is."""

    def __init__(self, patient_ids: pd.Series, count: int, seed: int) -> None:
        self.patients = pd.Index(patient_ids.unique()).sort_values()
        total = len(self.patients)
        picks = np.random.default_rng(seed).integers(total, size=(count, total), dtype=np.int32)
        drawn = [np.bincount(row, minlength=total) for row in picks]
        self.weights = np.array([np.ones(total), *drawn], np.float32).T.copy()

    def _sums(self, bins: np.ndarray, patients: np.ndarray, count: int) -> np.ndarray:
        """For each bin, the weight of its rows in each resample."""
        ones = np.ones(len(bins), np.float32)
        return csr_array((ones, (bins, patients)), shape=(count, len(self.patients))) @ self.weights

    def _ranking(self, positive: np.ndarray, scores: np.ndarray, patients: np.ndarray, precision: bool) -> Draws:
        """AUC and average precision. Only the positives' scores matter as cut-offs, highest first."""
        cuts = np.unique(-scores[positive])
        if not len(cuts):
            return dict.fromkeys(["auc", "average_precision"][: 1 + precision], np.full(self.weights.shape[1], np.nan))
        bins = np.searchsorted(cuts, -scores)
        tied = ~positive & (np.append(cuts, np.nan)[bins] == -scores)
        hits = self._sums(bins[positive], patients[positive], len(cuts))
        alarms = self._sums(bins[~positive], patients[~positive], len(cuts) + 1)
        alarms.cumsum(0, out=alarms)
        positives, negatives, alarms = hits.sum(0, dtype=float), alarms[-1], alarms[:-1]
        lost = np.einsum("kb,kb->b", hits, alarms, dtype=float)
        if tied.any():
            lost -= np.einsum("kb,kb->b", hits, self._sums(bins[tied], patients[tied], len(cuts)), dtype=float) / 2
        draws = {"auc": 1 - lost / (positives * negatives)}
        if precision:
            found = hits.cumsum(0)
            gain = np.einsum("kb,kb,kb->b", hits, found, 1 / np.maximum(found + alarms, 1), dtype=float)
            draws["average_precision"] = gain / positives
        return draws

    def _mean(self, values: np.ndarray, patients: np.ndarray) -> np.ndarray:
        sums, counts = (np.bincount(patients, each, len(self.patients)) for each in (values, None))
        return np.einsum("p,pb->b", sums, self.weights) / np.einsum("p,pb->b", counts, self.weights)

    def _one_repeat(self, rows: pd.DataFrame, positive_share: float, full: bool) -> Draws:
        patients = self.patients.get_indexer(rows["patient_id"])
        labels, predicted = rows["label"].to_numpy(int), rows["predicted"].to_numpy(int)
        if "score_1" in rows:
            truth = labels[:, None] == np.arange(1, 6)
            scores = rows[[f"score_{rating}" for rating in range(1, 6)]].to_numpy()
            areas = [self._ranking(truth[:, k], scores[:, k], patients, False)["auc"] for k in range(5)]
            return {
                "auc": np.mean(areas, axis=0),
                "accuracy": self._mean((labels == predicted).astype(float), patients),
                "brier": self._mean(((scores - truth) ** 2).sum(1), patients),
            }
        scores = rows["score"].to_numpy(float)
        tn, fp, fn, tp = self._sums(2 * labels + predicted, patients, 4).astype(float)
        draws = self._ranking(labels == 1, scores, patients, full)
        rates = {"sensitivity": tp / (tp + fn), "specificity": tn / (tn + fp)}
        if not full:
            return draws | rates
        weighted = positive_share * rates["sensitivity"] + (1 - positive_share) * rates["specificity"]
        return (
            draws
            | {"accuracy": (tp + tn) / (tp + tn + fp + fn), "weighted_accuracy": weighted}
            | rates
            | {"ppv": tp / (tp + fp), "npv": tn / (tn + fn), "brier": self._mean((scores - labels) ** 2, patients)}
        )

    def draws(self, predictions: pd.DataFrame, positive_share: float = 0.5, full: bool = True) -> Draws:
        """One model's metrics: folds pooled, repeats averaged, and NaN where one is undefined."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            repeats = [self._one_repeat(rows, positive_share, full) for _, rows in predictions.groupby("repeat")]
            return {name: np.nanmean([repeat[name] for repeat in repeats], axis=0) for name in repeats[0]}


def interval(draws: np.ndarray) -> dict[str, float]:
    """The value and its 95% percentile interval."""
    defined = draws[1:][np.isfinite(draws[1:])]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
    return {"value": float(draws[0]), "low": float(low), "high": float(high)}
