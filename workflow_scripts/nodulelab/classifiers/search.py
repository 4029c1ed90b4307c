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
from nodulelab.evaluation.ranking import auc, raw_table
from nodulelab.sampling.splits import EXTRA, TEST, TRAIN, VALIDATION, deal

CURVE_ROWS = 1000


@dataclass(frozen=True)
class Fitted:
    """`scores` covers the validation and test rows; `search` has a row for each setting tried."""

    pipeline: Pipeline
    scores: pd.DataFrame
    search: pd.DataFrame


def fit_fold(
    table: pd.DataFrame, columns: Sequence[str], model: Mapping[str, Any], seed: int, cross_validation: int = 1
) -> Fitted:
    grid = {
        key: value if isinstance(value, list) else [value]
        for key, value in model.items()
        if key not in ("classifier", "features")
    }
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

    tried, best = [], None
    for settings in ParameterGrid(grid):
        estimator = classifier(model["classifier"], settings, seed, len(train)).fit(fitting, targets[learning])
        merit = auc(labels[validation], raw_scores(estimator, validating))
        fit = auc(sampled["label"].to_numpy(), raw_scores(estimator, curve))
        tried.append({"settings": json.dumps(settings), "train_auc": fit, "validation_auc": merit})
        if best is None or merit > best[0]:
            best = merit, estimator
    assert best is not None
    search = pd.DataFrame(tried).assign(repeat=table["repeat"].iloc[0], fold=table["fold"].iloc[0])
    search["chosen"] = search.index == search["validation_auc"].idxmax()

    pipeline = Pipeline([*prepare.steps, ("classifier", best[1])])
    held = raw_scores(pipeline, features[validation])
    if cross_validation > 1:
        patients = table.iloc[validation]
        parts = deal(patients["patient_id"], patients["label"], [1.0] * cross_validation, rng)
        for part in np.unique(parts):
            rows = np.concatenate([learning, validation[parts != part]])
            refitted = clone(pipeline).fit(features[rows], targets[rows])
            held[parts == part] = raw_scores(refitted, features[validation[parts == part]])
        rows = np.concatenate([learning, validation])
        pipeline = clone(pipeline).fit(features[rows], targets[rows])
    raw = np.vstack([held, raw_scores(pipeline, features[test])])
    return Fitted(pipeline, raw_table(table.iloc[np.concatenate([validation, test])], raw), search)
