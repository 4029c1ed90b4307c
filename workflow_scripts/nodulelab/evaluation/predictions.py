"""Gathers every model's raw scores into calibrated test predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.errors import InputError, bullets
from nodulelab.evaluation.calibration import decisions, fit_calibration, probabilities
from nodulelab.evaluation.ranking import auc
from nodulelab.job import read_json
from nodulelab.networks.choice import chosen_variant

SIZE = "size"
# A fold's raw scores, or why there are none.
Folds = dict[str, pd.DataFrame | str]


def network_folds(folders: Mapping[str, Mapping[str, str]]) -> Folds:
    """`folders` gives each fold's variants; the one that validated best there speaks for the network."""
    folds: Folds = {}
    for fold, variants in folders.items():
        if name := chosen_variant(variants):
            folds[fold] = pd.read_parquet(Path(variants[name]) / "scores.parquet").assign(variant=name)
        else:
            cause = read_json(Path(next(iter(variants.values()))) / "training.json")["diverged"]
            folds[fold] = f"it diverged in fold {fold}: {cause}"
    return folds


def classifier_folds(name: str, path: str, folds: Sequence[str]) -> Folds:
    scores = pd.read_parquet(path)
    found = {f"r{r}f{f}": rows for (r, f), rows in scores.groupby(["repeat", "fold"])} if len(scores) else {}
    if name == SIZE:
        return {fold: found.get(fold, "sizes are not known for both classes") for fold in folds}
    return {fold: found.get(fold, f"its network diverged in fold {fold}") for fold in folds}


def _calibrated(rows: pd.DataFrame, positive_share: float) -> tuple[pd.DataFrame, dict[str, Any]]:
    held, test = rows[rows["role"] == "validation"], rows[rows["role"] == "test"]
    raw, labels = held.filter(like="raw_").to_numpy(), held["label"].to_numpy()
    calibration = fit_calibration(raw, labels, positive_share)
    scores = probabilities(test.filter(like="raw_").to_numpy(), calibration)
    table = test[["nodule_id", "patient_id", "copy", "repeat", "fold", "label"]].assign(**scores)
    table["predicted"] = decisions(scores, calibration.get("threshold"))
    facts = {"validation_auc": auc(labels, raw), "calibration": calibration}
    return table, facts | ({"variant": rows["variant"].iloc[0]} if "variant" in rows else {})


def gather(
    models: Mapping[str, Folds], eligible: Sequence[str], positive_share: float
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Predictions, and what was decided on validation patients. A model that lacks a fold is not scored."""
    tables, scored, unscored = [], {}, {}
    for name, folds in models.items():
        if reasons := [rows for rows in folds.values() if isinstance(rows, str)]:
            unscored[name] = reasons[0]
            continue
        fits = {}
        for fold, rows in folds.items():
            table, fits[fold] = _calibrated(rows, positive_share)
            table.insert(2, "model", name)
            tables.append(table)
        scored[name] = {"validation_auc": np.mean([fit["validation_auc"] for fit in fits.values()]), "folds": fits}
    if not scored:
        causes = bullets([f"{name}: {reason}" for name, reason in unscored.items()])
        raise InputError(f"No model could be scored. Try a lower learning_rate.\n{causes}")

    candidates = [name for name in eligible if name in scored and name != SIZE] or list(scored)
    winner = max(candidates, key=lambda name: scored[name]["validation_auc"])
    winners = {
        fold: max(candidates, key=lambda name: scored[name]["folds"][fold]["validation_auc"])
        for fold in scored[winner]["folds"]
    }
    choices = {"put_forward": winner, "winner_by_fold": winners, "models": scored, "unscored": unscored}
    return pd.concat(tables, ignore_index=True), choices
