"""Forests and AdaBoost that are grown without scikit-learn's checks are still scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier

from nodulelab.classifiers.trees import fitted, probabilities

ESTIMATORS = [
    RandomForestClassifier(6),
    RandomForestClassifier(6, min_samples_leaf=5),
    RandomForestClassifier(6, min_samples_leaf=0.2),
    RandomForestClassifier(6, class_weight="balanced", max_depth=2),
    ExtraTreesClassifier(6, min_samples_leaf=2),
    ExtraTreesRegressor(6, max_features=0.3),
    AdaBoostClassifier(n_estimators=20),
    AdaBoostClassifier(n_estimators=5, learning_rate=0.3),
]


def outcome(fit):
    try:
        return fit()
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
@given(
    seed=st.integers(0, 2**31),
    shape=st.tuples(st.integers(10, 80), st.integers(1, 12)),
    classes=st.sampled_from([(0, 1), (1, 2, 3, 5)]),
    signal=st.sampled_from([0, 1, 50]),
    digits=st.sampled_from([-2, 0, 8]),
)
def test_the_trees_are_those_of_scikit_learn(estimator, seed, shape, classes, signal, digits):
    """Among the tables are some with ties, without any variation, and with a column that parts the classes."""
    rng = np.random.default_rng(seed)
    labels, (features, queries) = np.resize(classes, shape[0]), rng.normal(size=(2, *shape))
    features[:, -1] += signal * labels
    features, estimator = features.round(digits), clone(estimator).set_params(random_state=seed)
    ours = outcome(lambda: fitted(clone(estimator), features, labels))
    theirs = outcome(lambda: clone(estimator).fit(features, labels))
    if isinstance(theirs, str):
        assert ours == theirs
        return
    assert ours.get_params() == theirs.get_params()
    for our_tree, their_tree in zip(ours.estimators_, theirs.estimators_, strict=True):
        assert our_tree.get_params() == their_tree.get_params()
        for name in ("feature", "threshold", "value"):
            np.testing.assert_allclose(getattr(our_tree.tree_, name), getattr(their_tree.tree_, name), atol=1e-12)
    if is_classifier(estimator):
        np.testing.assert_allclose(probabilities(ours, queries), theirs.predict_proba(queries), atol=1e-12)


def test_a_wrong_setting_gets_the_message_of_scikit_learn():
    with pytest.raises(ValueError, match="'n_estimators' parameter"):
        fitted(RandomForestClassifier(0, random_state=0), np.eye(4), np.arange(4) % 2)
