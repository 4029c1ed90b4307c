"""pyradiomics' feature classes inside the mask or in a rim around it, in 3D where the crop is a volume."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby

import numpy as np
import pandas as pd
import radiomics
from scipy.ndimage import distance_transform_edt, label

from nodulelab.features.filters import as_image, filtered
from nodulelab.features.settings import Radiomics
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.masks import bounds
from nodulelab.imaging.scans import Box

# pyradiomics gives these a stand-in value where no two pixels of the region are neighbours, all are equal,
# or all fall into one grey level.
NEED_NEIGHBOURS = ("glcm", "ngtdm")
NEED_SPREAD = ("firstorder_skewness", "firstorder_kurtosis")
NEED_LEVELS = (
    *("glcm_correlation", "glcm_mcc", "glcm_imc1"),
    *("ngtdm_coarseness", "ngtdm_contrast", "ngtdm_busyness", "ngtdm_strength"),
)


@contextmanager
def quietly() -> Iterator[None]:
    """pyradiomics logs advice for every image, and divides by zero for tiny regions."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("radiomics", "pykwalify"))}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def snake_case(feature: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=\d[DP])", "_", feature).lower()


@cache
def _features(name: str) -> tuple[type, dict[str, str]]:
    """A feature class, and each feature's column. pyradiomics would look these up anew for every nodule."""
    original = radiomics.getFeatureClasses()[name]
    listed = original.getFeatureNames()
    # The class logs under its module's name, which must stay the silenced one.
    members = {"getFeatureNames": classmethod(lambda _: listed), "__module__": original.__module__}
    remembering = type(original.__name__, (original,), members)
    return remembering, {
        feature: f"{name.removesuffix('2D')}_{snake_case(feature)}"
        for feature, deprecated in listed.items()
        if not deprecated
    }


def _stand_ins(values: np.ndarray, settings: Radiomics) -> tuple[str, ...]:
    """The features that these values of a region leave undefined."""
    if not len(values) or not np.ptp(values):
        return (*NEED_SPREAD, *NEED_LEVELS)
    return NEED_LEVELS if settings.bin_count is None and not np.ptp(values // settings.bin_width_hu) else ()


def _measure(
    image: np.ndarray, inside: np.ndarray, spacing_mm: np.ndarray, classes: Sequence[str], settings: Radiomics
) -> dict[str, float]:
    images = [as_image(array, spacing_mm) for array in (image, inside.astype(np.uint8))]
    bins = {"binWidth": settings.bin_width_hu, "binCount": settings.bin_count}
    has_neighbours = label(inside, np.ones([3] * inside.ndim))[1] < inside.sum()
    row: dict[str, float] = {}
    for name in classes:
        feature_class, columns = _features("shape2D" if name == "shape" and image.ndim == 2 else name)
        defined = has_neighbours if name in NEED_NEIGHBOURS else inside.any()
        try:
            values = feature_class(*images, **bins).execute() if defined else {}
        except (ValueError, IndexError):
            # Raised for some regions that are one pixel thick.
            values = {}
        row |= {column: float(np.real(values.get(feature, np.nan))) for feature, column in columns.items()}
    return row | {column: np.nan for column in _stand_ins(image[inside], settings) if column in row}


def box_around(inside: np.ndarray, spacing_mm: np.ndarray, rim_mm: float) -> Box:
    """It holds a region, its rim and one more pixel."""
    low, high = bounds(inside)
    margin = np.ceil(rim_mm / spacing_mm).astype(int) + 1
    return tuple(map(slice, np.maximum(low - margin, 0), np.minimum(high + margin, inside.shape)))


def measured_region(inside: np.ndarray, spacing_mm: np.ndarray, rim_mm: float) -> np.ndarray:
    """The region itself, or the rim around it."""
    if not rim_mm or not inside.any():
        return inside
    rim, box = np.zeros_like(inside), box_around(inside, spacing_mm, rim_mm)
    rim[box] = ~inside[box] & (distance_transform_edt(~inside[box], sampling=spacing_mm) <= rim_mm + 1e-6)
    return rim


def _outlines(
    image: np.ndarray, regions: np.ndarray, spacing_mm: np.ndarray, settings: Radiomics
) -> Iterator[dict[str, float]]:
    """A row for each of several regions of one image, which is filtered once."""
    box = box_around(regions.any(0), spacing_mm, settings.rim_mm)
    images = dict(filtered(image, box, spacing_mm, settings))
    but_shape = [name for name in settings.classes if name != "shape"]
    for region in regions:
        inside = measured_region(region[box], spacing_mm, settings.rim_mm)
        row = _measure(image[box].astype(np.float64), inside, spacing_mm, settings.classes, settings)
        for prefix, values in images.items():
            found = _measure(values, inside, spacing_mm, but_shape, settings)
            row |= {prefix + column: value for column, value in found.items()}
        yield row


def radiomic(crops: Crops, settings: Radiomics) -> pd.DataFrame:
    """Successive crops of one nodule differ only in their masks. What a tiny region leaves undefined is missing."""
    rows: list[dict[str, float]] = []
    planes = slice(None) if crops.image.shape[1] > 1 else 0
    with quietly():
        for _, indices in groupby(range(len(crops)), crops.nodule_id.__getitem__):
            same = crops[np.array(list(indices))]
            image, regions = same.image[0, planes], same.regions(settings.region)[:, planes]
            rows += _outlines(image, regions, same.spacing_mm[0, -image.ndim :], settings)
    return pd.DataFrame(rows)
