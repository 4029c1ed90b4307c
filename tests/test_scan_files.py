"""Scans as converters and archives leave them."""

import gzip
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from numpy.testing import assert_array_equal

from builders import ROOT, cropped, save_patches, write_patches
from contour_builders import (
    CENTRE,
    CHEST,
    GRID,
    NODULE,
    SHAPE,
    chest,
    mask_of,
    placed,
    reason_for,
    restored,
    save_metaimage,
    save_nifti,
    save_nrrd,
    save_series,
    turned,
    xyz,
)
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.guards.errors import InputError

PATCH = CHEST[6, 14:22, 13:21]
SHIFTED = GRID + np.outer([15, 15, 0, 0], [0, 0, 0, 1])


def patch_of(folder, image, grid=GRID, **row):
    cohort = placed(folder, {"image": image, **xyz(CENTRE, grid), **row})
    assert cohort.excluded["reason"].tolist() == []
    return cropped(cohort).image[0, 0]


@pytest.mark.parametrize(
    ("name", "grid", "options"),
    [
        ("a.nii", turned(tilt=20), {"codes": (1, 1)}),
        ("a.nii", turned((5, -8, 12), -15), {"codes": (2, 1)}),
        ("a.nii", GRID + np.outer([0.01, 0, 0, 0], [0, 1, 0, 0]), {}),
        ("a.nii", GRID, {"codes": (1, 1), "qform": SHIFTED}),
        ("a.nii", GRID, {"codes": (2, 1), "qform": np.diag([-1, -1, 1, 1])[:, [2, 1, 0, 3]]}),
        ("a.nii", turned((5, -8, 12)), {"codes": (0, 1)}),
        ("a.nii", GRID, {"unit": "meter", "codes": (1, 1)}),
        ("a.nii.gz", GRID, {"unit": "micron", "codes": (0, 1)}),
        ("a.nii", GRID, {"kind": nib.Nifti2Image}),
        ("a.hdr", GRID, {"kind": nib.Nifti1Pair}),
        ("a.img.gz", GRID, {"kind": nib.Nifti1Pair}),
    ],
    ids=["tilt", "oblique", "skew", "stale", "identity", "qform", "metres", "microns", "2", "pair", "packed pair"],
)
def test_a_point_lands_where_a_nifti_files_matrix_says(tmp_path, name, grid, options):
    assert_array_equal(patch_of(tmp_path, save_nifti(tmp_path / name, CHEST, grid, **options), grid), PATCH)


@pytest.mark.parametrize(
    ("sform", "qform", "said"),
    [
        (GRID, restored(CHEST, GRID, flips=[2])[1], "are mirror images"),
        (GRID, GRID @ np.diag([2, 1, 1, 1]), "0.7 x 0.9 x 2 and 0.7 x 0.9 x 4 mm"),
        (SHIFTED, GRID, "lie up to 21.2 mm apart"),
    ],
)
def test_a_conflict_of_the_two_matrices_is_refused(tmp_path, sform, qform, said):
    save_nifti(tmp_path / "a.nii", CHEST, sform, (1, 1), qform)
    assert said in reason_for(tmp_path, image="a.nii", **xyz(CENTRE))
    assert said in reason_for(tmp_path, image="a.nii", mask=save_nifti(tmp_path / "m.nii", NODULE, qform))


def test_a_fourth_axis_may_hold_one_volume(tmp_path):
    assert_array_equal(patch_of(tmp_path, save_nifti(tmp_path / "a.nii", CHEST[None])), PATCH)
    save_nifti(tmp_path / "a.nii", np.stack([CHEST, CHEST]))
    assert "its size is (60, 56, 20, 2)" in reason_for(tmp_path, image="a.nii", **xyz(CENTRE))


def test_a_nifti_file_with_neither_matrix_has_only_indices(tmp_path):
    save_nifti(tmp_path / "a.nii", CHEST, codes=(0, 0))
    assert "Set coordinates: voxel" in reason_for(tmp_path, image="a.nii", **xyz(CENTRE))
    cohort = placed(tmp_path, {"image": "a.nii", "x": 17, "y": 18, "z": 6}, coordinates="voxel")
    assert_array_equal(cropped(cohort).image[0, 0], PATCH)
    assert cropped(cohort).spacing_mm[0] == pytest.approx([2, 0.9, 0.7])
    assert_array_equal(mask_of(tmp_path, "a.nii", save_nifti(tmp_path / "m.nii", NODULE, codes=(0, 0))), NODULE)
    assert "a.nii has lost its geometry" in reason_for(
        tmp_path, image="a.nii", mask=save_nrrd(tmp_path / "m.nrrd", NODULE)
    )


@pytest.mark.parametrize("named", ["a.hdr", "a.img.gz"])
def test_a_pair_is_watched_and_must_be_whole(tmp_path, named):
    save_nifti(tmp_path / "a.hdr", CHEST, kind=nib.Nifti1Pair)
    voxels = (tmp_path / "a.img").read_bytes()
    (tmp_path / "a.img").write_bytes(voxels[:-2])
    assert "a.img is cut short" in reason_for(tmp_path, image="a.hdr", **xyz(CENTRE))
    (tmp_path / "a.img").unlink()
    missing = placed(tmp_path, {"image": named, **xyz(CENTRE)})
    assert {"a.hdr", "a.img.gz"} <= {Path(path).name for path in missing.watched}
    (tmp_path / "a.img.gz").write_bytes(gzip.compress(voxels))
    assert_array_equal(patch_of(tmp_path, named), PATCH)


@pytest.mark.parametrize(
    "data", ["s%02d.raw 1 20 1", "s%02d.raw", "\n".join(["LIST", *(f"s{n:02}.raw" for n in range(1, 21))])]
)
def test_metaimage_with_a_file_per_slice(tmp_path, data):
    assert_array_equal(patch_of(tmp_path, save_metaimage(tmp_path / "a.mhd", CHEST, data=data)), PATCH)
    row = {"image": "a.mhd", **xyz(CENTRE)}
    assert set(map(str, tmp_path.glob("s*.raw"))) < set(placed(tmp_path, row).watched)
    (tmp_path / "s07.raw").write_bytes(b"\0" * 100)
    assert "cut short" in reason_for(tmp_path, **row)
    (tmp_path / "s07.raw").unlink()
    assert "s07.raw does not exist" in reason_for(tmp_path, **row)


CORNERS = np.broadcast_to(np.hypot(*np.indices(SHAPE[1:]) - 28) > 32, SHAPE)
NOT_HU = {
    "stored, with padding": np.where(CORNERS, -2000, CHEST + 1024),
    "stored, filled with air": np.where(CORNERS, -1024, CHEST + 1024),
    "stored, with noise below zero": CHEST + 880,
    "rescaled twice": CHEST - 1024,
    "windowed": np.where(CORNERS, -3024, (CHEST + 1000) // 6),
}


@pytest.mark.parametrize("form", NOT_HU)
def test_values_that_are_not_hu_stop_a_study_but_cost_a_prediction_only_their_rows(tmp_path, form):
    save_nrrd(tmp_path / "bad.nrrd", NOT_HU[form])
    save_nrrd(tmp_path / "good.nrrd", np.where(CORNERS, -2000, CHEST))
    rows = [{"image": name, **xyz(CENTRE)} for name in ("bad.nrrd", "good.nrrd")]
    with pytest.raises(InputError, match=r"bad\.nrrd is not in Hounsfield units"):
        placed(tmp_path, *rows, labelled=True)
    cohort = placed(tmp_path, *rows, {"image": "", **xyz(CENTRE)})
    assert cohort.nodules["nodule_id"].tolist() == ["P1_2"]
    assert sorted(cohort.excluded["kind"]) == ["missing file", "not in HU"]


def test_one_patch_that_is_not_in_hu(tmp_path):
    table = save_patches(tmp_path, 3)
    images = np.load(tmp_path / "patches.npz")["image"]
    images[2] += 1024
    write_patches(tmp_path, table, images)
    excluded = read_cohort(tmp_path, {"format": "patches"}, labelled=False).excluded
    assert excluded[["nodule_id", "kind"]].to_numpy().tolist() == [["Pn2", "not in HU"]]
    with pytest.raises(InputError, match="not in Hounsfield units"):
        read_cohort(tmp_path, {"format": "patches"})


def mislabelled(path):
    explicit, implicit = b"UI\x14\x001.2.840.10008.1.2.1\0", b"UI\x14\x001.2.840.10008.1.2\0\0\0"
    assert explicit in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(explicit, implicit))


def packed_and_padded(path):
    dataset = pydicom.dcmread(path)
    dataset.compress(pydicom.uid.RLELossless)
    dataset.DataSetTrailingPadding = bytes(5000)
    dataset.save_as(path)


def headerless(path):
    dataset = pydicom.dcmread(path)
    dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
    dataset.save_as(path, implicit_vr=True)


def big_endian(path):
    dataset = pydicom.dcmread(path)
    dataset.PixelData = dataset.pixel_array.astype(">i2").tobytes()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRBigEndian
    pydicom.dcmwrite(path, dataset, implicit_vr=False, little_endian=False, force_encoding=True)


ODDITIES = {
    "explicit called implicit": mislabelled,
    "trailing padding": packed_and_padded,
    "trailing zeros": lambda path: path.write_bytes(path.read_bytes() + bytes(4096)),
    "no preamble": lambda path: path.write_bytes(path.read_bytes()[132:]),
    "no header": headerless,
    "big endian": big_endian,
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_whatever_pydicom_reads_is_read(tmp_path, oddity):
    for path in save_series(tmp_path / "ct", CHEST).iterdir():
        ODDITIES[oddity](path)
    assert_array_equal(patch_of(tmp_path, "ct"), PATCH)


def test_a_compressed_slice_that_is_cut_short_is_named(tmp_path):
    path = save_series(tmp_path / "ct", CHEST) / "ct15"
    packed_and_padded(path)
    path.write_bytes(path.read_bytes()[:-6000])
    assert "ct15" in reason_for(tmp_path, image="ct", **xyz(CENTRE))


@pytest.mark.parametrize("offset", [0, 0.4, 0.5])
@pytest.mark.parametrize("numbered", [True, False])
def test_two_passes_in_one_series_are_never_shuffled(tmp_path, offset, numbered):
    first, second = ({"AcquisitionNumber": number} if numbered else {} for number in (1, 2))
    save_series(tmp_path / "ct", CHEST, **first)
    save_series(tmp_path / "ct", chest(seed=1), slices=np.arange(20) + offset, prefix="late", first=21, **second)
    reason = reason_for(tmp_path, image="ct", **xyz(CENTRE))
    if numbered:
        assert "the acquisitions 1 and 2" in reason
        assert_array_equal(patch_of(tmp_path, "ct", acquisition_number=1), PATCH)
    else:
        assert "/ct0" in reason
        assert "/late0" in reason


def test_slabs_that_follow_each_other_are_one_scan(tmp_path):
    for slab in range(5):
        slices = np.arange(4) + 4 * slab
        save_series(tmp_path / "ct", CHEST[slices], GRID, slices, f"{slab}-", 1 + 4 * slab, AcquisitionNumber=slab)
    assert_array_equal(patch_of(tmp_path, "ct"), PATCH)


@pytest.mark.parametrize(
    ("grid", "slices"), [(GRID, np.r_[:2, 5:23]), (turned(tilt=20), range(20))], ids=["gap", "tilt"]
)
def test_a_mask_drawn_on_itks_evened_out_reading_keeps_its_slices(tmp_path, grid, slices):
    ct = save_series(tmp_path / "ct", CHEST, grid, slices)
    mask = sitk.GetImageFromArray(NODULE.astype(np.uint8))
    mask.CopyInformation(sitk.ReadImage(sorted(map(str, ct.iterdir()))))
    sitk.WriteImage(mask, tmp_path / "m.nrrd")
    assert_array_equal(mask_of(tmp_path, ct, "m.nrrd"), NODULE)


def test_slices_missing_within_a_mask_are_named(tmp_path):
    kept = np.r_[:5, 8:20]
    ct = save_series(tmp_path / "ct", CHEST[kept], slices=kept)
    reason = reason_for(tmp_path, image=ct, mask=save_nifti(tmp_path / "m.nii", NODULE))
    assert "lacks 3 slices within the nodule, above z = -92.0 mm" in reason


def test_paths_stay_as_written_so_that_a_copied_study_reads_its_own_files(tmp_path, monkeypatch):
    (tmp_path / "a/data").mkdir(parents=True)
    save_series(tmp_path / "a/data/real", CHEST, PatientID="000100")
    (tmp_path / "a/data/link").symlink_to("real")
    save_nifti(tmp_path / "a/data/m.nii", NODULE)
    monkeypatch.chdir(tmp_path / "a")
    cohort = placed(Path("data"), {"image": "link/ct03", "mask": "m.nii"}, {"image": "link", "mask": "later"})
    assert set(cohort.watched) == {f"data/{name}" for name in ("nodules.csv", "link", "link/ct03", "m.nii", "later")}
    assert cohort.nodules["header_digest"].tolist() == [sha256(b"000100").hexdigest()[:24]]
    shutil.move(tmp_path / "a", tmp_path / "b")
    monkeypatch.chdir(tmp_path / "b")
    assert cropped(cohort, 24).mask.sum() == NODULE.sum((1, 2)).max()


def test_reading_an_image_leaves_simpleitks_settings_alone(tmp_path):
    script = """
import sys, pathlib
from SimpleITK import ProcessObject
state = lambda: (ProcessObject.GetGlobalDefaultNumberOfThreads(), ProcessObject.GetGlobalWarningDisplay())
before = state()
from nodulelab.imaging.volumes import open_volume
open_volume(pathlib.Path(sys.argv[1]))
print(state() == before)
"""
    command = [sys.executable, "-c", script, save_nrrd(tmp_path / "a.nrrd", CHEST)]
    assert subprocess.check_output(command, cwd=ROOT / "workflow_scripts", text=True) == "True\n"
