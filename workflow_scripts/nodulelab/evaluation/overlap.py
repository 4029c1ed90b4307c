"""The uncertainty that resampling test patients cannot see, because each of them also trains the other folds.

When two patients each sway the other's score, their errors are correlated. The more a nodule's place among the others
varies between fits that held it out, the more of its error comes from who happened to train, and that part counts
twice. For a model that ranks the nodules alike in every fit, nothing is added.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from nodulelab.sampling.scores import one_against_rest, share_below
from nodulelab.sampling.splits import TEST, VALIDATION

# Of a fold's other patients, about this share trains the fit behind a validation score, under either protocol.
INNER_TRAINING_SHARE = 0.8
# The argument above holds for a linear learner. Simulated learners, which also tune and rescale, need a little more.
NONLINEAR = 1.25
# A difference is to hold for the methods, and equally good methods still give fits that differ by luck.
TRAINING_LUCK = 1.3
# Fits also disagree through their own random numbers, which correlate nothing; no simulated learner needed more.
MOST_INFLATION = 2.5

Covariance = Mapping[str, Mapping[str, float]]


def _influence(labels: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """What each row adds to the AUC, times the number of rows."""
    influence = np.zeros(len(labels))
    for positive, scores in one_against_rest(labels, raw):
        if positive.any() and not positive.all():
            for side, sign in ((positive, 1), (~positive, -1)):
                places = share_below(scores[side], scores[~side])
                influence[side] += sign * (places - places.mean()) / side.mean()
    return influence / raw.shape[1]


def _disagreement(rows: pd.DataFrame, fits: np.ndarray, nodules: np.ndarray) -> np.ndarray:
    """How far each row's influence is from its nodule's mean, scaled so that the squares sum to an AUC's variance."""
    labels, raw = rows["label"].to_numpy(), rows.filter(like="raw_").to_numpy()
    influence = np.empty(len(rows))
    for fit in np.unique(fits):
        influence[fits == fit] = _influence(labels[fits == fit], raw[fits == fit])
    looks = np.bincount(nodules)
    apart = influence - np.bincount(nodules, influence)[nodules] / looks[nodules]
    return apart / np.sqrt(np.maximum(looks[nodules] - 1, 1) * (looks > 0).sum() * max((looks > 1).sum(), 1))


def _share(rows: pd.DataFrame, role: str, patients: int) -> float:
    """The share of the patients that have this role in a fold, on average."""
    return float(rows[rows["role"] == role].groupby(["repeat", "fold"])["patient_id"].nunique().mean()) / patients


def overlap_covariance(scores: Mapping[str, pd.DataFrame]) -> Covariance:
    """What to add to the covariance of the models' AUCs, from each one's validation and test scores in all folds."""
    table = pd.concat(scores.values(), ignore_index=True)
    fits, nodules, cells = (
        table.groupby(key).ngroup().to_numpy()
        for key in (["repeat", "fold"], ["nodule_id", "copy"], ["repeat", "fold", "patient_id"])
    )
    patients, repeats = table["patient_id"].nunique(), table["repeat"].nunique()
    # Under the leaking protocol, every patient may have a row in every part.
    untested = max(1 - _share(table, TEST, patients), 1 / patients)
    # How often two patients swap roles: between repeats, and between the folds of one repeat if it has several.
    swapped = untested * (1 - 1 / repeats) + (table["fold"].nunique() > 1) / repeats
    # Fits that have most of their patients in common show only the rest of what training adds.
    scale = NONLINEAR * swapped / (1 - INNER_TRAINING_SHARE * untested)
    ends, deviations = np.cumsum([len(rows) for rows in scores.values()]), []
    for rows, own in zip(scores.values(), np.split(np.arange(len(table)), ends[:-1]), strict=True):
        # Validation patients train a nested model, where they are all who are untested, but never a network.
        validated = min(_share(rows, VALIDATION, patients) / untested, 1)
        apart = _disagreement(rows, fits[own], nodules[own]) * np.sqrt(scale * max(validated, 1 - validated))
        # A patient's nodules err together, so they are summed before they are squared.
        deviations.append(np.bincount(cells[own], apart, cells.max() + 1))
    return pd.DataFrame(np.inner(deviations, deviations), list(scores), list(scores)).to_dict()


def inflation(variance: float, covariance: Covariance, model: str, reference: str | None = None) -> float:
    """The factor for the resamples' `variance` of a model's AUC, or of its difference from a reference."""
    if not covariance or not variance > 0:
        return 1.0
    added = covariance[model][model]
    if reference is not None:
        added = TRAINING_LUCK * (added + covariance[reference][reference] - 2 * covariance[model][reference])
    return float(np.clip(1 + added / variance, 1, MOST_INFLATION))
