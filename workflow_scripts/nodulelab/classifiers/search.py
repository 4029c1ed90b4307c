"""Fits a classifier on one fold, with settings that are chosen without its test patients."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.classifiers.candidates import Candidates, Classifier
from nodulelab.classifiers.learner import Learner
from nodulelab.classifiers.settings import INNER_FOLDS
from nodulelab.imaging.crops import ORIGINAL
from nodulelab.sampling.scores import auc, calibrated_loss, raw_table
from nodulelab.sampling.splits import TEST, TRAIN, VALIDATION, assign_folds, most_nodules
from nodulelab.steps.training import Rows

CURVE_ROWS = 1000
# The raw score of a class that a fit never saw: like the logarithm of no chance at all.
UNSEEN_CLASS = -10.0


@dataclass(frozen=True)
class Fitted:
    """`scores` covers the validation and test rows; `search` has a row for each setting tried."""

    learner: Learner
    scores: pd.DataFrame
    search: pd.DataFrame


def _curve_rows(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Training AUC only feeds the validation curve, so a sample that has every class will do."""
    classes = np.unique(labels[rows])
    return np.concatenate([np.flatnonzero(rows & (labels == label))[: CURVE_ROWS // len(classes)] for label in classes])


def _search_table(table: pd.DataFrame, grid: Sequence[Any], chosen: int, **measures: Any) -> pd.DataFrame:
    place = {name: table[name].iloc[0] for name in ("repeat", "fold")}
    settings = [json.dumps(each) for each in grid]
    return pd.DataFrame({"settings": settings, **measures, **place, "chosen": np.arange(len(grid)) == chosen})


def fit_validated(
    table: pd.DataFrame,
    columns: Sequence[str],
    classifier: Classifier,
    seed: int,
    cross_validation: int = 1,
    rows: Rows | None = None,
) -> Fitted:
    """Fits on the training patients, and keeps the setting with the best AUC on the validation patients.

    That suits a network's features, which look better on the patients that it trained on.
    """
    features, labels, train = (
        table[list(columns)].to_numpy(float),
        table["label"].to_numpy(),
        (table["role"] == TRAIN).to_numpy(),
    )
    validation, test = (np.flatnonzero(table["role"] == role) for role in (VALIDATION, TEST))
    candidates, curve = Candidates(table, columns, classifier, seed, train, rows), _curve_rows(labels, train)
    learning = np.flatnonzero(candidates.learned)

    def scores(learner: Learner, some: np.ndarray) -> np.ndarray:
        return learner.raw_scores(features[some], candidates.rows.columns.iloc[some])

    def refitted(also: np.ndarray) -> Learner:
        more = Candidates(table, columns, classifier, seed, train | np.isin(np.arange(len(table)), also), rows)
        return more.fit(chosen, np.concatenate([learning, also]))

    train_auc, validation_auc = np.empty((2, len(candidates.grid)))
    best: tuple[float, int, Learner | None] = (-np.inf, 0, None)
    for place, raw, trial in candidates.trials(learning, np.concatenate([validation, curve])):
        held, seen = np.split(raw, [len(validation)])
        train_auc[place], validation_auc[place] = auc(labels[curve], seen), auc(labels[validation], held)
        # Among equals, the first of the grid.
        best = max(best, (validation_auc[place], -place, trial), key=lambda each: each[:2])
    chosen = -best[1]
    learner = best[2] or candidates.fit(chosen, learning)
    held = scores(learner, validation)

    if cross_validation > 1:
        patients = table["patient_id"].to_numpy()[validation]
        parts = assign_folds(patients, labels[validation], [1.0] * cross_validation, np.random.default_rng(seed))
        for part in np.unique(parts):
            held[parts == part] = scores(refitted(validation[parts != part]), validation[parts == part])
        learner = refitted(validation)
    raw = np.vstack([held, scores(learner, test)])
    search = _search_table(table, candidates.grid, chosen, train_auc=train_auc, validation_auc=validation_auc)
    return Fitted(learner, raw_table(table.iloc[np.concatenate([validation, test])], raw), search)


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
    patients: np.ndarray, labels: np.ndarray, scored: np.ndarray, count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Whether each row's patient is held out. A patient with only `extra` rows never is."""
    parts = assign_folds(patients[scored], labels[scored], [1.0] * count, rng)
    return (np.isin(patients, patients[scored][parts == part]) for part in np.unique(parts))


def _inner_trials(candidates: Candidates, fitting: np.ndarray, queries: np.ndarray, width: int) -> np.ndarray:
    """Raw scores: settings x queries x `width`. A rare class may be missing from the rows that are fitted."""
    grid, known = candidates.grid, np.unique(candidates.targets[fitting])
    raws = np.full((len(grid), len(queries), width), UNSEEN_CLASS if width > 1 else 0.0)
    if len(known) > 1:
        for place, raw, _ in candidates.trials(fitting, queries):
            raws[place][:, known - 1 if width > 1 else [0]] = raw
    return raws


def fit_nested(
    table: pd.DataFrame,
    columns: Sequence[str],
    classifier: Classifier,
    seed: int,
    inner_folds: int = 1,
    rows: Rows | None = None,
) -> Fitted:
    """Chooses the setting by cross-validation over all patients who are not tested, and refits on them all.

    The scores that each of them got while held out are returned under the role `validation`. `inner_folds` of 1
    means the usual number.
    """
    labels = table["label"].to_numpy()
    patients, nodules = (pd.factorize(table[name], sort=True)[0] for name in ("patient_id", "nodule_id"))
    roles = table["role"].to_numpy()
    labelled = _in_proportion(patients, nodules, (roles == TRAIN) | (roles == VALIDATION), seed)
    scored = labelled & (table["copy"] == ORIGINAL).to_numpy()
    candidates = Candidates(table, columns, classifier, seed, labelled, rows)
    grid, learning = candidates.grid, candidates.learned

    width = 1 if labels.max() == 1 else 5
    raws, train_aucs = np.zeros((len(grid), len(table), width)), []
    rng = np.random.default_rng([seed, table["repeat"].iloc[0], table["fold"].iloc[0]])
    for out in _inner_folds(patients, labels, scored, inner_folds if inner_folds > 1 else INNER_FOLDS, rng):
        fitting, held, curve = learning & ~out, np.flatnonzero(scored & out), _curve_rows(labels, labelled & ~out)
        trials = _inner_trials(candidates, np.flatnonzero(fitting), np.concatenate([held, curve]), width)
        raws[:, held] = trials[:, : len(held)]
        train_aucs.append([auc(labels[curve], raw[len(held) :]) for raw in trials])
    losses = [calibrated_loss(labels[scored], raw[scored]) for raw in raws]
    chosen = int(np.argmin(losses))
    areas = [auc(labels[scored], raw[scored]) for raw in raws]
    search = _search_table(
        table, grid, chosen, train_auc=np.mean(train_aucs, 0), validation_auc=areas, validation_loss=losses
    )

    learner = candidates.fit(chosen, np.flatnonzero(learning))
    raw, test = raws[chosen], roles == TEST
    if test.any():
        raw[test] = learner.raw_scores(table.loc[test, list(columns)].to_numpy(float), candidates.rows.columns[test])
    samples = table.assign(role=np.where(test, TEST, VALIDATION))
    scores = raw_table(samples, raw)[scored | test].reset_index(drop=True)
    return Fitted(learner, scores, search)
