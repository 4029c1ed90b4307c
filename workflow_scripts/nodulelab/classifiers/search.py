"""Fits a classifier on one fold, choosing its settings on patients that no network was fitted to."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from nodulelab.classifiers.catalogue import classifier, preparation, raw_scores
from nodulelab.classifiers.sweeps import SWEEPS, one_by_one
from nodulelab.sampling.scores import auc, raw_table
from nodulelab.sampling.splits import EXTRA, TEST, TRAIN, VALIDATION, assign_folds

CURVE_ROWS = 1000


@dataclass(frozen=True)
class Fitted:
    """`scores` covers the validation and test rows; `search` has a row for each setting tried."""

    pipeline: Pipeline
    scores: pd.DataFrame
    search: pd.DataFrame


def grid_of(model: Mapping[str, Any]) -> dict[str, list[Any]]:
    settings = {key: value for key, value in model.items() if key not in ("classifier", "features")}
    return {key: value if isinstance(value, list) else [value] for key, value in settings.items()}


def fit_fold(
    table: pd.DataFrame, columns: Sequence[str], model: Mapping[str, Any], seed: int, cross_validation: int = 1
) -> Fitted:
    grid = list(ParameterGrid(grid_of(model)))
    features, labels = table[list(columns)].to_numpy(float), table["label"].to_numpy()
    train, validation, test = (np.flatnonzero(table["role"] == role) for role in (TRAIN, VALIDATION, TEST))
    targets, learning = labels, train
    if model["classifier"] == "rating_trees" and "target_score" in table:
        targets = table["target_score"].to_numpy()
        learning = np.flatnonzero(table["role"].isin([TRAIN, EXTRA]) & ~np.isnan(targets))
    prepare = preparation()
    fitting = prepare.fit_transform(features[learning])
    validating = prepare.transform(features[validation])
    rng = np.random.default_rng(seed)
    # Training AUC only feeds the validation curve, so a sample that has every class will do.
    sampled = table.iloc[train].groupby("label").head(CURVE_ROWS // len(np.unique(labels[train])))
    curve = prepare.transform(sampled[list(columns)].to_numpy(float))

    def build(settings: Mapping[str, Any]) -> Any:
        return classifier(model["classifier"], settings, seed, len(train))

    tried, best = {}, (-np.inf, 0, None, validating)
    sweep = SWEEPS.get(model["classifier"], one_by_one)
    for place, raw, estimator in sweep(build, grid, fitting, targets[learning], np.vstack([validating, curve])):
        merit = auc(labels[validation], raw[: len(validation)])
        fit = auc(sampled["label"].to_numpy(), raw[len(validation) :])
        tried[place] = {"settings": json.dumps(grid[place]), "train_auc": fit, "validation_auc": merit}
        # Among equals, the first of the grid.
        best = max(best, (merit, -place, estimator, raw[: len(validation)]), key=lambda trial: trial[:2])
    chosen, estimator, held = -best[1], best[2], best[3]
    if estimator is None:
        estimator = build(grid[chosen]).fit(fitting, targets[learning])
        held = raw_scores(estimator, validating)
    search = pd.DataFrame([tried[place] for place in sorted(tried)])
    search = search.assign(repeat=table["repeat"].iloc[0], fold=table["fold"].iloc[0], chosen=search.index == chosen)

    pipeline = Pipeline([*prepare.steps, ("classifier", estimator)])
    if cross_validation > 1:
        patients = table.iloc[validation]
        parts = assign_folds(patients["patient_id"], patients["label"], [1.0] * cross_validation, rng)
        for part in np.unique(parts):
            rows = np.concatenate([learning, validation[parts != part]])
            refitted = clone(pipeline).fit(features[rows], targets[rows])
            held[parts == part] = raw_scores(refitted, features[validation[parts == part]])
        rows = np.concatenate([learning, validation])
        pipeline = clone(pipeline).fit(features[rows], targets[rows])
    raw = np.vstack([held, raw_scores(pipeline, features[test])])
    return Fitted(pipeline, raw_table(table.iloc[np.concatenate([validation, test])], raw), search)
