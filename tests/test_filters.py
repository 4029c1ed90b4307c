import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from builders import itk, write_patches
from feature_builders import CUBE, MM, comparable, extracted, located, measured, nodule
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.evaluation.importance import family
from nodulelab.features.settings import Radiomics
from nodulelab.planning.config import resolve

BOTH = ["wavelet", "log"]
TYPES = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [1.0, 2.0, 3.0]}}


@pytest.fixture(scope="module")
def scan():
    return nodule((61, 61, 61), (3, 4, 5))


@pytest.fixture(scope="module")
def locations(scan, tmp_path_factory):
    return located(tmp_path_factory.mktemp("filters"), *scan)


def assert_agree(ours, theirs):
    """A LoG image depends a little on all of the scan, which moves a rare voxel into the next grey level."""
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        if not name.startswith("log"):
            assert ours[name] == pytest.approx(value, rel=1e-9, abs=1e-9), name
        elif name.endswith(("firstordermean", "firstorderminimum", "firstordermaximum")):
            assert ours[name] == pytest.approx(value, abs=0.001), name
    assert np.mean([ours[name] == pytest.approx(theirs[name], rel=1e-3) for name in ours if "logsigma" in name]) > 0.95


def test_the_preset_gives_pyradiomics_1130_values(scan, locations):
    config = {"cohorts": {"c": {"format": "table", "path": "c.csv"}}}
    study = resolve(config | {"studies": [{"name": "s", "cohort": "c", "preset": "radiomics_filtered"}]})[1]["s"]
    table = measured(locations, **study.features["nodule"].dump())
    assert table.shape == (1, 1130)
    assert_agree(comparable(table), extracted({"imageType": TYPES}, *(itk(each, MM) for each in scan)))
    assert table.columns.str.fullmatch("[a-z0-9_]+").all()
    assert {"radiomics_wavelet_llh_glcm_contrast", "radiomics_log_sigma_2_mm_firstorder_mean"} <= set(table)
    assert len(set(map(family, table))) == 1 + 12 * 6


def test_patches_get_the_2d_forms(tmp_path):
    image, mask = nodule((71, 71), (6, 9))
    table = pd.DataFrame({"nodule_id": ["n"], "patient_id": "p", "spacing_mm": 1.0, "label": 1})
    write_patches(tmp_path, table, image[None], mask[None])
    ours = measured(read_cohort(tmp_path, {"format": "patches"}).locations, filters=BOTH)
    assert ours.shape[1] == 9 + 93 * 8
    assert_agree(comparable(ours), extracted({"imageType": TYPES}, *(itk(each, MM, (0, 0)) for each in (image, mask))))


def test_a_bin_count_gives_pyradiomics_values(scan, locations):
    parameters = {"imageType": {"Original": {}, "Wavelet": {}}, "setting": {"binCount": 8}}
    theirs = extracted(parameters, *(itk(each, MM) for each in scan))
    assert comparable(measured(locations, filters=["wavelet"], bin_count=8)) == pytest.approx(theirs)


@pytest.mark.parametrize("view", ["volume", "orthogonal"])
def test_values_do_not_depend_on_the_size_of_the_crop(tmp_path, view):
    locations = located(tmp_path, *nodule((20, 50, 50), (2, 5, 6)), spacing=(0.7, 0.7, 2.5))
    settings = {"rim_mm": 2, "classes": ["firstorder"]}
    small, large = (
        measured(locations, filters=BOTH, crop=CUBE | {"view": view, "size_px": size}, **settings) for size in (9, 64)
    )
    pd.testing.assert_frame_equal(small, large, check_exact=True)
    unfiltered = measured(locations, crop=CUBE | {"view": view}, **settings)
    pd.testing.assert_frame_equal(small[unfiltered.columns], unfiltered)


def test_filters_see_no_air_beyond_the_scan(tmp_path):
    """All slices are alike, so a scan that ends where the mask ends shows as much as a long one."""
    image, disc = nodule((31, 31), 5)
    short, long = (
        measured(
            located(
                tmp_path / str(more),
                np.stack([image] * (3 + 2 * more)),
                np.pad([disc] * 3, ((more, more), (0, 0), (0, 0))),
            ),
            filters=BOTH,
            classes=["firstorder"],
        )
        for more in (0, 35)
    )
    pd.testing.assert_frame_equal(short, long)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"filters": ["wavelets"]}, "'wavelet' or 'log'"),
        ({"bin_count": 32, "bin_width_hu": 10}, "not both"),
        ({"log_sigmas_mm": [2]}, "needs 'log'"),
        ({"parameters": {}, "filters": ["log"]}, "takes the place of 'filters'"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(given, said):
    with pytest.raises(ValidationError, match=said):
        Radiomics(**given)
