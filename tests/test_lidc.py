import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import cropped, dicom_slice, mark, point, roi, save_dicom, save_xml, square, volume
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.lidc_xml import read_annotations
from nodulelab.simulation.lidc import write_cohort

ARRAY = volume()
SMALL = roi(square(10, 14), 5)


@pytest.fixture
def folder(tmp_path):
    save_dicom(tmp_path / "deep" / "er" / "scan", ARRAY)
    return tmp_path


def read(folder, *readings):
    if readings:
        save_xml(folder / "1.xml", *readings)
    return read_cohort(folder, {"format": "lidc"})


def votes(cohort):
    return [np.frombuffer(stored, np.uint8) for stored in cohort.locations["mask_votes"]]


def test_the_outline_is_not_part_of_the_nodule(folder):
    crops = cropped(read(folder, mark(SMALL)))
    assert crops.mask.sum() == 9
    assert (crops.image[crops.mask > 0] == ARRAY[5, 11:14, 11:14].ravel()).all()


@pytest.mark.parametrize("order", [1, -1])
def test_a_hole_counts_in_either_order(folder, order):
    rois = [roi(square(10, 20), 5), roi(square(14, 16), 5, inclusion=False)][::order]
    assert votes(read(folder, mark(*rois)))[0].sum() == 72


def test_several_outlines_on_one_slice_add_up(folder):
    assert votes(read(folder, mark(SMALL, roi(square(15, 20), 5))))[0].sum() == 9 + 16


def test_each_readers_own_outline_is_kept(folder):
    assert read(folder, mark(SMALL)).locations["mask_readers"].tolist() == [None]
    cohort = read(folder, mark(SMALL), mark(roi(square(10, 15), 5)))
    bits = np.frombuffer(cohort.locations["mask_readers"].item(), np.uint16).reshape(4, 4)
    assert bits.tolist() == [[3, 3, 3, 2]] * 3 + [[2, 2, 2, 2]]


def test_points_are_no_nodules_and_zero_is_no_rating(folder):
    cohort = read(
        folder,
        mark(SMALL, rating=5) + mark(roi([(30, 30)], 2), rating=None),
        mark(SMALL, rating=0),
        mark(SMALL, rating=None),
    )
    assert cohort.nodules[["ratings", "n_readers", "margin"]].to_numpy().tolist() == [[[5.0], 3, 2.0]]
    assert cohort.readings["malignancy"].isna().tolist() == [False, True, True]
    assert votes(cohort)[0].max() == 3


def test_repeated_files_vote_once_and_the_correction_wins(folder):
    for name in ("1.xml", "2.xml"):
        save_xml(folder / name, mark(SMALL, rating=2), mark(SMALL, rating=3))
    (folder / "xray.xml").write_text('<IdriReadMessage xmlns="http://www.nih.gov/idri"/>')
    cohort = read(folder)
    assert cohort.nodules["ratings"].tolist() == [[2, 3]]
    assert cohort.notes == ["1 XML files are reads of radiographs, and were skipped."]
    save_xml(folder / "2.xml", mark(SMALL, rating=1))
    cohort = read(folder)
    assert "2.xml was used; it disagrees with" in cohort.details[-1]
    assert cohort.notes[-1] == "1 scans have XML files that disagree; the last by name was used."
    save_xml(folder / "0-resubmitted-correction.xml", mark(SMALL, rating=5))
    assert read(folder).nodules["ratings"].tolist() == [[5]]


def test_readings_that_fit_no_slice_are_dropped(folder):
    cohort = read(folder, *[mark(SMALL)] * 4, *[mark(roi(square(10, 14), 70))] * 4)
    assert cohort.nodules["n_readers"].tolist() == [4]
    assert "the readings [5, 6, 7, 8] fit no slice" in cohort.details[0]
    assert cohort.notes == ["4 readings fit no slice of their scan, and were dropped."]
    assert cohort.nodules["patient_id"].tolist() == ["P1"]


def test_an_unknown_slice_id_falls_to_z_or_is_left_out(folder):
    cohort = read(folder, mark(roi(square(10, 14), 5.1, sop="9.9")) + mark(roi(square(25, 30), 7.5, sop="9.9")))
    assert cohort.nodules["z"].tolist() == [point((5, 0, 0))["z"]]
    assert "has no slice at z = -85 mm" in cohort.excluded["reason"].item()


def test_touching_neighbours_stay_apart_and_are_flagged(folder):
    both = mark(SMALL, rating=1) + mark(roi(square(14, 18), 5), rating=5)
    nodules = read(folder, both, both, both).nodules
    assert nodules["ratings"].tolist() == [[1, 1, 1], [5, 5, 5]]
    assert nodules["ambiguous_grouping"].all()


def test_of_two_slices_at_one_position_the_annotated_wins(folder):
    other = volume(1)[5]
    twin = dicom_slice(other, point((5, 0, 0)).values(), "1.2.3.77", InstanceNumber=500)
    twin.save_as(folder / "deep/er/scan/twin", enforce_file_format=True)
    assert (cropped(read(folder, mark(roi(square(10, 14), 5, sop="1.2.3.77")))).image[0, 0] == other[8:16, 8:16]).all()


def test_two_scans_share_their_patient_and_a_bad_one_costs_nothing_else(folder):
    save_xml(folder / "1.xml", mark(SMALL))
    for number in (4, 5):
        paths = save_dicom(folder / f"scan{number}", volume(number), f"1.2.{number}")
        save_xml(folder / f"{number}.xml", mark(roi(square(10, 14), 5, f"1.2.{number}")), series=f"1.2.{number}")
    paths[0].write_bytes(paths[0].read_bytes()[:-100])
    cohort = read(folder)
    assert cohort.nodules["patient_id"].tolist() == ["P1", "P1"]
    assert cohort.nodules["nodule_id"].is_unique
    assert cohort.excluded["reason"].item().endswith(f"{paths[0]} is cut short")
    everything = "".join(
        table.to_csv() for table in (cohort.nodules, cohort.locations, cohort.excluded, cohort.readings)
    )
    assert "Secretname" not in everything
    assert "19420317" not in everything


@given(st.integers(0, 700), st.integers(0, 40), st.sampled_from(["", "x", "<", "-1", "1e99", "nan"]))
def test_damaged_xml_gives_marks_or_a_reason(tmp_path_factory, start, length, insert):
    path = save_xml(tmp_path_factory.mktemp("xml") / "1.xml", mark(SMALL))
    text = path.read_text()
    path.write_text(text[:start] + insert + text[start + length :])
    annotations = read_annotations([path])
    assert len(annotations.marks) + len(annotations.unreadable) <= 1
    assert all("1.xml" in reason for reason in annotations.unreadable)


def test_the_simulated_cohort_reads_back(tmp_path):
    write_cohort(tmp_path / "a", 3, 0)
    shutil.move(next((tmp_path / "a").rglob("*.xml")), tmp_path / "elsewhere.XML")
    cohort = read(tmp_path)
    marks = sum(path.read_text().count("<noduleID>") for path in tmp_path.rglob("*.[xX][mM][lL]"))
    assert cohort.nodules["n_readers"].sum() == marks
    assert cohort.nodules["patient_id"].nunique() == 3
    assert pd.Series(cohort.nodules["centre_hu"]).min() > -700
