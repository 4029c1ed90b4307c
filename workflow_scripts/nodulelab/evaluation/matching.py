"""The AUC among nodules of nearly the same size, which shows what a model knows beyond the diameter."""

from collections.abc import Mapping
from statistics import harmonic_mean

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nodulelab.evaluation.bootstrap import Resamples
from nodulelab.evaluation.intervals import Draws, Interval, interval
from nodulelab.evaluation.ranks import is_positive
from nodulelab.evaluation.subgroups import LEAST_PER_CLASS
from nodulelab.sampling.labels import size_is_known

# The larger nodule of a pair is at most this share larger.
CALIPER = 0.1
MOST_PAIRS = 200_000
COLUMNS = ["model", "nodules", "positives", "pairs", *Interval._fields]


def matched_pairs(positive: np.ndarray, diameters_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of every positive with every negative of its size; of very many pairs, an even sample."""
    known = np.isfinite(diameters_mm)
    cases, controls = np.flatnonzero(positive & known), np.flatnonzero(~positive & known)
    controls, ratio = controls[np.argsort(diameters_mm[controls], kind="stable")], 1 + CALIPER + 1e-9
    first, stop = (np.searchsorted(diameters_mm[controls], diameters_mm[cases] * each) for each in (1 / ratio, ratio))
    ends = np.cumsum(stop - first)
    total = int((stop - first).sum())
    pairs = np.arange(0, total, 1 + total // MOST_PAIRS)
    owner = np.searchsorted(ends, pairs, "right")
    return cases[owner], controls[stop[owner] - (ends[owner] - pairs)]


def _area(rows: pd.DataFrame, cases: np.ndarray, controls: np.ndarray, resamples: Resamples) -> Draws:
    """In a resample, a pair weighs as much as the product of its two patients' weights."""
    patients, weights = resamples.patients.get_indexer(rows["patient_id"]), resamples.weights
    scores = rows["rank" if "rank" in rows else "score"].to_numpy()

    def total(values: np.ndarray) -> np.ndarray:
        by_patients = csr_array((values, (patients[cases], patients[controls])), shape=(len(weights),) * 2)
        return np.einsum("pb,pb->b", weights, by_patients @ weights)

    with np.errstate(invalid="ignore"):
        values = total((np.sign(scores[cases] - scores[controls]) + 1) / 2) / total(np.ones(len(cases)))
    behind, end = harmonic_mean([len(set(patients[side])) for side in (cases, controls)]), 1 + resamples.count
    return Draws(values[:end], values[end:] - values[0], behind)


def size_matched(
    ranked: pd.DataFrame, nodules: pd.DataFrame, resamples: Resamples, inflations: Mapping[str, float]
) -> pd.DataFrame:
    """Pairs are formed within each repeat. There is no figure where fewer than five nodules of a class have a match."""
    ranked = ranked.assign(diameter_mm=ranked["nodule_id"].map(nodules.set_index("nodule_id")["diameter_mm"]))
    found = []
    for model, rows in ranked.groupby("model", sort=False) if size_is_known(ranked) else ():
        positive, diameters_mm = is_positive(rows), rows["diameter_mm"].to_numpy(float, na_value=np.nan)
        repeats = rows.groupby("repeat").indices.values()
        cases, controls = np.hstack([own[np.array(matched_pairs(positive[own], diameters_mm[own]))] for own in repeats])
        positives, negatives = (rows["nodule_id"].iloc[np.unique(side)].nunique() for side in (cases, controls))
        if min(positives, negatives) >= LEAST_PER_CLASS:
            area = interval(_area(rows, cases, controls, resamples), inflations[str(model)])
            found.append([model, positives + negatives, positives, round(len(cases) / len(repeats)), *area])
    return pd.DataFrame(found, columns=COLUMNS)
