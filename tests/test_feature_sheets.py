"""The cohort format `features`, and the further columns of any sheet."""

import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import point, save, save_patches, table_cohort, volume
from nodulelab.cohorts.cohort import NODULE_COLUMNS, read_cohort
from nodulelab.guards.errors import InputError

IDS = {"patient_id": ["P1", "P1", "P2"], "label": [0, 1, 1]}


def read(folder, columns, name="t.csv", **options):
    table = pd.DataFrame(columns)
    (table.to_excel if name.endswith(".xlsx") else table.to_csv)(folder / name)
    return read_cohort(folder / name, {"format": "features"}, **options)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.xlsx"])
def test_a_sheet_of_features_gives_the_nodule_table(tmp_path, name):
    about = {"Scanner": ["GE", "GE", None], "site": list("aab"), "slice_thickness_mm": 1.25, "diameter_mm": [4, 5, 6]}
    others = {
        "Unnamed: 0": [0, 1, 2],
        "study_id": [7, 8, 9],
        "diagnostics_Mask_VoxelNum": 9,
        "Image": "a",
        "void": None,
    }
    features = {"original_glcm_Id": [0.5, 1, 0.25], "Skew": [1.234, np.inf, -np.inf], "lobe": ["inf", "sup", "inf"]}
    cohort = read(tmp_path, IDS | about | others | features, name)
    nodules = cohort.nodules
    assert cohort.own_columns == ["diameter_mm", "original_glcm_id", "skew", "lobe"]
    assert nodules.columns[: len(NODULE_COLUMNS)].tolist() == NODULE_COLUMNS
    assert nodules["nodule_id"].tolist() == cohort.listed == ["P1_1", "P1_2", "P2_1"]
    assert nodules["label"].tolist() == [0, 1, 1]
    assert nodules["manufacturer"].fillna("").tolist() == ["GE", "GE", ""]
    assert nodules["lobe"].tolist() == features["lobe"]
    np.testing.assert_array_equal(nodules[["original_glcm_id", "skew"]], [[0.5, 1.234], [1, np.nan], [0.25, np.nan]])
    assert nodules[["has_mask", "has_volume"]].to_numpy().tolist() == [[False, False]] * 3
    for table in (nodules, cohort.locations):
        table.to_parquet(tmp_path / "stored.parquet")
        assert pd.read_parquet(tmp_path / "stored.parquet").shape == table.shape


def test_a_sheet_needs_no_labels_until_a_study_does(tmp_path):
    columns = {"patient_id": ["P1"], "energy": [2.5], "entropy": [None]}
    nodules = read(tmp_path, columns, labelled=False).nodules
    np.testing.assert_array_equal(nodules[["energy", "entropy"]], [[2.5, np.nan]])
    assert "has no column 'label' or 'ratings'" in read(tmp_path, columns).details[0]


@pytest.mark.parametrize("order", [1, -1])
def test_no_column_is_lost_to_its_name_whatever_their_order(tmp_path, order):
    columns = {"wavelet-LLH_Idm": 1.5, "wavelet.LLH_Idm": 2.5, "row": 3.5, "x": 4.5, "spacing_mm": 5.5, "own_x": 6.5}
    cohort = read(tmp_path, IDS | dict(list(columns.items())[::order]))
    names = ["wavelet_llh_idm_v1", "wavelet_llh_idm_v2", "own_row", "own_own_x", "own_spacing_mm", "own_x"]
    assert cohort.nodules[cohort.own_columns].iloc[0].to_dict() == dict(zip(names, columns.values(), strict=True))
    assert "'wavelet.LLH_Idm' is wavelet_llh_idm_v2" in cohort.notes[0]
    assert "'row' is own_row" in cohort.notes[0]


@pytest.mark.parametrize("header", ["label,Label", "age,age", "label,Patient ID"])
def test_two_columns_of_one_meaning_are_refused(tmp_path, header):
    (tmp_path / "t.csv").write_text(f"patient_id,{header}\nP1,0,1\n")
    with pytest.raises(InputError, match="has more than one column"):
        read_cohort(tmp_path / "t.csv", {"format": "features"})


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3))
def test_numbers_keep_every_digit(tmp_path_factory, values):
    assert read(tmp_path_factory.mktemp("digits"), IDS | {"f": values}).nodules["f"].tolist() == values


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_a_wide_sheet_is_read_quickly(tmp_path):
    values = np.random.default_rng(0).normal(size=(200, 1000))
    table = pd.DataFrame(values).add_prefix("f").assign(patient_id=range(200), label=[0, 1] * 100)
    table.to_csv(tmp_path / "t.csv")
    start = time.process_time()
    cohort = read_cohort(tmp_path / "t.csv", {"format": "features"})
    assert time.process_time() - start < 2
    np.testing.assert_array_equal(cohort.nodules[cohort.own_columns], values)


def test_the_image_formats_list_their_own_columns(tmp_path):
    save_patches(tmp_path, 2)
    assert read_cohort(tmp_path, {"format": "patches"}).own_columns == ["age", "smoking"]
    row = {"image": save(volume(), tmp_path / "a.nrrd").name, **point((5, 9, 9)), "diameter_mm": 7, "source": "clinic"}
    cohort = table_cohort(tmp_path, [row | {"site": "a", "mask_2": ""}])
    assert cohort.nodules[cohort.own_columns].to_dict("records") == [{"diameter_mm": 7, "own_source": "clinic"}]


def test_the_published_tables_keep_every_feature(data, tmp_path):
    paths = sorted(data.glob("radiomics-tables/*.csv.gz"))
    assert len(paths) == 12
    for path in paths:
        table = pd.read_csv(path, float_precision="round_trip")
        cohort = read_cohort(path, {"format": "features", "columns": {"patient_id": "ID", "label": "Target"}})
        assert cohort.nodules["label"].tolist() == table["Target"].tolist()
        features = table.drop(columns=["ID", "Target", *table.filter(like="diagnostics_")])
        np.testing.assert_array_equal(cohort.nodules[cohort.own_columns], features)


def test_a_footnote_is_no_patient(tmp_path):
    (tmp_path / "t.csv").write_text("patient_id,label,f\nP1,0,1\nP2,1,\npatient_id,label,f\n* measured twice\n")
    cohort = read_cohort(tmp_path / "t.csv", {"format": "features"})
    assert cohort.nodules["patient_id"].tolist() == ["P1", "P2"]
    assert cohort.excluded["reason"].tolist() == ["t.csv row 5: the row holds nothing but its patient_id"]


@pytest.mark.parametrize("cell", ["(120.5)", "120.5-", "12 %"])
def test_numbers_with_signs_around_them_do_not_pass_for_categories(tmp_path, cell):
    cohort = read(tmp_path, IDS | {"f": [cell, cell, "3"], "stage": ["1a", "2b", "3"]})
    assert list(cohort.unreadable_columns) == ["f"]
    assert cohort.unreadable_columns["f"].startswith(f"t.csv row 2: f = '{cell}' is not a number")
