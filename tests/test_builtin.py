"""The ready-made classifiers, and the patients whom they know."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import torch
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score

import nodulelab.builtin.settings as builtin
from builders import itk, launch, needs_of, point, save, save_dicom, table_cohort, volume, write_config
from nodulelab.builtin.additions import recognised
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.features.requirements import Table, check_study
from nodulelab.guards.errors import InputError
from nodulelab.models.model import Model
from nodulelab.models.predict import predict
from nodulelab.networks.resnets import pretrained
from nodulelab.planning.plan import Plan
from test_outlines import MIDDLE, ball, lung, offsets_mm

SERIES_OF_0001 = "1.3.6.1.4.1.14519.5.2.1.6279.6001.179049373636438705059720603192"
USES = {
    "score": {"preset": "radiomics", "scores": {"ready": {"model": "builtin:ratings"}}},
    "feature": {
        "features": {"ready": {"kind": "builtin:ratings"}},
        "models": {"m": {"classifier": "logistic", "features": ["ready"]}},
    },
    "start": {"preset": "best", "networks": {"pretrained": {"start_from": "builtin:ratings"}}},
}


def scored(name, cohort):
    return predict(Model.load(builtin.model_folder(name)), cohort)


def simulated_rows(folder, solids):
    for number, solid in enumerate(solids):
        save(lung(solid, number), folder / f"{number}.nrrd")
    return [{"patient_id": f"P{n}", "image": f"{n}.nrrd", **point(MIDDLE)} for n in range(len(solids))]


def test_they_tell_the_obvious_apart_from_points_or_masks(tmp_path):
    z, y, _ = np.moveaxis(offsets_mm(), -1, 0)
    rows = simulated_rows(tmp_path, [ball(5), ball(24), ball(9), np.hypot(z, y) < 2])
    points = table_cohort(tmp_path, rows)
    ratings, candidates = (scored(name, points)["score"] for name in builtin.NAMES)
    assert ratings[0] < 0.2 and ratings[1] > 0.5
    assert candidates[3] < 0.2 and candidates[2] > 0.5
    save(ball(24).astype(np.uint8), tmp_path / "mask.nrrd")
    by_mask = scored("builtin:ratings", table_cohort(tmp_path, [{"image": "1.nrrd", "mask": "mask.nrrd"}]))
    assert by_mask["score"][0] == pytest.approx(ratings[1], abs=0.05)
    with pytest.raises(InputError, match="builtin:ratings"):
        builtin.model_folder("builtin:rating")


def test_a_mass_that_fills_the_view_gets_a_reason_and_no_low_rating(tmp_path):
    cohort = table_cohort(tmp_path, simulated_rows(tmp_path, [ball(30), ball(35), ball(40), ball(56)]))
    ratings = scored("builtin:ratings", cohort)
    assert ratings["score"][0] > 0.5 and ratings["score"].isna().tolist() == [False, False, True, True]
    assert ratings["flags"].str.contains("nearly fills")[:2].tolist() == [False, True]
    assert "larger mass" in ratings["reason"][3]
    assert scored("builtin:candidates", cohort)["score"].notna().all()


def test_a_network_that_starts_from_one_first_sees_what_that_sees():
    start = load_file(builtin.weights_file("builtin:ratings"))
    alone, with_mask = pretrained(1, start=start).eval(), pretrained(2, grey=1, start=start).eval()
    images = torch.randn(2, 2, 64, 64, generator=torch.Generator().manual_seed(0))
    assert torch.equal(alone.layer3[1].conv2.weight, start["body.layer3.1.conv2.weight"].float())
    assert torch.allclose(with_mask(images), alone(images[:, 1:]), atol=1e-4)


@pytest.mark.parametrize("use", USES)
def test_every_use_has_the_patients_checked(tmp_path, use):
    cohorts = {name: {"format": "table", "path": str(tmp_path)} for name in "cx"}
    plan = Plan({"cohorts": cohorts, "studies": [{"name": "s", "cohort": "c", "external": "x", **USES[use]}]})
    assert plan.studies["s"].needs.builtins == ["builtin:ratings"]
    assert plan.additions("c").recognise and plan.additions("x").recognise


@pytest.mark.parametrize(
    ("row", "tags"),
    [
        ({"patient_id": "lidc_idri 1"}, {}),
        ({}, {"PatientID": "LIDC-IDRI-0001"}),
        ({}, {"SeriesInstanceUID": SERIES_OF_0001}),
        ({"image": f"{SERIES_OF_0001}.mha"}, None),
        ({"image": "LIDC-IDRI-0001/ct.nii.gz"}, None),
    ],
    ids=["id", "header", "series", "LUNA16's file", "folder"],
)
def test_a_known_patient_is_recognised_by_name(tmp_path, row, tags):
    if tags is None:
        save(volume(), tmp_path / row["image"])
    else:
        save_dicom(tmp_path / "ct", volume(), **tags)
    save(volume(1), tmp_path / "lidc/0003.nrrd")
    stranger = {"patient_id": "3", "image": "lidc/0003.nrrd", "label": 0}
    rows = [each | point((6, 20, 20)) for each in ({"image": "ct"} | row, stranger)]
    cohort = recognised(table_cohort(tmp_path, rows))
    assert cohort.nodules["known_as"].tolist() == ["LIDC-IDRI-0001", ""]
    with pytest.raises(InputError, match="learned from 1 of this study's patients"):
        check_study(Table(cohort.nodules), [], needs_of(builtins=["builtin:ratings"]))
    flagged = scored("builtin:candidates", cohort)["flags"].str.contains("trained on this patient")
    assert flagged.tolist() == [True, False]


def test_a_renamed_copy_is_recognised_by_its_pixels(unpacked, tmp_path):
    folder = unpacked("lidc-scans/LIDC-IDRI-0001.tar.xz")
    nodule = read_cohort(folder, {"format": "lidc"}).nodules.iloc[0]
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(next(folder.glob("*/1.*/1.*"))))
    save(sitk.DICOMOrient(image, "RAI"), tmp_path / "copy.mha")
    mirrored = itk(sitk.GetArrayFromImage(image)[:, :, ::-1], image.GetSpacing(), image.GetOrigin())
    save(mirrored, tmp_path / "other.mha")
    place = {axis: nodule[axis] + 1 for axis in "xyz"}
    rows = [{"patient_id": name, "image": f"{name}.mha", **place} for name in ("copy", "other")]
    assert recognised(table_cohort(tmp_path, rows)).nodules["known_as"].tolist() == ["LIDC-IDRI-0001", ""]


def test_a_study_of_points_gets_outlines_and_uses_a_ready_made_model_in_every_way(tmp_path):
    rng = np.random.default_rng(0)
    sizes = np.tile([6, 16], 15) + rng.uniform(0, 4, 30)
    sizes[-1] = 0
    table = pd.DataFrame(simulated_rows(tmp_path, [ball(size) & (size > 0) for size in sizes]))
    table.assign(label=np.arange(30) % 2).to_csv(tmp_path / "points.csv", index=False)
    network = {"architecture": "pretrained", "channels": "grey+mask", "start_from": "builtin:ratings", "epochs": 1}
    study = {
        "name": "s",
        "cohort": "c",
        "crop": {"size_px": 96, "spacing_mm": 0.5},
        "split": {"scheme": "holdout", "test": 0.35, "validation": 0.2},
        "scores": {"ready": {"model": "builtin:ratings"}},
        "features": {"suspicion": {"kind": "builtin:ratings"}, "shape": {"kind": "radiomics", "classes": ["shape"]}},
        "networks": {"tuned": network},
        "models": {"joined": {"classifier": "logistic", "features": ["suspicion", "shape"], "C": 1}},
        "primary": "tuned",
    }
    write_config(tmp_path, {"c": {"format": "table", "path": "points.csv"}}, study)
    launch(tmp_path, "run")
    results = tmp_path / "results/studies/s"
    nodules = pd.read_parquet(tmp_path / "results/cohorts/c/nodules.parquet")
    assert nodules["diameter_mm"][:-1].tolist() == pytest.approx(sizes[:-1], abs=2.5)
    assert nodules["outline_reason"].notna().tolist() == [False] * 29 + [True]
    assert "model drew" in (results / "report.html").read_text()

    predictions = dict(iter(pd.read_parquet(results / "predictions.parquet").set_index("nodule_id").groupby("model")))
    for name in ("size", "ready", "joined", "tuned"):
        assert roc_auc_score(predictions[name]["label"], predictions[name]["score"]) > 0.75
    for name, model in (("ready", "builtin:ratings"), ("tuned", results / "models/tuned")):
        launch(tmp_path, "predict", model, "points.csv")
        again = pd.read_csv(tmp_path / "scores.csv", index_col="nodule_id")
        assert again["score"][predictions[name].index].tolist() == pytest.approx(predictions[name]["score"], abs=1e-4)
    assert "no outline" in again["flags"].iloc[-1]
    joined = predict(Model.load(results / "models/joined"), read_cohort(tmp_path / "points.csv", {"format": "table"}))
    assert joined["score"][1:-1:2].min() > joined["score"][:-1:2].max()
    launch(tmp_path, "segment", "points.csv")
    assert pd.read_csv(tmp_path / "outlines/nodules.csv")["diameter_mm"].tolist() == pytest.approx(
        nodules["diameter_mm"].tolist(), abs=0.01, nan_ok=True
    )
