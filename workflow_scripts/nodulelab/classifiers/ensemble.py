"""A learner for small, wide tables that needs no tuning: the mean of five simple ones, on the features' ranks.

With a few hundred patients, choosing among learners is mostly noise, whereas their mean is near the best of them
whether the signal is spread out or sparse. Penalties follow from the table's shape alone.
"""

from typing import Self

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from nodulelab.classifiers.trees import fitted, probabilities

KNOTS = 50
STRONGEST = 30
# A lasso to this many features and then a forest is the best of radMLBench's pipelines (Demircioglu 2024).
SELECTED = 64
# A lasso is slow on more columns, and would hardly pick one from beyond these.
LASSO_COLUMNS = 1000


def _linear_fits(ranks: np.ndarray, positive: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights and intercepts of a ridge on all columns, a ridge on the strongest, a lasso, and a looser lasso."""
    rows, width = ranks.shape
    strength = np.abs((positive - positive.mean()) @ ranks) / np.maximum(ranks.std(0), 1e-9)
    order = np.argsort(-strength, kind="stable")

    def ridge(total_variance: float, columns: np.ndarray) -> tuple[LogisticRegression, np.ndarray]:
        return LogisticRegression(C=total_variance / len(columns), max_iter=1000), columns

    def lasso(inverse_penalty: float) -> tuple[LogisticRegression, np.ndarray]:
        # liblinear penalises the intercept too, but less for a larger scaling.
        solver = {"solver": "liblinear", "intercept_scaling": 10, "tol": 1e-3, "random_state": seed}
        return LogisticRegression(C=inverse_penalty, l1_ratio=1, **solver), order[:LASSO_COLUMNS]

    # The penalty that would keep out every column of mere noise.
    universal = np.sqrt(rows * np.log(width + 1) / 2)
    members = [ridge(10, order), ridge(3, order[:STRONGEST]), lasso(3 / universal), lasso(1)]
    weights = np.zeros((len(members), width))
    for row, (model, columns) in zip(weights, members, strict=True):
        row[columns] = model.fit(ranks[:, columns], positive).coef_[0]
    return weights, np.array([model.intercept_[0] for model, _ in members])


class Ensemble(ClassifierMixin, BaseEstimator):
    """Three logistic regressions and two forests. Exported models hold this class, so its attributes must stay."""

    def __init__(self, n_estimators: int = 100, random_state: int = 0) -> None:
        self.n_estimators, self.random_state = n_estimators, random_state

    def _ranks(self, features: np.ndarray) -> np.ndarray:
        return np.array(list(map(np.interp, features.T, self.knots_, self.levels_))).T

    def _forest(self, ranks: np.ndarray, labels: np.ndarray) -> ExtraTreesClassifier:
        # Larger leaves keep a large cohort's forests quick and small.
        leaf = max(2, len(labels) // 200)
        forest = ExtraTreesClassifier(self.n_estimators, min_samples_leaf=leaf, random_state=self.random_state)
        return fitted(forest, ranks, labels)

    def fit(self, features: np.ndarray, labels: np.ndarray) -> Self:
        self.classes_ = np.unique(labels)
        self.knots_ = np.sort(features.T)[:, np.linspace(0, len(features) - 1, KNOTS).round().astype(int)]
        # Evenly spread ranks get a mean of 0 and a variance of 1.
        self.levels_ = (rankdata(self.knots_, axis=1) / (KNOTS + 1) - 0.5) * np.sqrt(12)
        ranks = self._ranks(features)
        against_rest = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        fits = [_linear_fits(ranks, labels == label, self.random_state) for label in against_rest]
        weights, intercepts = (np.array(each) for each in zip(*fits, strict=True))
        # The looser lasso does not vote: it only selects the second forest's columns.
        self.weights_, self.intercepts_, use = weights[:, :-1], intercepts[:, :-1], np.abs(weights[:, -1]).max(0)
        self.selected_ = np.argsort(-use, kind="stable")[: np.clip(np.count_nonzero(use), 1, SELECTED)]
        self.forest_ = self._forest(ranks, labels)
        self.selective_forest_ = self._forest(ranks[:, self.selected_], labels)
        return self

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        ranks = self._ranks(features)
        linear = expit(np.tensordot(ranks, self.weights_, (1, 2)) + self.intercepts_)
        linear = np.hstack([1 - linear, linear]) if len(self.classes_) == 2 else linear / linear.sum(1, keepdims=True)
        forests = [probabilities(self.forest_, ranks), probabilities(self.selective_forest_, ranks[:, self.selected_])]
        return np.dstack([linear, *forests]).mean(2)

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(features).argmax(1)]
