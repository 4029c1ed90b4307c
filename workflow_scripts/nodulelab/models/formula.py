"""A linear model as one sum over its features as measured: imputation, scaling, steps and calibration folded in."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np
import pandas as pd

from nodulelab.classifiers.learner import Learner
from nodulelab.classifiers.storage import load_learners
from nodulelab.evaluation.importance import feature
from nodulelab.evaluation.settings import INTERCEPT
from nodulelab.features.tables import categories
from nodulelab.models.assembly import FinishedStudy
from nodulelab.models.model import Model
from nodulelab.planning.study import Study
from nodulelab.steps.chain import Chain

COLUMNS = ["model", "fit", "batch", "feature", "coefficient", "median", "mean", "sd", "threshold"]


def _weights(learner: Learner) -> tuple[np.ndarray, float] | None:
    """Of the classifier, if its raw score is a weighted sum. That is tried, since a user's class may be anything."""
    estimator = learner.pipeline[-1]
    if not hasattr(estimator, "decision_function") or np.shape(getattr(estimator, "coef_", ()))[:-1] != (1,):
        return None
    weights, intercept = estimator.coef_[0], float(np.ravel(getattr(estimator, "intercept_", 0))[0])
    trial = np.random.default_rng(0).normal(size=(4, len(weights)))
    linear = np.allclose(np.ravel(estimator.decision_function(trial)), trial @ weights + intercept)
    return (weights, intercept) if linear else None


def _batches(chain: Chain, nodules: pd.DataFrame) -> Iterator[dict[str, str | None]]:
    """Every combination of the harmonised columns' values, the commonest first. None is any other value."""
    known = {each.column: each.batches for each in chain.adjustments}
    ordered = [
        [*(name for name in categories(nodules[column]).value_counts().index if name in names), None]
        for column, names in known.items()
    ]
    return (dict(zip(known, values, strict=True)) for values in product(*ordered))


def formula(learner: Learner, calibration: Mapping[str, float], nodules: pd.DataFrame) -> pd.DataFrame | None:
    """For each `batch`, the intercept and the `coefficient` of each feature, which sum to the score's log-odds.

    A missing value counts as the `median`. `mean` and `sd` are of the training rows. None if the fit is not linear.
    """
    if not calibration or (linear := _weights(learner)) is None:
        return None
    weights, intercept = (calibration["slope"] * each for each in linear)
    imputer, scaler = learner.pipeline[0], learner.pipeline[1]
    chain, names = learner.chain or Chain(np.arange(len(learner.columns))), np.array(learner.columns)
    described = pd.DataFrame({"feature": names, "median": imputer.statistics_, "mean": scaler.mean_})
    # A category is listed with all its values, also those that the steps dropped.
    listed = np.isin(list(map(feature, names)), list(map(feature, names[chain.kept])))
    parts = []
    for batch in _batches(chain, nodules):
        # Scaling and steps move and stretch each column by itself, so two points tell all.
        ends = np.array([-scaler.mean_, scaler.scale_ - scaler.mean_]) / scaler.scale_
        at_zero, at_one_sd = chain.transform(ends, pd.DataFrame([batch] * 2, dtype=object))
        coefficients = np.zeros(len(names))
        coefficients[chain.kept] = weights * (at_one_sd - at_zero) / scaler.scale_[chain.kept]
        constant = {"feature": [INTERCEPT], "coefficient": weights @ at_zero + intercept + calibration["intercept"]}
        terms = pd.concat(
            [pd.DataFrame(constant), described.assign(coefficient=coefficients, sd=scaler.scale_)[listed]]
        )
        where = [f"{column}={value}" if value else f"any other {column}" for column, value in batch.items()]
        parts.append(terms.assign(batch="; ".join(where)))
    return pd.concat(parts, ignore_index=True)


def leading_formula(study: Study) -> pd.DataFrame:
    """Of the model that `predict` runs, whose score is the mean over its fits. Empty unless that is linear."""
    finished, nothing = FinishedStudy(study), pd.DataFrame(columns=COLUMNS)
    name = finished.fitted_as(finished.choices["put_forward"])
    if name not in study.models or not hasattr(study.models[name].implementation(), "decision_function"):
        return nothing
    model = Model.fit(name, finished)
    learners = load_learners(model.files[str(model.manifest.members[name].classifier)], study.models[name])
    parts = []
    for key, fit in model.manifest.folds.items():
        if (terms := formula(learners[key], fit.calibration, finished.nodules)) is None:
            return nothing
        parts.append(terms.assign(model=name, fit=key, threshold=model.manifest.threshold))
    return pd.concat(parts, ignore_index=True)[COLUMNS]
