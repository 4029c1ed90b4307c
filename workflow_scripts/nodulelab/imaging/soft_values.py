"""Turns a mask's values into whole labels, where they are probabilities or were blurred by interpolation."""

import numpy as np
from scipy import ndimage

from nodulelab.guards.errors import UnusableError

ROUNDING = 0.02
# Whole numbers up to less than this are always labels; percentages and bytes may be shades.
LEAST_SHADED_PEAK = 100
MANY_VALUES = 16


def at_least_half(values: np.ndarray, full: float | np.ndarray) -> np.ndarray:
    return values >= full / 2


def _level(values: np.ndarray) -> np.ndarray:
    """The voxels whose six neighbours have their value."""
    cross = {"footprint": ndimage.generate_binary_structure(3, 1), "mode": "constant"}
    return ndimage.minimum_filter(values, **cross) == ndimage.maximum_filter(values, **cross)


def _are_shades(values: np.ndarray) -> bool:
    """Labels fill regions. Shades change from voxel to voxel, and lead up to the peak."""
    peak = values.max()
    if peak < LEAST_SHADED_PEAK:
        return False
    between = (values > 0.1 * peak) & (values < 0.9 * peak)
    if not between.any() or _level(values)[between].mean() > 0.05:
        return False
    blobs = ndimage.label(values > 0.1 * peak, np.ones((3, 3, 3)))[0]
    return len(np.unique(values)) > MANY_VALUES or bool(np.isin(blobs[between], blobs[values == peak]).all())


def whole_labels(values: np.ndarray, name: str) -> tuple[np.ndarray, bool]:
    """The labels, and whether the values were shades of one region, whose label is then their full value."""
    rounded = np.rint(values).astype(np.int64) if values.dtype.kind == "f" else values
    if (rounded is values or np.abs(values - rounded).max() <= ROUNDING) and not _are_shades(rounded):
        return rounded, False
    low, peak = float(values.min()), float(values.max())
    # Cubic interpolation overshoots by less than this.
    if low < -0.25 * max(peak, 1):
        raise UnusableError(
            "unreadable mask", f"{name} holds values from {low:g} to {peak:g}, which are no labels or probabilities"
        )
    if peak < 1.5 or peak >= 0.9 * LEAST_SHADED_PEAK:
        full = 1 if peak < 1.5 else 100 if peak < 128 else 255 if peak < 320 else round(peak)
        return at_least_half(values, full) * full, True

    # Blurred labels: each blob's edge passes through all the lower labels on its way to zero.
    blobs, count = ndimage.label(values > 0.25, np.ones((3, 3, 3)))
    full_values = np.rint([0, *ndimage.maximum(values, blobs, np.arange(1, count + 1))]).astype(np.int64)[blobs]
    whole = np.where(np.abs(values - rounded) <= ROUNDING, rounded, 0)
    if (_level(whole) & (whole > 0) & (whole < full_values)).any():
        raise UnusableError(
            "ambiguous mask", f"{name} holds labels that were blurred into each other. Resample it by nearest neighbour"
        )
    return at_least_half(values, full_values) * full_values, False
