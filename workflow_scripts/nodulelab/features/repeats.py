"""Measures each nodule under several outlines, which shows how much a feature depends on who drew it."""

import zlib

import numpy as np
import pandas as pd
from scipy.ndimage import binary_dilation, binary_erosion, gaussian_filter, generate_binary_structure

from nodulelab.features.measuring import as_features, feature_table, has_mask, locations_of, measure_whole
from nodulelab.features.settings import ImageFeatures
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.cutting import stored_masks, visit
from nodulelab.imaging.masks import region, trimmed
from nodulelab.imaging.readers import MOST_READERS
from nodulelab.imaging.scans import Mask

# Outlines are drawn slice by slice, and a slice is often several pixels thick.
IN_PLANE = generate_binary_structure(2, 1)[None]
SHIFTS = ((0, 1), (0, -1), (1, 0), (-1, 0))


def readers_masks(mask: Mask, readers: object) -> list[Mask]:
    """None for a nodule that has fewer than two. `readers` is its cell of the column `mask_readers`."""
    if not isinstance(readers, bytes):
        return []
    bits = np.frombuffer(readers, np.uint16).reshape(mask.votes.shape)
    masks = [trimmed(own, mask.start) for reader in range(MOST_READERS) if (own := bits >> reader & 1).any()]
    return masks if len(masks) > 1 else []


def perturbed_masks(mask: Mask, readers: str, nodule_id: str) -> list[Mask]:
    """The region grown, shrunk, shifted and roughened by a pixel. A change that would leave nothing is not made."""
    rng = np.random.default_rng(zlib.crc32(nodule_id.encode()))
    inside = np.pad(region(mask.votes, readers), ((0, 0), (1, 1), (1, 1)))
    grown, shrunk = binary_dilation(inside, IN_PLANE), binary_erosion(inside, IN_PLANE)
    shifted = np.roll(inside, SHIFTS[rng.integers(len(SHIFTS))], (1, 2))
    roughened = np.where(gaussian_filter(rng.normal(size=inside.shape), (0, 1, 1)) > 0, grown, shrunk)
    start = mask.start - [0, 1, 1]
    return [trimmed(each if each.any() else inside, start) for each in (grown, shrunk, shifted, roughened)]


def repeated_table(crops: Crops, locations: pd.DataFrame, settings: ImageFeatures, by_readers: bool) -> pd.DataFrame:
    """`nodule_id`, `outline` and the columns of `feature_table`, under each reader's mask or under perturbed ones.

    A set that uses no masks gets no rows.
    """
    places = locations_of(crops, locations, np.flatnonzero(has_mask(crops) & settings.uses_masks))
    cells = places.reindex(columns=["nodule_id", "mask_readers"]).itertuples(index=False)
    outlines = {
        nodule_id: readers_masks(mask, readers) if by_readers else perturbed_masks(mask, settings.region, nodule_id)
        for (nodule_id, readers), mask in zip(cells, stored_masks(places), strict=True)
        if mask
    }
    places = places[places["nodule_id"].isin([nodule_id for nodule_id, masks in outlines.items() if masks])]
    if places.empty:
        table = feature_table(crops[np.argsort(~has_mask(crops))[:1]], locations, settings)[:0]
        table.insert(1, "outline", np.zeros(0, int))
        return table
    tables = visit(places, lambda _, site: measure_whole(site, outlines[site.nodule_id], settings))
    joined = pd.concat(tables.values(), keys=places["nodule_id"].tolist(), names=["nodule_id", "outline"])
    return as_features(joined, settings).reset_index()
