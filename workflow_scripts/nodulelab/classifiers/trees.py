"""scikit-learn's forests and AdaBoost, tree for tree, without the work that it repeats for each tree.

On a few hundred rows, checking its arguments takes a forest's tree longer than growing, and a boosted stump spends its
time sorting the same columns again. So scikit-learn fits the first tree, and its private builder grows the others.
"""

from copy import copy
from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier
from sklearn.tree._classes import CRITERIA_CLF, CRITERIA_REG, DENSE_SPLITTERS
from sklearn.tree._tree import DepthFirstTreeBuilder, Tree

FORESTS = (RandomForestClassifier, ExtraTreesClassifier, ExtraTreesRegressor)
# With any other setting changed, scikit-learn does all the work.
UNDERSTOOD = {"n_estimators", "min_samples_leaf", "max_features", "random_state"}
LARGEST = np.iinfo(np.int32).max
# scikit-learn does not split between values that are closer.
LEAST_GAP = np.float32(1e-7)


class _Grower:
    """Grows more trees like an ensemble's first, from the seeds that scikit-learn would draw."""

    def __init__(self, ensemble: Any, targets: np.ndarray, count: int) -> None:
        self.first, self.random = ensemble.estimators_[0], np.random.RandomState(ensemble.random_state)
        self.seeds = self.random.randint(LARGEST, size=count).tolist()
        if is_classifier(ensemble):
            targets = np.searchsorted(ensemble.classes_, targets)
            self.criterion = CRITERIA_CLF[self.first.criterion](1, self.first.tree_.n_classes)
        else:
            self.criterion = CRITERIA_REG[self.first.criterion](1, len(targets))
        self.targets = np.ascontiguousarray(targets[:, None], float)

    def bootstrap(self, seed: int) -> np.ndarray:
        rows = len(self.targets)
        self.random.seed(seed)
        return np.bincount(self.random.randint(0, rows, rows), minlength=rows).astype(float)

    def tree(self, seed: int, features: np.ndarray, weights: np.ndarray | None) -> Any:
        tree, leaf = copy(self.first), self.first.min_samples_leaf
        no_categories = np.full(tree.n_features_in_, -1, np.intp)
        tree.random_state, tree.tree_ = seed, Tree(tree.n_features_in_, self.first.tree_.n_classes, 1, no_categories)
        self.random.seed(seed)
        tried = min(tree.max_features_, features.shape[1])
        splitter = DENSE_SPLITTERS[tree.splitter](self.criterion, tried, leaf, 0, self.random, None)
        builder = DepthFirstTreeBuilder(splitter, 2 * leaf, leaf, 0, tree.max_depth or LARGEST, 0)
        builder.build(tree.tree_, features, self.targets, weights)
        return tree


def _forest(forest: Any, features: np.ndarray, targets: np.ndarray) -> Any:
    count = forest.n_estimators
    forest.set_params(n_estimators=1).fit(features, targets).set_params(n_estimators=count)
    grower = _Grower(forest, targets, count)
    for seed in grower.seeds[1:]:
        forest.estimators_.append(grower.tree(seed, features, grower.bootstrap(seed) if forest.bootstrap else None))
    return forest


def _best_columns(order: np.ndarray, splittable: np.ndarray, by_class: np.ndarray) -> np.ndarray:
    """Those that allow the purest split, within rounding. `by_class` has each row's weight under its class."""
    left = by_class.take(order[:-1], 1).cumsum(1)
    sides = (left, by_class.sum(1)[:, None, None] - left)
    purity = sum(np.einsum("cij,cij->ij", side, side) / np.maximum(side.sum(0), 1e-12) for side in sides)
    best = np.max(purity * splittable, 0)
    return np.flatnonzero(best >= best.max() - 1e-9)


def _boosted(boost: Any, features: np.ndarray, labels: np.ndarray) -> Any:
    count = boost.n_estimators
    boost.set_params(n_estimators=1).fit(features, labels).set_params(n_estimators=count)
    grower, classes, order = _Grower(boost, labels, count), boost.classes_, features.argsort(0)
    ordered, members = np.take_along_axis(features, order, 0), labels == classes[:, None]
    splittable, weights = ordered[1:] > ordered[:-1] + LEAST_GAP, np.full(len(labels), 1 / len(labels))
    rounds = []
    for seed in grower.seeds:
        weights = weights.clip(np.finfo(float).eps)
        best = _best_columns(order, splittable, members * weights)
        # Among equal columns, scikit-learn's own draw decides.
        stump = grower.tree(seed, features[:, best] if len(best) == 1 else features, weights)
        if len(best) == 1 and stump.tree_.node_count > 1:
            stump.tree_.feature[0] = best[0]
        wrong = classes[stump.tree_.predict(features).argmax(1)] != labels
        error = np.average(wrong, weights=weights)
        if not 0 < error < 1 - 1 / len(classes):
            # Boosting ends early here, by rules that are scikit-learn's.
            return boost.fit(features, labels)
        say = np.log((1 - error) / error) + np.log(len(classes) - 1)
        rounds.append((stump, say, error))
        weights = np.exp(np.log(weights) + say * wrong)
        weights /= weights.sum()
    stumps, says, errors = zip(*rounds, strict=True)
    boost.estimators_, boost.estimator_weights_, boost.estimator_errors_ = (
        list(stumps),
        np.array(says),
        np.array(errors),
    )
    return boost


def fitted(estimator: Any, features: np.ndarray, targets: np.ndarray) -> Any:
    """What `estimator.fit` gives, for any estimator, on features without missing values."""
    if type(estimator) in (*FORESTS, AdaBoostClassifier) and isinstance(estimator.random_state, int):
        usual = type(estimator)().get_params()
        changed = {key for key, value in estimator.get_params(deep=False).items() if value != usual[key]}
        counts = (estimator.n_estimators, getattr(estimator, "min_samples_leaf", 1))
        if changed <= UNDERSTOOD and all(isinstance(count, int) and count > 0 for count in counts):
            grow = _forest if isinstance(estimator, FORESTS) else _boosted
            return grow(estimator, np.asfortranarray(features, np.float32), targets)
    return estimator.fit(features, targets)


def probabilities(model: Any, features: np.ndarray) -> np.ndarray:
    """What `model.predict_proba` gives."""
    if type(model) not in FORESTS:
        return model.predict_proba(features)
    features = np.ascontiguousarray(features, np.float32)
    return reduce(np.add, (tree.tree_.predict(features) for tree in model.estimators_)) / len(model.estimators_)
