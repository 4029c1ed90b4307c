"""Stratified splits that keep each patient whole, and the training rows that follow from them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nodulelab.guards.errors import InputError
from nodulelab.imaging.crops import ORIGINAL
from nodulelab.sampling.settings import Balance, Split

TRAIN, VALIDATION, TEST = ROLES = ("train", "validation", "test")
# Rows without a label, from which models may learn ratings.
EXTRA = "extra"
# With fewer patients in a class, a study has no finding but that it is too small.
LEAST_PATIENTS = 10
# In simulations, the variance of an AUC over splits is about this times 0.01 ** 2 * (1 / positives + 1 / negatives).
SPLIT_VARIANCE = 250
MOST_REPEATS = 20


def patients_by_class(nodules: pd.DataFrame) -> pd.Series:
    """A patient with nodules of two classes counts in both."""
    return nodules.groupby("label")["patient_id"].nunique()


def repeats_for(nodules: pd.DataFrame, scheme: str = "kfold") -> int:
    """Enough repeats of a cross-validation that another seed moves the AUC by about 0.01. A hold-out is drawn once."""
    counts = patients_by_class(nodules)
    if scheme != "kfold" or len(counts) < 2:
        return 1
    # The AUC of five classes is a mean of five, and so steadier.
    needed = SPLIT_VARIANCE * (1 / counts).mean() * 2 / (len(counts) - 1)
    return int(np.clip(round(needed), 1, MOST_REPEATS))


def most_nodules(counts: np.ndarray) -> int:
    """Given each patient's number of nodules, the number beyond which one patient would outweigh the others."""
    return int(max(10, 5 * np.median(counts), 0.05 * counts.sum()))


def assign_folds(
    groups: np.ndarray, labels: np.ndarray, shares: Sequence[float], rng: np.random.Generator
) -> np.ndarray:
    """Each row's part. Groups go whole, in random order, to the part that most lacks their classes."""
    group, label = pd.factorize(groups, sort=True)[0], pd.factorize(labels, sort=True)[0]
    counts = np.zeros((group.max() + 1, label.max() + 1))
    np.add.at(counts, (group, label), 1)
    # A patient with very many nodules counts as a typical one, and so does not fill a part alone.
    sizes = counts.sum(1)
    counts *= np.where(sizes > most_nodules(sizes), np.median(sizes) / sizes, 1)[:, None]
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
    groups: np.ndarray, labels: np.ndarray, parts: np.ndarray | None, split: Split, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each fold's roles. `parts` are those of a split by column: the roles themselves, or the sites."""
    if parts is None:
        share = split.test_share
        drawn = assign_folds(
            groups, labels, [share, 1 - share] if split.scheme == "holdout" else [share] * split.folds, rng
        )
        tests = [drawn == fold for fold in range(1 if split.scheme == "holdout" else split.folds)]
    else:
        tests = [parts == part for part in (np.unique(parts) if split.scheme == "by_column" else [TEST])]
    for test in tests:
        roles = np.full(len(groups), TEST, object)
        if parts is not None and split.scheme == "given" and VALIDATION in parts:
            roles = parts
        elif not test.all():
            # The share is of all nodules, so a column that tests most of them could leave none to train on.
            rest = 1 - split.test_share if parts is None else max(1 - test.mean(), 2 * split.validation)
            drawn = assign_folds(groups[~test], labels[~test], [rest - split.validation, split.validation], rng)
            roles[~test] = np.array([TRAIN, VALIDATION])[drawn]
        yield roles


def balanced(rows: pd.DataFrame, balance: Balance, rng: np.random.Generator) -> pd.DataFrame:
    """Sample the larger classes down, then add turned or mirrored copies."""
    if balance.downsample:
        shuffled = rows.iloc[rng.permutation(len(rows))]
        rows = shuffled.groupby("label").head(rows["label"].value_counts().min()).sort_index()
    if not balance.copies:
        return rows
    copied = rows if balance.copies_of == "all" else rows[rows["label"] >= (1 if rows["label"].min() == 0 else 4)]
    return pd.concat([rows, *(copied.assign(copy=copy) for copy in balance.copies)], ignore_index=True)


def _described(rows: pd.DataFrame, classes: Sequence[int]) -> str:
    members = [rows[(rows["label"] == label) & (rows["copy"] == ORIGINAL)] for label in classes]
    return "; ".join(
        f"class {label}: {len(of)} nodules of {of['patient_id'].nunique()} patients"
        for label, of in zip(classes, members, strict=True)
    )


def _unmet_need(
    groups: np.ndarray, labels: np.ndarray, roles: np.ndarray, holdout: bool, needs_validation: bool
) -> str | None:
    for label in np.unique(labels):
        train, validation, test = (len(np.unique(groups[(labels == label) & (roles == role)])) for role in ROLES)
        if needs_validation and not (train and validation and test):
            return "the training, validation and test parts each need every class"
        if train + validation < 2:
            return "a model needs two patients of every class beside those that it is tested on"
        # Fewer folds would not save a class that is too small in any case, and the report says so.
        if not test and (holdout or train + validation >= LEAST_PATIENTS):
            return "each test part needs every class"
    return None


def make_splits(
    nodules: pd.DataFrame,
    classes: int,
    split: Split,
    balance: Balance,
    seed: int,
    needs_validation: bool = True,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each nodule's role in each fold, and the rows that models then get.

    The leaking protocol balances first and splits rows instead of patients, so there the two are the same.
    `needs_validation` says whether any model relies on the validation part by itself; it changes no split.
    """
    originals = nodules[["nodule_id", "patient_id", "label"]].astype({"label": int}).assign(copy=ORIGINAL)
    originals = originals.sort_values("nodule_id", ignore_index=True)
    parts = originals.merge(nodules[["nodule_id", "part"]])["part"].to_numpy(object) if split.column else None
    expected = [0, 1] if classes == 2 else [1, 2, 3, 4, 5]
    if originals["label"].nunique() < classes:
        counts = _described(originals, expected)
        raise InputError(f"A study needs every class, but this one has {counts}. Check the labels and the label rule.")
    leaks, holdout = split.leaks, split.scheme != "kfold"
    splits, samples = [], []
    for repeat in range(split.repeats or repeats_for(originals, split.scheme)):
        rng = np.random.default_rng([seed, repeat])
        rows = balanced(originals, balance, rng) if leaks else originals
        groups = np.arange(len(rows)) if leaks else pd.factorize(rows["patient_id"], sort=True)[0]
        labels = rows["label"].to_numpy()
        # All roles are drawn first, so that studies which balance differently share their splits.
        for fold, roles in enumerate(list(_roles(groups, labels, parts, split, rng))):
            if need := _unmet_need(groups, labels, roles, holdout, needs_validation):
                scheme = "this split" if holdout else f"{split.folds} folds"
                raise InputError(f"Too few patients for {scheme}: {need}. There are {_described(rows, expected)}.")
            part = rows.assign(repeat=repeat, fold=fold, role=roles)
            splits.append(part)
            training = roles == TRAIN
            samples += [part] if leaks else [balanced(part[training], balance, rng), part[~training]]
    table = pd.concat(splits, ignore_index=True)
    return table if leaks else table.drop(columns="copy"), pd.concat(samples, ignore_index=True)


def read_fold(path: str, repeat: int | str, fold: int | str) -> pd.DataFrame:
    rows = pd.read_parquet(path, filters=[("repeat", "==", int(repeat)), ("fold", "==", int(fold))])
    return rows.drop(columns="protocol", errors="ignore")
