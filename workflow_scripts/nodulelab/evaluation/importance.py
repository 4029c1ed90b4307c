"""Which features a classifier relies on."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nodulelab.evaluation.settings import THE_REST
from nodulelab.sampling.scores import auc
from nodulelab.sampling.splits import TEST, TRAIN, VALIDATION

if TYPE_CHECKING:
    from nodulelab.classifiers.learner import Learner

# Over all folds together, and at least two in each.
SHUFFLES = 5
MOST_FAMILIES = 30
MOST_FEATURES = 20
RADIOMIC_CLASSES = "shape|firstorder|glcm|glrlm|glszm|gldm|ngtdm"


def feature(column: str) -> str:
    """The columns of one category's values are one feature."""
    return column.partition("=")[0]


def family(column: str) -> str:
    """Near-copies hide each other's importance, so directions, units and a radiomic class's features go together."""
    return re.sub(r"(_d\d+)?_a\d+$|_\d{3,}$", "", re.sub(rf"(_(?:{RADIOMIC_CLASSES}))_.*", r"\1", feature(column)))


class Shuffling:
    """The AUC that one fold's fit loses when some of its columns are shuffled.

    It is measured on the test rows, as only those are never fitted. Nothing is chosen by it. `batches` are the
    columns that its steps need.
    """

    def __init__(
        self, learner: Learner, table: pd.DataFrame, seed: int, batches: pd.DataFrame | None, shuffles: int
    ) -> None:
        tested = (table["role"] == TEST).to_numpy()
        self.learner, self.table, self.labels = learner, table, table["label"].to_numpy()[tested]
        self.features = table.loc[tested, list(learner.columns)].to_numpy(float)
        self.batches = pd.concat([(table[[]] if batches is None else batches)[tested]] * shuffles)
        self.shuffles, rng = shuffles, np.random.default_rng(seed)
        self.shuffled = np.vstack([rng.permutation(self.features) for _ in range(shuffles)])
        # What the steps dropped belongs to no group.
        self.used = np.arange(len(learner.columns)) if learner.chain is None else learner.chain.kept
        self._known: dict[tuple[int, ...], np.ndarray] = {}

    @cached_property
    def _strength(self) -> np.ndarray:
        """How closely each column follows the label outside the test rows."""
        rows = self.table[self.table["role"].isin([TRAIN, VALIDATION])]
        ranks = rows[[self.learner.columns[index] for index in self.used.tolist()]].rank(pct=True)
        return (ranks - ranks.mean()).fillna(0).groupby(rows["label"]).sum().abs().max().to_numpy()

    def _groups(self, name_of: Callable[[str], str], most: int) -> pd.Series:
        """Each column's group. Of very many, only the strongest stay apart."""
        names = pd.Series([name_of(self.learner.columns[index]) for index in self.used.tolist()], self.used)
        if names.nunique() <= most:
            return names
        strongest = pd.Series(self._strength, self.used).groupby(names).max().nlargest(most - 1).index
        return names.where(names.isin(strongest), THE_REST)

    def _areas(self, columns: tuple[int, ...]) -> np.ndarray:
        if columns not in self._known:
            mixed = np.tile(self.features, (self.shuffles, 1))
            mixed[:, columns] = self.shuffled[:, columns]
            raws = np.split(self.learner.raw_scores(mixed, self.batches), self.shuffles)
            self._known[columns] = np.array([auc(self.labels, raw) for raw in raws])
        return self._known[columns]

    def losses(self, name_of: Callable[[str], str] = family, most: int = MOST_FAMILIES) -> pd.DataFrame:
        """For each group of `features`, the mean `auc_lost` and its standard deviation `sd` over so many `shuffles`."""
        rows = []
        if len(np.unique(self.labels)) > 1:
            groups = self._groups(name_of, most)
            for name, members in groups.groupby(groups, sort=False):
                lost = self._areas(()) - self._areas(tuple(members.index))
                rows.append([name, len(members), lost.mean(), lost.std(ddof=1), self.shuffles])
        return pd.DataFrame(rows, columns=["features", "columns", "auc_lost", "sd", "shuffles"])
