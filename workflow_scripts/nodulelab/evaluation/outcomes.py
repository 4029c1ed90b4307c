"""What became of a model in each fold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from nodulelab.sampling.folds import Fold

ROW_KEY = ["nodule_id", "copy", "role"]


@dataclass(frozen=True)
class Scored:
    """Raw scores of validation and test rows, and what was chosen for them, such as a network's `variant`."""

    rows: pd.DataFrame
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Unscored:
    reason: str


Outcomes = Mapping[Fold, Scored | Unscored]


def by_fold(scores: pd.DataFrame, folds: Iterable[Fold], lacking: str) -> Outcomes:
    """A table of all folds' raw scores, which may be empty. `lacking` says why a fold might not be in it."""
    found = dict(iter(scores.groupby(["repeat", "fold"]))) if len(scores) else {}
    return {fold: Scored(found[fold]) if fold in found else Unscored(lacking) for fold in folds}


def complete(models: Mapping[str, Outcomes]) -> dict[str, dict[Fold, Scored]]:
    """The models that were scored in every fold."""
    scored = {
        name: {fold: outcome for fold, outcome in folds.items() if isinstance(outcome, Scored)}
        for name, folds in models.items()
    }
    return {name: folds for name, folds in scored.items() if len(folds) == len(models[name])}


def shared_rows(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows that all of one fold's tables have, in one order.

    A network has scores for the validation patients only, and a nested model for the training patients too.
    """
    first, *others = tables.values()
    if all(table[key].array.equals(first[key].array) for table in others for key in ROW_KEY):
        return dict(tables)
    indexed = {name: table.set_index(ROW_KEY) for name, table in tables.items()}
    common = pd.MultiIndex.from_frame(first[ROW_KEY])
    for table in indexed.values():
        common = common.intersection(table.index)
    return {name: table.loc[common].reset_index() for name, table in indexed.items()}
