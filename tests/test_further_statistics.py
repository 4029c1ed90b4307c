"""DeLong's test, calibration, decision curves, operating points and size matching, against values found otherwise."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score

from nodulelab.evaluation import matching
from nodulelab.evaluation.columns import RARE, levels
from nodulelab.evaluation.delong import delong_p
from nodulelab.evaluation.outcomes import Scored
from nodulelab.evaluation.predictions import gather
from nodulelab.evaluation.probabilities import calibration_line, decision_curves
from nodulelab.evaluation.settings import Evaluation
from nodulelab.evaluation.study import evaluate_test
from nodulelab.guards.errors import InputError
from nodulelab.sampling.folds import Fold


def scored(labels, scores, model="m"):
    ids = [f"n{number}" for number in range(len(labels))]
    table = {"nodule_id": ids, "patient_id": ids, "model": model, "repeat": 0, "fold": 0, "label": labels}
    return pd.DataFrame(table | {"score": scores, "predicted": (np.asarray(scores) >= 0.5).astype(int)})


def described(predictions, **columns):
    nodules = predictions[["nodule_id", "patient_id"]].drop_duplicates("nodule_id")
    nothing = {"diameter_mm": np.nan, "slice_thickness_mm": np.nan, "ratings": [[]] * len(nodules)}
    return nodules.assign(**nothing | columns)


def tables_of(predictions, nodules=None, choices=None, external=False, **settings):
    settings = Evaluation(positive_share=0.5, seed=0, leaks=False, fixed=[], unscaled=[], **settings)
    choices = choices or {"overlap_covariance": {}, "models": {name: {"folds": {}} for name in predictions["model"]}}
    return evaluate_test(
        predictions, described(predictions) if nodules is None else nodules, settings, choices, external
    )


def two_models(count=120, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    signals = {"m": 1.5, "size": 0.5}
    return pd.concat([scored(labels, expit(rng.normal(s * (labels - 0.5))), name) for name, s in signals.items()])


def test_delong_gives_the_p_value_of_the_r_package_proc():
    first = [0.1, 0.2, 0.05, 0.3, 0.1, 0.6, 0.6, 0.7, 0.8, 0.99, 0.8, 0.67, 0.5]
    second = [0.3, 0.6, 0.2, 0.1, 0.1, 0.9, 0.23, 0.7, 0.9, 0.4, 0.77, 0.3, 0.89]
    assert delong_p(np.arange(13) >= 6, np.array(first), np.array(second)) == pytest.approx(0.09453, abs=1e-5)


@given(st.integers(0, 10_000))
def test_delong_equals_the_jackknife_within_each_class_even_with_ties(seed):
    rng, positive = np.random.default_rng(seed), np.arange(14) < 6
    first, second = rng.integers(0, 5, (2, 14)) + positive

    def difference(rows):
        wins = [np.sign(each[rows & positive, None] - each[rows & ~positive]).mean() / 2 for each in (first, second)]
        return wins[0] - wins[1]

    without = np.array([difference(np.arange(14) != row) for row in range(14)])
    variance = sum((side.sum() - 1) * without[side].var() for side in (positive, ~positive))
    expected = 2 * norm.sf(abs(difference(np.ones(14, bool))) / np.sqrt(variance))
    assert delong_p(positive, first, second) == pytest.approx(expected)


def test_delong_is_given_only_for_independent_cases_under_fixed_models():
    rows = two_models()
    own = [rows[rows["model"] == name]["score"].to_numpy() for name in ("m", "size")]
    assert tables_of(rows)["comparisons"]["p_delong"].item() == delong_p(np.arange(120) % 2 == 1, *own)
    assert tables_of(rows.assign(fold=rows.index // 60))["comparisons"]["p_delong"].isna().all()
    clustered = tables_of(rows.assign(patient_id=(rows.index // 4 * 2 + rows.index % 2).astype(str)))
    assert clustered["comparisons"]["p_delong"].isna().all()
    assert clustered["patient_comparisons"]["p_delong"].notna().all()


def test_the_calibration_line_is_that_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, 3000)
    labels = (rng.random(3000) < expit(0.5 * odds - 0.4)).astype(int)
    rows = scored(labels, expit(odds))
    line, fit = calibration_line(rows), LogisticRegression(C=np.inf, tol=1e-10).fit(odds[:, None], labels)
    assert line["slope"].value == pytest.approx(fit.coef_.item(), abs=1e-5)
    assert line["slope"].low < 0.5 < line["slope"].high
    assert line["intercept"].value == pytest.approx(brentq(lambda a: expit(a + odds).sum() - labels.sum(), -9, 9))
    fitted, design = fit.predict_proba(odds[:, None])[:, 1], np.column_stack([np.ones(3000), odds])
    error = np.sqrt(np.linalg.inv(design.T * (fitted * (1 - fitted)) @ design)[1, 1])
    assert line["slope"].high - line["slope"].value == pytest.approx(1.96 * error, rel=0.05)
    # Testing the same patients again adds no certainty.
    assert calibration_line(pd.concat([rows, rows.assign(repeat=1)]))["slope"] == pytest.approx(line["slope"])


@pytest.mark.parametrize("scores", [[0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1], [0.3] * 4])
def test_scores_that_separate_the_classes_or_never_vary_have_no_slope(scores):
    line = calibration_line(scored([0, 0, 1, 1], scores))
    assert np.isnan(line["slope"].value)
    assert line["intercept"].value == pytest.approx(-logit(0.3) if scores[0] == 0.3 else 0, abs=1e-5)


def test_net_benefit_by_hand():
    curve = decision_curves(scored([1, 1, 1, 0, 0, 0, 0, 0], [0.9, 0.5, 0.1, 0.6, 0.2, 0.2, 0.1, 0.0]))
    found = curve.set_index("threshold").loc[[0.2, 0.5, 0.95]]
    assert found["net_benefit"].tolist() == pytest.approx([(2 - 3 / 4) / 8, (2 - 1) / 8, 0])
    assert found["net_benefit_of_all"].tolist() == pytest.approx([(3 - 5 / 4) / 8, (3 - 5) / 8, (3 - 5 * 19) / 8])


def test_an_operating_point_is_set_on_held_out_patients_and_counted_on_test_patients():
    labels = np.arange(240) % 2
    raw = np.random.default_rng(0).normal(2 * labels)
    rows = scored(labels, raw).assign(copy="original", role=np.repeat(["validation", "test"], [40, 200]), raw_0=raw)
    predictions, choices = gather({"m": {Fold(0, 0): Scored(rows)}}, ["m"], 0.5, sensitivities=[0.9])
    # A new positive reaches the second lowest of 20 held-out ones 19 times in 21, and the third only 18 times.
    expected = confusion_matrix(labels[40:], raw[40:] >= np.sort(raw[1:40:2])[1]).ravel()
    for external in (False, True):
        tables = tables_of(predictions, choices=choices, external=external, sensitivities=[0.9])
        point = tables["operating_points"].set_index("metric")["value"]
        assert point[["tn", "fp", "fn", "tp"]].tolist() == expected.tolist()
        assert point["specificity"] == pytest.approx(expected[0] / 100)
    own = confusion_matrix(predictions["label"], predictions["predicted"]).ravel()
    assert tables["confusion"]["nodules"].tolist() == own.tolist()


@given(st.lists(st.tuples(st.booleans(), st.integers(10, 40) | st.just(np.nan)), max_size=30))
def test_matching_finds_every_pair_within_a_tenth(nodules):
    positive, sizes = np.array([each[0] for each in nodules], bool), np.array([each[1] for each in nodules], float)
    expected = {
        (a, b)
        for a in np.flatnonzero(positive)
        for b in np.flatnonzero(~positive)
        if 10 * sizes[a] <= 11 * sizes[b] and 10 * sizes[b] <= 11 * sizes[a]
    }
    assert sorted(zip(*matching.matched_pairs(positive, sizes), strict=True)) == sorted(expected)


def test_among_matched_nodules_a_model_keeps_only_what_it_knows_beyond_size():
    rng, labels = np.random.default_rng(0), np.arange(2000) % 2
    size, other = rng.normal(1.5 * labels), rng.normal(labels)
    rows = pd.concat([scored(labels, expit(size + other)), scored(labels, expit(size), "size")])
    found = tables_of(rows, described(rows, diameter_mm=8 * np.exp(size / 2)))["size_matched"].set_index("model")
    assert found.loc["m", "low"] < norm.cdf(1 / np.sqrt(2)) < found.loc["m", "high"] < roc_auc_score(labels, size)
    assert found.loc["size", "value"] == pytest.approx(0.5, abs=0.06)
    assert tables_of(rows, described(rows, diameter_mm=5 + 20 * labels))["size_matched"].empty


def test_subgroups_by_any_column():
    rows = two_models()
    first, age = rows[:120], np.arange(120) // 2
    nodules = described(rows, age=age, sex=np.where(age % 3, "F", "m"), ward=np.where(first["label"], "a", "b"))
    groups = tables_of(rows, nodules, subgroups=["age", "ward"])["subgroups"].query("model == 'm' and metric == 'auc'")
    members = {"F": age % 3 > 0, "m": age % 3 == 0, "up to 29.5": age < 30, "over 29.5": age >= 30}
    expected = {name: roc_auc_score(first["label"][some], first["score"][some]) for name, some in members.items()}
    assert groups.set_index("group")["value"].to_dict() == pytest.approx(expected)
    with pytest.raises(InputError, match=r"no column 'agee', which report\.subgroups names\. Did you mean 'age'"):
        tables_of(rows, nodules, subgroups=["agee"])
    assert tables_of(rows, external=True, subgroups=["age"])["subgroups"].empty


def test_a_value_of_one_patient_or_a_path_is_never_a_group():
    values = ["North", "north", "North", *["Mrs Smith"] * 4, *["/data/ward"] * 3, None]
    nodules = pd.DataFrame({"patient_id": list("abcddddefgh"), "site": values})
    assert levels(nodules, "site").dropna().tolist() == ["North"] * 3 + [RARE] * 7


def test_a_test_set_of_one_class_has_undefined_figures_and_no_error():
    rows = two_models().query("label == 1")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        tables = tables_of(rows, described(rows, diameter_mm=9.0), external=True)
    found = tables["metrics"].query("model == 'm'").set_index("metric")["value"]
    assert found["sensitivity"] == pytest.approx(rows.query("model == 'm'")["predicted"].mean())
    assert found[["auc", "specificity"]].isna().all()
    assert tables["calibration"]["value"].isna().all()
