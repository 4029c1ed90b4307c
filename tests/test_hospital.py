"""A small hospital study, from a sheet of features through the real command."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from benchmarks.hospital import worked_config, worked_table
from builders import feature_sheet, launch, save_patches, write_config
from nodulelab.classifiers.search import fit_nested, fit_validated
from nodulelab.classifiers.settings import classifier
from nodulelab.models import predict
from nodulelab.sampling.settings import Balance, Split
from nodulelab.sampling.splits import make_splits
from nodulelab.steps.chain import Rows
from nodulelab.storage.layout import StudyFiles

STEPS = [{"step": "combat", "batch": "site"}, {"step": "mrmr", "keep": [1, 3]}]
STUDY = {
    "name": "s",
    "cohort": "home",
    "external": ["north", "south"],
    "preset": "tabular",
    "split": {"folds": 3, "repeats": 2},
    "labels": {"column": "histology", "positive": ["adeno"], "negative": ["granuloma"]},
    "models": {"stepped": {"classifier": "logistic", "features": ["table"], "steps": STEPS}},
    "scores": {"reader": {"column": "Lung-RADS", "threshold": "4A"}},
    "reference": "reader",
}
RANKS = {"2": 2, "3": 3, "4A": 4, "4B": 5}


def sheet(patients, seed, prefix):
    """Benign nodules come mostly from one scanner, and some patients have two nodules."""
    table, rng = feature_sheet(patients, seed=seed, prefix=prefix), np.random.default_rng(seed + 100)
    table.loc[:9, "patient_id"] = table["patient_id"][10:20].to_numpy()
    return (
        table.assign(
            histology=table["label"].map({0: "Granuloma", 1: "adeno"}),
            site=rng.choice(["east", "west"], patients),
            scanner=np.where(rng.random(patients) < 0.1 + 0.8 * table["label"], "new", "old"),
            age=rng.integers(40, 80, patients),
            **{"Lung-RADS": np.array(list(RANKS))[table["label"] + rng.integers(0, 3, patients)]},
        )
        .drop(columns="label")
        .rename(columns={"patient_id": "MRN"})
    )


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    folder, cohorts = tmp_path_factory.mktemp("hospital"), {}
    for seed, (name, patients) in enumerate([("home", 100), ("north", 50), ("south", 40)]):
        sheet(patients, seed, name).to_csv(folder / f"{name}.csv", index=False, sep=";", decimal=",")
        cohorts[name] = {"format": "features", "path": f"{name}.csv", "columns": {"patient_id": "MRN"}}
    write_config(folder, cohorts, STUDY)
    launch(folder, "run")
    return folder, cohorts, StudyFiles(folder / "results/studies/s")


def areas(metrics):
    return metrics.query("metric == 'auc'").set_index("model")["value"]


def test_the_finding_names_the_reference_the_scanner_and_each_external_cohort(hospital):
    study = hospital[2]
    for words in ("ensemble, the model named beforehand", "its reference, reader", "alone predict the label"):
        assert words in study.finding
    assert [study.finding.count(f"external cohort {name} it reached") for name in ("north", "south")] == [1, 1]
    assert study.choices["put_forward"] == "ensemble"
    assert areas(study.metrics)["stepped"] == pytest.approx(
        roc_auc_score(np.arange(100) % 2, sheet(100, 0, "")["good"]), abs=0.04
    )


def test_an_existing_score_is_evaluated_unchanged_per_nodule_and_per_patient(hospital):
    study, table = hospital[2], sheet(100, 0, "home")
    table = table.assign(label=table["histology"] == "adeno", rank=table["Lung-RADS"].map(RANKS))
    metrics = study.metrics.query("model == 'reader'").set_index("metric")["value"]
    assert metrics["auc"] == pytest.approx(roc_auc_score(table["label"], table["rank"]))
    assert metrics["sensitivity"] == pytest.approx((table["rank"][table["label"]] >= 4).mean())
    assert np.isnan(metrics["brier"])
    patients = table.groupby("MRN")[["label", "rank"]].max()
    assert areas(study.patient_metrics)["reader"] == pytest.approx(roc_auc_score(patients["label"], patients["rank"]))


def test_the_exported_model_is_one_fit_and_carries_its_steps(hospital, tmp_path):
    folder, _, study = hospital
    manifest = json.loads((study.model("stepped") / "model.json").read_text())
    assert list(manifest["folds"]) == ["all"]
    assert set(manifest["needs"]["columns"]) == {"good", "age", "site", *(f"noise{number}" for number in range(5))}
    predict.main(str(study.model("stepped")), str(folder / "north.csv"), str(tmp_path / "scores.csv"), "lps")
    external = study.external.predictions.query("cohort == 'north' and model == 'stepped'")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv")["score"], external["score"])
    saved = study.external.read("features").query("cohort == 'south'")
    np.testing.assert_allclose(saved["table_good"], sheet(40, 2, "")["good"])
    assert pd.read_csv(study.folder / "tables/kept.csv").iloc[0][["feature", "kept", "folds"]].tolist() == [
        "table_good",
        6,
        6,
    ]


def test_a_rerun_keeps_the_users_files_and_withdraws_what_is_out_of_date(hospital, tmp_path):
    folder = shutil.copytree(hospital[0], tmp_path / "copy", symlinks=True)
    study = folder / "results/studies/s"
    shutil.copytree(study / "models/ensemble", study / "models/submitted")
    for name in ("figures/roc.svg", "tables/table1.csv"):
        (study / name).write_text("mine")
    write_config(folder, hospital[1], STUDY | {"export": False, "external": None, "primary": None})
    launch(folder, "run")
    assert [path.name for path in (study / "models").iterdir()] == ["submitted"]
    assert sorted(path.name for path in study.glob("[ft]*/*") if path.read_bytes() == b"mine") == [
        "roc.kept.svg",
        "table1.csv",
    ]
    assert not [*study.glob("external/*"), *study.glob("tables/external*")]
    assert StudyFiles(study).choices["put_forward"] == StudyFiles(study).metrics["model"][0] == "chosen"


def test_a_column_that_repeats_the_label_stops_the_run(tmp_path):
    table = feature_sheet()
    table.assign(resected=table["label"].map({0: "no", 1: "yes"})).to_csv(tmp_path / "t.csv", index=False)
    write_config(
        tmp_path, {"c": {"format": "features", "path": "t.csv"}}, {"name": "s", "cohort": "c", "preset": "tabular"}
    )
    output = launch(tmp_path, "run", succeeds=False)
    assert "The column 'resected' repeats the label" in output
    assert not (tmp_path / "results/logs/classify").exists()


def test_a_network_gets_one_fold_for_each_site(tmp_path):
    table = save_patches(tmp_path / "c", 30)
    table.assign(site=np.repeat(list("abc"), 20)).to_csv(tmp_path / "c/nodules.csv", index=False)
    study = {"name": "s", "cohort": "c", "crop": {"size_px": 24}, "split": {"scheme": "by_column", "column": "Site"}}
    study["networks"] = {"cnn": {"architecture": "three_block", "maps": 4, "epochs": 2, "batch_size": 8}}
    write_config(tmp_path, {"c": {"format": "patches", "path": "c"}}, study)
    launch(tmp_path, "run", "evaluate")
    tested = StudyFiles(tmp_path / "results/studies/s").predictions.query("model == 'cnn'")
    assert tested.set_index("nodule_id")["fold"][table["nodule_id"]].tolist() == np.repeat([0, 1, 2], 20).tolist()


EVERY_STEP = [
    {"step": "stability", "min_icc": 0.5},
    {"step": "combat", "batch": "site"},
    "correlation",
    {"step": "univariate", "keep": 100},
    {"step": "elastic_net", "keep": 40},
    {"step": "mrmr", "keep": 20},
    {"step": "lasso", "keep": [3, 10]},
]


def noise_study(seed):
    """Each fold's table of 100 patients and 1,000 features without any signal, and what the steps need."""
    rng, ids = np.random.default_rng(seed), [f"{number:03d}" for number in range(100)]
    features = pd.DataFrame(rng.normal(size=(100, 1000)), ids).add_prefix("f")
    repeats = features.to_numpy()[:, None] + rng.normal(0, rng.uniform(0.1, 2, 1000), (100, 3, 1000))
    nodules = pd.DataFrame({"nodule_id": ids, "patient_id": ids, "label": np.arange(100) % 2})
    samples = make_splits(nodules, 2, Split(repeats=1), Balance(), seed)[1]
    for _, fold in samples.groupby("fold"):
        rows = Rows(pd.DataFrame({"site": np.arange(100) % 3}), repeats).take(fold["nodule_id"].astype(int).to_numpy())
        yield fold.join(features, on="nodule_id").reset_index(drop=True), list(features), rows


def test_with_every_step_on_pure_noise_scores_a_half():
    model, found = classifier({"classifier": "logistic", "features": ["f"], "C": 1, "steps": EVERY_STEP}), []
    for table, columns, rows in (fold for seed in range(4) for fold in noise_study(seed)):
        tested = fit_nested(table, columns, model, 0, rows=rows).scores.query("role == 'test'")
        found.append(roc_auc_score(tested["label"], tested["raw_0"]))
    # The mean of four studies has a standard error near 0.035. Selecting before the split would give over 0.8.
    assert np.mean(found) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("fit", [fit_nested, fit_validated])
def test_test_patients_change_no_fitted_step(fit):
    model = classifier({"classifier": "logistic", "features": ["f"], "steps": EVERY_STEP})
    table, columns, rows = next(noise_study(0))
    tested, other = (table["role"] == "test").to_numpy(), table.copy()
    other.loc[tested, columns] = 50 * other.loc[tested, columns] + 9
    other.loc[tested, "label"] = 1 - other.loc[tested, "label"]
    other_rows = Rows(
        rows.columns.assign(site=rows.columns["site"].mask(tested, 7)), np.where(tested[:, None, None], 0, rows.repeats)
    )
    first, second = fit(table, columns, model, 0, rows=rows), fit(other, columns, model, 0, rows=other_rows)
    np.testing.assert_equal(first.learner.chain.state(), second.learner.chain.state())
    np.testing.assert_equal(first.learner.pipeline[-1].coef_, second.learner.pipeline[-1].coef_)
    pd.testing.assert_frame_equal(first.search, second.search)


def test_a_small_form_of_the_worked_study(unpacked, tmp_path):
    assert len(worked_config().splitlines()) < 25
    table = worked_table(unpacked("lidc-stacks.tar.xz") / "lidc-stacks", 24).groupby("patient_id").head(2)
    table.to_csv(tmp_path / "nodules.csv", index=False)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(yaml.safe_load(worked_config())))
    launch(tmp_path, "run")
    study = StudyFiles(tmp_path / "results/studies/worked")
    tested = study.predictions.query("model == 'signature'").set_index("nodule_id")["score"]
    assert set(tested.index) == set(table.query("part == 'test'")["nodule_id"])
    kept = pd.read_csv(study.folder / "tables/kept.csv")
    assert len(kept) > 1000
    assert kept["kept"].sum() == study.importance["columns"].sum() <= 10
    table.query("part == 'test'").to_csv(tmp_path / "new.csv", index=False)
    predict.main(str(study.model()), str(tmp_path / "new.csv"), str(tmp_path / "scores.csv"), "lps")
    scored = pd.read_csv(tmp_path / "scores.csv").set_index("nodule_id")["score"]
    assert scored.corr(tested) > 0.8
