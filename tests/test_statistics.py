import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics

from nodulelab.evaluation.bootstrap import Resamples
from nodulelab.evaluation.calibration import fit_calibration, probabilities
from nodulelab.evaluation.evaluate import evaluate
from nodulelab.evaluation.outcomes import Scored, Unscored, by_fold
from nodulelab.evaluation.predictions import gather
from nodulelab.evaluation.ranks import roc_curve, with_ranks
from nodulelab.evaluation.stacking import fit_stack, stack_folds, stacked
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.scores import auc

SEPARATION = 1.2
TRUE_AUC = norm.cdf(SEPARATION / np.sqrt(2))


def clustered(rng, patients=150, models=1):
    """A patient's nodules tend to share their label, and most of each model's error."""
    patient = np.repeat(np.arange(patients), rng.integers(1, 7, patients))
    labels = (rng.random(len(patient)) < rng.beta(0.4, 0.6, patients)[patient]).astype(int)
    tables = []
    for model in range(models):
        error = 0.8 * rng.normal(size=patients)[patient] + 0.6 * rng.normal(size=len(patient))
        scores = expit(SEPARATION * (labels - 0.5) + error)
        rows = {"patient_id": patient, "label": labels, "score": scores, "predicted": (scores > 0.5).astype(int)}
        tables.append(
            pd.DataFrame(rows | {"model": f"m{model}", "repeat": 0, "fold": 0, "nodule_id": np.arange(len(patient))})
        )
    return tables


@given(st.integers(0, 999), st.sampled_from([1, 2, 9]), st.integers(0, 3))
def test_metrics_equal_scikit_learns_on_the_data_and_on_resamples(seed, digits, draw):
    (rows,) = clustered(np.random.default_rng(seed), 40)
    rows["score"] = rows["score"].round(digits)
    resamples = Resamples(rows, 3, seed)
    y, score, call = rows["label"], rows["score"], rows["predicted"]
    weight = {"sample_weight": resamples.weights[rows["patient_id"], draw].astype(float)}
    expected = {
        "auc": metrics.roc_auc_score(y, score, **weight),
        "average_precision": metrics.average_precision_score(y, score, **weight),
        "accuracy": metrics.accuracy_score(y, call, **weight),
        "weighted_accuracy": metrics.balanced_accuracy_score(y, call, **weight),
        "sensitivity": metrics.recall_score(y, call, **weight),
        "specificity": metrics.recall_score(y, call, pos_label=0, **weight),
        "ppv": metrics.precision_score(y, call, **weight),
        "npv": metrics.precision_score(y, call, pos_label=0, **weight),
        "brier": metrics.brier_score_loss(y, score, **weight),
    }
    found = {name: draws.values[draw] for name, draws in resamples.draws(with_ranks(rows)).items()}
    assert found == pytest.approx(expected, abs=1e-6)
    assert auc(y.to_numpy(), score.to_numpy()) == pytest.approx(metrics.roc_auc_score(y, score))


def test_five_classes_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 6, 200)
    scores = probabilities(rng.normal(size=(200, 5)) + np.eye(5)[labels - 1], {})
    shares = np.column_stack(list(scores.values())[1:])
    rows = pd.DataFrame(scores).assign(label=labels, predicted=shares.argmax(1) + 1, patient_id=range(200), repeat=0)
    rows = with_ranks(rows.assign(nodule_id=range(200), model="m", fold=0))
    draws = Resamples(rows, 1, 0).draws(rows)
    expected = metrics.roc_auc_score(labels, shares, multi_class="ovr")
    assert draws["auc"].value == pytest.approx(expected) == auc(labels, shares)
    assert draws["brier"].value == pytest.approx(metrics.brier_score_loss(labels, shares))


def measured(predictions, overlap=None):
    return evaluate(predictions, None, 0.5, 0, overlap or {})["metrics"].set_index("metric")[["value", "low", "high"]]


def test_repeats_are_not_new_data():
    (rows,) = clustered(np.random.default_rng(0))
    thrice = pd.concat([rows.assign(repeat=repeat) for repeat in range(3)])
    pd.testing.assert_frame_equal(measured(thrice), measured(rows))


def test_fixed_models_on_new_patients_get_their_coverage_and_false_positives():
    rng = np.random.default_rng(0)
    found = [evaluate(pd.concat(clustered(rng, models=3)), None, 0.5, study, {}) for study in range(300)]
    areas = pd.concat([tables["metrics"] for tables in found]).query("metric == 'auc'")
    pairs = pd.concat([tables["comparisons"] for tables in found], keys=range(300))
    assert 0.93 <= ((areas["low"] <= TRUE_AUC) & (areas["high"] >= TRUE_AUC)).mean() <= 0.97
    assert 0.03 <= (pairs["p_value"] < 0.05).mean() <= 0.07
    assert 0.02 <= (pairs["p_corrected"] < 0.05).groupby(level=0).any().mean() <= 0.08
    for suffix, p in (("", "p_value"), ("_corrected", "p_corrected")):
        excludes_zero = pairs[f"low{suffix}"] * pairs[f"high{suffix}"] > 0
        assert (excludes_zero == (pairs[p] < 0.05)).mean() > 0.998


def folded(repeats=3):
    (rows,) = clustered(np.random.default_rng(0))
    rng = np.random.default_rng(1)
    parts = [rows.assign(repeat=each, fold=rng.integers(5, size=150)[rows["patient_id"]]) for each in range(repeats)]
    return pd.concat(parts, ignore_index=True)


def test_the_level_of_a_folds_scores_changes_no_figure_that_ranks():
    rows = folded()
    shifted = rows.assign(score=(rows["score"] + rows["fold"]) / 5)
    ranking = ["auc", "average_precision"]
    pd.testing.assert_frame_equal(measured(shifted).loc[ranking], measured(rows).loc[ranking])
    pooled = metrics.roc_auc_score(rows["label"], rows["score"])
    assert measured(shifted).loc["auc", "value"] == pytest.approx(pooled, abs=0.015)
    assert metrics.roc_auc_score(rows["label"], shifted["score"]) < pooled - 0.1


def test_with_equal_folds_the_auc_is_the_mean_of_theirs():
    rows = pd.DataFrame({"nodule_id": range(60), "patient_id": range(60), "model": "m", "repeat": 0, "predicted": 0})
    rows = rows.assign(fold=rows.index % 5, label=rows.index // 40, score=np.random.default_rng(0).random(60))
    own = [metrics.roc_auc_score(part["label"], part["score"]) for _, part in rows.groupby("fold")]
    assert measured(rows).loc["auc", "value"] == pytest.approx(np.mean(own))


@pytest.mark.parametrize("digits", [0, 1, 9])
def test_the_area_under_the_roc_curve_is_the_reported_auc(digits):
    rows = folded().round({"score": digits})
    false, true = roc_curve(rows)
    assert np.trapezoid(true, false) == pytest.approx(measured(rows).loc["auc", "value"])
    assert [false[0], true[0], false[-1], true[-1]] == pytest.approx([0, 0, 1, 1])


def test_shared_training_patients_widen_the_interval_of_every_metric():
    plain, wider = measured(folded()), measured(folded(), {"m0": {"m0": 0.0005}})
    assert wider["value"].equals(plain["value"])
    assert ((wider["high"] - wider["low"]) > 1.1 * (plain["high"] - plain["low"])).all()


def test_a_real_difference_is_found_and_subgroups_use_their_own_rows():
    good, size = clustered(np.random.default_rng(1), 300, 2)
    size = size.assign(model="size", score=size["score"].sample(frac=1, random_state=0).to_numpy())
    nodules = good[["nodule_id"]].assign(
        diameter_mm=np.where(good.index % 2, 5, 25),
        manufacturer=None,
        slice_thickness_mm=np.nan,
        ratings=[[3 + 2 * y] if n % 3 else [1] for n, y in enumerate(good["label"])],
    )
    tables = evaluate(pd.concat([good, size]), nodules, 0.5, 0, {})
    row = tables["comparisons"].iloc[0]
    expected = metrics.roc_auc_score(good["label"], good["score"]) - metrics.roc_auc_score(size["label"], size["score"])
    assert (row["model"], row["reference"], row["difference"]) == ("m0", "size", pytest.approx(expected))
    assert row["p_corrected"] < 0.001 < row["low_corrected"]
    areas = tables["subgroups"].query("model == 'm0' and metric == 'auc'").set_index("group")["value"]
    assert areas["under 6 mm"] == pytest.approx(metrics.roc_auc_score(good["label"][1::2], good["score"][1::2]))
    assert areas["mean, 3 is malignant"] == pytest.approx(metrics.roc_auc_score(good.index % 3 > 0, good["score"]))


def test_calibration_recovers_known_odds_and_thresholds():
    rng = np.random.default_rng(0)
    labels = (rng.random(100_000) < 0.2).astype(int)
    raw = rng.normal(2 * labels - 1)[:, None]
    for share in (0.5, 0.3):
        fit = fit_calibration(raw, labels, share)
        assert (fit["slope"], fit["intercept"]) == pytest.approx((2, np.log(0.25)), abs=0.04)
        assert fit["threshold"] == pytest.approx(expit(np.log(0.25 * (1 - share) / share)), abs=0.03)


@pytest.mark.parametrize("raw", [np.zeros(40), -np.arange(40.0), 1e-6 * np.arange(40.0)])
def test_calibration_keeps_the_order_of_scores_and_their_mean_near_the_share_of_positives(raw):
    fit = fit_calibration(raw[:, None], np.arange(40) // 30, 0.5)
    assert fit["slope"] > 0
    assert probabilities(raw[:, None], fit)["score"].mean() == pytest.approx(0.25, abs=0.03)


def test_a_stack_weighs_its_members_by_what_they_know():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=20_000)
    good = rng.normal(labels)[:, None]
    # Independent evidence adds in log-odds, whatever its scale; a noisier copy adds nothing.
    raws = {"good": good, "other": 10 * rng.normal(labels)[:, None], "copy": good + rng.normal(size=good.shape)}
    weights = fit_stack(raws, labels)
    assert weights["good"] / weights["other"] == pytest.approx(10, rel=0.1)
    assert weights["copy"] < 0.05 * weights["good"]
    assert auc(labels, stacked(raws, weights)) == pytest.approx(norm.cdf(1), abs=0.01)


FOLDS = [Fold(0, 0), Fold(0, 1)]


def outcomes(right_in, validated=range(20)):
    """Two folds of forty nodules. The scores are right in the named (fold, role) pairs, and else reversed."""
    parts = []
    for fold in FOLDS:
        ids = (np.array([*validated, *range(20, 40)]) + 20 * fold.number) % 40
        rows = pd.DataFrame({"nodule_id": ids, "patient_id": ids, "copy": "original", "repeat": 0, "fold": fold.number})
        rows = rows.assign(role=["validation"] * len(validated) + ["test"] * 20, label=ids % 2)
        right = np.array([(fold.number, role) in right_in for role in rows["role"]])
        parts.append(rows.assign(raw_0=np.where(right, 1.0, -1) * rows["label"]))
    return by_fold(pd.concat(parts), FOLDS, "absent")


def test_without_a_primary_model_the_choice_is_made_anew_in_every_fold():
    everywhere = [(fold, role) for fold in (0, 1) for role in ("validation", "test")]
    models = {
        "size": outcomes(everywhere),
        "acquisition": outcomes(everywhere),
        "first": outcomes([(0, "validation"), (1, "test")]),
        "second": outcomes([(1, "validation"), (0, "test")]),
        "broken": outcomes(everywhere) | {FOLDS[1]: Unscored("it diverged")},
    }
    predictions, choices = gather(models, list(models), 0.5)
    assert (choices["put_forward"], choices["unscored"]) == ("chosen", {"broken": "it diverged"})
    assert choices["winner_by_fold"] == {"r0f0": "first", "r0f1": "second"}
    tables = evaluate(predictions, None, 0.5, 0, json.loads(json.dumps(choices))["overlap_covariance"])
    areas = tables["metrics"].query("metric == 'auc'").set_index("model")["value"]
    assert areas.to_dict() == {"chosen": 0, "size": 1, "acquisition": 1, "first": 0.5, "second": 0.5}
    assert set(tables["comparisons"].query("model == 'chosen'")["family"]) == {"against size", "against acquisition"}

    assert gather(models, list(models), 0.5, "broken")[1]["put_forward"] == "chosen"
    for eligible, primary in ((list(models), "second"), (["size", "second", "broken"], None)):
        predictions, choices = gather(models, eligible, 0.5, primary)
        assert choices["put_forward"] == "second"
        assert "chosen" not in set(predictions["model"])


def test_networks_and_nested_models_meet_on_the_validation_rows_that_they_share():
    right = [(0, "validation"), (1, "validation")]
    nested = {}
    for fold, scored in outcomes(right).items():
        # Right on the network's six validation rows, and wrong on the others.
        nested[fold] = Scored(scored.rows.assign(raw_0=scored.rows["raw_0"] * np.where(np.arange(40) < 6, 1, -1))[::-1])
    models = {"nested": nested, "network": outcomes(right, range(6)), "absent": by_fold(pd.DataFrame(), FOLDS, "no")}
    assert set(gather(models, list(models), 0.5)[1]["winner_by_fold"].values()) == {"nested"}
    stack = stack_folds(models)[FOLDS[0]]
    weights, rows = stack.facts["weights"], stack.rows.set_index("nodule_id").sort_index()
    assert rows.index.tolist() == [*range(6), *range(20, 40)]
    expected = [weights["nested"] + weights["network"], weights["nested"] - weights["network"]]
    assert rows.loc[[1, 21], "raw_0"].tolist() == pytest.approx(expected)
    assert set(stack_folds({"absent": models["absent"]}).values()) == {Unscored("none of its members was scored")}
