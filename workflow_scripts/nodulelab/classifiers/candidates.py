"""Every setting of a model's steps and classifier, to be fitted on some rows of one fold's table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from nodulelab.classifiers.catalogue import preparation
from nodulelab.classifiers.learner import Learner
from nodulelab.classifiers.sweeps import Sweep
from nodulelab.classifiers.trees import fitted
from nodulelab.sampling.splits import EXTRA
from nodulelab.steps.chain import Chain, fit_chains
from nodulelab.steps.settings import Step, step_grid
from nodulelab.steps.training import Rows


class Classifier(Protocol):
    """A kind of estimator, with the settings that are to be tried."""

    @property
    def learns_ratings(self) -> bool:
        """Whether it is fitted to `target_score`, and so also to `extra` rows, where the table has those."""

    @property
    def steps(self) -> Sequence[Step]: ...

    @property
    def sweep(self) -> Sweep: ...

    def grid(self) -> list[dict[str, Any]]: ...

    def build(self, settings: Mapping[str, Any], seed: int, rows: int) -> Any:
        """An unfitted estimator, for so many training rows."""


class Candidates:
    """Medians and scales come from the rows that are `learned`; they use no label, so inner folds can share them.

    Rows are given by their positions in the table. `rows` is what the steps need beside the features.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        columns: Sequence[str],
        classifier: Classifier,
        seed: int,
        labelled: np.ndarray,
        rows: Rows | None,
    ) -> None:
        self.columns, self.classifier, self.seed = columns, classifier, seed
        self.rows = rows or Rows(pd.DataFrame(index=range(len(table))))
        self.labels = self.targets = table["label"].to_numpy()
        self.extra, self.learned = (table["role"] == EXTRA).to_numpy(), labelled
        if classifier.learns_ratings and "target_score" in table:
            self.targets = table["target_score"].to_numpy()
            self.learned = (labelled | self.extra) & ~np.isnan(self.targets)
        features = table[list(columns)].to_numpy(float)
        self.preparation = preparation().fit(features[self.learned])
        self.features = self.preparation.transform(features)
        self.step_grid, self.own_grid = step_grid(classifier.steps), classifier.grid()
        self.grid = [steps | own for steps in self.step_grid for own in self.own_grid]

    def _chains(self, grid: Sequence[Mapping[str, Any]], fitting: np.ndarray) -> Sequence[Chain | None]:
        if not self.classifier.steps:
            return [None]
        rows = fitting[~self.extra[fitting]]
        return fit_chains(self.classifier.steps, grid, self.features[rows], self.labels[rows], self.rows.take(rows))

    def _through(self, chain: Chain | None, rows: np.ndarray) -> np.ndarray:
        return chain.transform(self.features[rows], self.rows.columns.iloc[rows]) if chain else self.features[rows]

    def _learner(self, chain: Chain | None, estimator: Any) -> Learner:
        return Learner(Pipeline([*self.preparation.steps, ("classifier", estimator)]), self.columns, chain)

    def trials(self, fitting: np.ndarray, queries: np.ndarray) -> Iterator[tuple[int, np.ndarray, Learner | None]]:
        """Each setting's place in the grid, its raw scores for the queries, and its fit if that can be stored."""
        build = partial(self.classifier.build, seed=self.seed, rows=len(fitting))
        for number, chain in enumerate(self._chains(self.step_grid, fitting)):
            data = self._through(chain, fitting), self.targets[fitting], self._through(chain, queries)
            for place, raw, estimator in self.classifier.sweep(build, self.own_grid, *data):
                learner = None if estimator is None else self._learner(chain, estimator)
                yield number * len(self.own_grid) + place, raw, learner

    def fit(self, place: int, fitting: np.ndarray) -> Learner:
        number, own = divmod(place, len(self.own_grid))
        (chain,) = self._chains([self.step_grid[number]], fitting)
        estimator = self.classifier.build(self.own_grid[own], self.seed, len(fitting))
        return self._learner(chain, fitted(estimator, self._through(chain, fitting), self.targets[fitting]))
