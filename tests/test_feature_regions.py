"""Regions that are very large, very small or seen in three planes, and users' functions on them."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from builders import crops_of, table_cohort
from feature_builders import CUBE, ball, located, measured, nodule, smooth
from nodulelab.features.measuring import feature_table
from nodulelab.features.radiomic import radiomic
from nodulelab.features.settings import Glcm, Glrlm, Radiomics, feature_set
from nodulelab.features.texture import glcm, glrlm
from nodulelab.guards.errors import InputError

TINY = {"voxel": np.s_[6, 6], "line": np.s_[6, 3:9], "scattered": np.s_[2:10:3, 2:10:3]}
MINE = """
import numpy as np

def size(image, mask, spacing_mm, offset=0):
    return {"amount": mask.sum() * np.prod(spacing_mm), "mean": image[mask].mean() + offset, "axes": image.ndim}

def listed(image, mask, spacing_mm):
    return [1, np.inf]

def only_large(image, mask, spacing_mm):
    return {"always": 1} | ({"large": 2} if mask.sum() > 500 else {})

def picture(image, mask, spacing_mm):
    return image

def broken(image, mask, spacing_mm):
    return 1 / 0
"""


@pytest.fixture(scope="module")
def mass(tmp_path_factory):
    return located(tmp_path_factory.mktemp("mass"), *nodule((24, 48, 48), (5, 15, 11)), spacing=(0.8, 0.8, 2.0))


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("rim_mm", [0, 4])
@pytest.mark.parametrize(("view", "spacing_mm"), [("volume", 1), ("axial", 1), ("axial", None), ("orthogonal", 1)])
def test_a_mass_wider_than_the_crop_is_measured_whole(mass, view, spacing_mm, rim_mm):
    crop = {"view": view, "spacing_mm": spacing_mm}
    *small, large = (measured(mass, crop=crop | {"size_px": size}, rim_mm=rim_mm) for size in (12, 28, 56))
    assert large.notna().all(axis=None)
    for table in small:
        pd.testing.assert_frame_equal(table, large, rtol=1e-9)


def test_a_turned_copy_of_a_mass_is_whole_too(mass):
    small, large = (measured(mass, "turn90", crop=CUBE | {"size_px": size}) for size in (12, 48))
    pd.testing.assert_frame_equal(small, large, rtol=1e-9)
    assert small["radiomics_shape_voxel_volume"].item() == pytest.approx(4 / 3 * np.pi * 10 * 12 * 8.8, rel=0.04)


def test_the_ibsi_tumour_keeps_its_volume(unpacked):
    folder = unpacked("public-masks.tar.xz") / "public-masks/ibsi-ct/nifti"
    locations = table_cohort(folder, [{"image": "image/phantom.nii.gz", "mask": "mask/mask.nii.gz"}]).locations
    drawn = nib.load(folder / "mask/mask.nii.gz")
    expected = np.count_nonzero(drawn.dataobj) * np.prod(drawn.header.get_zooms())
    table = measured(locations, crop=CUBE | {"size_px": 64})
    assert table["radiomics_shape_voxel_volume"].item() == pytest.approx(expected, rel=0.02)


def tiny(name, planes=1):
    mask = np.zeros((1, planes, 12, 12))
    mask[0, planes // 2][TINY[name]] = 1
    return crops_of(smooth(3, mask.shape), mask)


def missing(table):
    return set(table.columns[table.isna().all()])


@pytest.mark.parametrize("planes", [1, 12])
@pytest.mark.parametrize("name", TINY)
def test_what_a_tiny_region_leaves_undefined_is_missing(name, planes):
    crops = tiny(name, planes)
    table = radiomic(crops, Radiomics(bin_width_hu=5))
    pairs = set(table.filter(regex="^(glcm|ngtdm)_"))
    moments = {"firstorder_skewness", "firstorder_kurtosis"}
    ratios = {"shape_elongation", "shape_flatness"} & set(table)
    runs = set(table.filter(regex="^glrlm_"))
    assert missing(table) == {"voxel": pairs | moments | ratios | runs, "line": set(), "scattered": pairs}[name]
    values = crops.image[crops.mask > 0]
    assert table["firstorder_mean"].item() == pytest.approx(values.mean())
    assert table["glszm_zone_percentage"].item() == 1 or name == "line"


def test_one_grey_level_has_no_correlation_or_coarseness():
    crops = crops_of([smooth(0) // 20], [ball((24, 24), 5)])
    table = radiomic(crops, Radiomics())
    ngtdm = {f"ngtdm_{name}" for name in ("coarseness", "contrast", "busyness", "strength")}
    assert missing(table) == {"glcm_correlation", "glcm_mcc", "glcm_imc1", *ngtdm}
    assert table["glcm_contrast"].item() == 0
    directional = glcm(crops, Glcm(region="any", window_hu=(0, 640)))
    assert missing(directional) == set(directional.filter(like="correlation"))


@pytest.mark.parametrize("filters", [[], ["wavelet", "log"]])
def test_an_empty_rim_has_no_values(filters):
    table = radiomic(tiny("line", 12), Radiomics(rim_mm=0.5, filters=filters))
    assert missing(table) == set(table)
    assert table.shape[1] == (1130 if filters else 107)


def test_a_direction_without_pairs_is_missing_but_has_runs():
    settings = {"region": "any", "window_hu": (0, 320)}
    line = glcm(tiny("line"), Glcm(distances=[1], **settings))
    assert set(line) - missing(line) == set(line.filter(like="_a0"))
    assert glcm(tiny("voxel"), Glcm(**settings)).isna().all(axis=None)
    for name in TINY:
        assert glrlm(tiny(name), Glrlm(**settings))["run_percentage_a90"].item() == 1


def test_an_orthogonal_view_measures_three_planes(tmp_path):
    image, mask = nodule((25, 25, 25), (4, 6, 8))
    table = measured(located(tmp_path, image, mask), crop=CUBE | {"view": "orthogonal"})
    for axis, plane in enumerate(["", "coronal_", "sagittal_"]):
        values = image.take(12, axis)[mask.take(12, axis) > 0]
        assert table[f"radiomics_{plane}shape_pixel_surface"].item() == len(values)
        assert table[f"radiomics_{plane}firstorder_mean"].item() == pytest.approx(values.mean())


def test_a_plane_that_shows_too_few_readers_is_missing():
    votes = np.stack([ball((24, 24), 5) * count for count in (4, 1, 0)])
    settings = Radiomics(crop=CUBE | {"view": "orthogonal"})
    table = feature_table(crops_of(smooth(0, (1, 3, 24, 24)), votes), pd.DataFrame(), settings)
    assert missing(table) == set(table.filter(regex="coronal|sagittal"))


def test_a_users_function_gets_hu_the_whole_mask_and_its_own_keys(tmp_path, mine):
    image, mask = nodule((25, 25, 25), (4, 6, 8))
    locations = located(tmp_path, image, mask)
    for size in (8, 24):
        row = measured(locations, kind="mine.py:size", offset=5, crop=CUBE | {"size_px": size}).iloc[0]
        assert dict(row) == pytest.approx(
            {"size_amount": mask.sum(), "size_mean": image[mask > 0].mean() + 5, "size_axes": 3}
        )
    row = measured(locations, kind="mine.py:size", region="whole", crop={"size_px": 10}).iloc[0]
    assert (row["size_amount"], row["size_axes"]) == (100, 2)


def test_a_users_list_is_numbered_and_what_a_nodule_lacks_is_missing(mine):
    crops = crops_of([smooth(0, (40, 40))] * 2, [ball((40, 40), 4), ball((40, 40), 15)])
    listed, some = (
        feature_table(crops, pd.DataFrame(), feature_set({"kind": f"mine.py:{name}"}))
        for name in ("listed", "only_large")
    )
    np.testing.assert_array_equal(listed[["listed_000", "listed_001"]], [[1, np.nan]] * 2)
    np.testing.assert_array_equal(some["only_large_large"], [np.nan, 2])


def test_a_feature_that_only_a_whole_mass_has_is_kept(mass, mine):
    assert measured(mass, kind="mine.py:only_large", crop={"size_px": 8})["only_large_large"].item() == 2


@pytest.mark.parametrize(
    ("name", "said"), [("picture", r"line 13\) must return one number"), ("broken", "line 17: ZeroDivisionError")]
)
def test_a_users_mistake_is_named_with_its_line(mine, name, said):
    with pytest.raises(InputError, match=f"mine.py {said}"):
        feature_table(tiny("line"), pd.DataFrame(), feature_set({"kind": f"mine.py:{name}"}))
