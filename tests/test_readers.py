"""Several readers' masks of one nodule, and maps of votes."""

import numpy as np
import pandas as pd
import pytest

from contour_builders import (
    CHEST,
    NODULE,
    SHAPE,
    ball,
    chest,
    painted,
    placed,
    regridded,
    save_nifti,
    save_nrrd,
    save_seg,
    save_series,
    save_slicer,
    xyz,
)
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.guards.errors import InputError

WIDE, SMALL, OTHER = ball(radius_mm=7) | NODULE, ball(radius_mm=3), ball((13, 40, 42), 4)


def bits_of(locations, row=0):
    found, bits = locations.iloc[row], np.zeros(SHAPE, np.uint16)
    box = tuple(slice(low, low + size) for low, size in zip(found["mask_start"], found["mask_shape"], strict=True))
    bits[box] = np.frombuffer(found["mask_readers"], np.uint16).reshape(found["mask_shape"])
    return bits


@pytest.fixture
def folder(tmp_path):
    save_nifti(tmp_path / "ct.nii", chest((NODULE, 20), (OTHER, 20)))
    for name, mask in {"nodule": NODULE, "wide": WIDE, "small": SMALL, "other": OTHER, "none": NODULE & False}.items():
        save_nifti(tmp_path / f"{name}.nii", mask)
    return tmp_path


def test_readers_in_any_format_become_votes_and_bits(folder):
    save_series(folder / "ct", CHEST)
    save_slicer(folder / "two.seg.nrrd", {"vessel": OTHER, "mine": NODULE})
    save_seg(folder / "seg.dcm", {"nodule": SMALL})
    row = {"image": "ct", "mask": "wide.nii", "mask_2": "two.seg.nrrd", "mask_label_2": "mine", "mask_3": "NA"}
    cohort = placed(folder, row | {"mask_4": "seg.dcm"})
    assert (painted(cohort.locations)[0] == WIDE * 1 + NODULE + SMALL).all()
    assert (bits_of(cohort.locations) == WIDE * 1 + NODULE * 2 + SMALL * 8).all()
    assert {str(folder / name) for name in ("wide.nii", "two.seg.nrrd", "seg.dcm")} <= set(cohort.watched)
    assert not [name for name in cohort.nodules if name.startswith(("mask", "n_readers"))]

    # Two of the three readers include exactly NODULE.
    alone = placed(folder, {"image": "ct", "mask": "", "mask_2": "nodule.nii"})
    measured = ["x", "y", "z", "diameter_mm"]
    pd.testing.assert_frame_equal(cohort.nodules[measured], alone.nodules[measured])
    assert alone.locations["mask_readers"].tolist() == [None]


def test_each_row_gets_its_own_piece_of_every_readers_mask(folder):
    save_nifti(folder / "a.nii", NODULE | OTHER)
    save_nifti(folder / "b.nii", SMALL | OTHER)
    row = {"image": "ct.nii", "mask_1": "a.nii", "mask_2": "b.nii"}
    locations = placed(folder, row | xyz((6, 18, 17)), row | xyz((13, 40, 42))).locations
    assert (bits_of(locations, 0) == NODULE + 2 * SMALL).all()
    assert (bits_of(locations, 1) == 3 * OTHER).all()


@pytest.mark.parametrize(
    ("third", "reason"),
    [
        ("other.nii", r"mask_3 \(.*other.nii\) lies \d\d mm from mask \(.*nodule.nii\)"),
        ("absent.nii", "absent.nii does not exist"),
        ("cut.nii", "cut.nii"),
        ("none.nii", "none.nii is empty"),
        ("nodule.nii", "mask and mask_3 are both .* would count twice"),
        ("labels.nii", "Name one in a column mask_label_3"),
    ],
)
def test_one_readers_bad_mask_costs_the_nodule(folder, third, reason):
    (folder / "cut.nii").write_bytes((folder / "wide.nii").read_bytes()[:999])
    save_nifti(folder / "labels.nii", (NODULE + 2 * OTHER).astype(np.uint8))
    cohort = placed(folder, {"image": "ct.nii", "mask": "nodule.nii", "mask_2": "small.nii", "mask_3": third})
    assert cohort.nodules.empty
    assert cohort.excluded["reason"].str.contains(reason).item()
    assert str(folder / third) in cohort.watched


def test_a_mask_beside_the_others_is_dropped_and_counted(folder):
    save_nifti(folder / "beside.nii", ball((6, 18, 35), 3))
    cohort = placed(folder, {"image": "ct.nii", "mask": "beside.nii", "mask_2": "nodule.nii", "mask_3": "small.nii"})
    assert (bits_of(cohort.locations) == 2 * NODULE + 4 * SMALL).all()
    assert cohort.notes[0].startswith("1 readers' masks lay beside")
    assert "beside.nii) does not overlap mask_2" in cohort.details[-1]


def test_readers_who_share_a_file_need_it_named_twice(folder):
    save_slicer(folder / "two.seg.nrrd", {"Ann": NODULE, "Bo": SMALL})
    with pytest.raises(InputError, match=r"set columns: \{mask_2: mask\}"):
        placed(folder, {"image": "ct.nii", "mask": "two.seg.nrrd", "mask_label": "Ann", "mask_label_2": "Bo"})
    cohort = read_cohort(next(folder.glob("*.csv")), {"format": "table", "columns": {"mask_2": "mask"}})
    assert (bits_of(cohort.locations) == NODULE + 2 * SMALL).all()


def by_votes(folder, **row):
    pd.DataFrame([{"patient_id": "P1", "image": "ct.nii"} | row]).to_csv(folder / "t.csv", index=False)
    return read_cohort(folder / "t.csv", {"format": "table", "mask_values": "votes"})


@pytest.mark.parametrize("finer", [1, 3])
def test_a_map_of_votes(folder, finer):
    votes = WIDE * 1 + NODULE * 2 + SMALL
    stored = (votes + 2 * OTHER).repeat(finer, 1).repeat(finer, 2)
    save_nrrd(folder / "votes.nrrd", stored, regridded((1, 1 / finer, 1 / finer)))
    cohort = by_votes(folder, mask="votes.nrrd", **xyz((6, 18, 17)))
    assert (painted(cohort.locations)[0] == votes).all()
    assert cohort.locations["mask_readers"].tolist() == [None]


@pytest.mark.parametrize(
    ("values", "row", "message"),
    [
        (0.75, {}, "must be whole numbers of readers"),
        (255.0, {}, "must be whole numbers of readers"),
        (1.0, {"mask_2": "small.nii"}, "row 2: mask_2 = 'small.nii' cannot be used with mask_values: votes"),
        (1.0, {"mask_label": 1}, "row 2: mask_label = '1' cannot be used"),
    ],
)
def test_what_is_no_map_of_votes_is_refused(folder, values, row, message):
    save_nifti(folder / "votes.nii", NODULE * values)
    with pytest.raises(InputError, match=message):
        by_votes(folder, mask="votes.nii", **row)
