"""The archives of real and reported files, and what the checks on masks cost good data."""

import nibabel as nib
import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk

from builders import launch, write_config
from contour_builders import CHEST, NODULE, painted, placed, save_nifti
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import cut_all
from nodulelab.imaging.settings import Crop

TABLE = {"format": "table", "coordinates": "lps"}
REFUSED = {
    "dicom_interleaved_phases": "the acquisitions 1 and 2",
    "mask_without_geometry": "has lost its geometry",
    "nifti_stored_values_with_padding": "is not in Hounsfield units",
    "seg_hidden_segment": "1 (nodule), 2 (margin). Name one in a column mask_label",
}
IBSI = {
    "ibsi contours": {"image": "ibsi-ct/dicom/image", "mask": "ibsi-ct/dicom/mask", "mask_label": "gtv-1"},
    "ibsi nifti": {"image": "ibsi-ct/nifti/image/phantom.nii.gz", "mask": "ibsi-ct/nifti/mask/mask.nii.gz"},
}
# Each segment's file, layer and label value.
SLICER = {"right lung": ("Segmentation", 0, 5), "overlapping sphere": ("SegmentationOverlapping", 1, 1)}


@pytest.fixture(scope="module")
def files(unpacked):
    return unpacked("input-cases.tar.xz", "public-masks.tar.xz")


def rows_of(files, case):
    row = pd.read_csv(files / "input-cases" / case / "nodules.csv").iloc[0].to_dict()
    return row | {key: f"input-cases/{case}/{row[key]}" for key in ("image", "mask") if key in row}


@pytest.fixture(scope="module")
def run(files):
    """One run over every case but the one that must stop it. Most are the same nodule, so each is a cohort."""
    cases = sorted({path.parent.name for path in files.glob("input-cases/*/nodules.csv")})
    rows = [rows_of(files, case) | {"nodule_id": case} for case in cases if "stored_values" not in case]
    public = dict(IBSI)
    for name, (file, _, _) in SLICER.items():
        public[name] = {"image": "slicer/CTChest4.nrrd", "mask": f"slicer/{file}.seg.nrrd", "mask_label": name}
    public["seg"] = {"image": "highdicom/ct_image.dcm", "mask": "highdicom/seg_image_ct_binary_single_frame.dcm"}
    for name, row in public.items():
        rows.append(row | {"nodule_id": name} | {key: f"public-masks/{row[key]}" for key in ("image", "mask")})
    # A cohort of nothing but a refused row would stop the run.
    sound = {"nodule_id": "sound", "patient_id": "P1", "label": 1}
    sound |= {"image": save_nifti(files / "ct.nii", CHEST).name, "mask": save_nifti(files / "mask.nii", NODULE).name}
    cohorts = {f"c{number}": {"format": "table", "path": f"c{number}.csv"} for number in range(len(rows))}
    for row, cohort in zip(rows, cohorts.values(), strict=True):
        some = [row | {"patient_id": "P1", "label": 1}, *[sound] * (row["nodule_id"] in REFUSED)]
        pd.DataFrame(some).to_csv(files / cohort["path"], index=False)
    study = {
        "crop": {"size_px": 32},
        "features": {"glcm": {"kind": "glcm"}},
        "models": {"m": {"classifier": "logistic", "features": ["glcm"]}},
    }
    write_config(files, cohorts, *({"name": name, "cohort": name} | study for name in cohorts))
    launch(files, "run", "crop")
    return files / "results/cohorts"


def stored(run, name):
    tables = [pd.read_parquet(path) for path in sorted(run.glob(f"*/{name}.parquet"))]
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def test_every_reported_case_through_the_workflow(run):
    excluded = stored(run, "excluded").set_index("nodule_id")["reason"]
    assert set(excluded.index) == set(REFUSED) - {"nifti_stored_values_with_padding"}
    assert all(REFUSED[case] in reason for case, reason in excluded.items())
    shards = [Crops.load(path) for path in run.rglob("*.npz")]
    crops = {str(shard.nodule_id[row]): shard[row : row + 1] for shard in shards for row in range(len(shard))}
    source = run.parents[1] / "input-cases"
    image, mask = (nib.load(source / f"clean/{name}.nii.gz").get_fdata().T for name in ("image", "mask"))
    cases = {path.parent.name for path in source.glob("*/nodules.csv")} - set(REFUSED)
    assert len(cases) == 14
    for case in cases:
        assert (crops[case].image[0, 0] == image[22, 32:64, 21:53]).all(), case
        assert case == "nifti_gantry_tilt" or (crops[case].mask[0, 0] == mask[22, 32:64, 21:53]).all(), case
    locations = stored(run, "locations").set_index("nodule_id")
    assert set(locations["mask_votes"][list(cases - {"nifti_gantry_tilt"})].map(sum)) == {mask.sum()}


def test_slicers_and_highdicoms_files_through_the_workflow(files, run):
    locations = stored(run, "locations").set_index("nodule_id")
    for name, (file, layer, value) in SLICER.items():
        array = sitk.GetArrayFromImage(sitk.ReadImage(files / f"public-masks/slicer/{file}.seg.nrrd"))
        expected = array.reshape(34, 128, 128, -1)[:, ::-1, ::-1, layer] == value
        assert (painted(locations.loc[[name]], expected.shape)[0] == expected).all()
    drawn = pydicom.dcmread(files / "public-masks/highdicom/seg_image_ct_binary_single_frame.dcm").pixel_array
    found = painted(locations.loc[["seg"]], (1, 128, 128))[0, 0]
    assert (found <= drawn).all()
    assert found.sum() > 0.99 * drawn.sum()


@pytest.mark.parametrize("case", REFUSED)
def test_a_refused_case_names_its_cause(files, case):
    cohort = read_cohort(files / "input-cases" / case / "nodules.csv", TABLE, labelled=False)
    assert REFUSED[case] in cohort.excluded["reason"].item()


@pytest.mark.parametrize("kind", ["binary", "binary_fractional", "true_fractional", "binary_overlap"])
def test_highdicoms_segs_of_several_frames(files, tmp_path, kind):
    path = files / f"public-masks/highdicom/seg_image_ct_{kind}.dcm"
    row = {"mask": path, "mask_label": "First Segment"}
    reason = placed(tmp_path, row | {"image": path.with_name("ct_image.dcm")}).excluded["reason"].item()
    assert "drawn on another series" in reason

    # Their own series is not among the samples, so one is made on their grid, with their first segment in it.
    dataset = pydicom.dcmread(path)
    expected = np.zeros((170, 16, 16), bool)
    for group, plane in zip(dataset.PerFrameFunctionalGroupsSequence, dataset.pixel_array, strict=True):
        *origin, z = map(float, group.PlanePositionSequence[0].ImagePositionPatient)
        if group.SegmentIdentificationSequence[0].ReferencedSegmentNumber == 1:
            expected[round((z + 99.48) / 1.25)] = plane >= (128 if "fractional" in kind else 1)
    image = sitk.GetImageFromArray(np.where(expected, 20, -850).astype(np.int16))
    pixel_mm = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
    image.SetSpacing([*map(float, pixel_mm), 1.25])
    image.SetOrigin([*origin, -99.48])
    sitk.WriteImage(image, tmp_path / "ct.nrrd")
    cohort = placed(tmp_path, row | {"image": "ct.nrrd", "x": origin[0] + 4, "y": origin[1] + 4, "z": 104.27})
    expected[0] = False
    assert (painted(cohort.locations, expected.shape)[0] == expected).all()


def test_the_ibsi_structure_set_matches_its_nifti_mask(files, run, monkeypatch):
    monkeypatch.chdir(files)
    drawn = nib.load(files / "public-masks" / IBSI["ibsi nifti"]["mask"])
    expected = drawn.get_fdata().T > 0
    locations = stored(run, "locations").query("nodule_id in @IBSI")
    from_contours, from_nifti = painted(locations, expected.shape)
    assert (from_nifti == expected).all()
    assert 2 * (from_contours & expected).sum() / (from_contours.sum() + expected.sum()) >= 0.97
    volumes_mm3 = cut_all(locations, Crop(size_px=160, spacing_mm=1, view="volume")).mask.sum((1, 2, 3))
    assert volumes_mm3 == pytest.approx(expected.sum() * np.prod(drawn.header.get_zooms()), rel=0.02)


@pytest.mark.parametrize(
    ("archive", "step", "count"), [("lidc-stacks.tar.xz", 10, 207), ("lidc-volumes.tar.gz", 1, 799)]
)
def test_the_checks_cost_lidc_no_nodule_and_no_readers_voxel(unpacked, archive, step, count):
    path = next(unpacked(archive).glob("*/nodules.csv"))
    table = pd.read_csv(path, dtype=str)[::step]
    table.to_csv(path, index=False)
    cohort = read_cohort(path, TABLE)
    assert (len(cohort.nodules), len(cohort.excluded)) == (count, 0)
    for (_, names), found in zip(
        table.filter(regex=r"^mask(_\d)?$").iterrows(), cohort.locations.itertuples(), strict=True
    ):
        drawn = [np.count_nonzero(nib.load(path.parent / name).dataobj) for name in names.dropna()]
        assert sum(found.mask_votes) == sum(drawn)
        if len(drawn) > 1:
            bits = np.frombuffer(found.mask_readers, np.uint16)
            assert [np.count_nonzero(bits & 1 << k) for k in np.flatnonzero(names.notna())] == drawn


@pytest.mark.parametrize(("name", "count"), [("luna16-patches", 6512), ("lidc-patches", 2085)])
def test_the_checks_cost_the_patches_no_nodule(data, name, count):
    cohort = read_cohort(data / name, {"format": "patches"})
    assert (len(cohort.nodules), len(cohort.excluded)) == (count, 0)
