"""Gathers every model's raw scores into calibrated test predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.evaluation.calibration import decisions, fit_calibration, probabilities
from nodulelab.evaluation.stacking import fit_stack, stacked
from nodulelab.guards.errors import InputError, bullets
from nodulelab.networks.choice import chosen_variant
from nodulelab.sampling.scores import SAMPLE_COLUMNS, auc
from nodulelab.storage.files import read_json

SIZE = "size"
# A fold's raw scores, with what was chosen for it in `attrs`, or why there are none.
Folds = dict[str, pd.DataFrame | str]


def network_folds(folders: Mapping[str, Mapping[str, str]]) -> Folds:
    """`folders` gives each fold's variants; the one that validated best there speaks for the network."""
    folds: Folds = {}
    for fold, variants in folders.items():
        if name := chosen_variant(variants):
            rows = pd.read_parquet(Path(variants[name]) / "scores.parquet")
            rows.attrs = {"variant": name}
            folds[fold] = rows
        else:
            cause = read_json(Path(next(iter(variants.values()))) / "training.json")["diverged"]
            folds[fold] = f"it diverged in fold {fold}: {cause}"
    return folds


def classifier_folds(name: str, path: str, folds: Sequence[str]) -> Folds:
    scores = pd.read_parquet(path)
    found = {f"r{r}f{f}": rows for (r, f), rows in scores.groupby(["repeat", "fold"])} if len(scores) else {}
    lacking = (
        "sizes are not known for both classes"
        if name == SIZE
        else "its features lack masks, sizes or a trained network"
    )
    return {fold: found.get(fold, lacking) for fold in folds}


def stack_folds(members: Mapping[str, Folds]) -> Folds:
    """The weighted sum of those members that were scored in every fold."""
    usable = {
        name: folds for name, folds in members.items() if not any(isinstance(rows, str) for rows in folds.values())
    }
    joined: Folds = {}
    for fold in next(iter(members.values())):
        tables = {name: pd.DataFrame(folds[fold]).sort_values(["nodule_id", "copy"]) for name, folds in usable.items()}
        if not tables:
            return {fold: "none of its members was scored"}
        rows = next(iter(tables.values()))[SAMPLE_COLUMNS]
        raws, held = (
            {name: table[["raw_0"]].to_numpy() for name, table in tables.items()},
            (rows["role"] == "validation").to_numpy(),
        )
        weights = fit_stack({name: raw[held] for name, raw in raws.items()}, rows["label"].to_numpy()[held])
        rows = rows.assign(raw_0=stacked(raws, weights))
        rows.attrs = {"weights": weights}
        joined[fold] = rows
    return joined


def _calibrated(rows: pd.DataFrame, positive_share: float) -> tuple[pd.DataFrame, dict[str, Any]]:
    held, test = rows[rows["role"] == "validation"], rows[rows["role"] == "test"]
    raw, labels = held.filter(like="raw_").to_numpy(), held["label"].to_numpy()
    calibration = fit_calibration(raw, labels, positive_share)
    scores = probabilities(test.filter(like="raw_").to_numpy(), calibration)
    table = test[["nodule_id", "patient_id", "copy", "repeat", "fold", "label"]].assign(**scores)
    table["predicted"] = decisions(scores, calibration.get("threshold"))
    facts = {"validation_auc": auc(labels, raw), "calibration": calibration}
    return table, facts | rows.attrs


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
    predictions = pd.concat(tables, ignore_index=True)
    predictions.attrs = {}
    return predictions, choices
