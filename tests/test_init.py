from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from builders import feature_sheet, launch
from contour_builders import (
    CENTRE,
    ball,
    chest,
    painted,
    save_nifti,
    save_nrrd,
    save_rtstruct,
    save_seg,
    save_series,
    traced,
    xyz,
)
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.drafting.draft import Draft
from nodulelab.drafting.init import main
from nodulelab.drafting.pairing import patients_of, scans_of
from nodulelab.guards.errors import InputError
from nodulelab.planning.config import resolve

OTHER = (13, 38, 42)
FIRST, SECOND = ball(), ball(OTHER, 4)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def place(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def scan(name, seed):
    save_nifti(place(name), chest((FIRST, 20), (SECOND, 20), seed=seed))


def mask(name, inside=FIRST):
    save_nrrd(place(name), inside.astype(np.uint8))


def drafted(capsys, *sources):
    """What init said, its config, and the cohort that this reads."""
    main(*sources)
    config = yaml.safe_load(Path("config.yaml").read_text())
    resolve(config)
    settings = config["cohorts"]["hospital"]
    return capsys.readouterr().out, config, read_cohort(Path(settings["path"]), settings)


LAYOUTS = [
    ("images/P{}.nii.gz", "masks/P{}.nrrd", "P{}"),
    ("imagesTr/lung_{}_0000.nii.gz", "labelsTr/lung_{}.nii.gz", "lung_{}"),
    ("case{}/chest.mha", "case{}/nodule.mha", "case{}"),
    ("{}_CT_lung.nii", "{}_GTV-1.nii", "{}"),
    ("img{}.nrrd", "seg{}.seg.nrrd", "img{}"),
    ("ct/P{0}/P{0}_t0.nii", "rois/P{0}/mask_2.nii", "P{}"),
    ("sub-{0}/ses-1/sub-{0}_ct.nii", "derivatives/sub-{0}/ses-1/sub-{0}_mask.nii", "sub-{}"),
    ("site1/{}.nii", "site1/{}-label.nii", "{}"),
]


@pytest.mark.parametrize(("image", "outline", "patient"), LAYOUTS)
@given(numbers=st.lists(st.integers(1, 25), min_size=4, max_size=12, unique=True))
def test_masks_find_their_scans_and_an_orphan_none(image, outline, patient, numbers):
    scans = [Path("data", image.format(number)) for number in numbers[1:]]
    masks = [Path("data", outline.format(number)) for number in numbers]
    assert scans_of(masks, scans) == [None, *range(len(scans))]
    assert patients_of(scans, Path("data")) == [patient.format(number) for number in numbers[1:]]


def test_scans_without_numbers_are_paired_by_name():
    scans, masks = ([Path(form.format(name)) for name in ("ann", "bo", "cy")] for form in ("{}.nii", "{}_roi1.nii"))
    assert scans_of(masks, scans) == [0, 1, 2]


def test_a_patients_scans_share_an_id():
    names = [f"{patient}_{visit}.nii" for patient in ("P1", "P2", "P10") for visit in ("before", "after_6")]
    assert patients_of(list(map(Path, names)), Path()) == ["P1", "P1", "P2", "P2", "P10", "P10"]
    assert patients_of([Path(f"{name}/ct.nii") for name in ("ann", "bo", "cy")], Path()) == ["ann", "bo", "cy"]


def test_a_folder_of_volumes_becomes_a_table_without_labels(capsys):
    for number in range(1, 5):
        scan(f"data/a/P{number}.nii.gz", number)
    mask("data/b/P1_ann.nrrd"), mask("data/b/P1_bo.nrrd", ball(radius_mm=4)), mask("data/b/P1_cy.nrrd", SECOND)
    mask("data/b/P2_ann.nrrd", FIRST + 2 * SECOND), mask("data/b/P3_ann.nrrd"), mask("data/b/P9_ann.nrrd")
    said, _, cohort = drafted(capsys, "data")
    assert cohort.nodules["patient_id"].tolist() == ["P1", "P1", "P2", "P2", "P3"]
    votes = [FIRST.astype(int) + ball(radius_mm=4), SECOND, FIRST, SECOND, FIRST]
    np.testing.assert_array_equal(painted(cohort.locations), votes)
    assert cohort.excluded[["patient_id", "kind"]].to_numpy().tolist() == [["P4", "no position"]]
    assert pd.read_csv("nodules.csv")["label"].isna().all()
    to_do = said.partition("Still to do")[2]
    assert all(words in to_do for words in ("label of nodules.csv in 6 rows", "P9_ann.nrrd", "x, y and z in 1 row"))


def test_dicom_masks_go_with_the_series_that_they_name(capsys):
    def series(folder, patient, number):
        tags = {"PatientID": patient, "SeriesInstanceUID": f"1.2.{number}", "FrameOfReferenceUID": f"1.3.{number}"}
        save_series(place(folder), chest(seed=number), prefix=f"s{number}-", **tags)
        return {"series": f"1.2.{number}", "frame": f"1.3.{number}"}

    first, _, second = series("d/x", "A7", 4), series("d/x", "A7", 5), series("d/y", "B2", 6)
    series("d/z copy", "B2", 6)
    structures = {"Lung-GTV": SECOND, "GTV 1": FIRST, "PTV": ball(radius_mm=8), "Cord": SECOND}
    save_rtstruct(Path("d/y/rs.dcm"), {name: traced(inside) for name, inside in structures.items()}, **first)
    save_seg(place("d/segs/1.dcm"), {"Finding": FIRST}, **second)
    said, _, cohort = drafted(capsys, "d")
    assert pd.read_csv("nodules.csv").fillna("")[
        ["patient_id", "image", "series_uid", "mask_label"]
    ].values.tolist() == [
        ["A7", "d/x", "1.2.4", "GTV 1"],
        ["B2", "d/y", "", ""],
    ]
    np.testing.assert_array_equal(painted(cohort.locations), [FIRST, FIRST])
    assert "further scans without a mask: d/x" in said


@pytest.mark.parametrize("system", ["lps", "ras", "voxel"])
def test_luna25s_table_is_mapped_and_its_coordinates_are_tried_on_the_scans(capsys, system):
    x, y, z = xyz(CENTRE).values()
    where = {"lps": (x, y, z), "ras": (-x, -y, z), "voxel": CENTRE[::-1]}[system]
    rows = []
    for number in range(4):
        scan(f"luna25_images/1.2.840.11.{number}.nii.gz", number)
        ids = [100 + number // 2, f"1.2.840.11.{number}", 19990102 + number]
        rows.append([*ids, *where, 1, f"{ids[0]}_1_{ids[2]}", f"{ids[0]}_1", number // 2, 60, "Male"])
    headings = "PatientID SeriesInstanceUID StudyDate CoordX CoordY CoordZ LesionID AnnotationID NoduleID label"
    pd.DataFrame(rows, columns=[*headings.split(), "Age_at_StudyDate", "Gender"]).to_csv("a.csv", index=False)
    said, config, cohort = drafted(capsys, "a.csv")
    assert config["cohorts"]["hospital"]["coordinates"] == system
    assert "Still to do" not in said
    assert cohort.nodules["nodule_id"].tolist() == [row[7] for row in rows]
    assert cohort.nodules["label"].tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(cohort.nodules[["x", "y", "z"]], [[x, y, z]] * 4, atol=0.01)
    assert '["age_at_studydate", "gender"]' in Path("config.yaml").read_text()


def test_a_workbook_finds_its_files_by_two_cells_and_leaves_its_own_words_to_the_user(capsys):
    rows = [["007", 1, "Adenocarcinoma"], ["007", 2, "hamartoma"], ["7", 1, "benign"], ["12", 1, "adenocarcinoma"]]
    for seed, (patient, nodule, _) in enumerate(rows):
        scan(f"export/{patient}/ct.nii", seed)
        mask(f"export/{patient}/n{nodule}.nrrd", [FIRST, SECOND][nodule - 1])
    with pd.ExcelWriter(place("office/list.xlsx")) as book:
        pd.DataFrame([["Kept by", "the registrar"]]).to_excel(book, sheet_name="Notes", header=False, index=False)
        table = pd.DataFrame(rows, columns=["MRN", "Nodule no.", "Histology"]).assign(Hospital="North")
        table.to_excel(book, sheet_name="Cases", startrow=2, index=False)
    said, config, cohort = drafted(capsys, "office/list.xlsx", "export")
    assert config["cohorts"]["hospital"]["columns"]["mask"] == "../export/{MRN}/n{Nodule no.}.nrrd"
    assert cohort.nodules["patient_id"].tolist() == ["007", "007", "7", "12"]
    np.testing.assert_array_equal(painted(cohort.locations), [FIRST, SECOND, FIRST, FIRST])
    assert cohort.nodules["label"].isna().all()
    assert config["studies"][0]["labels"] == {"positive": [], "negative": [], "ignore": []}
    assert "positive and negative: Adenocarcinoma, benign, hamartoma." in said
    assert not Path("nodules.csv").exists()


def test_a_sheet_of_features_loses_its_second_outcome(capsys):
    table = feature_sheet(20, noise=25).rename(columns={"patient_id": "Case ID", "label": "Malignant"})
    table = table.assign(Histology=table["Malignant"].map({0: "scar", 1: "adeno"}), Image="old/disk/a.nrrd")
    table.to_csv("f.csv", sep=";", decimal=",", index=False)
    _, config, cohort = drafted(capsys, "f.csv")
    assert config["studies"][0]["preset"] == "tabular"
    assert cohort.own_columns == ["good", *(f"noise{number}" for number in range(25))]
    assert cohort.nodules["label"].tolist() == [0, 1] * 10


def test_unknown_headings_are_left_to_the_user(capsys):
    Path("t.csv").write_text("Akte,Befund,Alter\nA1,gut,50\nA2,böse,61\n")
    main("t.csv")
    assert "No column of classes was recognised" in capsys.readouterr().out
    with pytest.raises(InputError, match="no column 'FILL IN'"):
        read_cohort(Path("t.csv"), yaml.safe_load(Path("config.yaml").read_text())["cohorts"]["hospital"])


@given(st.text(min_size=1))
def test_any_heading_stays_text_in_the_config(text):
    config = yaml.safe_load(Draft(text, columns={"label": text}, class_words=[text], further=[text]).config())
    assert config["cohorts"] == {"hospital": {"format": "table", "path": text, "columns": {"label": text}}}
    assert config["studies"][0].keys() == {"name", "cohort", "preset", "labels"}


def test_the_command_overwrites_nothing(tmp_path):
    scan("data/1.nii", 0)
    Path("nodules.csv").write_text("mine")
    assert "nodulelab init nodules.csv" in launch(tmp_path, "init", "data", succeeds=False)
    assert (Path("nodules.csv").read_text(), Path("config.yaml").exists()) == ("mine", False)
    Path("config.yaml").symlink_to("elsewhere.yaml")
    with pytest.raises(InputError, match="Nothing was written"):
        main("nodules.csv")
