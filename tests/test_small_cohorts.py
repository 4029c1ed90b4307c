"""Whole studies of few patients, with the models really fitted."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from benchmarks.coverage_cells import Cell, simulate, studies
from benchmarks.coverage_study import LEARNERS, Cohort, Learner, fit_study, judge, summary
from nodulelab.evaluation.evaluate import evaluate, too_small
from nodulelab.evaluation.predictions import gather
from nodulelab.sampling.giveaways import giveaways
from nodulelab.sampling.scores import auc

LOGISTIC = Learner(LogisticRegression, {"C": [0.001, 0.01, 0.1, 1]})


def patients(labels, ids=None):
    rows = np.arange(len(labels))
    return pd.DataFrame({"nodule_id": rows, "patient_id": rows if ids is None else ids, "label": labels})


def run(cohort, learner, **split):
    outcomes = fit_study(cohort, None, learner, 0, **split).outcomes
    predictions, choices = gather(outcomes, list(outcomes), 0.5)
    tables = evaluate(predictions, None, 0.5, 0, choices["overlap_covariance"])
    return predictions, tables["metrics"].set_index(["model", "metric"]), tables["comparisons"]


def simulated(cell, count):
    return summary([judge(study, number) for number, study in enumerate(studies(cell, count, 0))])


def test_intervals_and_p_values_hold_for_an_unstable_learner():
    found = simulated(Cell(150, 100, "weak", "one", repeats=1), 80)
    # Each limit is the aim, eased by two standard errors of so few studies.
    assert abs(found["bias"]) < 0.015 + 2 * found["bias_error"]
    assert found["plain_coverage"] < 0.9 <= found["coverage"] < 1
    assert found["alarms"] <= 0.11
    assert 0.8 <= found["slope"] <= 1.25


def test_the_intervals_of_a_stable_learner_are_hardly_widened():
    (study,) = studies(Cell(600, 5, "strong", "several", repeats=1), 1, 0)
    found = judge(study, 0)
    assert ((found["high"] - found["low"]) / (found["plain_high"] - found["plain_low"])).between(1, 1.05).all()


@pytest.mark.parametrize("of_one_patient", [0, 120])
def test_one_good_column_gets_its_own_auc_and_real_probabilities(of_one_patient):
    labels = np.append(np.arange(70) % 2, np.zeros(of_one_patient, int))
    column = np.random.default_rng(0).normal(2 * labels)
    cohort = Cohort(patients(labels, np.arange(len(labels)).clip(max=70)), {"m": column[:, None]})
    predictions, metrics, _ = run(cohort, LOGISTIC, repeats=4)
    assert metrics.loc[("m", "auc"), "value"] == pytest.approx(auc(labels, column), abs=0.025)
    assert metrics.loc[("m", "weighted_accuracy"), "value"] > 0.75
    assert predictions["score"].quantile(0.05) < 0.1 < 0.8 < predictions["score"].quantile(0.95)


def test_of_81_nodules_every_untested_one_trains_and_validates():
    cohort = simulate(Cell(81, 5, "weak", "one"), 81, np.random.default_rng(0), "a")
    for scored in fit_study(cohort, None, LEARNERS["ridge"], 0, repeats=1).outcomes["a"].values():
        assert len(scored.rows) == 81
        assert (scored.rows["role"] == "validation").sum() >= 63


def test_a_folds_test_patients_have_no_say_in_which_model_scores_them():
    cohort = simulate(Cell(100, 5, "none", "one"), 100, np.random.default_rng(0), "abc")

    def choices(features):
        outcomes = fit_study(Cohort(cohort.nodules, features), None, LEARNERS["ridge"], 0, repeats=1).outcomes
        predictions, made = gather(outcomes, list(features), 0.5)
        return predictions.query("fold == 0")["nodule_id"], made

    tested, before = choices(cohort.features)
    loser = min(set(cohort.features) - {before["winner_by_fold"]["r0f0"]})
    # In these patients alone, the loser's features now tell the label, which helps it in the other folds.
    hint = 5 * (cohort.nodules["nodule_id"].isin(tested) * (cohort.nodules["label"] - 0.5)).to_numpy()
    _, after = choices(cohort.features | {loser: cohort.features[loser] + hint[:, None]})
    assert max("abc", key=lambda name: after["models"][name]["validation_auc"]) == loser
    assert after["put_forward"] == "chosen"
    assert after["models"]["chosen"]["folds"]["r0f0"] == before["models"]["chosen"]["folds"]["r0f0"]


def test_six_test_nodules_get_wide_intervals_within_possible_values_and_no_finding():
    rows = patients([0, 0, 0, 1, 1, 1]).assign(repeat=0, fold=0)
    right, wrong = (
        rows.assign(score=call.astype(float), predicted=call) for call in (rows["label"], 1 - rows["label"])
    )
    models = {"size": right, "wrong": wrong, "twin": wrong, "mixed": right.assign(score=[0, 0.6, 0, 0.5, 1, 1])}
    predictions = pd.concat([table.assign(model=name) for name, table in models.items()])
    metrics, comparisons = evaluate(predictions, None, 0.5, 0, {}).values()
    assert metrics.eval("0 <= low <= value <= high <= 1 and high - low > 0.1").all()
    assert metrics.query("metric == 'auc'").eval("low < 0.5 < high").all()
    assert comparisons.eval("-1 <= low_corrected <= low <= difference <= high <= high_corrected <= 1").all()
    assert comparisons.eval("high - low > 0.1 and p_corrected >= p_value > 0.05").all()
    assert "only 3 patients were tested in class 0" in too_small(predictions)
    assert too_small(patients(np.arange(20) % 2)) is None
    assert too_small(patients(np.arange(200) % 2, np.arange(200) % 18))


def test_a_study_with_three_positive_patients_runs_and_is_too_small():
    labels = (np.arange(20) < 3).astype(int)
    cohort = Cohort(patients(labels), {"m": np.random.default_rng(0).normal(size=(20, 4))})
    predictions, metrics, _ = run(cohort, Learner(LEARNERS["ensemble"].estimator, {"n_estimators": [3]}), repeats=2)
    assert "only 3 patients" in too_small(predictions)
    assert metrics.eval("0 <= low <= value <= high <= 1 and low < high").all()


def test_a_scanner_that_tells_the_label_shows_in_the_acquisition_baseline():
    labels = np.arange(80) % 2
    features = {"m": np.random.default_rng(0).normal(labels)[:, None], "acquisition": np.eye(2)[labels]}
    _, metrics, comparisons = run(Cohort(patients(labels), features), LOGISTIC, repeats=1)
    assert 0.8 < metrics.loc[("acquisition", "auc"), "low"] < metrics.loc[("acquisition", "auc"), "value"] == 1
    assert comparisons[["family", "model"]].to_numpy().tolist() == [["against acquisition", "m"]]
    assert comparisons["high"].item() < 0


def test_columns_that_repeat_the_label_are_named():
    rng, labels = np.random.default_rng(0), np.arange(300) % 2
    guilty = {
        "copy": 1 - labels,
        "corrected": labels ^ (np.arange(300) == 7),
        "jittered": labels + rng.normal(0, 0.01, 300),
        "mean_rating": 3 + (labels - 0.5) * rng.random(300),
        "histology": np.where(labels, rng.choice(["adeno", "squamous"], 300), "granuloma"),
        "months_to_relapse": np.where(labels, rng.random(300), np.nan),
        "partly_filled": np.where(rng.random(300) < 0.5, labels, np.nan),
    }
    innocent = {
        "strong": rng.normal(3.3 * labels),
        "strong_sign": labels ^ (rng.random(300) < 0.05),
        "serial": [f"s{number}" for number in range(300)],
        "constant": 1.0,
        "empty": np.nan,
    }
    problems = giveaways(patients(labels).assign(**guilty, **innocent), [*guilty, *innocent])
    assert [problem.split("'")[1] for problem in problems] == list(guilty)
    assert "cell is empty" in problems[5]


def test_a_tiny_cohort_with_thousands_of_columns_raises_no_false_alarm():
    rng, labels = np.random.default_rng(0), np.arange(10) % 2
    noise = pd.DataFrame(np.hstack([rng.normal(size=(10, 2000)), rng.integers(2, size=(10, 2000))])).add_prefix("x")
    assert any(auc(labels, column) == 1 for column in noise.to_numpy().T)
    assert giveaways(patients(labels).join(noise), list(noise)) == []
    labels = np.arange(40) % 2
    separated = patients(labels).assign(strong=labels + rng.random(40), copy=labels)
    assert len(giveaways(separated, ["strong", "copy"])) == 1


def test_a_leaking_study_in_which_every_patient_is_in_every_part_is_evaluated():
    labels = np.arange(400) % 2
    cohort = Cohort(patients(labels, np.arange(400) % 4), {"m": np.random.default_rng(0).normal(labels)[:, None]})
    metrics = run(cohort, LEARNERS["ridge"], protocol="leaking", repeats=2)[1]
    assert metrics.eval("0 <= low < value < high <= 1").all()
