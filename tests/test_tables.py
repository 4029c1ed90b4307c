import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import point, save, save_patches, table_cohort, volume, write_patches
from nodulelab.cohorts.cells import as_numbers
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.columns import common_columns
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.guards.errors import InputError

CLEAN = "patient_id,image,x,y,z,label,age\n007,s/a.nrrd,5.4,38,-90.5,1,61.5\nNA,s/b.nrrd,-2,30.25,-90,0,\n"
SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace(",nrrd", ".nrrd"),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark and Windows": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "header case and spaces": CLEAN.replace("patient_id,image,x", " Patient ID , IMAGE,X"),
    "a title and empty rows": "Our nodules, 2026\n\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "words": CLEAN.replace(",1,", ",Malignant,").replace(",0,", ", benign ,"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
}


def read(path):
    return read_cohort(path, {"format": "table", "coordinates": "lps"})


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate("ab"):
        save(volume(seed), tmp_path / "s" / f"{name}.nrrd")
    return tmp_path


def from_text(folder, text):
    (folder / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read(folder / "t.csv").nodules


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it(folder, form):
    nodules = from_text(folder, SAVED_AS[form])
    assert nodules["patient_id"].tolist() == ["007", "NA"]
    assert nodules["label"].tolist() == [1, 0]
    np.testing.assert_array_equal(nodules[["x", "y", "z", "age"]], [[5.4, 38, -90.5, 61.5], [-2, 30.25, -90, np.nan]])


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("cp1252", ","), ("utf-16", "\t")])
def test_excels_encodings_find_a_path_with_an_umlaut(folder, encoding, separator):
    (folder / "s").rename(folder / "Müller")
    text = CLEAN.replace("s/", "Müller/").replace("007", "Zoé").replace(",", separator).replace("\n", "\r\n")
    assert from_text(folder, text.encode(encoding))["patient_id"].tolist() == ["Zoé", "NA"]


def test_excel_with_a_cover_sheet_and_numeric_ids(folder):
    rows = pd.DataFrame(
        [
            {"Patient ID": n, "Image": f"s/{name}.nrrd", **point((5, 9, 9)), "Label": True}
            for n, name in ((7.0, "a"), ("007", "b"))
        ]
    )
    with pd.ExcelWriter(folder / "t.xlsx") as book:
        pd.DataFrame({"About": ["nothing"]}).to_excel(book, sheet_name="cover")
        rows.to_excel(book, sheet_name="nodules", index=False, startrow=2)
    nodules = read(folder / "t.xlsx").nodules
    assert nodules[["patient_id", "label"]].to_numpy().tolist() == [["7", 1], ["007", 1]]


def test_ids_stay_text(tmp_path):
    ids = ["P1", "P10", "007", "7", "NA"]
    rows = [
        {
            "patient_id": name,
            "nodule_id": name,
            "image": save(volume(n), tmp_path / f"{n}.mha").name,
            **point((5, 9, 9)),
        }
        for n, name in enumerate(ids)
    ]
    nodules = table_cohort(tmp_path, rows).nodules
    assert nodules["patient_id"].tolist() == nodules["nodule_id"].tolist() == ids


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("image", "picture"), "has no column 'image'. Its columns seem to be: patient_id, picture"),
        (CLEAN.replace(",z,", ",depth,"), "needs a column 'mask', or 'x', 'y' and 'z'"),
        (CLEAN.replace("5.4", "5,4"), "row 2 has more cells than the header"),
        (CLEAN.replace("-2,", '"1,234",'), "row 3: x = '1,234' is not a number"),
        (CLEAN.replace("label", "ratings").replace(",1,", ',"3,5",'), "could be one rating or two"),
        (CLEAN.replace("label", "ratings").replace(",1,", ",3 6,"), "ratings = '3 6' must be ratings from 1 to 5"),
        (CLEAN.replace("007", "na"), "differ only in case"),
        (
            CLEAN.replace("b.nrrd", "a.nrrd"),
            r"same image is listed under different patients: t.csv row 2 \(007\) and t.csv row 3",
        ),
        (CLEAN.replace(",age", ",nodule_id").replace(",0,", ",0,61.5"), "rows 2, 3 share the nodule_id '61.5'"),
        (CLEAN.replace("s/", "t/"), "2 of 2 nodules cannot be used"),
        (b"patient_id,image\n\x81\x8d,a", "not text in an encoding that Excel writes"),
        (CLEAN.splitlines()[0], "a header but no rows"),
    ],
)
def test_a_bad_table_names_its_cause(folder, text, message):
    with pytest.raises(InputError, match=message):
        from_text(folder, text)


def test_all_problems_come_at_once(folder):
    with pytest.raises(InputError) as error:
        from_text(folder, CLEAN.replace("5.4", "maybe").replace("30.25", "far").replace("b.nrrd", "c.nrrd"))
    assert all(part in str(error.value) for part in ("3 problems", "'maybe'", "'far'", "'s/c.nrrd' does not exist"))


def test_a_copy_of_an_image_under_another_patient_stops(folder):
    shutil.copy(folder / "s/a.nrrd", folder / "s/b.nrrd")
    with pytest.raises(InputError, match="same image"):
        from_text(folder, CLEAN)


@pytest.mark.parametrize(
    "cells", [["1,480.5", "-2"], ["1.480,5", "\u22122,0"], ["1 480,5", "-2"], ["1.4805e3", "-2.0"]]
)
def test_numbers(cells):
    assert as_numbers(pd.Series(cells))[0].tolist() == [1480.5, -2]


@given(st.text(alphabet='01a,;."\n \t\x00é', max_size=60))
def test_any_text_gives_a_table_or_a_clear_error(tmp_path_factory, body):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_text(f"patient_id,label,ratings,diameter_mm,age\n{body}")
    try:
        sheet = read_sheet(path, ["patient_id"])
        table = common_columns(sheet, True, ())
        sheet.stop()
    except InputError as error:
        assert "t.csv" in str(error)
    else:
        assert table["nodule_id"].is_unique


def test_patches_are_matched_by_id_and_never_unpickled(tmp_path):
    table = save_patches(tmp_path, 3)
    images = np.load(tmp_path / "patches.npz")["image"]
    table[::-1].to_csv(tmp_path / "nodules.csv", index=False)
    nodules = read_cohort(tmp_path, {"format": "patches"}).nodules
    assert nodules["centre_hu"].tolist() == np.median(images[::-1, 15:18, 15:18], axis=(1, 2)).tolist()

    write_patches(tmp_path, table, images + 1100)
    with pytest.raises(InputError, match="not in Hounsfield units"):
        read_cohort(tmp_path, {"format": "patches"})
    np.savez(tmp_path / "patches.npz", nodule_id=table["nodule_id"].to_numpy(object), image=images)
    with pytest.raises(InputError, match="cannot read 'nodule_id'"):
        read_cohort(tmp_path, {"format": "patches"})
