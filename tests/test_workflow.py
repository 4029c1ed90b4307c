import json
import os
import re
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

from builders import execute, launch, planned, point, save, save_patches, snakemake, volume, write_config, write_patches
from nodulelab.launcher import environments
from nodulelab.launcher.stages import STAGES

PIXELS_AND_TRAINING = {"read_cohort", "crop_shard", "train_fold", "embed_fold"}


@contextmanager
def edited(path, change):
    original, status = path.read_text(), path.stat()
    path.write_text(change(original))
    try:
        yield
    finally:
        path.write_text(original)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def with_study(number, change):
    def apply(text):
        config = yaml.safe_load(text)
        change(config["studies"][number])
        return yaml.safe_dump(config, sort_keys=False)

    return apply


def study_table(folder, study, name):
    return pd.read_parquet(folder / "results/studies" / study / f"{name}.parquet")


def test_a_second_run_does_nothing(finished):
    assert "Nothing to be done" in snakemake(finished)


def test_a_classifier_setting_reruns_only_that_classifier(finished):
    with edited(
        finished / "config.yaml",
        with_study(0, lambda study: study.update(models=study["models"] | {"svm_rbf": {"C": 3}})),
    ):
        jobs = planned(finished)
    assert jobs["classify_model"] == jobs["report_study"] == 1
    assert not jobs.keys() & {*PIXELS_AND_TRAINING, "texture_shard", "concatenate_fold"}


def test_editing_the_texture_code_reruns_texture_and_no_training(finished):
    with edited(finished / "workflow_scripts/nodulelab/features/texture.py", lambda text: f"{text}\n# edited\n"):
        jobs = planned(finished)
    assert {"texture_shard", "concatenate_fold", "classify_model", "evaluate_study"} <= jobs.keys()
    assert not jobs.keys() & PIXELS_AND_TRAINING


@pytest.mark.parametrize(("reader", "cohorts"), [("lidc", {"scans"}), ("patches", {"discs", "other"})])
def test_editing_a_reader_reruns_only_its_own_cohorts(finished, reader, cohorts):
    with edited(finished / f"workflow_scripts/nodulelab/cohorts/{reader}.py", lambda text: f"{text}\n# edited\n"):
        plan = snakemake(finished, "--dry-run")
    assert set(re.findall(r"wildcards: cohort=(\w+)", plan)) == cohorts
    assert "study=a," not in plan


def test_a_label_rule_rereads_no_scan(finished):
    with edited(finished / "config.yaml", with_study(4, lambda study: study.update(labels={"rating_3": "drop"}))):
        jobs = planned(finished)
    assert jobs["split_study"] == 1
    assert not jobs.keys() & {"read_cohort", "crop_shard", "texture_shard"}


def test_each_stage_can_be_asked_for_by_name(finished):
    assert planned(finished, *STAGES, "--forceall").keys() >= set(STAGES)
    assert planned(finished, "crop", "--forceall").keys() == {"crop", "crop_shard", "read_cohort", "simulate_cohort"}


def test_the_outputs_open_and_agree_with_each_other(finished):
    predictions, splits = study_table(finished, "b", "predictions"), study_table(finished, "b", "splits")
    assert list(predictions) == ["nodule_id", "patient_id", "model", "repeat", "fold", "label", "score", "predicted"]
    assert splits.groupby(["repeat", "fold", "patient_id"])["role"].nunique().max() == 1
    assert set(predictions.merge(splits, on=["nodule_id", "repeat", "fold"])["role"]) == {"test"}
    areas = study_table(finished, "b", "metrics").query("metric == 'auc'").set_index("model")["value"]
    for model, rows in predictions.groupby("model"):
        assert areas[model] == pytest.approx(
            np.mean([roc_auc_score(r["label"], r["score"]) for _, r in rows.groupby("repeat")])
        )
    assert set(areas.index) == {"multichannel", "joined", "size"}
    assert areas["joined"] > 0.8
    assert "Report: results/studies/b/report.html" in (finished / "output.txt").read_text()


def test_paper_a_has_268_columns_no_size_baseline_and_no_score_for_a_diverged_network(finished):
    features = study_table(finished, "a", "features/r0f0").filter(regex="^(cnn|glcm|glrlm|size)_")
    assert features.columns.str.split("_").str[0].value_counts().to_dict() == {"cnn": 128, "glcm": 96, "glrlm": 44}
    assert features.notna().all().all()
    assert set(study_table(finished, "a", "metrics")["model"]) - {"acquisition"} == {
        "cnn",
        "cnn-learning_rate_0.001",
        "svm_rbf",
    }
    unscored = json.loads((finished / "results/studies/a/choices.json").read_text())["unscored"]
    assert "diverged" in unscored["cnn-learning_rate_1e+30"]
    cohort = finished / "results/cohorts/candidates"
    texture = pd.read_parquet(next(cohort.glob("features/*/glcm-*")))
    assert sorted(texture["nodule_id"]) == sorted(pd.read_parquet(cohort / "nodules.parquet")["nodule_id"])


def test_everything_from_the_leaking_protocol_says_so(finished):
    folder = finished / "results/studies/leaking"
    for path in [*folder.rglob("*.parquet"), *folder.glob("tables/*.csv")]:
        table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
        assert (table["protocol"] == "leaking").all(), path
    figures = list(folder.glob("figures/*.svg"))
    assert figures
    assert all("Leaking protocol" in path.read_text() for path in figures)
    assert set(study_table(finished, "leaking", "predictions")["copy"]) == {"original", "mirror"}


def test_each_method_runs_on_each_kind_of_cohort(finished):
    expected = {
        "a_on_ratings": {"cnn", "svm_rbf", "size"},
        "b_on_candidates": {"multibranch"},
        "best": {"best", "pretrained", "compact", "radiomics", "size"},
        "best_on_points": {"best", "three_views"},
    }
    assert {
        study: set(study_table(finished, study, "metrics")["model"]) - {"acquisition"} for study in expected
    } == expected
    needs = json.loads((finished / "results/studies/best_on_points/models/best/model.json").read_text())["needs"]
    assert needs == {"masks": False, "volumes": True, "size": False, "columns": [], "outlines": False, "edge": False}
    # Only radiomics would use these cubes, and it has no masks to work on.
    assert len(np.load(finished / "results/cohorts/candidates/crops/volume-16px-1mm/0.npz")["image"]) == 0


def test_five_classes_and_the_external_test(finished):
    five = study_table(finished, "five", "predictions")
    np.testing.assert_allclose(five.filter(regex=r"score_\d").sum(axis=1), 1)
    assert set(five["label"]) == {1, 2, 3, 4, 5}
    external = study_table(finished, "b", "external/predictions").query("model == 'joined'")
    assert len(external) == 40
    assert roc_auc_score(external["label"], external["score"]) > 0.8


def test_random_labels_on_near_duplicates_score_by_chance_unless_the_protocol_leaks(tmp_path):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(200), 5)
    looks = gaussian_filter(rng.normal(size=(200, 24, 24)), (0, 1.5, 1.5)) * 1200 - 400
    table = pd.DataFrame(
        {
            "nodule_id": range(1000),
            "patient_id": patients,
            "spacing_mm": 1,
            "label": rng.integers(2, size=200)[patients],
        }
    )
    write_patches(tmp_path / "twins", table, looks[patients] + rng.normal(0, 2, (1000, 24, 24)))
    study = {
        "cohort": "twins",
        "crop": {"size_px": 24},
        "split": {"scheme": "holdout", "test": 0.4},
        "features": {"glcm": {"kind": "glcm"}},
        "networks": {"cnn": {"architecture": "three_block", "maps": 8, "epochs": 3}},
        "models": {"knn": {"classifier": "knn", "features": ["cnn", "glcm"]}},
    }
    leaking = study | {"name": "leaking", "split": study["split"] | {"protocol": "leaking"}}
    write_config(tmp_path, {"twins": {"format": "patches", "path": "twins"}}, study | {"name": "grouped"}, leaking)
    launch(tmp_path, "run", "evaluate")
    areas = {
        name: study_table(tmp_path, name, "metrics").query("metric == 'auc'").set_index("model")["value"]
        for name in ("grouped", "leaking")
    }
    # 80 test patients give the AUC a standard error of 0.065.
    assert areas["grouped"].tolist() == pytest.approx([0.5] * 3, abs=0.15)
    assert areas["leaking"]["knn"] > 0.9


def test_a_job_gets_its_environments_programs_and_activation_scripts(tmp_path):
    prefix = tmp_path / "an environment"
    (prefix / "etc/conda/activate.d").mkdir(parents=True)
    (prefix / "etc/conda/activate.d/cc.sh").write_text('export CC="$CONDA_PREFIX/cc"')
    activate = environments.conda().parents[1] / "bin/activate"
    shown = 'set -euo pipefail; source "$0" "$1"; echo "${PATH%%:*}|${CC:-}"'
    plain = {"PATH": "/usr/bin:/bin"}
    assert execute(tmp_path, "bash", "-c", shown, activate, prefix, environment=plain) == f"{prefix}/bin|{prefix}/cc\n"
    assert execute(tmp_path, "bash", "-c", shown, activate, tmp_path, environment=plain) == f"{tmp_path}/bin|\n"


def test_a_replaced_scan_updates_the_crops_and_sources_are_only_read(tmp_path):
    scan = save(volume(0), tmp_path / "elsewhere" / "a.mhd")
    (tmp_path / "run").mkdir()
    folder = tmp_path / "run"
    launch(folder, "init")
    assert "Nothing was written" in launch(folder, "init", succeeds=False)
    rows = [
        {"patient_id": "P", "image": "../elsewhere/a.mhd", "label": 1, **point((index, 20, 22))} for index in (5, 99)
    ]
    pd.DataFrame(rows).to_csv(folder / "nodules.csv", index=False)
    for seed in (0, 1):
        scan.with_suffix(".raw").write_bytes(volume(seed).tobytes())
        before = {path: path.read_bytes() for path in scan.parent.iterdir()}
        assert "nodules.csv row 3: z = 98.0 mm lies outside" in launch(folder, "run", "crop")
        crops = np.load(next(folder.glob("results/cohorts/hospital/crops/*/0.npz")))
        assert crops["image"][0, 32, 32, 32] == volume(seed)[5, 20, 22]
        assert {path: path.read_bytes() for path in scan.parent.iterdir()} == before
    assert "Nothing to be done" in launch(folder, "run", "crop")


@pytest.mark.parametrize(
    ("damage", "settings", "message"),
    [
        ("", {"sead": 1}, "unknown key 'sead'. Did you mean 'seed'?"),
        ("spacing_mm", {}, "has no column 'spacing_mm'"),
        ("", {"external": "c"}, "The external cohort shares 40 patient ids"),
    ],
)
def test_bad_input_ends_on_its_message_before_any_training(tmp_path, damage, settings, message):
    table = save_patches(tmp_path / "c")
    table.drop(columns=damage, errors="ignore").to_csv(tmp_path / "c/nodules.csv", index=False)
    study = {"name": "s", "cohort": "c", "preset": "texture_svm"} | settings
    write_config(tmp_path, {"c": {"format": "patches", "path": "c"}}, study)
    output = launch(tmp_path, "run", succeeds=False)
    assert message in "\n".join(output.splitlines()[-12:])
    assert "Traceback" not in output
    assert not (tmp_path / "results/logs/train").exists()


def test_fewer_shards_leave_no_stale_features(tmp_path):
    save_patches(tmp_path / "c", 5)
    study = {"name": "s", "cohort": "c", "features": {"g": {"kind": "glrlm"}}}
    study["models"] = {"m": {"classifier": "logistic", "features": ["g"]}}
    for shards in (2, 1):
        write_config(tmp_path, {"c": {"format": "patches", "path": "c", "shards": shards}}, study)
        launch(tmp_path, "run", "texture")
        assert len(pd.read_parquet(next(tmp_path.glob("results/cohorts/c/features/*/glrlm-*")))) == 10
        assert len(list(tmp_path.glob("results/cohorts/c/crops/*/*.npz"))) == shards
