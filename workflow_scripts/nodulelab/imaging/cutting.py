"""Cuts crops from scans, in native pixels or at a fixed spacing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.errors import InputError, UnusableError
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.scans import AIR_HU, Mask, Scan, nearest
from nodulelab.imaging.sources import open_source

Reader = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _weights(indices: np.ndarray, length: int) -> tuple[int, np.ndarray]:
    """Linear interpolation as a matrix, and the first index that it draws on.

    A position off the scan gets no weight at all, which leaves it at the fill value.
    """
    indices = indices.round(3)
    inside = (indices >= -0.5) & (indices <= length - 0.5)
    indices = np.clip(indices, 0, length - 1)
    first, last = int(np.floor(indices.min())), int(np.ceil(indices.max()))
    weights = np.maximum(0, 1 - np.abs(indices[..., None] - np.arange(first, last + 1))) * inside[..., None]
    return first, weights.astype(np.float32)


def _sample(scan: Scan, axes_mm: list[np.ndarray], readers: list[Reader]) -> list[np.ndarray]:
    """Values on the grid that three lists of positions in the scan's frame span; zero off the scan."""
    first_slice, by_depth = _weights(scan.slice_at(axes_mm[0]), scan.shape[0])
    origins = scan.origins[first_slice : first_slice + by_depth.shape[-1]]
    (first_row, by_row), (first_column, by_column) = (
        _weights((axes_mm[axis] - origins[:, axis, None]) / scan.pixel_mm[axis - 1], scan.shape[axis])
        for axis in (1, 2)
    )
    start = np.array([first_slice, first_row, first_column])
    stop = start + np.array([by_depth.shape[-1], by_row.shape[-1], by_column.shape[-1]])
    return [np.tensordot(by_depth, by_row @ read(start, stop) @ by_column.mT, 1) for read in readers]


def _votes_in(mask: Mask, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    votes = np.zeros(stop - start, np.float32)
    low, high = np.maximum(start, mask.start), np.minimum(stop, mask.start + mask.votes.shape)
    if (low < high).all():
        source = mask.votes[tuple(map(slice, low - mask.start, high - mask.start))]
        votes[tuple(map(slice, low - start, high - start))] = source
    return votes


def cut(
    scan: Scan, centre: np.ndarray, mask: Mask | None, size_px: int, spacing_mm: float | None, view: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Image, votes and spacing of the crop whose pixel `size_px // 2` lies at the index `centre`."""
    plane = int(nearest(centre[0]))
    in_plane = centre[1:] if spacing_mm else nearest(centre[1:])
    middle = scan.origins[plane] + np.array([0, *in_plane * scan.pixel_mm])
    spacing = np.full(3, spacing_mm) if spacing_mm else np.array([scan.slice_mm, *scan.pixel_mm])
    lines = [middle[axis] + (np.arange(size_px) - size_px // 2) * spacing[axis] for axis in range(3)]

    readers: list[Reader] = [lambda start, stop: scan.read_hu(start, stop) - AIR_HU]
    if mask is not None:
        readers.append(lambda start, stop: _votes_in(mask, start, stop))
    if view == "volume":
        sampled = _sample(scan, lines, readers)
    else:
        planes = []
        for flat in range(3 if view == "orthogonal" else 1):
            axes = [middle[axis, None] if axis == flat else lines[axis] for axis in range(3)]
            planes.append([values.squeeze(flat) for values in _sample(scan, axes, readers)])
        sampled = [np.stack(values) for values in zip(*planes, strict=True)]

    image = np.clip(np.rint(sampled[0] + AIR_HU), -32768, 32767).astype(np.int16)
    votes = np.zeros(image.shape, np.uint8)
    if mask is not None:
        votes = (sampled[1] + 0.5).astype(np.uint8)
        if not votes.any():
            # A nodule smaller than a resampled pixel keeps one.
            spot = (
                sampled[1].argmax()
                if sampled[1].any()
                else np.ravel_multi_index(np.array(votes.shape) // 2, votes.shape)
            )
            votes.flat[spot] = 1
    return image, votes, spacing


def _stored_mask(row: Any) -> Mask | None:
    if not isinstance(row.mask_votes, bytes):
        return None
    return Mask(np.array(row.mask_start), np.frombuffer(row.mask_votes, np.uint8).reshape(row.mask_shape))


def shard_of(locations: pd.DataFrame, shard: int, shards: int) -> pd.DataFrame:
    """Whole scans, dealt out in turn."""
    return locations[pd.factorize(locations["source"])[0] % shards == shard]


def cut_all(locations: pd.DataFrame, size_px: int, spacing_mm: float | None, view: str) -> Crops:
    """The crops of a cohort's locations, in their order. A cohort of patches has only the axial view."""
    if not locations["has_volume"].any():
        view = "axial"
    shape = (len(locations), {"axial": 1, "orthogonal": 3, "volume": size_px}[view], size_px, size_px)
    image, votes, spacing = np.empty(shape, np.int16), np.zeros(shape, np.uint8), np.empty((len(locations), 3))
    source = None
    ordered = locations.reset_index(drop=True).sort_values(["source", "slice"], kind="stable")
    for row in ordered.itertuples():
        try:
            if row.source != source:
                source, scan = row.source, open_source(row.source)
            centre = np.array([row.slice, row.row, row.column])
            crop = cut(scan, centre, _stored_mask(row), size_px, spacing_mm, view)
        except UnusableError as error:
            raise InputError(f"Nodule {row.nodule_id}: {error}. Replace or remove that scan, and run again.") from error
        image[row.Index], votes[row.Index], spacing[row.Index] = crop

    rim = np.ones(shape[1:], bool)
    rim[slice(1, -1) if view == "volume" else slice(None), 1:-1, 1:-1] = False
    too_large = locations["diameter_mm"].to_numpy(float) > size_px * spacing[:, 1:].min(1)
    return Crops(locations["nodule_id"].to_numpy(str), image, votes, spacing, votes[:, rim].any(1) | too_large)
