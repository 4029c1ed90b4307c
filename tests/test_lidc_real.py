from collections import Counter

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
from scipy.ndimage import binary_dilation

from builders import table_cohort
from contour_builders import painted, placed
from nodulelab.cohorts import outlines
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.cohorts.lidc_xml import RATINGS, read_annotations
from nodulelab.guards.errors import InputError
from nodulelab.imaging.cutting import cut_all
from nodulelab.imaging.settings import Crop


@pytest.fixture(scope="module")
def scans(unpacked):
    return unpacked(*(f"lidc-scans/LIDC-IDRI-{name}.tar.xz" for name in ("0001", "0012", "0001-seg-sr")))


@pytest.fixture(scope="module")
def cohort(scans):
    return read_cohort(scans, {"format": "lidc"})


def test_all_xml_files_against_pylidc(data, unpacked):
    files = sorted(unpacked("lidc-annotations/LIDC-XML-only.tar.gz").rglob("*.xml"))
    annotations = read_annotations(files)
    assert (len(files), annotations.radiographs, len(annotations.marks)) == (1319, 283, 1018)
    assert not annotations.unreadable
    assert not annotations.conflicts
    assert sum(map(len, annotations.marks.values())) == 6861

    spacing = pd.read_csv(data / "lidc-annotations/pylidc_series.csv", index_col="series_uid")["spacing_mm"]
    reference = pd.read_csv(data / "lidc-annotations/pylidc_annotations.csv", dtype={"xml_nodule_id": str})
    theirs = Counter(
        tuple(sorted(rows[["series_uid", "xml_nodule_id", *RATINGS]].itertuples(index=False, name=None)))
        for _, rows in reference.groupby("nodule_key")
    )
    ours = Counter(
        tuple(sorted((uid, mark.name, *mark.ratings.values()) for mark in group if mark.ratings["malignancy"]))
        for uid, marks in annotations.marks.items()
        for group, _ in outlines.group_marks(marks, np.full(2, spacing[uid]))
    )
    assert Counter(sum(ours.elements(), ())) == Counter(sum(theirs.elements(), ()))
    assert (len(reference), theirs.total()) == (6859, 2651)
    assert (ours & theirs).total() >= 0.98 * 2651


def test_crops_and_masks_equal_the_reference_patches(data, scans, cohort):
    table = pd.read_csv(data / "lidc-patches/nodules.csv")
    patches = np.load(data / "lidc-patches/patches.npz")
    images, masks = patches["image"], patches["mask"]
    headers = {
        d.SOPInstanceUID: d for path in scans.rglob("000*.dcm") if (d := pydicom.dcmread(path, stop_before_pixels=True))
    }
    rows = table[table["series_uid"].isin(cohort.nodules["scan_id"])]
    assert len(rows) >= 12
    for index, row in rows.iterrows():
        header = headers[row["sop_uid"]]
        centre = np.array([row["first_row"], row["first_column"]]) + 35
        xyz = np.add(header.ImagePositionPatient, [*centre[::-1] * float(header.PixelSpacing[0]), 0])
        ours = np.linalg.norm(cohort.nodules[["x", "y", "z"]] - xyz, axis=1).argmin()
        depths = sorted(
            float(d.ImagePositionPatient[2]) for d in headers.values() if d.SeriesInstanceUID == row["series_uid"]
        )
        moved = cohort.locations.iloc[[ours]].assign(slice=depths.index(xyz[2]), row=centre[0], column=centre[1])
        crops = cut_all(moved, Crop(size_px=71))
        assert (crops.image[0, 0] == images[index]).all()
        assert (crops.mask[0, 0] == masks[index]).all()
        # pylidc measures each reader's outline, which runs a pixel outside the mask.
        assert cohort.nodules["diameter_mm"][ours] == pytest.approx(row["diameter_mm"] - row["spacing_mm"], abs=1.2)
        assert sorted(cohort.nodules["ratings"][ours]) == sorted(map(float, row["ratings"].split()))


def test_dicom_seg_gives_the_masks_of_the_xml(scans, cohort, tmp_path):
    series = next(scans.glob("LIDC-IDRI-0001/1.*/1.*"))
    masks = {f"mask_{number}": path for number, path in enumerate(sorted(scans.rglob("SEG/*.dcm")), 1)}
    segmented = table_cohort(tmp_path, [{"image": series, **masks}])

    assert segmented.excluded.empty
    assert segmented.nodules["header_digest"].item() == cohort.nodules["header_digest"][0] != ""
    from_seg, from_xml = (painted(each, (133, 512, 512)).sum(0) for each in (segmented.locations, cohort.locations[:1]))
    assert from_seg.max() == from_xml.max() == 4
    for readers in range(1, 5):
        inner, outer = from_xml >= readers, from_seg >= readers
        assert (outer >= inner).all()
        # The two may differ by the outline itself, which is one pixel wide.
        assert (outer & ~binary_dilation(inner, np.ones((1, 3, 3)))).sum() <= 0.01 * outer.sum()


def test_whole_series_keep_their_nodules_but_not_mirrored_masks(scans, cohort, tmp_path):
    assert (len(cohort.nodules), len(cohort.excluded)) == (13, 0)
    series = next(scans.glob("LIDC-IDRI-0012/1.*/1.*"))
    grid = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(series))
    rows = {"": [], "mirrored": []}
    for number in range(1, 13):
        votes = painted(cohort.locations[number : number + 1], grid.GetSize()[::-1])[0]
        for name, array in (("", votes), ("mirrored", np.flip(votes, number % 3))):
            mask = sitk.GetImageFromArray((array > 0).view(np.uint8))
            mask.CopyInformation(grid)
            low, high = (np.array([end(axis) for axis in array.nonzero()])[::-1] for end in (np.min, np.max))
            sitk.WriteImage(
                mask[tuple(map(slice, low.tolist(), (high + 1).tolist()))],
                tmp_path / f"{name}{number}.nrrd",
            )
            rows[name].append({"image": series, "mask": f"{name}{number}.nrrd"})
    assert len(placed(tmp_path, *rows[""], labelled=True).nodules) == 12
    with pytest.raises(InputError, match="of 12 masks lie on no nodule"):
        placed(tmp_path, *rows["mirrored"], labelled=True)
