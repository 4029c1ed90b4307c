"""Tells whether a chest image is in Hounsfield units."""

import numpy as np

from nodulelab.imaging.scans import PADDING_HU

SAMPLE = 20_000


def _share(values: np.ndarray, low: float, high: float) -> float:
    return float(((values > low) & (values < high)).mean())


def not_hu(values: np.ndarray, name: str) -> str:
    """What shows that the values are not HU, or an empty text. A scanner's padding is no evidence of air."""
    # An odd step does not keep to a few columns.
    values = values.ravel()[:: values.size // SAMPLE | 1].astype(np.float32)
    values = values[np.isfinite(values)]
    real, said = values[values > PADDING_HU], f"{name} is not in Hounsfield units:"
    if not len(real):
        return f"{said} it holds nothing but padding"
    if _share(values, -2000, PADDING_HU) > 0.1 and len(np.unique(values[values < PADDING_HU])) > 30:
        return f"{said} its lungs lie below {PADDING_HU}, not near -850. Apply the rescale intercept only once"
    if _share(real, 900, 1200) > 0.1 and _share(real, -900, -200) < 0.05:
        return f"{said} its soft tissue lies near +1000, not 0. Apply the rescale intercept, which is often -1024"
    if _share(real, -np.inf, -200) < 0.002:
        return (
            f"{said} its values run from {real.min():g} to {real.max():g}, and air is -1000. "
            "Save it again with its rescale applied, and without a window or normalisation"
        )
    return ""
