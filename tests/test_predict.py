import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import skops.io

from builders import ROOT, launch, point, save, save_patches, volume, write_patches
from nodulelab.guards.errors import InputError
from nodulelab.models import predict
from nodulelab.models.manifest import read_manifest, write_manifest
from nodulelab.models.model import Model


def model_of(finished, study, name):
    return finished / "results/studies" / study / "models" / name


def scores(model, cohort, folder):
    predict.main(str(model), str(cohort), str(folder / "scores.csv"), "lps")
    return pd.read_csv(folder / "scores.csv", dtype={"nodule_id": str})


def assert_stored_scores(finished, study, model, table):
    stored = pd.read_parquet(finished / "results/studies" / study / "predictions.parquet").query("model == @model")
    table = table.set_index("nodule_id")
    for (repeat, fold), rows in stored.groupby(["repeat", "fold"]):
        np.testing.assert_allclose(table.loc[rows["nodule_id"], f"score_r{repeat}f{fold}"], rows["score"], atol=1e-5)
    np.testing.assert_allclose(table["score"], table.filter(regex=r"score_r\d").mean(axis=1))


@pytest.mark.parametrize(
    ("study", "model"), [("b", "joined"), ("b", "multichannel"), ("b", "size"), ("five", "cnn"), ("best", "best")]
)
def test_unlabelled_patches_get_the_stored_scores(finished, tmp_path, study, model):
    shutil.copytree(finished / "discs", tmp_path / "new")
    table = pd.read_csv(tmp_path / "new/nodules.csv").drop(columns="ratings")[::-1]
    table.to_csv(tmp_path / "new/nodules.csv", index=False)
    scored = scores(model_of(finished, study, model), tmp_path / "new", tmp_path)
    assert_stored_scores(finished, study, model, scored)
    assert scored["nodule_id"].tolist() == table["nodule_id"].tolist()
    assert scored["patient_id"].str.startswith("'=1+").all()


def test_the_command_scores_scans_with_a_row_for_every_nodule(finished, tmp_path):
    nodules = pd.read_parquet(finished / "results/cohorts/candidates/nodules.parquet")
    scans = {path.stem: path for path in finished.glob("results/simulated/candidates/*/*.mhd")}
    table = nodules[["nodule_id", "patient_id", "x", "y", "z"]].assign(image=nodules["scan_id"].map(scans))
    bad = pd.DataFrame(
        [
            table.iloc[0].to_dict() | change
            for change in ({"nodule_id": "far", "z": 9e3}, {"nodule_id": "lost", "image": "no.nii"})
        ]
    )
    pd.concat([bad, table]).to_csv(tmp_path / "new.csv", index=False)
    moved = shutil.copytree(model_of(finished, "a", "svm_rbf"), tmp_path / "my model")
    assert "not a medical device" in launch(tmp_path, "predict", moved, "new.csv", "-o", "out.csv")
    scored = pd.read_csv(tmp_path / "out.csv")
    assert scored["score"][:2].isna().all()
    assert "lies outside" in scored["reason"][0]
    assert "no.nii does not exist" in scored["reason"][1]
    assert_stored_scores(finished, "a", "svm_rbf", scored[2:])
    assert "not an earlier scores file" in launch(
        tmp_path, "predict", moved, "new.csv", "-o", "new.csv", succeeds=False
    )


def test_a_missing_mask_is_a_reason_and_unusual_input_is_flagged(finished, tmp_path):
    mask = np.zeros((12, 40, 44), np.uint8)
    mask[5, 17:24, 20:25] = 1
    save(np.where(mask, 30, volume() // 10 - 800).astype(np.int16), tmp_path / "a.nrrd")
    save(mask, tmp_path / "m.nrrd")
    rows = [{"mask": "m.nrrd", "smoking": "pipe"}, point((5, 9, 9)), {"mask": "m.nrrd", "age": "old"}]
    rows += [{"mask": "m.nrrd", "age": 670}]
    pd.DataFrame([{"patient_id": 1, "image": "a.nrrd", "age": 50, "smoking": "NEVER"} | row for row in rows]).to_csv(
        tmp_path / "t.csv"
    )
    scored = scores(model_of(finished, "b", "joined"), tmp_path / "t.csv", tmp_path)
    assert scored["score"].notna().tolist() == [True, False, False, True]
    assert scored["flags"].fillna("").str.contains("age 670 is outside").tolist() == [False, False, False, True]
    assert scored["reason"][1:3].tolist() == ["this model needs a mask", "its age is not a number"]
    assert "smoking has a value that training lacked" in scored["flags"][0]

    table = save_patches(tmp_path / "coarse", 2).assign(spacing_mm=[0.8, 0.8, 0.8, 2])
    table.to_csv(tmp_path / "coarse/nodules.csv")
    flags = scores(model_of(finished, "b", "size"), tmp_path / "coarse", tmp_path)["flags"].fillna("")
    assert flags.str.contains("spacing_mm 2 is outside 0.75 to 0.85").tolist() == [False, False, False, True]


def test_a_model_folder_names_no_patient(finished):
    for path in model_of(finished, "b", "joined").iterdir():
        content = path.read_bytes()
        if path.suffix == ".skops":
            with zipfile.ZipFile(path) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        assert path.suffix in (".json", ".md", ".safetensors", ".skops")
        assert b"alert(1)" not in content
        assert str(finished).encode() not in content


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda data: data[:50], r"model\.json is damaged"),
        ("model.json", lambda data: data.replace(b'"slope"', b'"slop"'), "checksum does not match"),
        ("model.json", lambda data: data.replace(b'"format_version": 2', b'"format_version": 9'), "format version 9"),
        ("multichannel-r0f0.safetensors", lambda data: data[:-1] + b"x", r"r0f0\.safetensors is missing or damaged"),
        ("joined.skops", lambda data: data[:100], r"joined\.skops is missing or damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused_by_name(finished, tmp_path, name, change, message):
    folder = shutil.copytree(model_of(finished, "b", "joined"), tmp_path / "model")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        Model.load(folder)


def test_a_classifier_file_that_names_other_code_is_refused(finished, tmp_path):
    folder = shutil.copytree(model_of(finished, "b", "size"), tmp_path / "model")
    manifest = read_manifest(folder)
    skops.io.dump({"r0f0": shutil.which}, folder / "size.skops")
    write_manifest(folder, *manifest)
    with pytest.raises(InputError, match=r"cannot be loaded: Untrusted types.*shutil\.which"):
        scores(folder, finished / "other", tmp_path)


def fixed_patches(folder):
    """Inputs made without random numbers, so that no library upgrade changes them."""
    rows, columns = np.indices((32, 32))
    masks = np.array([np.hypot(rows - 16, columns - 16) <= radius for radius in (3, 5, 7, 9)])
    images = np.where(masks, -100, -850) + (rows * 37 + columns * 101) % 61
    table = pd.DataFrame(
        {"nodule_id": list("abcd"), "patient_id": 1, "spacing_mm": 0.8, "age": 60, "smoking": "former"}
    )
    write_patches(folder, table, images, masks)
    return folder


def test_a_model_of_format_1_gives_its_stored_scores(tmp_path):
    """The fixture is tiny.yaml's model `joined`, trained on simulated discs. It is never regenerated."""
    shutil.unpack_archive(ROOT / "tests/fixtures/model-format-1.zip", tmp_path)
    expected = pd.read_csv(tmp_path / "expected.csv")
    scored = scores(tmp_path / "joined", fixed_patches(tmp_path / "patches"), tmp_path)
    np.testing.assert_allclose(scored["score"], expected["score"], atol=1e-4)
    assert expected["score"].nunique() == 4

    table = pd.read_csv(tmp_path / "patches/nodules.csv").assign(age=[60, 670, 45, 79])
    table.to_csv(tmp_path / "patches/nodules.csv", index=False)
    flags = scores(tmp_path / "joined", tmp_path / "patches", tmp_path)["flags"].fillna("")
    assert flags.str.contains("age ").tolist() == [False, True, False, False]


def test_predict_replaces_only_an_earlier_scores_file(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/model-format-1.zip", tmp_path)
    model, cohort = tmp_path / "joined", fixed_patches(tmp_path / "patches")
    scores(model, cohort, tmp_path)
    scores(model, cohort, tmp_path).assign(pathology="adenocarcinoma").to_csv(tmp_path / "mine.csv", index=False)
    for target in (model / "model.json", model / "joined.skops", tmp_path / "expected.csv", tmp_path / "mine.csv"):
        before = target.read_bytes()
        with pytest.raises(InputError, match="is not an earlier scores file"):
            predict.main(str(model), str(cohort), str(target), "lps")
        assert target.read_bytes() == before
