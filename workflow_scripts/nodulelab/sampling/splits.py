"""Stratified splits that keep each patient whole, and the training rows that follow from them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.guards.errors import InputError
from nodulelab.imaging.crops import ORIGINAL

TRAIN, VALIDATION, TEST = ROLES = ("train", "validation", "test")
# Rows without a label, from which models may learn ratings.
EXTRA = "extra"


def assign_folds(groups: pd.Series, labels: pd.Series, shares: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """Each row's part. Groups go whole, in random order, to the part that most lacks their classes."""
    group, label = pd.factorize(groups, sort=True)[0], pd.factorize(labels, sort=True)[0]
    counts = np.zeros((group.max() + 1, label.max() + 1))
    np.add.at(counts, (group, label), 1)
    counts /= counts.sum(0)
    order = rng.permutation(len(counts))
    # Those with the rarest class go first, while every part still has room for it.
    order = order[np.argsort(counts[order, (counts > 0).sum(0).argmin()] == 0, kind="stable")]
    filled = np.zeros((len(shares), counts.shape[1]))
    parts = np.empty(len(counts), int)
    for index in order:
        fullness = filled @ counts[index] / shares
        parts[index] = np.argmin(fullness + 1e-12 * rng.random(len(shares)))
        filled[parts[index]] += counts[index]
    return parts[group]


def _roles(
    groups: pd.Series, labels: pd.Series, split: Mapping[str, Any], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    holdout = split["scheme"] == "holdout"
    test_share = split["test"] if holdout else 1 / split["folds"]
    parts = assign_folds(
        groups, labels, [test_share, 1 - test_share] if holdout else [test_share] * split["folds"], rng
    )
    for fold in range(1 if holdout else split["folds"]):
        rest = parts != fold
        roles = np.full(len(groups), TEST, object)
        if rest.any():
            shares = [1 - test_share - split["validation"], split["validation"]]
            roles[rest] = np.array([TRAIN, VALIDATION])[assign_folds(groups[rest], labels[rest], shares, rng)]
        yield roles


def balanced(rows: pd.DataFrame, balance: Mapping[str, Any], rng: np.random.Generator) -> pd.DataFrame:
    """Sample the larger classes down, then add turned or mirrored copies."""
    if balance["downsample"]:
        shuffled = rows.iloc[rng.permutation(len(rows))]
        rows = shuffled.groupby("label").head(rows["label"].value_counts().min()).sort_index()
    copied = rows if balance["copies_of"] == "all" else rows[rows["label"] >= (1 if rows["label"].min() == 0 else 4)]
    return pd.concat([rows, *(copied.assign(copy=copy) for copy in balance["copies"])], ignore_index=True)


def _check(rows: pd.DataFrame, classes: Sequence[int], split: Mapping[str, Any]) -> None:
    if "role" in rows and rows.groupby("role")["label"].nunique().reindex(ROLES).eq(len(classes)).all():
        return
    members = [rows[(rows["label"] == label) & (rows["copy"] == ORIGINAL)] for label in classes]
    counts = "; ".join(
        f"class {label}: {len(of)} nodules of {of['patient_id'].nunique()} patients"
        for label, of in zip(classes, members, strict=True)
    )
    if "role" not in rows:
        raise InputError(f"A study needs every class, but this one has {counts}. Check the labels and the label rule.")
    scheme = f"{split['folds']} folds" if split["scheme"] == "kfold" else "this hold-out"
    raise InputError(
        f"Too few patients for {scheme}: the training, validation and test parts each need every class. There "
        f"are {counts}."
    )


def make_splits(
    nodules: pd.DataFrame, classes: int, split: Mapping[str, Any], balance: Mapping[str, Any], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each nodule's role in each fold, and the rows that models then get.

    The leaking protocol balances first and splits rows instead of patients, so there the two are the same.
    """
    originals = nodules[["nodule_id", "patient_id", "label"]].astype({"label": int}).assign(copy=ORIGINAL)
    originals = originals.sort_values("nodule_id", ignore_index=True)
    expected = [0, 1] if classes == 2 else [1, 2, 3, 4, 5]
    if originals["label"].nunique() < classes:
        _check(originals, expected, split)
    leaks = split["protocol"] == "leaking"
    splits, samples = [], []
    for repeat in range(split["repeats"]):
        rng = np.random.default_rng([seed, repeat])
        rows = balanced(originals, balance, rng) if leaks else originals
        groups = rows.index.to_series() if leaks else rows["patient_id"]
        # All roles are drawn first, so that studies which balance differently share their splits.
        for fold, roles in enumerate(list(_roles(groups, rows["label"], split, rng))):
            part = rows.assign(repeat=repeat, fold=fold, role=roles)
            _check(part, expected, split)
            splits.append(part)
            training = part["role"] == TRAIN
            samples += [part] if leaks else [balanced(part[training], balance, rng), part[~training]]
    table = pd.concat(splits, ignore_index=True)
    return table if leaks else table.drop(columns="copy"), pd.concat(samples, ignore_index=True)


def read_fold(path: str, repeat: int | str, fold: int | str) -> pd.DataFrame:
    rows = pd.read_parquet(path, filters=[("repeat", "==", int(repeat)), ("fold", "==", int(fold))])
    return rows.drop(columns="protocol", errors="ignore")
