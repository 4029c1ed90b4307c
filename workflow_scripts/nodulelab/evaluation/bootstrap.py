"""Every metric on the real patients and on thousands of resamples of them at once.

A resample is a weight per patient. All models and repeats share the weights, so differences
are paired, and a patient who is tested in several repeats still counts once.
"""

import warnings
from statistics import harmonic_mean

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodulelab.evaluation.intervals import Draws
from nodulelab.evaluation.ranks import rank_columns, score_columns
from nodulelab.sampling.scores import one_against_rest
from nodulelab.sampling.splits import most_nodules

Values = dict[str, np.ndarray]


def _patients_behind(rows: pd.DataFrame, patients: np.ndarray) -> dict[str, float]:
    """How many patients each metric rests on, where that is not all of them."""
    labels, predicted = rows["label"].to_numpy(), rows["predicted"].to_numpy()

    def count(members: np.ndarray) -> int:
        return max(1, len(np.unique(patients[members])))

    balanced = harmonic_mean([count(labels == label) for label in np.unique(labels)])
    return {
        **dict.fromkeys(["auc", "weighted_accuracy"], balanced),
        **dict.fromkeys(["sensitivity", "average_precision"], count(labels == 1)),
        "specificity": count(labels == 0),
        "ppv": count(predicted == 1),
        "npv": count(predicted == 0),
    }


class Resamples:
    """`weights` has a column for the data as it is, one per resample, and one without each outsized patient."""

    def __init__(self, predictions: pd.DataFrame, count: int, seed: int) -> None:
        sizes = predictions.groupby("patient_id")["nodule_id"].nunique()
        self.patients, self.count, total = sizes.index, count, len(sizes)
        picks = np.random.default_rng(seed).integers(total, size=(count, total), dtype=np.int32)
        drawn = [np.bincount(row, minlength=total) for row in picks]
        without = [np.arange(total) != place for place in np.flatnonzero(sizes > most_nodules(sizes.to_numpy()))]
        self.weights = np.array([np.ones(total), *drawn, *without], np.float32).T.copy()

    def _sums(self, bins: np.ndarray, patients: np.ndarray, count: int) -> np.ndarray:
        """For each bin, the weight of its rows in each resample."""
        ones = np.ones(len(bins), np.float32)
        return csr_array((ones, (bins, patients)), shape=(count, len(self.patients))) @ self.weights

    def _ranking(self, positive: np.ndarray, scores: np.ndarray, patients: np.ndarray, precision: bool) -> Values:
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

    def _one_repeat(self, rows: pd.DataFrame, patients: np.ndarray, positive_share: float, full: bool) -> Values:
        labels, predicted = rows["label"].to_numpy(int), rows["predicted"].to_numpy(int)
        scores, ranks = (
            np.column_stack([rows[name] for name in names(rows)]) for names in (score_columns, rank_columns)
        )
        if scores.shape[1] > 1:
            areas = [self._ranking(*side, patients, False)["auc"] for side in one_against_rest(labels, ranks)]
            return {
                "auc": np.nanmean(areas, axis=0),
                "accuracy": self._mean((labels == predicted).astype(float), patients),
                "brier": self._mean(((scores - np.eye(5)[labels - 1]) ** 2).sum(1), patients),
            }
        tn, fp, fn, tp = self._sums(2 * labels + predicted, patients, 4).astype(float)
        draws = self._ranking(labels == 1, ranks[:, 0], patients, full)
        rates = {"sensitivity": tp / (tp + fn), "specificity": tn / (tn + fp)}
        if not full:
            return draws | rates
        weighted = positive_share * rates["sensitivity"] + (1 - positive_share) * rates["specificity"]
        return (
            draws
            | {"accuracy": (tp + tn) / (tp + tn + fp + fn), "weighted_accuracy": weighted}
            | rates
            | {
                "ppv": tp / (tp + fp),
                "npv": tn / (tn + fn),
                "brier": self._mean((scores[:, 0] - labels) ** 2, patients),
            }
        )

    def draws(self, ranked: pd.DataFrame, positive_share: float = 0.5, full: bool = True) -> dict[str, Draws]:
        """One model's metrics, from its rows of `with_ranks`. Repeats are averaged; what is undefined is NaN."""
        patients = self.patients.get_indexer(ranked["patient_id"])
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            repeats = [
                self._one_repeat(ranked.iloc[rows], patients[rows], positive_share, full)
                for rows in ranked.groupby("repeat").indices.values()
            ]
            means = {name: np.nanmean([repeat[name] for repeat in repeats], axis=0) for name in repeats[0]}
        behind, everyone = _patients_behind(ranked, patients), len(np.unique(patients))
        highest = {"brier": 2.0} if "score_1" in ranked else {}
        end = 1 + self.count
        return {
            name: Draws(values[:end], values[end:] - values[0], behind.get(name, everyone), highest.get(name, 1.0))
            for name, values in means.items()
        }
