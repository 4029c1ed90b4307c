"""What is settled about a mask once it lies on its scan: soft values, pieces, lost geometry and landing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from builders import save_patches
from contour_builders import (
    CENTRE,
    CHEST,
    GRID,
    NODULE,
    SHAPE,
    ball,
    chest,
    mask_of,
    painted,
    placed,
    reason_for,
    save_nifti,
    save_nrrd,
    xyz,
)
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.guards.errors import InputError

FAR = (14, 40, 44)
OTHER = ball(FAR, 4)
# Above half exactly within the nodule.
SOFT = (0.3 * NODULE + 0.7 * ndimage.uniform_filter(NODULE.astype(float), (1, 3, 3))).round(6).astype(np.float32)
EDGED = NODULE.astype(np.uint8) * 255
EDGED[ndimage.binary_dilation(NODULE) & ~NODULE] = 64


def save_both(folder, image, mask):
    return {"image": save_nifti(folder / "a.nii", image), "mask": save_nifti(folder / "m.nii", mask)}


@pytest.mark.parametrize(
    ("values", "label"),
    [
        (SOFT, ""),
        (SOFT, 1),
        (SOFT * 1.1 - 0.05, ""),
        (np.where(NODULE, 0.8, 0.03), ""),
        (np.where(SOFT > 0, SOFT, np.nan), ""),
        (np.rint(SOFT * 255).astype(np.uint8), ""),
        (np.rint(SOFT * 255).astype(np.uint8), 255),
        (np.rint(SOFT * 100).astype(np.uint8), 1),
        (EDGED, ""),
        (SOFT * 3 + OTHER, 3),
        (NODULE * 1.9999999 + OTHER * 1.0000001 + 1e-7, 2),
        (np.where(NODULE, 128, ball(radius_mm=9) * 255).astype(np.uint8), 128),
    ],
)
def test_soft_values_give_the_plain_mask(tmp_path, values, label):
    assert_array_equal(mask_of(tmp_path, **save_both(tmp_path, CHEST, values), mask_label=label), NODULE)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ((NODULE * 100 + ball(FAR, 1.5) * 200).astype(np.uint8), "holds the labels 100, 200"),
        (SOFT + ball(radius_mm=11), "blurred into each other"),
        (CHEST, "which are no labels"),
        (SOFT * 0.4, "is empty"),
    ],
)
def test_values_that_are_not_one_region_are_refused(tmp_path, values, said):
    assert said in reason_for(tmp_path, **save_both(tmp_path, CHEST, values))


def test_soft_masks_of_patches(tmp_path):
    save_patches(tmp_path, 2)
    arrays = dict(np.load(tmp_path / "patches.npz"))
    np.savez(tmp_path / "patches.npz", **arrays | {"mask": np.where(arrays["mask"], 0.9, 0.1)})
    votes = read_cohort(tmp_path, {"format": "patches"}).locations["mask_votes"]
    assert votes.map(sum).tolist() == arrays["mask"].sum((1, 2)).tolist()


@pytest.mark.parametrize(("centre", "radius_mm"), [(FAR, 4), ((6, 31, 17), 2.2)], ids=["far", "small and near"])
def test_each_row_gets_the_nodule_at_its_point(tmp_path, centre, radius_mm):
    other = ball(centre, radius_mm)
    files = save_both(tmp_path, chest((NODULE | other, 20)), NODULE | other)
    assert_array_equal(painted(placed(tmp_path, files | xyz(centre), files | xyz(CENTRE)).locations), [other, NODULE])
    assert_array_equal(mask_of(tmp_path, **files, **xyz(centre)), other)


def test_two_nodules_need_a_point_on_one(tmp_path):
    files = save_both(tmp_path, chest((NODULE | OTHER, 20)), NODULE | OTHER)
    assert "8 mm at x = 20.8, y = 56.0, z = -72.0" in reason_for(tmp_path, **files)
    assert "holds 2 separate nodules" in reason_for(tmp_path, **files, **xyz((16, 8, 8)))
    files = save_both(tmp_path, chest((NODULE | OTHER, 20)), NODULE)
    assert "has no nodule at x = 20.8" in reason_for(tmp_path, **files, **xyz(FAR))


def test_specks_are_dropped_and_counted_without_ids(tmp_path):
    specked = NODULE.copy()
    specked[6, 50, 55] = specked[19, 0, :3] = True
    cohort = placed(tmp_path, save_both(tmp_path, CHEST, specked))
    assert_array_equal(painted(cohort.locations)[0], NODULE)
    assert cohort.notes == ["2 specks that lay apart from their nodule were dropped from the masks."]
    assert "m.nii" in cohort.details[0]


@pytest.mark.parametrize("row", [{}, xyz(CENTRE)])
def test_the_pieces_of_one_nodule_stay_together(tmp_path, row):
    pieces = NODULE.copy()
    pieces[6] = False
    pieces[5, 17:19, 8] = True
    assert ndimage.label(pieces, np.ones((3, 3, 3)))[1] == 3
    assert_array_equal(mask_of(tmp_path, **save_both(tmp_path, CHEST, pieces), **row), pieces)


@pytest.mark.parametrize(
    "save",
    [
        lambda folder: save_nifti(folder / "m.nii", NODULE, np.diag([-1, -1, 1, 1])[:, [2, 1, 0, 3]]),
        lambda folder: save_nifti(folder / "m.nii", NODULE, codes=(0, 0)),
        lambda folder: save_nrrd(folder / "m.nrrd", NODULE[:10], np.eye(4)[:, [2, 1, 0, 3]]),
        lambda folder: save_nrrd(folder / "m.nrrd", NODULE, GRID - np.outer([-10, 20, -100, 0], [0, 0, 0, 1])),
    ],
    ids=["identity", "no codes", "cropped", "only the spacing"],
)
def test_a_mask_without_geometry_is_refused(tmp_path, save):
    mask = save(tmp_path)
    assert f"{mask} has lost its geometry" in reason_for(
        tmp_path, image=save_nifti(tmp_path / "a.nii", CHEST), mask=mask
    )


def test_a_mask_that_the_scan_cuts_through_is_refused(tmp_path):
    share = NODULE[7:].sum() / NODULE.sum()
    assert f"{share:.0%} of" in reason_for(tmp_path, **save_both(tmp_path, CHEST[:7], NODULE))


@pytest.mark.parametrize(
    ("axes", "words"),
    [(0, "head to foot"), (1, "front to back"), (2, "left to right"), ((1, 2), "front to back and left to right")],
)
@pytest.mark.parametrize("rows", [1, 4])
def test_mirrored_masks_stop_a_study(tmp_path, axes, words, rows):
    mask = save_nifti(tmp_path / "m.nii", np.flip(NODULE, axes))
    table = [{"image": save_nifti(tmp_path / f"{n}.nii", chest(seed=n)), "mask": mask} for n in range(rows)]
    with pytest.raises(InputError, match=f"on a nodule if mirrored {words}\\."):
        placed(tmp_path, *table, labelled=True)


@pytest.mark.parametrize("share", [0, 0.5, 1], ids=["lung", "lung and heart", "heart"])
def test_one_mask_on_nothing_is_left_out(tmp_path, share):
    heart = np.zeros(SHAPE, bool)
    heart[:, 30:, {0: 60, 0.5: 30, 1: 10}[share] :] = True
    files = save_both(tmp_path, chest((NODULE | heart, 20)), NODULE)
    astray = files | {"mask": save_nifti(tmp_path / "n.nii", ball((12, 42, 30)))}
    cohort = placed(tmp_path, files, astray, labelled=True)
    assert cohort.excluded[["nodule_id", "kind"]].to_numpy().tolist() == [["P1_2", "mask on nothing"]]


def test_many_masks_on_next_to_nothing_are_not_trusted(tmp_path):
    mask = save_nifti(tmp_path / "m.nii", NODULE)
    rows = [{"image": save_nifti(tmp_path / f"{n}.nii", chest((NODULE, -833), seed=n)), "mask": mask} for n in range(3)]
    with pytest.raises(InputError, match="3 of 3 masks lie on no nodule"):
        placed(tmp_path, *rows, labelled=True)
    assert placed(tmp_path, *rows).excluded["kind"].tolist() == ["mask on nothing"] * 3


CYST, LUMEN, AT_THE_WALL = ball(radius_mm=8), ball(radius_mm=7), ball((6, 18, 7))


@pytest.mark.parametrize(
    ("findings", "mask"),
    [
        ([(NODULE, -800)], NODULE),
        ([(AT_THE_WALL, -760)], AT_THE_WALL),
        ([(CYST, -100), (LUMEN, -1000)], CYST),
        ([(CYST, -100), (LUMEN, -1000)], LUMEN),
        ([(CYST, -100), (LUMEN, -1000)], CYST & ~LUMEN),
        ([(NODULE, -780), (NODULE[:, :, ::-1], 30)], NODULE),
    ],
    ids=["ground glass", "at the wall", "cyst", "lumen", "wall", "a solid one opposite"],
)
def test_faint_and_cystic_nodules_pass(tmp_path, findings, mask):
    files = save_both(tmp_path, chest(*findings), mask)
    assert_array_equal(mask_of(tmp_path, **files), mask)
