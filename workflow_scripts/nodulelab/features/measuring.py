"""Computes any feature set from crops, for the rules and for prediction alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nodulelab.features.settings import ImageFeatures
from nodulelab.imaging.crops import ORIGINAL, Crops
from nodulelab.imaging.cutting import Site, cut_around_masks, stored_masks, visit
from nodulelab.imaging.masks import bounds
from nodulelab.imaging.scans import Mask
from nodulelab.methods import code

PLANES = ("", "coronal_", "sagittal_")
BLOCK_VOXELS = 2**24


def has_mask(crops: Crops) -> np.ndarray:
    return crops.mask.any((1, 2, 3))


def _measure(crops: Crops, settings: ImageFeatures) -> pd.DataFrame:
    """The three planes of an orthogonal crop are measured one by one."""
    function = code.load(settings.function)
    if settings.crop.view != "orthogonal":
        return function(crops, settings).astype(float)
    # Readers are counted over all three planes, since one plane may show only some of them.
    outlined = has_mask(crops)
    regions = (crops.regions(settings.region) & outlined[:, None, None, None]).astype(np.uint8)
    tables = []
    for index, plane in enumerate(PLANES[: crops.image.shape[1]]):
        flat = replace(crops, image=crops.image[:, index, None], mask=regions[:, index, None])
        table = function(flat, settings).astype(float).add_prefix(plane)
        # A plane may miss a hollow or scattered nodule, and would then be measured whole.
        table.loc[outlined & ~has_mask(flat)] = np.nan
        tables.append(table)
    return pd.concat(tables, axis=1)


def _outgrown(crops: Crops, settings: ImageFeatures) -> np.ndarray:
    """Which crops do not hold all of their mask, and what is measured around it."""
    if settings.reach_mm is None:
        return np.zeros(len(crops), bool)
    outgrown = has_mask(crops)
    if not (settings.filters_images or settings.scan_function):
        axes = slice(None) if settings.crop.view == "volume" and crops.image.shape[1] > 1 else slice(1, None)
        # A mask that the crop holds can lack only room around it.
        outgrown &= crops.truncated | (settings.reach_mm > 0)
        for row in np.flatnonzero(outgrown & ~crops.truncated):
            low, high = bounds(crops.mask[row] > 0)
            room_mm = np.minimum(low, crops.mask.shape[1:] - high) * crops.spacing_mm[row]
            outgrown[row] = room_mm[axes].min() < settings.reach_mm
    return outgrown


def measure_whole(site: Site, masks: Sequence[Mask], settings: ImageFeatures, copy: str = ORIGINAL) -> pd.DataFrame:
    """A row for each of a nodule's masks, however large. One that misses the crop's planes has no values."""
    if settings.scan_function:
        return code.load(settings.scan_function)(site, masks, settings, copy)
    crops, shown = cut_around_masks(site, masks, settings.crop, settings.reach_mm or 0, settings.filters_images)
    table = _measure(crops.copy(copy), settings)
    return table if shown.all() else table.where(np.broadcast_to(shown[:, None], table.shape))


def locations_of(crops: Crops, locations: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    return locations.set_index("nodule_id").loc[crops.nodule_id[rows]].rename_axis("nodule_id").reset_index()


def as_features(table: pd.DataFrame, settings: ImageFeatures) -> pd.DataFrame:
    return table.where(np.isfinite(table)).add_prefix(f"{settings.prefix}_")


def feature_table(crops: Crops, locations: pd.DataFrame, settings: ImageFeatures, copy: str = ORIGINAL) -> pd.DataFrame:
    """`nodule_id`, then one column per feature. A nodule that its crop cannot serve is cut again, from `locations`."""
    ids = pd.DataFrame({"nodule_id": np.asarray(crops.nodule_id, str)})
    outgrown, parts = _outgrown(crops, settings), []
    served = np.flatnonzero(~outgrown & (has_mask(crops) if settings.needs_masks else True))
    # Picking rows reads them into memory, so only some at a time.
    at_once = max(1, BLOCK_VOXELS // int(np.prod(crops.image.shape[1:])))
    for start in range(0, len(served), at_once):
        rows = served[start : start + at_once]
        parts.append(_measure(crops[rows].copy(copy), settings).set_axis(rows))
    if len(rows := np.flatnonzero(outgrown)):
        places = locations_of(crops, locations, rows)
        masks = [mask for mask in stored_masks(places) if mask]
        whole = visit(places, lambda row, site: measure_whole(site, [masks[row]], settings, copy))
        parts.append(pd.concat(whole.values()).set_axis(rows))
    return ids.join(as_features(pd.concat(parts), settings)) if parts else ids
