"""A cohort's `columns`, on sheets that nobody has edited."""

import pandas as pd
import pytest
from pydantic import ValidationError

from builders import point, save, save_patches, volume
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.settings import cohort_format
from nodulelab.guards.errors import InputError

LUNA25 = {
    "patient_id": "PatientID",
    "nodule_id": "AnnotationID",
    "image": "luna25_images/{SeriesInstanceUID}.mha",
    **{"x": "CoordX", "y": "CoordY", "z": "CoordZ", "age": "Age_at_StudyDate"},
}
SHEET = "ID,Target,label,Age (years),size\n007,1,left,61,3.5\n7,0,right,70,4.25\n"
MAP = {"patient_id": "ID", "label": "Target"}


def read(folder, text, columns, form="features", **options):
    (folder / "t.csv").write_text(text)
    return read_cohort(folder / "t.csv", {"format": form, "columns": columns}, **options)


@pytest.mark.parametrize("separator", [",", ";"])
def test_luna25s_table_needs_no_editing(tmp_path, separator):
    rows = []
    for number, (patient, date, label) in enumerate(
        [(100012, 19990102, 0), (100012, 20000102, 1), (100570, 19990102, 0)]
    ):
        uid = f"1.2.840.113654.2.55.{number}"
        save(volume(number), tmp_path / f"luna25_images/{uid}.mha")
        rows.append(
            {"PatientID": patient, "SeriesInstanceUID": uid, "StudyDate": date}
            | {f"Coord{axis.upper()}": round(value, 2) for axis, value in point((5, 9, 10 + number)).items()}
            | {"LesionID": 1, "AnnotationID": f"{patient}_1_{date}", "NoduleID": f"{patient}_1", "label": label}
            | {"Age_at_StudyDate": 60 + number, "Gender": "Female"}
        )
    cohort = read(tmp_path, pd.DataFrame(rows).to_csv(index=False, sep=separator), LUNA25, "table")
    nodules = cohort.nodules
    assert nodules["nodule_id"].tolist() == ["100012_1_19990102", "100012_1_20000102", "100570_1_19990102"]
    assert nodules["patient_id"].tolist() == nodules["patientid"].tolist() == ["100012", "100012", "100570"]
    assert nodules[["label", "studydate", "age", "age_at_studydate"]].iloc[1].tolist() == [1, 20000102, 61, 61]
    assert cohort.locations["column"].round().tolist() == [10, 11, 12]
    assert cohort.own_columns == ["studydate", "lesionid", "gender", "age"]
    assert cohort.aliases["age"] == "age_at_studydate"


@pytest.mark.parametrize("above", ["", "Our patients\nID,2026\n\n"])
@pytest.mark.parametrize("columns", [MAP, {"Patient ID": " id", "Label": "TAR GET"}])
def test_a_mapping_wins_and_finds_its_header(tmp_path, above, columns):
    cohort = read(tmp_path, above + SHEET, columns)
    assert cohort.nodules[["patient_id", "id", "label", "target", "own_label"]].to_numpy().tolist() == [
        ["007", "007", 1, 1, "left"],
        ["7", "7", 0, 0, "right"],
    ]
    assert cohort.own_columns == ["age_years", "size"]


def test_one_column_serves_twice_and_no_copy_of_an_answer_is_a_feature(tmp_path):
    cohort = read(tmp_path, SHEET, MAP | {"nodule_id": "ID", "outcome": "Target", "diameter_mm": "size", "case": "ID"})
    assert cohort.nodules[["nodule_id", "case", "outcome", "diameter_mm"]].iloc[0].tolist() == ["007", "007", 1, 3.5]
    assert cohort.own_columns == ["diameter_mm", "age_years"]


def test_null_frees_a_name_and_two_columns_can_swap(tmp_path):
    text = "patient_id,label,a,b\nP1,4,1,2\n"
    nodules = read(tmp_path, text, {"ratings": "label", "label": None, "a": "b", "b": "a"}).nodules
    assert nodules["label"].isna().all()
    assert nodules[["ratings", "a", "b"]].iloc[0].tolist() == [[4], 2, 1]


def test_the_exact_spelling_tells_two_headings_apart(tmp_path):
    text = "patient_id,a-1,a.1\nP1,0,1\n"
    assert read(tmp_path, text, {"label": "a.1"}).nodules["label"].item() == 1
    with pytest.raises(InputError, match=r"'a 1' in 'columns' could be 'a-1' and 'a\.1'"):
        read(tmp_path, text, {"label": "a 1"})


@pytest.mark.parametrize("cell", ["007", "1.50", "{Case}", "%s $x", "NA"])
def test_cells_go_into_paths_as_they_are_written(tmp_path, cell):
    save(volume(), tmp_path / cell / f"ct_{cell}.nrrd")
    text = pd.DataFrame([{"patient_id": "P1", "Case No.": cell, "label": 1, **point((5, 9, 9))}]).to_csv(index=False)
    cohort = read(tmp_path, text, {"image": "{case no}\\ct_{Case No.}.nrrd"}, "table")
    assert cohort.nodules["scan_id"].item() == str(tmp_path / cell / f"ct_{cell}.nrrd")
    assert cohort.own_columns == []


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (
            SHEET,
            MAP | {"label": "Traget"},
            "no column 'Traget', which 'columns' names for label. Did you mean 'Target'",
        ),
        (SHEET.replace(",", ";"), {"patient_id": "MRN"}, r"no column 'MRN', .* It has: ID, Target, label, Age"),
        (SHEET, {"patient_id": "{ID.__class__}"}, "no column 'ID.__class__'"),
        (SHEET, {"label": "Target"}, "no column 'patient_id'"),
        (SHEET.replace("3.5", "big"), MAP | {"diameter_mm": "size"}, "t.csv row 2: size = 'big' is not a number"),
        (SHEET.replace("007", ""), MAP | {"patient_id": "P{ID}"}, "t.csv row 2: patient_id is empty"),
    ],
)
def test_a_mapping_that_does_not_fit_names_its_cause(tmp_path, text, columns, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, columns)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"image": {"ID": None}}, "in quotes"),
        ({"image": "scans/{ID.mha"}, "stray brace"),
        ({"patient_id": "a", "PatientID": "b"}, "given twice"),
    ],
)
def test_a_mistaken_setting_is_refused(columns, message):
    with pytest.raises(ValidationError, match=message):
        cohort_format({"format": "table", "columns": columns})


@pytest.mark.parametrize("text", ["ID,Age (years)\n007,61\n", "patient_id,age\n007,61\n", "age,ID,Target\n61,007,?!\n"])
def test_a_table_to_be_scored_may_have_either_names(tmp_path, text):
    nodules = read(tmp_path, text, MAP | {"age": "Age (years)"}, labelled=False).nodules
    assert nodules[["patient_id", "age"]].iloc[0].tolist() == ["007", 61]
    with pytest.raises(InputError, match="no column 'patient_id' or 'ID'"):
        read(tmp_path, "who,age\nP1,61\n", MAP, labelled=False)


def test_a_footnote_is_no_patient(tmp_path):
    assert read(tmp_path, SHEET + "* measured twice\n", MAP).excluded["kind"].tolist() == ["no features"]


def test_patches_take_a_mapping(tmp_path):
    table = save_patches(tmp_path, 2)
    headings = {"nodule_id": "Patch", "patient_id": "MRN", "spacing_mm": "Pixel", "ratings": "Scores"}
    expected = read_cohort(tmp_path, {"format": "patches"})
    table.rename(columns=headings).to_csv(tmp_path / "nodules.csv", index=False)
    cohort = read_cohort(tmp_path, {"format": "patches", "columns": headings})
    pd.testing.assert_frame_equal(cohort.nodules[expected.nodules.columns], expected.nodules)
    assert cohort.own_columns == ["age", "smoking"]
