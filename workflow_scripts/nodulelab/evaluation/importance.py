"""Which features a classifier relies on."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from nodulelab.classifiers.learner import Learner
from nodulelab.sampling.scores import auc
from nodulelab.sampling.splits import TEST, TRAIN, VALIDATION

SHUFFLES = 3
MOST_FAMILIES = 30
THE_REST = "all other features"
RADIOMIC_CLASSES = "shape|firstorder|glcm|glrlm|glszm|gldm|ngtdm"


def family(column: str) -> str:
    """Near-copies hide each other's importance, so directions, units and a radiomic class's features go together."""
    return re.sub(r"(_d\d+)?_a\d+$|_\d{3,}$|=.*", "", re.sub(rf"(_(?:{RADIOMIC_CLASSES}))_.*", r"\1", column))


def _groups(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Each column's family. Of very many, only those that follow the label best outside the test rows stay apart."""
    families = pd.Series([family(column) for column in columns], index=list(columns))
    if families.nunique() <= MOST_FAMILIES:
        return families.to_numpy()
    rows = table[table["role"].isin([TRAIN, VALIDATION])]
    ranks = rows[list(columns)].rank(pct=True)
    centred = (ranks - ranks.mean()).fillna(0)
    strength = centred.groupby(rows["label"]).sum().abs().max()
    strongest = strength.groupby(families).max().nlargest(MOST_FAMILIES - 1).index
    return families.where(families.isin(strongest), THE_REST).to_numpy()


def importance(learner: Learner, table: pd.DataFrame, seed: int, batches: pd.DataFrame | None = None) -> pd.DataFrame:
    """The AUC that one fold's fit loses when a family of columns is shuffled.

    It is measured on the test rows, as only those are never fitted. Nothing is chosen by it. `batches` are the
    columns that its steps need.
    """
    tested, columns = (table["role"] == TEST).to_numpy(), learner.columns
    rows, batches = table[tested], (table[[]] if batches is None else batches)[tested]
    features, labels = rows[list(columns)].to_numpy(float), rows["label"].to_numpy()
    losses = []
    if len(np.unique(labels)) > 1:
        # What the steps dropped belongs to no group.
        used = np.arange(len(columns)) if learner.chain is None else learner.chain.kept
        groups, rng = np.full(len(columns), "", object), np.random.default_rng(seed)
        groups[used] = _groups(table, [columns[index] for index in used.tolist()])
        intact = auc(labels, learner.raw_scores(features, batches))
        for name in dict.fromkeys(groups[used]):
            shuffled = [np.where(groups == name, rng.permutation(features), features) for _ in range(SHUFFLES)]
            areas = [
                auc(labels, raw)
                for raw in np.split(learner.raw_scores(np.vstack(shuffled), pd.concat([batches] * SHUFFLES)), SHUFFLES)
            ]
            losses.append([name, int((groups == name).sum()), intact - np.mean(areas)])
    return pd.DataFrame(losses, columns=["features", "columns", "auc_lost"])
