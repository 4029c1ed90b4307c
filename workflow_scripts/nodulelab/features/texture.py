"""Directional GLCM and GLRLM features: pyradiomics counts, and many crops share each statistic."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd
from radiomics import cMatrices

from nodulelab.features.settings import Glcm, Glrlm, Texture
from nodulelab.features.statistics import Cooccurrences, Statistics, by_size
from nodulelab.imaging.crops import Crops

ANGLES = (0, 45, 90, 135)
# Rows grow downwards, so 45 degrees, up and to the right, is a step of (-1, 1) or (1, -1).
ANGLE_OF_STEP = {(0, 1): 0, (1, -1): 45, (1, 0): 90, (1, 1): 135}
# The matrices of more crops would outgrow the processor's cache.
BLOCK = 8
# The paper's statistics, and what pyradiomics calls them.
GLCM_NAMES = {
    "contrast": "Contrast",
    "dissimilarity": "DifferenceAverage",
    "homogeneity": "Id",
    "asm": "JointEnergy",
    "energy": "Energy",
    "correlation": "Correlation",
}
GLRLM_NAMES = {
    "short_run": "ShortRunEmphasis",
    "long_run": "LongRunEmphasis",
    "grey_nonuniformity": "GrayLevelNonUniformity",
    "run_nonuniformity": "RunLengthNonUniformity",
    "run_percentage": "RunPercentage",
    "low_grey": "LowGrayLevelRunEmphasis",
    "high_grey": "HighGrayLevelRunEmphasis",
    "short_run_low_grey": "ShortRunLowGrayLevelEmphasis",
    "short_run_high_grey": "ShortRunHighGrayLevelEmphasis",
    "long_run_low_grey": "LongRunLowGrayLevelEmphasis",
    "long_run_high_grey": "LongRunHighGrayLevelEmphasis",
}


def grey_levels(crops: Crops, window_hu: Sequence[float], levels: int) -> np.ndarray:
    """Levels 1 to `levels` over a fixed window, for crops of one plane."""
    low, high = window_hu
    plane = crops.image[:, 0].astype(np.float64)
    return np.clip(np.floor((plane - low) * levels / (high - low)), 0, levels - 1).astype(np.int32) + 1


def _by_angle(counts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """pyradiomics' counts for its four offsets, with the angle first and in our order."""
    angles = [ANGLE_OF_STEP[max((row, column), (-row, -column))] for row, column in offsets.tolist()]
    return counts[0].transpose(2, 0, 1)[[angles.index(angle) for angle in ANGLES]]


@cache
def _regrouped(shape: tuple[int, ...], distance: int) -> np.ndarray:
    """Flat indices that make neighbours of pixels `distance` apart. The index -1 separates the groups."""
    rows, columns = (
        np.array([line for first in range(distance) for line in (*range(first, size, distance), -1)][:-1])
        for size in shape
    )
    return np.where((rows[:, None] < 0) | (columns < 0), -1, rows[:, None] * shape[1] + columns)


def cooccurrences(grey: np.ndarray, inside: np.ndarray, levels: int, distances: Sequence[int]) -> np.ndarray:
    """Counts of one image: (distance, angle) x level x level, one way only.

    Asked for a distance above 1, pyradiomics counts every slant at that distance too, and takes twice as long.
    """
    flat_grey, flat_inside, parts = grey.ravel(), np.append(inside, False), []
    for distance in distances:
        order = _regrouped(grey.shape, distance)
        parts.append(_by_angle(*cMatrices.calculate_glcm(flat_grey[order], flat_inside[order], [1], levels, False, 0)))
    return np.concatenate(parts)


def runs(grey: np.ndarray, inside: np.ndarray, levels: int) -> np.ndarray:
    """Counts of one image: angle x level x run length."""
    counts = _by_angle(*cMatrices.calculate_glrlm(grey, inside, levels, max(grey.shape), False, 0))
    # pyradiomics drops a direction in which the region is one pixel thick; its runs all have length 1.
    counts[~counts.any((1, 2)), :, 0] = np.bincount(grey[inside] - 1, minlength=levels)
    return counts


def glcm_statistics(counts: np.ndarray) -> Statistics:
    """A direction without any pair of pixels has no values, and one with a single grey level no correlation."""
    found = Cooccurrences(counts, np.arange(1, counts.shape[-1] + 1)).moments()
    found["Energy"] = np.sqrt(found["JointEnergy"])
    return {ours: found[theirs] for ours, theirs in GLCM_NAMES.items()}


def glrlm_statistics(counts: np.ndarray) -> Statistics:
    levels, lengths = (np.arange(1, size + 1) for size in counts.shape[1:])
    found = by_size(counts, lengths, levels)
    return {ours: found[theirs] for ours, theirs in GLRLM_NAMES.items()}


def _table(
    crops: Crops,
    settings: Texture,
    count: Callable[[np.ndarray, np.ndarray], np.ndarray],
    statistics: Callable[[np.ndarray], Statistics],
    directions: Sequence[str],
) -> pd.DataFrame:
    blocks = []
    for start in range(0, len(crops), BLOCK):
        block = crops[start : start + BLOCK]
        levels = grey_levels(block, settings.window_hu, settings.levels)
        pairs = zip(levels, block.regions(settings.region)[:, 0], strict=True)
        found = statistics(np.concatenate([count(grey, inside) for grey, inside in pairs]))
        blocks.append(np.hstack([values.reshape(len(block), -1) for values in found.values()]))
    return pd.DataFrame(np.vstack(blocks), columns=[f"{name}_{way}" for name in found for way in directions])


def glcm(crops: Crops, settings: Glcm) -> pd.DataFrame:
    directions = [f"d{distance}_a{angle}" for distance in settings.distances for angle in ANGLES]
    count = partial(cooccurrences, levels=settings.levels, distances=settings.distances)
    return _table(crops, settings, count, glcm_statistics, directions)


def glrlm(crops: Crops, settings: Glrlm) -> pd.DataFrame:
    directions = [f"a{angle}" for angle in ANGLES]
    return _table(crops, settings, partial(runs, levels=settings.levels), glrlm_statistics, directions)
