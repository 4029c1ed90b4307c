import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics

from nodulelab.evaluation.bootstrap import Resamples, interval
from nodulelab.evaluation.calibration import fit_calibration, probabilities
from nodulelab.evaluation.comparisons import compare
from nodulelab.evaluation.evaluate import evaluate
from nodulelab.evaluation.predictions import gather
from nodulelab.evaluation.stacking import fit_stack, stacked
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
        tables.append(pd.DataFrame(rows | {"model": f"m{model}", "repeat": 0, "nodule_id": np.arange(len(patient))}))
    return tables


@given(st.integers(0, 999), st.sampled_from([1, 2, 9]), st.integers(0, 3))
def test_metrics_equal_scikit_learns_on_the_data_and_on_resamples(seed, digits, draw):
    (rows,) = clustered(np.random.default_rng(seed), 40)
    rows["score"] = rows["score"].round(digits)
    resamples = Resamples(rows["patient_id"], 3, seed)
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
    assert {name: values[draw] for name, values in resamples.draws(rows).items()} == pytest.approx(expected, abs=1e-6)
    assert auc(y.to_numpy(), score.to_numpy()) == pytest.approx(metrics.roc_auc_score(y, score))


def test_five_classes_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 6, 200)
    scores = probabilities(rng.normal(size=(200, 5)) + np.eye(5)[labels - 1], {})
    shares = np.column_stack(list(scores.values())[1:])
    rows = pd.DataFrame(scores).assign(label=labels, predicted=shares.argmax(1) + 1, patient_id=range(200), repeat=0)
    draws = Resamples(rows["patient_id"], 1, 0).draws(rows)
    expected = metrics.roc_auc_score(labels, shares, multi_class="ovr")
    assert draws["auc"][0] == pytest.approx(expected) == auc(labels, shares)
    assert draws["brier"][0] == pytest.approx(metrics.brier_score_loss(labels, shares))


def test_repeats_are_not_new_data():
    (rows,) = clustered(np.random.default_rng(0))
    resamples = Resamples(rows["patient_id"], 200, 0)
    thrice = pd.concat([rows.assign(repeat=repeat) for repeat in range(3)])
    assert interval(resamples.draws(thrice)["auc"]) == pytest.approx(interval(resamples.draws(rows)["auc"]))


def test_coverage_and_false_positives_with_clustered_patients():
    rng = np.random.default_rng(0)
    covered, alarms, family_alarms = [], [], []
    for study in range(800):
        tables = clustered(rng, models=3)
        resamples = Resamples(tables[0]["patient_id"], 400, study)
        areas = {f"m{n}": resamples.draws(rows, full=False)["auc"] for n, rows in enumerate(tables)}
        covered += [found["low"] <= TRUE_AUC <= found["high"] for found in map(interval, areas.values())]
        pairs = compare(areas)
        alarms += list(pairs["p_value"] < 0.05)
        family_alarms.append((pairs["p_corrected"] < 0.05).any())
    print(
        f"coverage {np.mean(covered):.3f}, false positives {np.mean(alarms):.3f}, corrected "
        f"{np.mean(family_alarms):.3f}"
    )
    assert 0.93 <= np.mean(covered) <= 0.97
    assert 0.035 <= np.mean(alarms) <= 0.065
    assert 0.03 <= np.mean(family_alarms) <= 0.07


def test_a_real_difference_is_found_and_subgroups_use_their_own_rows():
    good, size = clustered(np.random.default_rng(1), 300, 2)
    size = size.assign(model="size", score=size["score"].sample(frac=1, random_state=0).to_numpy())
    nodules = good[["nodule_id"]].assign(
        diameter_mm=np.where(good.index % 2, 5, 25),
        manufacturer=None,
        slice_thickness_mm=np.nan,
        ratings=[[3 + 2 * y] if n % 3 else [1] for n, y in enumerate(good["label"])],
    )
    tables = evaluate(pd.concat([good, size]), nodules, 0.5, 0)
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


def test_calibration_mostly_leaves_calibrated_scores_alone():
    rng = np.random.default_rng(0)
    raws = rng.normal(-1.5, 2, (100, 250, 1))
    fits = [fit_calibration(raw, (rng.random(250) < expit(raw[:, 0])).astype(int), 0.5) for raw in raws]
    assert np.mean([(fit["slope"], fit["intercept"]) == pytest.approx((1, 0), abs=1e-9) for fit in fits]) > 0.85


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


def test_the_model_put_forward_follows_validation_and_a_diverged_one_is_not_scored():
    labels, roles = np.tile([0, 1], 20), np.repeat(["validation", "test"], 20)
    rows = pd.DataFrame(
        {"label": labels, "role": roles, "nodule_id": 0, "patient_id": 0, "copy": "", "repeat": 0, "fold": 0}
    )
    sign = np.where(roles == "test", -1.0, 1.0)
    models = {
        "lucky": {"r0f0": rows.assign(raw_0=-sign * labels)},
        "sound": {"r0f0": rows.assign(raw_0=sign * labels)},
        "broken": {"r0f0": rows.assign(raw_0=labels), "r0f1": "it diverged"},
    }
    predictions, choices = gather(models, list(models), 0.5)
    assert (choices["put_forward"], choices["unscored"]) == ("sound", {"broken": "it diverged"})
    assert set(predictions["model"]) == {"lucky", "sound"}
    sound = predictions.query("model == 'sound'")
    assert metrics.roc_auc_score(sound["label"], sound["score"]) == 0
