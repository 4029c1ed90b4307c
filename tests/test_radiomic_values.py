"""Our features against pyradiomics' own, on regions of every awkward kind."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from radiomics import getFeatureClasses, imageoperations
from scipy.ndimage import gaussian_filter

from feature_builders import ball, comparable, extracted, letters, smooth
from nodulelab.features.filters import as_image, column_prefix, filtered
from nodulelab.features.radiomic import radiomic
from nodulelab.features.settings import Radiomics
from nodulelab.imaging.crops import Crops

SEEDS = st.integers(0, 2**32 - 1)
SPACINGS = st.tuples(*[st.sampled_from([0.5, 0.7, 1.0, 2.5])] * 3).map(np.array)
BINS = st.sampled_from([{}, {"bin_width_hu": 7.3}, {"bin_count": 2}, {"bin_count": 16}])
NEED_LEVELS = {"glcmcorrelation", "glcmmcc", "glcmimc1", "ngtdmcoarseness", "ngtdmcontrast"}
NEED_LEVELS |= {"ngtdmbusyness", "ngtdmstrength"}


def ours(image, mask, spacing_mm, **given):
    """An image of two dimensions is a patch."""
    image, mask = (each.reshape(1, -1, *each.shape[-2:]) for each in (image, mask))
    crops = Crops(np.array(["n"]), image, mask.astype(np.uint8), spacing_mm[None], np.zeros(1, bool))
    return comparable(radiomic(crops, Radiomics(**given)))


def theirs(image, mask, spacing_mm, bin_width_hu=25, bin_count=None):
    setting = {"binWidth": bin_width_hu, "minimumROIDimensions": 1} | ({"binCount": bin_count} if bin_count else {})
    classes = set(getFeatureClasses()) - {"shape" if image.ndim == 2 else "shape2D"}
    images = (as_image(each, spacing_mm[-image.ndim :]) for each in (image, mask.astype(np.uint8)))
    return extracted({"setting": setting, "featureClass": {name: [] for name in classes}}, *images)


def assert_same(found, expected, missing=()):
    """pyradiomics takes the root of a rounding error where a length or a correlation is zero."""
    assert found.keys() == expected.keys()
    for name, value in (expected | dict.fromkeys(missing, np.nan)).items():
        assert found[name] == pytest.approx(value, rel=1e-9, abs=1e-6, nan_ok=True), name


@settings(max_examples=150)
@given(
    SEEDS,
    st.lists(st.integers(1, 7), min_size=2, max_size=3),
    st.sampled_from([0.1, 0.4, 0.9, 1]),
    st.sampled_from([0, 3, 15, 300]),
    SPACINGS,
    BINS,
)
def test_any_region_has_pyradiomics_values(seed, shape, filled, noise_hu, spacing_mm, bins):
    """Among them are lines, single slices, scattered voxels, and regions of one value or one grey level."""
    rng = np.random.default_rng(seed)
    mask = rng.random((*shape[:-1], shape[-1] + 1)) < filled
    mask.flat[:2] = True
    mask = np.pad(mask, 1)
    image = rng.normal(rng.integers(-800, 200), noise_hu, mask.shape).astype(np.int16)
    expected, missing = theirs(image, mask, spacing_mm, **bins), set()
    if expected["firstorderuniformity"] == 1:
        missing |= NEED_LEVELS
    if expected["firstorderrange"] == 0:
        missing |= {"firstorderskewness", "firstorderkurtosis"}
    assert_same(ours(image, mask, spacing_mm, **bins), expected, missing)


@given(SEEDS, SPACINGS)
def test_a_ragged_mass_has_pyradiomics_values(seed, spacing_mm):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(12, 28, 3))
    mask = gaussian_filter(rng.normal(size=shape), rng.uniform(0.5, 3), mode="constant")
    mask, image = mask > np.quantile(mask, 0.7), smooth(seed, shape) * rng.integers(1, 5, dtype=np.int16)
    assert_same(ours(image, mask, spacing_mm), theirs(image, mask, spacing_mm))


def test_one_voxel_has_the_values_of_pyradiomics_classes():
    """Its extractor refuses one voxel."""
    image, mask, spacing_mm = smooth(0, (3, 3, 3)), ball((3, 3, 3), 0.5), np.array([2.5, 0.7, 0.6])
    found, expected = ours(image, mask, spacing_mm), {}
    for name in ("shape", "firstorder", "glszm", "gldm"):
        values = getFeatureClasses()[name](*(as_image(each, spacing_mm) for each in (image, mask.astype(np.uint8))))
        with np.errstate(invalid="ignore"):
            expected |= {letters(name + feature): float(value) for feature, value in values.execute().items()}
    assert_same({name: found.pop(name) for name in expected}, expected, ["firstorderskewness", "firstorderkurtosis"])
    assert np.isnan(list(found.values())).all()


def test_independent_neighbours_have_pyradiomics_values():
    """Along the rows, the two levels follow each other by chance alone, and pyradiomics' rounding decides."""
    for low, mixed, high in [(1, 4, 4), (1, 6, 9), (4, 12, 9), (1, 10, 25), (9, 24, 16)]:
        pairs = np.array([(0, 0)] * low + [(0, 30)] * mixed + [(30, 30)] * high, np.int16)
        mask, spacing_mm = np.pad(np.ones(pairs.shape, bool), 1), np.ones(3)
        assert_same(ours(np.pad(pairs, 1), mask, spacing_mm), theirs(np.pad(pairs, 1), mask, spacing_mm))


@given(SEEDS, SPACINGS, st.sampled_from([2, 3]), st.sampled_from([0.6, 1, 2]))
def test_filtered_images_are_pyradiomics(seed, spacing_mm, dimensions, sigma_mm):
    """The box touches the image's edge on one side, where pyradiomics gets the last voxels repeated."""
    rng, spacing_mm = np.random.default_rng(seed), spacing_mm[-dimensions:]
    image = rng.integers(-1000, 1000, rng.integers(8, 14, dimensions), np.int16)
    box, inner = (slice(0, 5),) * dimensions, (slice(4, 9),) * dimensions
    whole = as_image(np.pad(image, 4, "edge"), spacing_mm)
    expected = {
        column_prefix(name): sitk.GetArrayFromImage(result)[inner]
        for function in (imageoperations.getWaveletImage, imageoperations.getLoGImage)
        for result, name, _ in function(whole, None, sigma=[sigma_mm])
    }
    found = dict(filtered(image, box, spacing_mm, Radiomics(filters=["wavelet", "log"], log_sigmas_mm=[sigma_mm])))
    assert list(found) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=0, atol=2e-3 if name.startswith("log") else 0)


def test_an_even_image_has_no_texture_after_a_log():
    image, mask = np.full((9, 9, 9), -850, np.int16), ball((9, 9, 9), 3)
    found = ours(image, mask, np.ones(3), filters=["log"], log_sigmas_mm=[1], bin_count=8)
    assert found["logsigma1mmfirstorderrange"] == found["logsigma1mmglcmcontrast"] == 0
