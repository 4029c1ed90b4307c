"""pyradiomics' features inside the mask or in a rim around it, in 3D where the crop is a volume."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from math import ceil

import numpy as np
import pandas as pd
import radiomics
import SimpleITK as sitk
from radiomics.glcm import RadiomicsGLCM
from radiomics.imageoperations import getBinEdges
from scipy.ndimage import distance_transform_edt

from nodulelab.features.filters import filtered
from nodulelab.features.matrices import GreyRegion, Region
from nodulelab.features.settings import Radiomics
from nodulelab.features.shapes import flat_shape, solid_shape
from nodulelab.features.statistics import Cooccurrences, Statistics, by_size, first_order, grey_tones
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.scans import Box

SHAPES = {"shape": solid_shape, "shape2D": flat_shape}
# pyradiomics gives these a stand-in value where no two pixels of the region are neighbours,
# or all fall into one grey level.
NEED_NEIGHBOURS = ("glcm", "ngtdm")
NEED_LEVELS = {"glcm": ("Correlation", "MCC", "Imc1"), "ngtdm": ("Coarseness", "Contrast", "Busyness", "Strength")}
AS_FOR_RUNS = (
    ("Small(Area|Dependence)", "ShortRun"),
    ("Large(Area|Dependence)", "LongRun"),
    ("(SizeZone|Dependence)Non", "RunLengthNon"),
    ("Zone|Dependence", "Run"),
    ("^(Low|High)GrayLevelEmphasis", r"\1GrayLevelRunEmphasis"),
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
def _features(name: str) -> tuple[str, ...]:
    """Those of one of pyradiomics' classes, in its order."""
    listed = radiomics.getFeatureClasses()[name].getFeatureNames()
    return tuple(feature for feature, deprecated in listed.items() if not deprecated)


@cache
def _columns(prefixes: tuple[str, ...], classes: tuple[str, ...]) -> pd.Index:
    return pd.Index(
        f"{prefix}{name.removesuffix('2D')}_{snake_case(feature)}"
        for prefix in prefixes
        for name in classes
        if not (prefix and name in SHAPES)
        for feature in _features(name)
    )


@cache
def _as_for_runs(feature: str) -> str:
    """Zones and dependences have the statistics of runs, under other names."""
    for pattern, words in AS_FOR_RUNS:
        feature = re.sub(pattern, words, feature)
    return feature


def _mean_over_directions(found: Statistics) -> Statistics:
    values = np.array(list(found.values()))
    return dict(zip(found, (values.sum(1) / values.shape[1]).tolist(), strict=True))


def _glcm(grey: GreyRegion) -> Statistics:
    matrices = Cooccurrences(grey.cooccurrences(), grey.levels)
    found = matrices.moments() | matrices.clusters_and_entropies()
    varied = found["SumSquares"] > 0
    # pyradiomics counts a direction with one grey level as correlated, in a region that has several.
    found["Correlation"][~varied] = 1
    means = _mean_over_directions(found)
    if (found["MCC"][varied] < 1e-6).any():
        # Where neighbours are exactly independent, pyradiomics' rounding decides whether the direction counts.
        boxes = (grey.region.box(values, np.int32).reshape(grey.region.shape) for values in (grey.grey, 1))
        with quietly():
            theirs = RadiomicsGLCM(*map(sitk.GetImageFromArray, boxes), binWidth=1)
            theirs.enabledFeatures = {"Imc2": True, "MCC": True}
            means |= {feature: float(np.real(value)) for feature, value in theirs.execute().items()}
    return means


def _texture(name: str, grey: GreyRegion) -> Statistics:
    """Without what the region leaves undefined, where pyradiomics has stand-ins."""
    if name in NEED_NEIGHBOURS and not grey.region.neighbours.any():
        return {}
    if name == "glcm":
        found = _glcm(grey)
    elif name == "ngtdm":
        found = grey_tones(grey.counts, grey.tone_differences(), grey.levels)
    elif name == "glrlm":
        found = _mean_over_directions(by_size(*grey.runs(), grey.levels))
    else:
        as_runs = by_size(*(grey.zones() if name == "glszm" else grey.dependences()), grey.levels)
        found = {feature: as_runs[_as_for_runs(feature)] for feature in _features(name)}
    return found | dict.fromkeys(NEED_LEVELS.get(name, ()), np.nan) if len(grey.levels) == 1 else found


def _discretised(region: Region, values: np.ndarray, settings: Radiomics) -> GreyRegion | None:
    """None if the values differ, but by too little to be parted into `bin_count` levels."""
    extremes = np.array([values.min(), values.max()])
    try:
        edges = getBinEdges(extremes, binWidth=settings.bin_width_hu, binCount=settings.bin_count)
    except ValueError:
        return None
    return GreyRegion(region, np.searchsorted(edges, values, "right"))


def _measure(
    region: Region, values: np.ndarray, spacing_mm: np.ndarray, classes: Sequence[str], settings: Radiomics
) -> Iterator[float]:
    """One image's features, from its values in the region."""
    grey = _discretised(region, values, settings)
    for name in classes:
        if name in SHAPES:
            found = SHAPES[name](region, spacing_mm)
        elif grey is None:
            found = {}
        elif name == "firstorder":
            found = first_order(values, grey.counts, spacing_mm.prod())
        else:
            found = _texture(name, grey)
        yield from [found.get(feature, np.nan) for feature in _features(name)]


def box_around(inside: np.ndarray, spacing_mm: np.ndarray, rim_mm: float) -> Box:
    """It holds a region, its rim and one more pixel."""
    box = []
    for length, step_mm in zip(inside.shape, spacing_mm.tolist(), strict=True):
        # Axis by axis, so that only the first looks at all of a large crop.
        found, margin = inside.reshape(length, -1).any(1).nonzero()[0].tolist(), ceil(rim_mm / step_mm) + 1
        box.append(slice(max(found[0] - margin, 0), min(found[-1] + 1 + margin, length)))
        inside = inside[box[-1]].any(0)
    return tuple(box)


def measured_region(inside: np.ndarray, spacing_mm: np.ndarray, rim_mm: float) -> np.ndarray:
    """The region itself, or the rim around it."""
    if not rim_mm or not inside.any():
        return inside
    rim, box = np.zeros_like(inside), box_around(inside, spacing_mm, rim_mm)
    rim[box] = ~inside[box] & (distance_transform_edt(~inside[box], sampling=spacing_mm) <= rim_mm + 1e-6)
    return rim


def _outlines(
    image: np.ndarray, regions: np.ndarray, spacing_mm: np.ndarray, settings: Radiomics
) -> tuple[np.ndarray, pd.Index]:
    """A row for each of several regions of one image, which is filtered once; and the columns."""
    box = box_around(regions.any(0), spacing_mm, settings.rim_mm)
    images = {"": image[box].astype(float), **dict(filtered(image, box, spacing_mm, settings))}
    classes = tuple("shape2D" if name == "shape" and image.ndim == 2 else name for name in settings.classes)
    but_shape = [name for name in classes if name not in SHAPES]
    columns = _columns(tuple(images), classes)
    rows = np.full((len(regions), len(columns)), np.nan)
    for row, outlined in zip(rows, regions, strict=True):
        inside = measured_region(outlined[box], spacing_mm, settings.rim_mm)
        if inside.any():
            region = Region(inside)
            row[:] = [
                value
                for prefix, values in images.items()
                for value in _measure(region, values[inside], spacing_mm, but_shape if prefix else classes, settings)
            ]
    return rows, columns


def radiomic(crops: Crops, settings: Radiomics) -> pd.DataFrame:
    """Successive crops of one nodule differ only in their masks. What a tiny region leaves undefined is missing."""
    parts, columns = [], None
    planes = slice(None) if crops.image.shape[1] > 1 else 0
    with np.errstate(divide="ignore", invalid="ignore"):
        for _, group in groupby(range(len(crops)), crops.nodule_id.__getitem__):
            indices = list(group)
            same = crops[indices[0] : indices[-1] + 1]
            image, regions = same.image[0, planes], same.regions(settings.region)[:, planes]
            rows, columns = _outlines(image, regions, same.spacing_mm[0, -image.ndim :], settings)
            parts.append(rows)
    return pd.DataFrame(np.concatenate(parts) if parts else None, columns=columns)
