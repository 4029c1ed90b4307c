"""Computes any feature set from crops, for the rules and for prediction alike."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nodulelab.features.settings import ImageFeatures
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.imaging.cutting import cut_around_mask
from nodulelab.imaging.masks import bounds
from nodulelab.methods import code

PLANES = ("", "coronal_", "sagittal_")


def _measure(crops: Crops, settings: ImageFeatures) -> pd.DataFrame:
    """The three planes of an orthogonal crop are measured one by one."""
    function = code.load(settings.function)
    if settings.crop.view != "orthogonal":
        return function(crops, settings)
    tables = []
    for index, plane in enumerate(PLANES[: crops.image.shape[1]]):
        flat = replace(crops, image=crops.image[:, index, None], mask=crops.mask[:, index, None])
        table = function(flat, settings).add_prefix(plane)
        # A plane may miss a hollow or scattered nodule, and would then be measured whole.
        table.loc[settings.uses_masks & crops.mask.any((1, 2, 3)) & ~flat.mask.any((1, 2, 3))] = np.nan
        tables.append(table)
    return pd.concat(tables, axis=1)


def _too_small(crops: Crops, settings: ImageFeatures, reach_mm: float) -> list[int]:
    """The crops that do not hold all of their mask, and what is measured around it."""
    axes = slice(None) if settings.crop.view == "volume" and crops.image.shape[1] > 1 else slice(1, None)
    rows = []
    for row, votes in enumerate(crops.mask):
        if votes.any():
            low, high = bounds(votes > 0)
            room_mm = (np.minimum(low, votes.shape - high) * crops.spacing_mm[row])[axes].min()
            rows += [row] * bool(crops.truncated[row] or room_mm < reach_mm)
    return rows


def feature_table(crops: Crops, locations: pd.DataFrame, settings: ImageFeatures, copy: str = ORIGINAL) -> pd.DataFrame:
    """`nodule_id`, then one column per feature. A mass that outgrows its crop is cut again, from `locations`."""
    ids = pd.DataFrame({"nodule_id": np.asarray(crops.nodule_id, str)})
    if not len(crops) or (settings.needs_masks and not crops.mask.any()):
        return ids
    table = _measure(crops.copy(copy), settings).astype(float)
    if settings.reach_mm is not None:
        for row in _too_small(crops, settings, settings.reach_mm):
            location = locations[locations["nodule_id"] == crops.nodule_id[row]]
            whole = cut_around_mask(location, settings.crop, settings.reach_mm)
            table.loc[row] = _measure(whole.copy(copy), settings).iloc[0]
    return ids.join(table.replace([np.inf, -np.inf], np.nan).add_prefix(f"{settings.prefix}_"))
