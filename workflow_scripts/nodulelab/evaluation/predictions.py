"""Gathers every model's raw scores into calibrated test predictions, and says which model leads."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.evaluation.calibration import decisions, fit_calibration, probabilities
from nodulelab.evaluation.outcomes import Outcomes, Scored, Unscored, complete, shared_rows
from nodulelab.evaluation.overlap import overlap_covariance
from nodulelab.evaluation.settings import BASELINES, CHOSEN
from nodulelab.guards.errors import InputError, bullets
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.scores import auc
from nodulelab.sampling.splits import TEST, VALIDATION


def _part(rows: pd.DataFrame, role: str) -> tuple[np.ndarray, np.ndarray]:
    """The labels and raw scores of the rows with one role."""
    members = rows["role"].to_numpy() == role
    raw = np.column_stack([rows[name] for name in rows if name.startswith("raw_")])
    return rows["label"].to_numpy()[members], raw[members]


def calibrate(rows: pd.DataFrame, positive_share: float) -> dict[str, Any]:
    """The `calibration` and `validation_auc` of one fit, from its table of raw scores."""
    labels, raw = _part(rows, VALIDATION)
    return {"validation_auc": auc(labels, raw), "calibration": fit_calibration(raw, labels, positive_share)}


def _raw_thresholds(rows: pd.DataFrame, sensitivities: Sequence[float]) -> dict[str, float]:
    """For each sensitivity, a raw score that new positives can be expected to reach at least that often.

    A new positive reaches the k-th highest of n held-out ones k times in n + 1. With too few, it is their lowest.
    """
    labels, raw = _part(rows, VALIDATION)
    descending = np.sort(raw[labels == 1, 0])[::-1]
    places = {each: math.ceil(round(each * (len(descending) + 1), 9)) for each in sensitivities}
    return {str(each): float(descending[:place][-1]) for each, place in places.items()}


def _predicted(rows: pd.DataFrame, calibration: Mapping[str, float]) -> dict[str, np.ndarray]:
    scores = probabilities(_part(rows, TEST)[1], calibration)
    return scores | {"predicted": decisions(scores, calibration.get("threshold"))}


def best_candidate(tables: Mapping[str, pd.DataFrame]) -> str:
    """The highest AUC on the validation rows that all of one fold's tables share; among equals, the first."""
    if len(tables) == 1:
        return next(iter(tables))
    areas = {name: auc(*_part(rows, VALIDATION)) for name, rows in shared_rows(tables).items()}
    return max(areas, key=areas.__getitem__)


def _scored_or_stop(models: Mapping[str, Outcomes]) -> tuple[dict[str, dict[Fold, Scored]], dict[str, str]]:
    scored = complete(models)
    unscored = {
        name: next(outcome.reason for outcome in folds.values() if isinstance(outcome, Unscored))
        for name, folds in models.items()
        if name not in scored
    }
    if not scored:
        causes = bullets([f"{name}: {reason}" for name, reason in unscored.items()])
        raise InputError(f"No model could be scored. Try a lower learning_rate.\n{causes}")
    return scored, unscored


def gather(
    models: Mapping[str, Outcomes],
    eligible: Sequence[str],
    positive_share: float,
    primary: str | None = None,
    sensitivities: Sequence[float] = (),
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Predictions, and what was decided without the test patients. A model that lacks a fold is not scored.

    `primary` leads if it was scored. Otherwise the only `eligible` model does, or the choice among several.
    """
    scored, unscored = _scored_or_stop(models)
    candidates = [name for name in eligible if name in scored and name not in BASELINES] or list(scored)[:1]
    winners = {
        fold: best_candidate({name: scored[name][fold].rows for name in candidates}) for fold in scored[candidates[0]]
    }
    leader = primary if primary in scored else candidates[0] if len(candidates) == 1 else CHOSEN
    if leader == CHOSEN:
        scored = {
            CHOSEN: {fold: Scored(scored[name][fold].rows, {"model": name}) for fold, name in winners.items()}
        } | scored

    tables, raws, described = [], {}, {}
    for name, folds in scored.items():
        fits = {fold.name: calibrate(each.rows, positive_share) | dict(each.facts) for fold, each in folds.items()}
        for fold, each in folds.items() if sensitivities else ():
            fits[fold.name]["raw_thresholds"] = _raw_thresholds(each.rows, sensitivities)
        described[name] = {"validation_auc": np.mean([fit["validation_auc"] for fit in fits.values()]), "folds": fits}
        parts = [_predicted(each.rows, fits[fold.name]["calibration"]) for fold, each in folds.items()]
        raws[name] = rows = pd.concat([each.rows for each in folds.values()], ignore_index=True)
        table = rows.loc[rows["role"] == TEST, ["nodule_id", "patient_id", "copy", "repeat", "fold", "label"]]
        table.insert(2, "model", name)
        tables.append(table.assign(**{key: np.concatenate([part[key] for part in parts]) for key in parts[0]}))

    choices = {
        "put_forward": leader,
        "winner_by_fold": {fold.name: name for fold, name in winners.items()},
        "models": described,
        "unscored": unscored,
        "overlap_covariance": overlap_covariance(raws),
    }
    return pd.concat(tables, ignore_index=True), choices
