import numpy as np
import pytest
import SimpleITK as sitk

from builders import ORIGIN, SPACING, cropped, itk, save, table_cohort, volume
from nodulelab.imaging.masks import region

ARRAY = volume()
MASK = np.zeros(ARRAY.shape, np.uint8)
MASK[4:7, 17:24, 20:25] = 1


def read(folder, *rows):
    save(ARRAY, folder / "scan.nrrd")
    return table_cohort(folder, [{"image": "scan.nrrd", **row} for row in rows])


def finer():
    origin = np.subtract(ORIGIN, np.divide(SPACING, 3))
    return itk(MASK.repeat(3, 0).repeat(3, 1).repeat(3, 2), tuple(np.divide(SPACING, 3)), tuple(origin))


@pytest.mark.parametrize(
    "mask",
    [
        itk(MASK),
        itk(MASK * 255),
        itk(MASK * 2),
        sitk.DICOMOrient(itk(MASK), "RAI"),
        itk(MASK)[20:25, 17:24, 4:7],
        finer(),
    ],
    ids=["plain", "255", "2", "flipped", "a tight box", "a finer grid"],
)
def test_a_mask_lands_on_the_same_voxels_however_it_is_stored(tmp_path, mask):
    cohort = read(tmp_path, {"mask": save(mask, tmp_path / "mask.nii.gz").name})
    crops = cropped(cohort, 12)
    assert (crops.mask[0, 0] == MASK[5, 14:26, 16:28]).all()
    assert (crops.image[0, 0] == ARRAY[5, 14:26, 16:28]).all()
    assert cohort.nodules["diameter_mm"].item() == pytest.approx(np.hypot(6 * 0.9, 4 * 0.7) + 0.8)


def test_several_labels_need_a_column_and_an_empty_mask_is_left_out(tmp_path):
    two = MASK.copy()
    two[8, 3:5, 3:6] = 7
    save(two, tmp_path / "two.nrrd")
    save(MASK * 0, tmp_path / "empty.nrrd")
    cohort = read(tmp_path, {"mask": "two.nrrd", "mask_label": 7}, {"mask": "two.nrrd"}, {"mask": "empty.nrrd"})
    assert cropped(cohort).mask.sum() == 6
    assert cohort.excluded["kind"].tolist() == ["ambiguous mask", "empty mask"]
    assert "labels 1, 7. Name one in a column mask_label" in cohort.excluded["reason"][0]


def test_truncation_is_reported_and_a_tiny_mask_survives_resampling(tmp_path):
    speck = MASK * 0
    speck[5, 9, 9] = 1
    cohort = read(
        tmp_path, *({"mask": save(mask, tmp_path / f"{n}.nrrd").name} for n, mask in enumerate([MASK, speck]))
    )
    assert cropped(cohort, 6).truncated.tolist() == [True, False]
    assert cropped(cohort, 8, 4.0, "volume").mask[1].sum() == 1


@pytest.mark.parametrize(
    ("votes", "sizes"),
    [([0, 1, 2, 3, 4], (4, 3, 1)), ([0, 1, 2, 3], (3, 2, 1)), ([1, 1, 0], (2, 2, 2)), ([0], (0, 0, 0))],
)
def test_regions_are_taken_against_the_highest_vote(votes, sizes):
    assert tuple(region(np.array(votes), readers).sum() for readers in ("any", "half", "all")) == sizes
