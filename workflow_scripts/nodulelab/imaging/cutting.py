"""Cuts crops from scans, in native pixels or at a fixed spacing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.guards.errors import InputError, UnusableError
from nodulelab.imaging.crops import Crops
from nodulelab.imaging.scans import AIR_HU, Mask, Scan, box_corners, nearest
from nodulelab.imaging.settings import Crop
from nodulelab.imaging.sources import open_source
from nodulelab.storage.memo import Memo, digest

BLOCK_VOXELS = 2**16
CENTRE = ["slice", "row", "column"]

Reader = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Site:
    """Where a nodule lies: its open scan, and the index of its centre. If `flat`, only that axial plane counts."""

    nodule_id: str
    scan: Scan
    source: str
    centre: np.ndarray
    flat: bool


def _weights(indices: np.ndarray, length: int, continued: bool) -> tuple[int, np.ndarray]:
    """Linear interpolation as a matrix, and the first index that it draws on.

    A position off the scan gets no weight at all, which leaves it at the fill value, unless the edge is `continued`.
    """
    indices = indices.round(3)
    inside = (indices >= -0.5) & (indices <= length - 0.5) | continued
    indices = np.clip(indices, 0, length - 1)
    first, last = int(np.floor(indices.min())), int(np.ceil(indices.max()))
    weights = np.maximum(0, 1 - np.abs(indices[..., None] - np.arange(first, last + 1))) * inside[..., None]
    return first, weights.astype(np.float32)


def sample(scan: Scan, axes_mm: list[np.ndarray], readers: list[Reader], continued: bool = False) -> list[np.ndarray]:
    """Values on the grid that three lists of positions in the scan's frame span; zero off the scan."""
    first_slice, by_depth = _weights(scan.slice_at(axes_mm[0]), scan.shape[0], continued)
    origins = scan.origins[first_slice : first_slice + by_depth.shape[-1]]
    if (origins[:, 1:] == origins[0, 1:]).all():
        # Without a tilt, all slices share their weights.
        origins = origins[:1]
    (first_row, by_row), (first_column, by_column) = (
        _weights((axes_mm[axis] - origins[:, axis, None]) / scan.pixel_mm[axis - 1], scan.shape[axis], continued)
        for axis in (1, 2)
    )
    start = np.array([first_slice, first_row, first_column])
    stop = start + np.array([by_depth.shape[-1], by_row.shape[-1], by_column.shape[-1]])
    return [np.tensordot(by_depth, by_row @ read(start, stop) @ by_column.mT, 1) for read in readers]


def votes_in(mask: Mask, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    votes = np.zeros(stop - start, np.float32)
    low, high = np.maximum(start, mask.start), np.minimum(stop, mask.start + mask.votes.shape)
    if (low < high).all():
        source = mask.votes[tuple(map(slice, low - mask.start, high - mask.start))]
        votes[tuple(map(slice, low - start, high - start))] = source
    return votes


def voxel_mm(scan: Scan, spacing_mm: float | None = None) -> np.ndarray:
    return np.full(3, spacing_mm) if spacing_mm else np.array([scan.slice_mm, *scan.pixel_mm])


def hu_reader(scan: Scan) -> Reader:
    """HU above air, so that what gets no weight becomes air."""
    return lambda start, stop: scan.read_hu(start, stop) - AIR_HU


def _resampled(
    scan: Scan, centre: np.ndarray, readers: list[Reader], sides: np.ndarray, crop: Crop, continued: bool = False
) -> list[np.ndarray]:
    """Each reader's values in the crop whose pixel `sides // 2` lies at the index `centre`."""
    plane = int(nearest(centre[0]))
    in_plane = centre[1:] if crop.spacing_mm else nearest(centre[1:])
    middle = scan.origins[plane] + np.array([0, *in_plane * scan.pixel_mm])
    spacing = voxel_mm(scan, crop.spacing_mm)
    lines = [middle[axis] + (np.arange(side) - side // 2) * spacing[axis] for axis, side in enumerate(sides)]
    if crop.view == "volume":
        return sample(scan, lines, readers, continued)
    planes = []
    for flat in range(crop.planes):
        axes = [middle[axis, None] if axis == flat else lines[axis] for axis in range(3)]
        planes.append([values.squeeze(flat) for values in sample(scan, axes, readers, continued)])
    return [np.stack(values) for values in zip(*planes, strict=True)]


def rounded_votes(votes: np.ndarray) -> np.ndarray:
    """A nodule smaller than a resampled pixel keeps one."""
    rounded = (votes + 0.5).astype(np.uint8)
    if not rounded.any():
        middle = np.ravel_multi_index(np.array(votes.shape) // 2, votes.shape)
        rounded.flat[votes.argmax() if votes.any() else middle] = 1
    return rounded


def _whole_hu(images: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(images), -32768, 32767).astype(np.int16)


def _cut(scan: Scan, centres: np.ndarray, masks: list[Mask | None], crop: Crop) -> tuple[np.ndarray, np.ndarray]:
    """Images and votes of several crops of one scan."""
    found: Sequence[Any]
    sides = np.full(3, crop.size_px)
    if crop.view == "axial" and not crop.spacing_mm:
        voxels, extent = nearest(centres), np.array([1, *sides[1:]])
        images = scan.squares(voxels, crop.size_px, AIR_HU)[:, None]
        starts = voxels - extent // 2
        found = [mask and votes_in(mask, starts[row], starts[row] + extent) for row, mask in enumerate(masks)]
    else:
        crops = [
            _resampled(scan, centre, [hu_reader(scan), *([partial(votes_in, mask)] if mask else [])], sides, crop)
            for centre, mask in zip(centres, masks, strict=True)
        ]
        images, found = np.stack([each[0] for each in crops]) + AIR_HU, [each[-1] for each in crops]
    votes = np.zeros(images.shape, np.uint8)
    for row, mask in enumerate(masks):
        if mask is not None:
            votes[row] = rounded_votes(found[row])
    return _whole_hu(images), votes


def stored_masks(locations: pd.DataFrame) -> list[Mask | None]:
    stored = zip(*(locations[f"mask_{part}"].tolist() for part in ("start", "shape", "votes")), strict=True)
    return [
        Mask(np.array(start), np.frombuffer(votes, np.uint8).reshape(shape)) if isinstance(votes, bytes) else None
        for start, shape, votes in stored
    ]


def nodule_keys(locations: pd.DataFrame) -> pd.Series:
    """By nodule id, a digest of all that its pixels and mask come from. `scan_stamp` stands for the long `source`."""
    rows = locations.drop(columns="source").to_numpy(object).tolist()
    return pd.Series([digest(row) for row in rows], locations["nodule_id"], object)


def crop_keys(crops: Crops, locations: pd.DataFrame) -> pd.Series:
    return nodule_keys(locations.iloc[pd.Index(locations["nodule_id"]).get_indexer(pd.Index(crops.nodule_id))])


def per_nodule(
    memo: Memo, what: Any, locations: pd.DataFrame, measure: Callable[[pd.DataFrame], Iterable[Any]]
) -> list[Any]:
    """A value for each location. Only those that the memo does not know are measured."""
    return memo.values(what, nodule_keys(locations).tolist(), lambda rows: list(measure(locations.iloc[rows])))


def shard_of(locations: pd.DataFrame, shard: int, shards: int) -> pd.DataFrame:
    """Whole scans, dealt out in turn."""
    return locations[pd.factorize(locations["source"])[0] % shards == shard]


def _reach_mm(scan: Scan, centre: np.ndarray, mask: Mask) -> np.ndarray:
    """How far a mask's box extends from the centre along each axis of a crop."""
    corners = box_corners(mask.start, mask.start + mask.votes.shape) - 0.5
    middle = np.array([[nearest(centre[0]), *centre[1:]]])
    return np.abs(scan.in_frame(scan.points(corners) - scan.points(middle))).max(0)


@contextmanager
def _opened(source: str, nodule_id: str) -> Iterator[Scan]:
    try:
        yield open_source(source)
    except UnusableError as error:
        raise InputError(f"Nodule {nodule_id}: {error}. Replace or remove that scan, and run again.") from error


def _as_available(crop: Crop, flat: bool) -> Crop:
    """A cohort of patches has only the axial view."""
    return crop.model_copy(update={"view": "axial"}) if flat else crop


def cut_all(locations: pd.DataFrame, crop: Crop) -> Crops:
    """The crops of a cohort's locations, in their order."""
    crop = _as_available(crop, not locations["has_volume"].any())
    shape, sides = (len(locations), crop.planes, crop.size_px, crop.size_px), np.full(3, crop.size_px)
    image, votes, spacing = np.empty(shape, np.int16), np.zeros(shape, np.uint8), np.empty((len(locations), 3))
    centres, masks = locations[CENTRE].to_numpy(float), stored_masks(locations)
    ids, beyond = locations["nodule_id"].to_numpy(str), np.zeros(len(locations), bool)
    at_once = max(1, BLOCK_VOXELS // int(np.prod(shape[1:])))
    for source, rows in locations.groupby("source").indices.items():
        rows = rows[np.argsort(centres[rows, 0], kind="stable")]
        with _opened(str(source), ids[rows[0]]) as scan:
            spacing[rows] = voxel_mm(scan, crop.spacing_mm)
            for start in range(0, len(rows), at_once):
                some = rows[start : start + at_once]
                image[some], votes[some] = _cut(scan, centres[some], [masks[row] for row in some], crop)
            for row in rows if crop.view == "volume" else ():
                if mask := masks[row]:
                    beyond[row] = (_reach_mm(scan, centres[row], mask) > (sides + 1) / 2 * spacing[row]).any()

    rim = np.ones(shape[1:], bool)
    rim[slice(1, -1) if crop.view == "volume" else slice(None), 1:-1, 1:-1] = False
    too_large = locations["diameter_mm"].to_numpy(float) > crop.size_px * spacing[:, 1:].min(1)
    return Crops(ids, image, votes, spacing, votes[:, rim].any(1) | too_large | beyond)


def visit[Result](locations: pd.DataFrame, work: Callable[[int, Site], Result]) -> dict[int, Result]:
    """What `work` makes of each row's number and site, in the rows' order. Each scan is opened once."""
    ids, centres = locations["nodule_id"].tolist(), locations[CENTRE].to_numpy(float)
    flat = not locations["has_volume"].any()
    results: dict[int, Result] = {}
    for source, rows in locations.groupby("source").indices.items():
        with _opened(str(source), ids[rows[0]]) as scan:
            results |= {row: work(row, Site(ids[row], scan, str(source), centres[row], flat)) for row in rows.tolist()}
    return dict(sorted(results.items()))


def cut_around_masks(
    site: Site, masks: Sequence[Mask], crop: Crop, margin_mm: float, for_filters: bool = False
) -> tuple[Crops, np.ndarray]:
    """A crop for each of a nodule's masks, and whether the mask shows in it.

    They share one image on the grid of `crop`, which grows to hold every mask and a margin. `for_filters`, its size
    depends on the masks alone, and the scan's edge is continued, since a step to air would show in the nodule.
    """
    scan, crop = site.scan, _as_available(crop, site.flat)
    spacing = voxel_mm(scan, crop.spacing_mm)
    # Interpolation spreads a mask by up to one voxel of the scan.
    reach_mm = np.max([_reach_mm(scan, site.centre, mask) for mask in masks], 0) + voxel_mm(scan) + margin_mm
    sides = np.maximum(2 * np.ceil(reach_mm / spacing).astype(int) + 4, 0 if for_filters else crop.size_px)
    if crop.view != "volume":
        sides[:] = sides[1:].max() if crop.view == "axial" else sides.max()
    (image,) = _resampled(scan, site.centre, [hu_reader(scan)], sides, crop, continued=for_filters)
    found = _resampled(scan, site.centre, [partial(votes_in, mask) for mask in masks], sides, crop)
    count, votes = len(masks), np.stack([rounded_votes(each) for each in found])
    images = np.repeat(_whole_hu(image + AIR_HU)[None], count, 0)
    crops = Crops(np.full(count, site.nodule_id), images, votes, np.tile(spacing, (count, 1)), np.zeros(count, bool))
    return crops, np.array([each.any() for each in found])
