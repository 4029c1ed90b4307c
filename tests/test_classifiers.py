import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from nodulelab.classifiers.catalogue import CLASSIFIERS, raw_scores
from nodulelab.classifiers.search import fit_fold
from nodulelab.classifiers.storage import load_fits, save_fits
from nodulelab.evaluation.importance import family, importance
from test_config import study

COLUMNS = ["signal_a0", "noise_a0", "noise_a45"]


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
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_classifier_learns_and_survives_storage(tmp_path, name, classes):
    rows = table(2 if name == "rating_trees" else classes)
    model = study("radiomics", models={name: {"classifier": name, "features": ["size"]}})["models"][name]
    fitted = fit_fold(rows, COLUMNS, model, 0)
    test = fitted.scores.query("role == 'test'")
    assert roc_auc_score(test["label"] == test["label"].max(), test.iloc[:, -1]) > 0.85
    save_fits(tmp_path / "fits", {"r0f0": fitted.pipeline})
    again = raw_scores(load_fits(tmp_path / "fits")["r0f0"], rows[COLUMNS].to_numpy()[200:])
    np.testing.assert_allclose(again, test.filter(like="raw_"), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "estimator", "grid"),
    [
        ("svm_rbf", SVC(), {"C": [0.1, 1, 10], "gamma": [0.01, 1, 30]}),
        ("adaboost", AdaBoostClassifier(random_state=0), {"n_estimators": [40, 2, 9]}),
    ],
)
@pytest.mark.parametrize("classes", [2, 5])
def test_sweeps_that_share_work_equal_fitting_each_setting(name, estimator, grid, classes):
    rows = table(classes).assign(signal_a0=lambda rows: rows["signal_a0"] - 2 * rows["label"])
    ours = fit_fold(rows, COLUMNS, {"classifier": name} | grid, 0)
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


@pytest.mark.parametrize("cross_validation", [1, 10])
def test_test_rows_change_nothing_that_is_learned(cross_validation):
    rows, model = table(), {"classifier": "logistic", "C": [0.01, 1]}
    changed = rows.copy()
    changed.loc[201:, COLUMNS] = 1e6
    changed.loc[200:, "label"] = 0
    first, second = (
        fit_fold(each, COLUMNS, model, 0, cross_validation).scores["raw_0"][:101] for each in (rows, changed)
    )
    assert first.equals(second)


def test_importance_finds_the_signal():
    fitted = fit_fold(table(), COLUMNS, {"classifier": "logistic", "C": 1}, 0)
    lost = importance(fitted.pipeline, table(), COLUMNS, 0).set_index("features")["auc_lost"]
    assert lost.to_dict() == pytest.approx({"signal": 0.48, "noise": 0}, abs=0.08)
    names = ["glcm_contrast_d2_a45", "cnn_017", "rim_glszm_zone_entropy", "clinical_smoking=never"]
    assert list(map(family, names)) == ["glcm_contrast", "cnn", "rim_glszm", "clinical_smoking"]
