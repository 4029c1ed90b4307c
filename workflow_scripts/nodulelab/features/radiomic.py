"""pyradiomics' feature classes inside the mask or in a rim around it, in 3D where the crop is a volume."""

import logging
import re
import warnings
from functools import cache

import numpy as np
import pandas as pd
import radiomics
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt, label

from nodulelab.features.settings import Radiomics
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.masks import bounds

# pyradiomics gives these a stand-in value where no two pixels of the region are neighbours, or all are equal.
NEED_NEIGHBOURS = ("glcm", "ngtdm")
NEED_SPREAD = ("firstorder_skewness", "firstorder_kurtosis")


@cache
def _features(name: str) -> tuple[type, dict[str, str]]:
    """A feature class, and each feature's column. pyradiomics would look these up anew for every nodule."""
    logging.getLogger("radiomics").setLevel(logging.CRITICAL)
    original = radiomics.getFeatureClasses()[name]
    listed = original.getFeatureNames()
    # The class logs under its module's name, which must stay the silenced one.
    members = {"getFeatureNames": classmethod(lambda _: listed), "__module__": original.__module__}
    remembering = type(original.__name__, (original,), members)
    snake = {
        feature: re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=\d[DP])", "_", feature).lower() for feature in listed
    }
    return remembering, {
        f: f"{name.removesuffix('2D')}_{snake[f]}" for f, deprecated in listed.items() if not deprecated
    }


def _measure(image: np.ndarray, inside: np.ndarray, spacing_mm: np.ndarray, settings: Radiomics) -> dict[str, float]:
    images = [sitk.GetImageFromArray(array) for array in (image.astype(np.float64), inside.astype(np.uint8))]
    for each in images:
        each.SetSpacing(spacing_mm[::-1].tolist())
    has_neighbours = label(inside, np.ones([3] * inside.ndim))[1] < inside.sum()
    row: dict[str, float] = {}
    for name in settings.classes:
        feature_class, columns = _features("shape2D" if name == "shape" and image.ndim == 2 else name)
        defined = has_neighbours if name in NEED_NEIGHBOURS else inside.any()
        try:
            values = feature_class(*images, binWidth=settings.bin_width_hu).execute() if defined else {}
        except (ValueError, IndexError):
            # Raised for some regions that are one pixel thick.
            values = {}
        row |= {column: float(np.real(values.get(feature, np.nan))) for feature, column in columns.items()}
    if inside.any() and not np.ptp(image[inside]):
        row |= {column: np.nan for column in NEED_SPREAD if column in row}
    return row


def radiomic(crops: Crops, settings: Radiomics) -> pd.DataFrame:
    """A feature that a tiny region leaves undefined is missing."""
    rows = []
    planes = slice(None) if crops.image.shape[1] > 1 else 0
    for index in range(len(crops)):
        image, inside = crops.image[index, planes], crops[index : index + 1].regions(settings.region)[0, planes]
        spacing = crops.spacing_mm[index, -image.ndim :]
        low, high = bounds(inside)
        margin = np.ceil(settings.rim_mm / spacing).astype(int) + 1
        box = tuple(map(slice, np.maximum(low - margin, 0), high + margin))
        image, inside = image[box], inside[box]
        if settings.rim_mm:
            inside = ~inside & (distance_transform_edt(~inside, sampling=spacing) <= settings.rim_mm + 1e-6)
        with warnings.catch_warnings(action="ignore"):
            rows.append(_measure(image, inside, spacing, settings))
    return pd.DataFrame(rows)
