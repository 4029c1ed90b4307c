"""The segments of a mask that is an image: NIfTI, MetaImage, NRRD, or Slicer's .seg.nrrd."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.masks import bounds, trimmed
from nodulelab.imaging.readers import MOST_READERS, laid_together
from nodulelab.imaging.scans import Mask, Scan, box_corners, nearest
from nodulelab.imaging.segments import Segment, check_within, lay_on
from nodulelab.imaging.soft_values import ROUNDING, whole_labels
from nodulelab.imaging.volumes import open_layers

SAME_PLACE_MM = 0.1
COPY_GEOMETRY = "Save it again with the origin, spacing and direction of"


def _corners_mm(image: Scan) -> np.ndarray:
    """Those of the first slice, then those of the last."""
    return image.points(box_corners(np.zeros(3), image.shape - 1)).reshape(2, 4, 3)


def _at_zero(image: Scan) -> bool:
    return not image.stored_points(np.zeros(3)).any()


def _bare(image: Scan) -> bool:
    """Whether it has the geometry that libraries give to a plain array."""
    return _at_zero(image) and np.allclose([image.slice_mm, *image.pixel_mm], 1)


def _check_geometry(grid: Scan, scan: Scan) -> None:
    """Refuse a mask and a scan of which only one knows where it lies."""
    same_size = sorted(grid.shape) == sorted(scan.shape)
    if same_size and np.abs(_corners_mm(grid) - _corners_mm(scan)).max() < SAME_PLACE_MM:
        return
    if same_size and (doubt := scan.doubt or grid.doubt):
        raise UnusableError("conflicting geometry", f"{grid.name} and {scan.name} lie differently, and {doubt}")
    if _at_zero(grid) and _at_zero(scan) and not same_size and grid.located and scan.located:
        return
    for lost, other in sorted([(grid, scan), (scan, grid)], key=lambda pair: not _bare(pair[0])):
        if not lost.located or (_at_zero(lost) and same_size) or (lost is grid and _bare(grid)):
            raise UnusableError(
                "lost geometry",
                f"{lost.name} has lost its geometry: it does not say where it lies. {COPY_GEOMETRY} {other.name}",
            )


def _slice_for_slice(grid: Scan, scan: Scan) -> bool:
    """Whether the mask was drawn on a viewer's reading of the scan, which evens out missing slices and tilt.

    Such a mask has the scan's voxels and one of its end slices, but wrong positions for the others.
    """
    if (grid.shape != scan.shape).any():
        return False
    ends_meet = np.abs(_corners_mm(grid) - _corners_mm(scan)).max((1, 2)) < SAME_PLACE_MM
    return bool(ends_meet.any() and grid.is_regular() and not scan.is_regular())


def _on_grid(grid: Scan, start: np.ndarray, labels: np.ndarray, value: int, scan: Scan) -> Mask:
    """`labels` is the box of the mask's own grid that begins at the index `start`."""
    if not (labels == value).any():
        raise UnusableError("empty mask", f"the label {value} of {grid.name} is empty")
    drawn = trimmed(labels == value, start)
    if _slice_for_slice(grid, scan):
        return drawn
    _check_geometry(grid, scan)

    def covers(points_mm: np.ndarray) -> np.ndarray:
        voxels = nearest(grid.indices(points_mm)) - drawn.start
        within = ((voxels >= 0) & (voxels < drawn.votes.shape)).all(-1)
        within[within] = drawn.votes[tuple(voxels[within].T)]
        return within

    voxels = np.argwhere(drawn.votes) + drawn.start
    check_within(scan, grid.points(voxels[:: 1 + len(voxels) // 10_000]), grid.name)
    corners = box_corners(drawn.start - 0.5, drawn.start + drawn.votes.shape - 0.5)
    return lay_on(scan, covers, grid.points(corners), grid.name)


def _drawn_box(grid: Scan) -> tuple[np.ndarray, np.ndarray]:
    """The start and the values of the smallest box that holds all that is not zero."""
    values = grid.read(np.zeros(3, int), grid.shape)
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, posinf=0, neginf=0)
    start, stop = np.zeros(3, int), np.ones(3, int)
    # Most slices are empty, and are looked at only once.
    if len(slices := np.flatnonzero([plane.max() or plane.min() for plane in values])):
        start, stop = (
            corner + np.array([slices[0], 0, 0]) for corner in bounds(values[slices[0] : slices[-1] + 1] != 0)
        )
    box = values[tuple(map(slice, start, stop))]
    return start, box.astype(box.dtype.newbyteorder("="))


def _named_segments(layers: Sequence[Scan], fields: Mapping[str, str]) -> list[Segment]:
    """Slicer's. Files from before version 4.11 give each segment a layer of its own, and no label value."""
    box_of, segments = cache(_drawn_box), []
    for index in sorted({int(match[1]) for key in fields if (match := re.fullmatch(r"Segment(\d+)_\w+", key))}):
        name, value, place = (fields.get(f"Segment{index}_{key}", "") for key in ("Name", "LabelValue", "Layer"))
        layer = int(place) if place.isdecimal() else 0 if value else index
        if layer >= len(layers) or not (value or "1").isdecimal():
            raise UnusableError("unreadable mask", f"{layers[0].name} lists a segment '{name}' that it does not hold")
        start, labels = box_of(layers[layer])
        on_grid = partial(_on_grid, layers[layer], start, labels if value else labels > 0, int(value or 1))
        segments.append(Segment((int(value or index + 1),), name.strip(), on_grid))
    return segments


def vote_map(path: Path, scan: Scan) -> Mask:
    """An image whose values count the readers who include each voxel."""
    layers, fields = open_layers(path)
    if len(layers) > 1 or len(_named_segments(layers, fields)) > 1:
        raise UnusableError("unreadable mask", f"{path} holds segments, not votes. Remove mask_values: votes")
    start, values = _drawn_box(layers[0])
    counts = np.rint(values.astype(float))
    if np.abs(values - counts).max() > ROUNDING or counts.min() < 0 or counts.max() > MOST_READERS:
        raise UnusableError(
            "unreadable mask",
            f"{path} holds values from {values.min():g} to {values.max():g}. "
            f"With mask_values: votes they must be whole numbers of readers, up to {MOST_READERS}",
        )
    if not counts.any():
        raise UnusableError("empty mask", f"{path} is empty")
    levels = [_on_grid(layers[0], start, counts > fewer, 1, scan) for fewer in range(int(counts.max()))]
    start, at_least = laid_together(levels)
    return trimmed(np.sum(at_least, axis=0), start)


def label_map_segments(path: Path) -> list[Segment]:
    layers, fields = open_layers(path)
    if segments := _named_segments(layers, fields):
        return segments
    if len(layers) > 1:
        raise UnusableError("unreadable mask", f"{path} has {len(layers)} layers, but names no segments")
    start, values = _drawn_box(layers[0])
    labels, shaded = whole_labels(values, str(path))
    return [
        Segment((value, 1) if shaded else (value,), "", partial(_on_grid, layers[0], start, labels, value))
        for value in np.unique(labels[labels != 0]).tolist()
    ]
