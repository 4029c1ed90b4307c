import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from radiomics.featureextractor import RadiomicsFeatureExtractor
from skimage.feature import graycomatrix, graycoprops, hog, local_binary_pattern

from builders import crops_of
from feature_builders import ball, comparable, extracted, smooth
from nodulelab.features.channels import channel_maps
from nodulelab.features.measuring import feature_table
from nodulelab.features.radiomic import radiomic
from nodulelab.features.settings import Glcm, Glrlm, Hog, Lbp, Radiomics
from nodulelab.features.texture import glcm, glrlm

# Level k of 32 then holds the HU values 10k - 10 to 10k - 1, as pyradiomics' bins of width 10 do.
TEXTURE = {"window_hu": (0, 320), "region": "whole", "levels": 32}
# Our name, pyradiomics' and the IBSI's.
NAMES = [
    ("contrast", "glcm_Contrast", "cm_contrast"),
    ("dissimilarity", "glcm_DifferenceAverage", "cm_dissimilarity"),
    ("homogeneity", "glcm_Id", "cm_inv_diff"),
    ("asm", "glcm_JointEnergy", "cm_energy"),
    ("correlation", "glcm_Correlation", "cm_corr"),
    ("short_run", "glrlm_ShortRunEmphasis", "rlm_sre"),
    ("long_run", "glrlm_LongRunEmphasis", "rlm_lre"),
    ("grey_nonuniformity", "glrlm_GrayLevelNonUniformity", "rlm_glnu"),
    ("run_nonuniformity", "glrlm_RunLengthNonUniformity", "rlm_rlnu"),
    ("run_percentage", "glrlm_RunPercentage", "rlm_r_perc"),
    ("low_grey", "glrlm_LowGrayLevelRunEmphasis", "rlm_lgre"),
    ("high_grey", "glrlm_HighGrayLevelRunEmphasis", "rlm_hgre"),
    ("short_run_low_grey", "glrlm_ShortRunLowGrayLevelEmphasis", "rlm_srlge"),
    ("short_run_high_grey", "glrlm_ShortRunHighGrayLevelEmphasis", "rlm_srhge"),
    ("long_run_low_grey", "glrlm_LongRunLowGrayLevelEmphasis", "rlm_lrlge"),
    ("long_run_high_grey", "glrlm_LongRunHighGrayLevelEmphasis", "rlm_lrhge"),
]


def texture(crops, **settings):
    return glcm(crops, Glcm(distances=[1], **TEXTURE | settings)).join(glrlm(crops, Glrlm(**TEXTURE | settings)))


def averaged(table, name):
    columns = table.filter(regex=rf"^{name}(_d1)?_a\d+$")
    assert columns.shape[1] == 4
    return columns.to_numpy().mean()


def test_paper_a_has_96_and_44_distinct_columns():
    crops = crops_of([smooth(seed) for seed in range(3)])
    first = feature_table(crops, pd.DataFrame(), Glcm(**TEXTURE)).set_index("nodule_id")
    second = feature_table(crops, pd.DataFrame(), Glrlm(**TEXTURE)).set_index("nodule_id")
    assert (len(first.T.drop_duplicates()), len(second.T.drop_duplicates())) == (96, 44)
    assert "glcm_contrast_d2_a45" in first


@given(st.integers(0, 99), st.integers(4, 11))
def test_texture_equals_pyradiomics_extractor(seed, radius):
    image, mask = smooth(seed), ball((24, 24), radius)
    image[12, 12] = 0
    extractor = RadiomicsFeatureExtractor(binWidth=10)
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(glcm=[], glrlm=[])
    theirs = extractor.execute(sitk.GetImageFromArray(image), sitk.GetImageFromArray(mask.astype(np.uint8)))
    ours = texture(crops_of([image], [mask]), region="any")
    for name, their_name, _ in NAMES:
        assert averaged(ours, name) == pytest.approx(float(theirs[f"original_{their_name}"]), rel=1e-9)


@pytest.mark.parametrize("distance", [1, 2, 3, 4])
@pytest.mark.parametrize("angle", [0, 45, 90, 135])
def test_glcm_equals_scikit_image(distance, angle):
    image = smooth(1)
    # scikit-image measures diagonals by their length, and turns its angles clockwise.
    length = distance * (np.sqrt(2) if angle % 90 else 1)
    matrix = graycomatrix(image // 10, [length], [-np.radians(angle)], levels=32, symmetric=True, normed=True)
    ours = glcm(crops_of([image]), Glcm(**TEXTURE))
    for name in ("contrast", "dissimilarity", "ASM", "energy", "correlation"):
        assert ours[f"{name.lower()}_d{distance}_a{angle}"].item() == pytest.approx(graycoprops(matrix, name).item())


def test_the_ibsi_phantom(data):
    image, mask = (sitk.GetArrayFromImage(sitk.ReadImage(data / f"ibsi/{name}.nii.gz")) for name in ("phantom", "mask"))
    reference = pd.read_csv(data / "ibsi/reference_values.csv", sep=";", index_col="tag")["reference value"]
    ours = texture(crops_of(image, mask), window_hu=(1, 7), levels=6, region="any")
    for name, _, tag in NAMES:
        assert float(f"{averaged(ours, name):.3g}") == reference[f"{tag}_2D_avg"]


def test_directions_of_stripes():
    rows, columns = np.indices((12, 12))
    level, rising = texture(crops_of([rows % 2 * 100, (rows + columns) % 3 * 100])).to_dict("records")
    assert (level["contrast_d1_a0"], level["contrast_d1_a90"]) == (0, 100)
    assert (level["long_run_a0"], level["long_run_a90"]) == (144, 1)
    assert rising["contrast_d1_a45"] == 0 < rising["contrast_d1_a135"]


def test_masked_features_ignore_the_frame():
    image, mask = smooth(2, (32, 32)), ball((32, 32), 7)
    small, large = crops_of([image], [mask]), crops_of([np.pad(image, 16)], [np.pad(mask, 16)])
    pd.testing.assert_frame_equal(texture(small, region="all"), texture(large, region="all"))
    pd.testing.assert_frame_equal(radiomic(small, Radiomics()), radiomic(large, Radiomics()))


def test_radiomics_equals_pyradiomics_extractor_in_3d():
    image, mask = smooth(4, (20, 20, 20)), ball((20, 20, 20), 5)
    theirs = extracted({}, sitk.GetImageFromArray(image), sitk.GetImageFromArray(mask.astype(np.uint8)))
    ours = radiomic(crops_of(image[None], mask), Radiomics())
    assert (ours.dtypes == np.float64).all()
    assert comparable(ours) == pytest.approx(theirs)


def test_radiomics_is_silent(caplog):
    radiomic(crops_of([smooth(0)], [ball((24, 24), 5)]), Radiomics())
    assert caplog.records == []


def test_the_rim_lies_around_the_mask():
    mask = ball((24, 24), 4)
    image = np.where(mask, 50, np.where(ball((24, 24), 8), -500, -900))
    rim = radiomic(crops_of([image], [mask], 0.5), Radiomics(rim_mm=1.5)).iloc[0]
    assert rim["firstorder_minimum"] == rim["firstorder_maximum"] == -500


@pytest.mark.parametrize("cell_px", [4, 5, 6, 8, 10])
def test_hog_equals_scikit_image(cell_px):
    image = smooth(5, (56, 56)).clip(max=255)
    settings = Hog(window_hu=(0, 255), cell_px=cell_px, orientations=16)
    expected = hog(image / 255, 16, (cell_px, cell_px), (1, 1), visualize=True)[1]
    np.testing.assert_allclose(channel_maps(crops_of([image]), settings)[0, 0], expected, atol=1e-6)


@pytest.mark.parametrize("points", [12, 16, 20])
def test_lbp_equals_scikit_image_on_the_blanked_and_mirrored_image(points):
    image, mask = smooth(6).clip(max=255), ball((24, 24), 8)
    settings = Lbp(window_hu=(0, 255), region="all", points=points)
    expected = local_binary_pattern((image * mask)[:, ::-1].astype(np.uint8), points, 1) / (2**points - 1)
    np.testing.assert_allclose(channel_maps(crops_of([image], [mask]), settings, "mirror")[0, 0], expected, atol=1e-7)
