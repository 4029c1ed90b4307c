import json

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml
from pydantic import ValidationError

from builders import SPACING, itk, save, save_dicom, table_cohort, write_patches
from feature_builders import ball, comparable, extracted, located, measured, nodule
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.features.settings import Radiomics, feature_set
from nodulelab.guards.errors import InputError
from nodulelab.models import trials

FEW = {"shape": None, "firstorder": ["Mean", "Maximum", "Energy"], "glcm": ["Contrast", "JointEntropy"], "glrlm": []}
FILES = {
    "resampled": {
        "imageType": {"Original": {}, "Wavelet": {"binWidth": 10}, "LoG": {"sigma": [1.0, 2.5]}},
        "setting": {"resampledPixelSpacing": [1, 1, 1], "padDistance": 10, "resegmentRange": [-50, 400]},
    },
    "native": {"imageType": {"Wavelet": {"wavelet": "db2", "level": 2}, "LoG": {"sigma": [1.0]}, "Gradient": {}}},
    "by slice": {
        "imageType": {"Original": {}, "Wavelet": {}},
        "setting": {"force2D": True, "resampledPixelSpacing": [1.2, 1.2, 0], "interpolator": "sitkLinear"},
    },
    "normalised": {"setting": {"normalize": True, "normalizeScale": 100, "removeOutliers": 3, "binCount": 16}},
    "scaled": {"imageType": {"Square": {}, "Exponential": {}, "LBP2D": {}}},
    "cropped first": {"imageType": {"Logarithm": {}, "LoG": {"sigma": [2.0]}}, "setting": {"preCrop": True}},
}


@pytest.fixture(scope="module")
def scan():
    """Large enough for a part to be cut, with the nodule near one end, and padding and bone far from it."""
    image, mask = nodule((22, 90, 100), (2.5, 6, 7), centre=(4, 38, 45))
    image[:, :4, :4], image[-2:, -4:, -4:] = -2048, 1500
    return image, mask


def written(folder, parameters):
    path = folder / "params.yaml"
    path.write_text(parameters if isinstance(parameters, str) else yaml.safe_dump({"featureClass": FEW} | parameters))
    return str(path)


def assert_pyradiomics(locations, file, image, mask):
    theirs = extracted(file, image, mask)
    assert comparable(measured(locations, parameters=file)) == pytest.approx(theirs, rel=1e-6, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "stored", "suffix"),
    [
        *((name, "LPS", "nrrd") for name in FILES),
        *((name, "RAI", "nii") for name in ("resampled", "native")),
        *((name, "PIL", "mha") for name in ("resampled", "native", "by slice")),
    ],
)
def test_values_equal_pyradiomics_on_the_users_files(tmp_path, scan, name, stored, suffix):
    locations = located(tmp_path, *(sitk.DICOMOrient(itk(each), stored) for each in scan), suffix=suffix)
    files = (tmp_path / f"{each}.{suffix}" for each in ("image", "mask"))
    assert_pyradiomics(locations, written(tmp_path, FILES[name]), *files)


def test_an_oblique_scan_of_floats(tmp_path, scan):
    images = [itk(scan[0].astype(np.float32) + 0.25), itk(scan[1])]
    for image in images:
        image.SetDirection(sitk.VersorTransform((0, 0, 1), 0.2).GetMatrix())
    file = written(tmp_path, {"setting": {"resampledPixelSpacing": [1.13, 1.13, 1.13]}})
    assert_pyradiomics(located(tmp_path, *images), file, tmp_path / "image.nrrd", tmp_path / "mask.nrrd")


def test_a_scan_of_two_slices_gets_a_true_spline(tmp_path):
    """The mirrored cubic spline through two values is 3t² - 2t³, which is 27/32 at three quarters."""
    disc = ball((20, 20), 4)
    image = np.stack([np.where(disc, hu, -900) for hu in (0, 320)]).astype(np.float32)
    locations = located(tmp_path, image, np.stack([disc] * 2).astype(np.uint8), spacing=(1, 1, 2))
    table = measured(locations, parameters=written(tmp_path, {"setting": {"resampledPixelSpacing": [1, 1, 1]}}))
    assert table["radiomics_firstorder_mean"].item() == pytest.approx(160)
    assert table["radiomics_firstorder_maximum"].item() == pytest.approx(320 * 27 / 32)


def dicom_locations(folder, image, mask, kept, rounding=0):
    save_dicom(folder / "series", image[kept], depths=kept + rounding * (kept % 2))
    save(mask, folder / "mask.nrrd")
    return table_cohort(folder, [{"image": "series", "mask": "mask.nrrd"}]).locations


@pytest.mark.parametrize("rounding", [0, 0.005])
def test_a_dicom_series(tmp_path, scan, rounding):
    locations = dicom_locations(tmp_path, *scan, np.arange(22), rounding)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "series")))
    mask = itk(scan[1])
    mask.CopyInformation(image)
    assert_pyradiomics(locations, written(tmp_path, FILES["resampled"]), image, mask)


def test_a_series_with_a_gap_is_measured_on_even_slices(tmp_path):
    image, mask = nodule((22, 40, 44), (2.5, 6, 7), centre=(14, 20, 20))
    locations = dicom_locations(tmp_path, image, mask, np.r_[0, 1, 6:22])
    assert_pyradiomics(locations, written(tmp_path, {"imageType": {"Wavelet": {}}}), itk(image), itk(mask))


def test_patches_get_the_2d_forms(tmp_path):
    image, mask = nodule((41, 41), (6, 9))
    table = pd.DataFrame({"nodule_id": ["n"], "patient_id": "p", "spacing_mm": 0.7, "label": 1})
    write_patches(tmp_path, table, image[None], mask[None])
    ours = measured(
        read_cohort(tmp_path, {"format": "patches"}).locations, parameters=written(tmp_path, FILES["by slice"])
    )
    flat = FILES["by slice"] | {
        "featureClass": FEW | {"shape2D": None},
        "setting": {"resampledPixelSpacing": [1.2, 1.2], "interpolator": "sitkLinear"},
    }
    theirs = extracted(flat, *(itk(each, (0.7, 0.7), (0, 0)) for each in (image, mask)))
    assert comparable(ours) == pytest.approx(theirs)


def test_a_rim_a_copy_and_the_masks_label(tmp_path):
    shape = (17, 17, 17)
    image = np.select([ball(shape, 3), ball(shape, 5.5)], [50, -500], -900).astype(np.int16)
    locations = located(tmp_path, image, ball(shape, 3).astype(np.uint8) * 255)
    file = written(tmp_path, {"setting": {"label": 255}})
    assert measured(locations, parameters=file, rim_mm=2)["radiomics_firstorder_mean"].item() == -500
    pd.testing.assert_frame_equal(measured(locations, "turn90", parameters=file), measured(locations, parameters=file))


def test_a_region_that_pyradiomics_refuses_has_every_column_and_no_value(tmp_path, capsys):
    locations = located(tmp_path, *nodule((12, 20, 20), 3), spacing=SPACING)
    refused, taken = (
        measured(locations, parameters=written(tmp_path, FILES["native"] | {"setting": {"minimumROISize": least}}))
        for least in (500, 5)
    )
    assert list(refused) == list(taken)
    assert refused.isna().all(axis=None)
    assert "Nodule n has no values: Size of the ROI is too small" in capsys.readouterr().err


def test_the_settings_carry_the_files_content(tmp_path):
    file = written(tmp_path, "imageType:\n  Original:\n  LoG: {sigma: [1.0]}\nsetting: {binWidth: 1e1}")
    before = Radiomics(parameters=file)
    assert before.parameters["setting"] == {"binWidth": 10}
    assert "bin_width_hu" not in before.dump()
    assert before.needs_trial
    assert not Radiomics().needs_trial
    assert before.crop.view == "volume"
    assert Radiomics(parameters=written(tmp_path, "setting: {binWidth: 5}")).dump() != before.dump()
    (tmp_path / "params.yaml").unlink()
    for text in (json.dumps(before.dump()), before.model_dump_json()):
        assert feature_set(json.loads(text)) == before
        assert str(tmp_path) not in text
    trials.main(json.dumps([before.dump() | {"crop": {"size_px": 12}}]))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("settings: {binWidth: 5}", "unknown key 'settings'. Did you mean 'setting'"),
        ("setting: {binWidth: 5", "is not valid YAML"),
        ("- setting", "should hold pyradiomics' sections"),
        ("setting: 5", "'setting' should be keys with values"),
        ("setting: {binwidth: 5}", "setting: unknown key 'binwidth'. Did you mean 'binWidth'"),
        ("imageType: {LoG: {sigmas: [1]}}", "imageType.LoG: unknown key 'sigmas'"),
        ("imageType: {Original: {}, LoG: {}}", "imageType.LoG gives no image"),
        ("imageType: {LoG: {}}", "imageType.LoG gives no image"),
        ("imageType: {Wavelets: {}}", "Wavelets is not recognized"),
        ("featureClass: {glcm: [Contrst]}", "Contrst"),
        ("setting: {binWidth: -1}", "binWidth"),
        ("setting: {interpolator: linear}", 'Interpolator value "linear"'),
        ("setting: {resegmentRange: [1, 2, 3]}", "resegmentRange takes 1 or 2 numbers"),
    ],
)
def test_a_mistake_is_refused_before_any_job_with_file_and_key(tmp_path, text, said):
    with pytest.raises((ValidationError, InputError), match=f"params.yaml.*{said}"):
        trials.main(json.dumps([Radiomics(parameters=written(tmp_path, text)).dump()]))


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(ValidationError, match=r"none\.yaml cannot be read"):
        Radiomics(parameters=str(tmp_path / "none.yaml"))
