from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.coverage_study import Learner
from builders import ROOT
from nodulelab.classifiers.catalogue import raw_scores
from nodulelab.classifiers.ensemble import Ensemble
from nodulelab.classifiers.search import fit_nested, fit_validated
from nodulelab.classifiers.storage import load_learners, save_learners
from nodulelab.classifiers.sweeps import shared_kernel, shared_rounds
from nodulelab.evaluation.importance import SHUFFLES, THE_REST, Shuffling, family

COLUMNS = ["signal_a0", "noise_a0", "noise_a45"]
LOGISTIC = Learner(LogisticRegression, {"C": [0.001, 1]})
RATING_TREES = Learner(partial(ExtraTreesRegressor, 20), learns_ratings=True)
KINDS = {
    "ensemble": Learner(partial(Ensemble, 10)),
    "logistic": LOGISTIC,
    "svm_rbf": Learner(SVC, {"C": [1], "gamma": [0.01, 0.1]}, sweep=shared_kernel),
    "svm_with_its_own_gamma": Learner(SVC),
    "svm_linear": Learner(LinearSVC),
    "decision_tree": Learner(DecisionTreeClassifier, {"max_depth": [3, 5]}),
    "naive_bayes": Learner(GaussianNB),
    "knn": Learner(partial(KNeighborsClassifier, algorithm="brute")),
    "adaboost": Learner(AdaBoostClassifier, {"n_estimators": [5, 20]}, sweep=shared_rounds),
    "random_forest": Learner(partial(RandomForestClassifier, 10)),
    "rating_trees": RATING_TREES,
}
PROTOCOLS = {"nested": fit_nested, "validated": fit_validated, "refitted": partial(fit_validated, cross_validation=10)}


def importance(learner, rows, seed):
    return Shuffling(learner, rows, seed, None, SHUFFLES).losses()


def table(classes=2):
    rng = np.random.default_rng(0)
    labels = np.arange(300) % classes + (classes == 5)
    rows = pd.DataFrame(rng.normal(size=(300, 3)), columns=COLUMNS).assign(
        label=labels, repeat=0, fold=0, copy="original"
    )
    rows["signal_a0"] += 3 * labels
    return rows.assign(
        nodule_id=rows.index, patient_id=rows.index // 2, role=np.repeat(["train", "validation", "test"], 100)
    )


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("fit", [fit_nested, fit_validated])
@pytest.mark.parametrize("name", KINDS)
def test_each_kind_of_classifier_learns_despite_gaps_and_survives_storage(tmp_path, name, fit, classes):
    rows = table(2 if name == "rating_trees" else classes).assign(noise_a45=np.nan)
    rows.loc[::7, "noise_a0"] = np.nan
    fitted = fit(rows, COLUMNS, KINDS[name], 0)
    test = fitted.scores.query("role == 'test'")
    assert roc_auc_score(test["label"] == test["label"].max(), test.iloc[:, -1]) > 0.85
    save_learners(tmp_path / "fits", {"r0f0": fitted.learner})
    again = raw_scores(load_learners(tmp_path / "fits")["r0f0"].pipeline, rows[COLUMNS].to_numpy()[200:])
    np.testing.assert_allclose(again, test.filter(like="raw_"), atol=1e-12)


def test_every_kind_that_scikit_learn_1_9_stored_gives_the_scores_that_it_gave_then():
    then = pd.read_csv(ROOT / "tests/fixtures/classifiers-1.9.csv")
    learners = load_learners(ROOT / "tests/fixtures/classifiers-1.9.skops")
    assert learners.keys() == KINDS.keys()
    for name, learner in learners.items():
        np.testing.assert_allclose(raw_scores(learner.pipeline, then[COLUMNS].to_numpy())[:, 0], then[name], atol=1e-9)


@pytest.mark.parametrize(
    ("sweep", "estimator", "grid"),
    [
        (shared_kernel, SVC(), {"C": [0.1, 1, 10], "gamma": [0.01, 1, 30]}),
        (shared_rounds, AdaBoostClassifier(random_state=0), {"n_estimators": [40, 2, 9]}),
    ],
)
@pytest.mark.parametrize("classes", [2, 5])
def test_sweeps_that_share_work_equal_fitting_each_setting(sweep, estimator, grid, classes):
    rows = table(classes).assign(signal_a0=lambda rows: rows["signal_a0"] - 2 * rows["label"])
    ours = fit_validated(rows, COLUMNS, Learner(type(estimator), grid, sweep=sweep), 0)
    features, labels = StandardScaler().fit(rows[COLUMNS][:100]).transform(rows[COLUMNS]), rows["label"]

    def area(fitted, features, labels):
        return roc_auc_score(pd.get_dummies(labels).iloc[:, int(classes == 2) :], fitted.decision_function(features))

    theirs = GridSearchCV(estimator, grid, cv=PredefinedSplit(np.repeat([-1, 0], 100)), scoring=area, refit=False)
    theirs.fit(features[:200], labels[:200])
    np.testing.assert_allclose(ours.search["validation_auc"], theirs.cv_results_["mean_test_score"], atol=1e-3)
    assert ours.search["chosen"].idxmax() == theirs.best_index_
    expected = estimator.set_params(**theirs.best_params_).fit(features[:100], labels[:100])
    np.testing.assert_allclose(
        ours.scores.filter(like="raw_").squeeze(), expected.decision_function(features[100:]), atol=1e-6
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_test_rows_change_nothing_that_is_learned(protocol):
    rows = table()
    changed = rows.copy()
    changed.loc[201:, COLUMNS] = 1e6
    changed.loc[200:, "label"] = 0
    first, second = (PROTOCOLS[protocol](each, COLUMNS, LOGISTIC, 0).scores for each in (rows, changed))
    assert first.query("nodule_id <= 200")["raw_0"].equals(second.query("nodule_id <= 200")["raw_0"])


def test_the_nested_protocol_scores_and_refits_all_who_are_not_tested():
    rows = table()
    fitted = fit_nested(rows, COLUMNS, LOGISTIC, 0)
    assert fitted.scores["role"].tolist() == ["validation"] * 200 + ["test"] * 100
    scaled = StandardScaler().fit(rows[COLUMNS][:200]).transform(rows[COLUMNS])
    chosen = [0.001, 1][fitted.search["chosen"].idxmax()]
    expected = LogisticRegression(C=chosen).fit(scaled[:200], rows["label"][:200]).decision_function(scaled[200:])
    np.testing.assert_allclose(fitted.scores["raw_0"][200:], expected, atol=1e-6)


def test_the_final_fit_learns_from_and_scores_every_patient():
    fitted = fit_nested(table().assign(role="train"), COLUMNS, KINDS["knn"], 0)
    assert fitted.learner.pipeline[-1].n_samples_fit_ == 300
    assert fitted.scores["role"].tolist() == ["validation"] * 300


def test_a_patients_other_nodules_copies_and_extra_rows_are_held_out_with_them():
    rng = np.random.default_rng(0)
    # The features tell who the patient is and nothing else, so any score above chance is a leak.
    rows = table().assign(label=lambda rows: rng.integers(2, size=150)[rows["patient_id"]])
    rows[COLUMNS] = rng.normal(size=(150, 3))[rows["patient_id"]]
    rows["target_score"] = rows["label"].astype(float)
    extra = rows[:100].assign(role="extra", label=-1, nodule_id=range(300, 400))
    fitted = fit_nested(pd.concat([rows, rows[:100].assign(copy="mirror"), extra]), COLUMNS, RATING_TREES, 0)
    assert fitted.scores["nodule_id"].tolist() == list(range(300))
    assert roc_auc_score(rows["label"][:100], fitted.scores["raw_0"][:100]) < 0.7
    assert fitted.learner.pipeline[1].n_samples_seen_ == 400


def test_under_the_leaking_protocol_tested_copies_are_scored():
    rows = table()
    mirrored = rows.assign(copy="mirror", role=np.roll(rows["role"], 100))
    scores = fit_nested(pd.concat([rows, mirrored]), COLUMNS, LOGISTIC, 0).scores
    counts = scores.groupby(["role", "copy"]).size().to_dict()
    assert counts == {("test", "mirror"): 100, ("test", "original"): 100, ("validation", "original"): 200}


@pytest.mark.parametrize("name", ["ensemble", "logistic", "svm_rbf"])
def test_a_rating_that_one_patient_has_is_missing_from_one_inner_fit(name):
    rows = table(5).query("label < 5 or nodule_id == 4 or role == 'test'")
    scores = fit_nested(rows, COLUMNS, KINDS[name], 0).scores
    assert np.isfinite(scores.filter(like="raw_")).all(axis=None)
    assert roc_auc_score(scores["label"] == 1, scores["raw_0"]) > 0.95


@pytest.mark.parametrize("signal", ["sparse", "spread out"])
def test_the_ensemble_finds_sparse_and_spread_signals_whatever_the_features_scale(signal):
    features = np.random.default_rng(0).normal(size=(1200, 40))
    truth = {"sparse": features[:, 0], "spread out": features.sum(1)}[signal]
    labels = (truth > 0).astype(int)
    plain, skewed = (
        Ensemble().fit(each[:200], labels[:200]).predict_proba(each[200:])[:, 1]
        for each in (features, np.exp(4 * features))
    )
    assert roc_auc_score(labels[200:], plain) > 0.9
    assert np.corrcoef(plain, skewed)[0, 1] > 0.9


def test_the_ensemble_takes_features_that_never_vary():
    shares = Ensemble(5).fit(np.zeros((40, 2)), np.arange(40) % 4 // 3).predict_proba(np.ones((1, 2)))
    assert shares[0] == pytest.approx([0.75, 0.25], abs=0.05)


def test_importance_finds_the_signal():
    fitted = fit_nested(table(), COLUMNS, LOGISTIC, 0)
    lost = importance(fitted.learner, table(), 0).set_index("features")["auc_lost"]
    assert lost.to_dict() == pytest.approx({"signal": 0.48, "noise": 0}, abs=0.08)
    names = ["glcm_contrast_d2_a45", "cnn_017", "rim_glszm_zone_entropy", "clinical_smoking=never"]
    assert list(map(family, names)) == ["glcm_contrast", "cnn", "rim_glszm", "clinical_smoking"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_noise_has_no_importance_even_to_a_forest_that_has_learned_it(protocol):
    rows, noise = table(), COLUMNS[1:]
    fitted = PROTOCOLS[protocol](rows, noise, KINDS["random_forest"], 0)
    assert abs(importance(fitted.learner, rows, 0)["auc_lost"].item()) < 0.13


def test_of_a_thousand_unrelated_columns_only_the_strongest_are_shuffled_alone():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 1000))).add_prefix("x")
    rows, columns = table().join(noise), [*noise, "signal_a0"]
    lost = importance(fit_validated(rows, columns, LOGISTIC, 0).learner, rows, 0).set_index("features")
    assert (len(lost), lost.loc[THE_REST, "columns"], lost["auc_lost"].idxmax()) == (30, 972, "signal")
