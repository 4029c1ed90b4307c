"""Fits a classifier on one fold, with settings that are chosen without its test patients."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from nodulelab.classifiers.catalogue import preparation, raw_scores
from nodulelab.classifiers.sweeps import Sweep
from nodulelab.imaging.crops import ORIGINAL
from nodulelab.sampling.scores import auc, calibrated_loss, raw_table
from nodulelab.sampling.splits import EXTRA, TEST, TRAIN, VALIDATION, assign_folds, most_nodules

CURVE_ROWS = 1000
INNER_FOLDS = 5
# The raw score of a class that a fit never saw: like the logarithm of no chance at all.
UNSEEN_CLASS = -10.0


class Classifier(Protocol):
    """A kind of estimator, with the settings that are to be tried."""

    @property
    def learns_ratings(self) -> bool:
        """Whether it is fitted to `target_score`, and so also to `extra` rows, where the table has those."""

    @property
    def sweep(self) -> Sweep: ...

    def grid(self) -> list[dict[str, Any]]: ...

    def build(self, settings: Mapping[str, Any], seed: int, rows: int) -> Any:
        """An unfitted estimator, for so many training rows."""


@dataclass(frozen=True)
class Fitted:
    """`scores` covers the validation and test rows; `search` has a row for each setting tried."""

    pipeline: Pipeline
    scores: pd.DataFrame
    search: pd.DataFrame


def _learning(table: pd.DataFrame, classifier: Classifier, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every row's target, and which rows are learned from: the given ones, and any with ratings alone."""
    if classifier.learns_ratings and "target_score" in table:
        targets = table["target_score"].to_numpy()
        return targets, (rows | (table["role"] == EXTRA).to_numpy()) & ~np.isnan(targets)
    return table["label"].to_numpy(), rows


def _curve_rows(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Training AUC only feeds the validation curve, so a sample that has every class will do."""
    classes = np.unique(labels[rows])
    return np.concatenate([np.flatnonzero(rows & (labels == label))[: CURVE_ROWS // len(classes)] for label in classes])


def _search_table(table: pd.DataFrame, grid: Sequence[Any], chosen: int, **measures: Any) -> pd.DataFrame:
    place = {name: table[name].iloc[0] for name in ("repeat", "fold")}
    settings = [json.dumps(each) for each in grid]
    return pd.DataFrame({"settings": settings, **measures, **place, "chosen": np.arange(len(grid)) == chosen})


def fit_validated(
    table: pd.DataFrame, columns: Sequence[str], classifier: Classifier, seed: int, cross_validation: int = 1
) -> Fitted:
    """Fits on the training patients, and keeps the setting with the best AUC on the validation patients.

    That suits a network's features, which look better on the patients that it trained on.
    """
    grid, features, labels = classifier.grid(), table[list(columns)].to_numpy(float), table["label"].to_numpy()
    train = (table["role"] == TRAIN).to_numpy()
    validation, test = (np.flatnonzero(table["role"] == role) for role in (VALIDATION, TEST))
    targets, learns = _learning(table, classifier, train)
    learning, curve = np.flatnonzero(learns), _curve_rows(labels, train)
    prepare = preparation()
    fitting = prepare.fit_transform(features[learning])
    queries = prepare.transform(features[np.concatenate([validation, curve])])

    def build(settings: Mapping[str, Any]) -> Any:
        return classifier.build(settings, seed, int(train.sum()))

    train_auc, validation_auc = np.empty((2, len(grid)))
    best = (-np.inf, 0, None, queries)
    for place, raw, estimator in classifier.sweep(build, grid, fitting, targets[learning], queries):
        held, seen = np.split(raw, [len(validation)])
        train_auc[place], validation_auc[place] = auc(labels[curve], seen), auc(labels[validation], held)
        # Among equals, the first of the grid.
        best = max(best, (validation_auc[place], -place, estimator, held), key=lambda trial: trial[:2])
    chosen, estimator, held = -best[1], best[2], best[3]
    if estimator is None:
        estimator = build(grid[chosen]).fit(fitting, targets[learning])
        held = raw_scores(estimator, queries[: len(validation)])

    pipeline = Pipeline([*prepare.steps, ("classifier", estimator)])
    if cross_validation > 1:
        patients = table["patient_id"].to_numpy()[validation]
        parts = assign_folds(patients, labels[validation], [1.0] * cross_validation, np.random.default_rng(seed))
        for part in np.unique(parts):
            rows = np.concatenate([learning, validation[parts != part]])
            refitted = clone(pipeline).fit(features[rows], targets[rows])
            held[parts == part] = raw_scores(refitted, features[validation[parts == part]])
        rows = np.concatenate([learning, validation])
        pipeline = clone(pipeline).fit(features[rows], targets[rows])
    raw = np.vstack([held, raw_scores(pipeline, features[test])])
    search = _search_table(table, grid, chosen, train_auc=train_auc, validation_auc=validation_auc)
    return Fitted(pipeline, raw_table(table.iloc[np.concatenate([validation, test])], raw), search)


def _in_proportion(patients: np.ndarray, nodules: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
    """`rows`, but with only a sample of the nodules of a patient who would outweigh the others.

    Such a patient would otherwise set the level of the scores and of their calibration, in some folds and not others.
    """
    owners = np.empty(nodules.max() + 1, int)
    owners[nodules] = patients
    present = np.unique(nodules[rows])
    found, counts = np.unique(owners[present], return_counts=True)
    most, rng = most_nodules(counts), np.random.default_rng(seed)
    for patient in found[counts > most]:
        rows = rows & ~np.isin(nodules, rng.permutation(present[owners[present] == patient])[most:])
    return rows


def _inner_folds(
    patients: np.ndarray, labels: np.ndarray, scored: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Whether each row's patient is held out. A patient with only `extra` rows never is."""
    parts = assign_folds(patients[scored], labels[scored], [1.0] * INNER_FOLDS, rng)
    return (np.isin(patients, patients[scored][parts == part]) for part in np.unique(parts))


def _inner_trials(
    classifier: Classifier, seed: int, features: np.ndarray, targets: np.ndarray, queries: np.ndarray, width: int
) -> np.ndarray:
    """Raw scores: settings x queries x `width`. A rare class may be missing from `targets`."""
    grid, known = classifier.grid(), np.unique(targets)
    raws = np.full((len(grid), len(queries), width), UNSEEN_CLASS if width > 1 else 0.0)
    if len(known) > 1:
        build = partial(classifier.build, seed=seed, rows=len(targets))
        for place, raw, _ in classifier.sweep(build, grid, features, targets, queries):
            raws[place][:, known - 1 if width > 1 else [0]] = raw
    return raws


def fit_nested(table: pd.DataFrame, columns: Sequence[str], classifier: Classifier, seed: int) -> Fitted:
    """Chooses the setting by cross-validation over all patients who are not tested, and refits on them all.

    The scores that each of them got while held out are returned under the role `validation`.
    """
    grid, features, labels = classifier.grid(), table[list(columns)].to_numpy(float), table["label"].to_numpy()
    patients, nodules = (pd.factorize(table[name], sort=True)[0] for name in ("patient_id", "nodule_id"))
    roles = table["role"].to_numpy()
    labelled = _in_proportion(patients, nodules, (roles == TRAIN) | (roles == VALIDATION), seed)
    scored = labelled & (table["copy"] == ORIGINAL).to_numpy()
    targets, learning = _learning(table, classifier, labelled)
    # Medians and scales use no label, so the inner folds can share them.
    prepare = preparation().fit(features[learning])
    features = prepare.transform(features)

    width = 1 if labels.max() == 1 else 5
    raws, train_aucs = np.zeros((len(grid), len(table), width)), []
    rng = np.random.default_rng([seed, table["repeat"].iloc[0], table["fold"].iloc[0]])
    for out in _inner_folds(patients, labels, scored, rng):
        fitting, held, curve = learning & ~out, np.flatnonzero(scored & out), _curve_rows(labels, labelled & ~out)
        queries = features[np.concatenate([held, curve])]
        trials = _inner_trials(classifier, seed, features[fitting], targets[fitting], queries, width)
        raws[:, held] = trials[:, : len(held)]
        train_aucs.append([auc(labels[curve], raw[len(held) :]) for raw in trials])
    losses = [calibrated_loss(labels[scored], raw[scored]) for raw in raws]
    chosen = int(np.argmin(losses))
    areas = [auc(labels[scored], raw[scored]) for raw in raws]
    search = _search_table(
        table, grid, chosen, train_auc=np.mean(train_aucs, 0), validation_auc=areas, validation_loss=losses
    )

    estimator = classifier.build(grid[chosen], seed, int(learning.sum())).fit(features[learning], targets[learning])
    raw, test = raws[chosen], roles == TEST
    if test.any():
        raw[test] = raw_scores(estimator, features[test])
    samples = table.assign(role=np.where(test, TEST, VALIDATION))
    scores = raw_table(samples, raw)[scored | test].reset_index(drop=True)
    return Fitted(Pipeline([*prepare.steps, ("classifier", estimator)]), scores, search)


def fit_final(table: pd.DataFrame, columns: Sequence[str], classifier: Classifier, seed: int) -> Fitted:
    """`fit_nested` on every patient of one fold's table, those that it tests included: the model to export."""
    everyone = table.assign(role=table["role"].replace(TEST, TRAIN), repeat=0, fold=0)
    return fit_nested(everyone, columns, classifier, seed)
