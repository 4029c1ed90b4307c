"""pyradiomics' feature classes inside the mask or in a rim around it, in 3D where the crop is a volume."""

import logging
import re
import warnings
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
import radiomics
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt

from nodulelab.imaging.crops import Crops
from nodulelab.imaging.masks import bounds

logging.getLogger("radiomics").setLevel(logging.CRITICAL)


@cache
def _features(name: str) -> tuple[type, dict[str, str]]:
    """A feature class, and each feature's column. pyradiomics would look these up anew for every nodule."""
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


def _measure(
    image: np.ndarray, inside: np.ndarray, spacing_mm: np.ndarray, classes: Sequence[str], bin_width_hu: float
) -> dict[str, float]:
    images = [sitk.GetImageFromArray(array) for array in (image.astype(np.float64), inside.astype(np.uint8))]
    for each in images:
        each.SetSpacing(spacing_mm[::-1].tolist())
    row: dict[str, float] = {}
    for name in classes:
        feature_class, columns = _features("shape2D" if name == "shape" and image.ndim == 2 else name)
        try:
            values = feature_class(*images, binWidth=bin_width_hu).execute() if inside.any() else {}
        except (ValueError, IndexError):
            # Raised for a region with no two neighbouring pixels, which has no texture.
            values = {}
        row |= {column: float(np.real(values.get(feature, 0))) for feature, column in columns.items()}
    return row


def radiomic(crops: Crops, *, region: str, rim_mm: float, classes: Sequence[str], bin_width_hu: float) -> pd.DataFrame:
    """A feature that a tiny region leaves undefined is 0."""
    rows = []
    planes = slice(None) if crops.image.shape[1] == crops.image.shape[2] else 0
    for index in range(len(crops)):
        image, inside = crops.image[index, planes], crops[index : index + 1].regions(region)[0, planes]
        spacing = crops.spacing_mm[index, -image.ndim :]
        low, high = bounds(inside)
        margin = np.ceil(rim_mm / spacing).astype(int) + 1
        box = tuple(map(slice, np.maximum(low - margin, 0), high + margin))
        image, inside = image[box], inside[box]
        if rim_mm:
            inside = ~inside & (distance_transform_edt(~inside, sampling=spacing) <= rim_mm + 1e-6)
        with warnings.catch_warnings(action="ignore"):
            rows.append(_measure(image, inside, spacing, classes, bin_width_hu))
    return pd.DataFrame(rows).replace([np.inf, -np.inf], np.nan).fillna(0)
