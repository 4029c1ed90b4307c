"""A scan in one standard orientation, however its file stores it.

Indices are always (slice, row, column), growing towards the head, the back and the patient's
left. Points are always LPS millimetres (x, y, z).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from nodulelab.guards import limits
from nodulelab.guards.errors import UnusableError

AIR_HU, SOLID_HU = -1000, -250
# Scanners mark what lies outside their field of view with values such as -2048 and -3024.
PADDING_HU = -1500
# Rounded direction cosines miss a right angle by far less than these two degrees.
MOST_SKEW = 0.035
VOXEL_MM = (0.01, 100)

Box = tuple[slice, ...]
Corner = Sequence[int] | np.ndarray


class Pixels(Protocol):
    """Voxels in their stored order, perhaps read only when asked for. Some also have `prefetch(boxes)`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, box: Box, /) -> np.ndarray: ...


def nearest(index: np.ndarray) -> np.ndarray:
    """Round half up, with a margin so that a header's last digits cannot change the result."""
    return np.floor(np.asarray(index) + 0.501).astype(np.int64)


def box_corners(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.array(list(product(*zip(low, high, strict=True))), float)


def as_hu(values: np.ndarray) -> np.ndarray:
    """Padding, and what is no number, become air."""
    values = values.astype(np.float32)
    values[~(values > PADDING_HU) | np.isinf(values)] = AIR_HU
    return values


def check_size(shape: tuple[int, ...], name: str) -> None:
    if np.prod(shape, dtype=float) > limits.IMAGE_VOXELS:
        size = " x ".join(map(str, shape))
        raise UnusableError("unreadable scan", f"{name} claims {size} voxels; the limit is {limits.IMAGE_VOXELS:,}")


def _check_steps(steps_mm: np.ndarray, origins_mm: np.ndarray, name: str) -> None:
    sizes = np.linalg.norm(steps_mm, axis=1)
    finite = np.isfinite(steps_mm).all() and np.isfinite(origins_mm).all()
    if not finite or abs(np.linalg.det(steps_mm)) <= 1e-3 * sizes.prod():
        raise UnusableError("unreadable scan", f"{name} has no valid spacing or orientation")
    if sizes.min() < VOXEL_MM[0] or np.median(sizes) > VOXEL_MM[1]:
        listed = " x ".join(f"{size:g}" for size in sizes[::-1])
        raise UnusableError("unreadable scan", f"{name} claims voxels of {listed} mm. Correct its header's unit")


@dataclass(frozen=True)
class Mask:
    """How many readers include each voxel of a box that starts at index `start` of a scan.

    Where several readers' own outlines are known, `readers` has bit k set in the voxels of reader k.
    """

    start: np.ndarray
    votes: np.ndarray
    readers: np.ndarray | None = None


class Reference(NamedTuple):
    """The DICOM series and frame of reference that a scan is, or that a segment was drawn on, where known."""

    series_uids: frozenset[str] = frozenset()
    frame_of_reference: str = ""

    def excludes(self, other: Reference) -> bool:
        """Series that share a frame of reference share their coordinates."""
        if self.series_uids & other.series_uids:
            return False
        if self.frame_of_reference and other.frame_of_reference:
            return self.frame_of_reference != other.frame_of_reference
        return bool(self.series_uids and other.series_uids)


class Scan:
    """Each slice keeps its own position, so gaps between slices and gantry tilt stay true.

    `steps_mm` holds the LPS displacement of one step along each stored axis, and `origins_mm`
    the position of each stored slice's first pixel, or of the first slice's if they are regular.
    A scan is not `located` if its file gives only a voxel size; `doubt` says how its file contradicts itself.
    """

    def __init__(
        self,
        name: str,
        pixels: Pixels,
        origins_mm: np.ndarray,
        steps_mm: np.ndarray,
        *,
        located: bool = True,
        doubt: str = "",
    ) -> None:
        self.name, self.located, self.doubt = name, located, doubt
        self._pixels, self.stored_shape = pixels, pixels.shape
        self.stored_steps = steps_mm = np.asarray(steps_mm, float)
        _check_steps(steps_mm, np.asarray(origins_mm), name)
        self._stored_origins = np.atleast_2d(origins_mm).astype(float)
        if len(self._stored_origins) == 1:
            self._stored_origins = self._stored_origins + np.arange(pixels.shape[0])[:, None] * steps_mm[0]

        alignment = np.abs(steps_mm[:, ::-1]) / np.linalg.norm(steps_mm, axis=1, keepdims=True)
        self._order = [0, 0, 0]
        for _ in range(3):
            stored, axis = np.unravel_index(alignment.argmax(), (3, 3))
            self._order[axis] = int(stored)
            alignment[stored, :] = alignment[:, axis] = -1
        steps = steps_mm[self._order]
        self._flipped = np.diag(steps[:, ::-1]) < 0
        steps[self._flipped] *= -1
        self.shape = np.array(pixels.shape)[self._order]
        # Plain Python, because LUNA16 takes a million small reads.
        self._axes = list(zip(self._order, self.shape.tolist(), self._flipped.tolist(), strict=True))
        self._flips = tuple(slice(None, None, -1 if flipped else 1) for flipped in self._flipped)

        self.pixel_mm = np.linalg.norm(steps[1:], axis=1)
        down, across = steps[1:] / self.pixel_mm[:, None]
        if abs(down @ across) > MOST_SKEW:
            raise UnusableError("unreadable scan", f"{name}: its rows and columns are not at right angles")
        self.pixel_steps_mm = steps[1:]
        self.normal = np.cross(across, down) / np.linalg.norm(np.cross(across, down))
        # Coordinates in this frame are millimetres along the slice normal, down and across.
        self._frame = np.linalg.inv(np.array([self.normal, down, across]).T)
        corners = np.zeros((self.shape[0], 3))
        corners[:, 0] = np.arange(self.shape[0])
        self.origins = self.stored_points(self.to_stored(corners)) @ self._frame.T
        self.depths_mm = self.origins[:, 0]
        gaps = np.diff(self.depths_mm)
        self.slice_mm = float(np.sort(gaps)[(len(gaps) - 1) // 2] if len(gaps) else steps[0] @ self._frame[0])

    def to_stored(self, indices: np.ndarray) -> np.ndarray:
        return np.where(self._flipped, self.shape - 1 - indices, indices)[..., np.argsort(self._order)]

    def stored_points(self, indices: np.ndarray) -> np.ndarray:
        """The points at (slice, row, column) indices as the file counts them."""
        slices = np.arange(len(self._stored_origins))
        origins = np.stack([np.interp(indices[..., 0], slices, axis) for axis in self._stored_origins.T], -1)
        beyond = indices[..., :1] - np.clip(indices[..., :1], 0, slices[-1])
        return origins + beyond * self.stored_steps[0] + indices[..., 1:] @ self.stored_steps[1:]

    def from_stored(self, indices: np.ndarray) -> np.ndarray:
        indices = np.asarray(indices)[..., self._order]
        return np.where(self._flipped, self.shape - 1 - indices, indices)

    def points(self, indices: np.ndarray) -> np.ndarray:
        return self.stored_points(self.to_stored(indices))

    def in_frame(self, points_mm: np.ndarray) -> np.ndarray:
        return points_mm @ self._frame.T

    def slice_at(self, depths_mm: np.ndarray) -> np.ndarray:
        """Fractional slice indices, continued past both ends at the usual spacing."""
        beyond = depths_mm - np.clip(depths_mm, self.depths_mm[0], self.depths_mm[-1])
        return np.interp(depths_mm, self.depths_mm, np.arange(self.shape[0])) + beyond / self.slice_mm

    def indices(self, points_mm: np.ndarray) -> np.ndarray:
        """Fractional indices of points; row and column are those in the nearest slice."""
        local = self.in_frame(points_mm)
        slices = self.slice_at(local[..., 0])
        origins = self.origins[np.clip(nearest(slices), 0, self.shape[0] - 1)]
        return np.concatenate([slices[..., None], (local - origins)[..., 1:] / self.pixel_mm], -1)

    def contains(self, voxels: np.ndarray) -> np.ndarray:
        return ((voxels >= 0) & (voxels < self.shape)).all(-1)

    def is_regular(self) -> bool:
        """Whether the slices are evenly spaced and stacked straight, to within a tenth of a voxel."""
        even = self.origins[0] + np.linspace(0, np.ptp(self.depths_mm), self.shape[0])[:, None] * [1, 0, 0]
        return bool((np.abs(self.origins - even) < 0.1 * np.array([self.slice_mm, *self.pixel_mm])).all())

    def extent_mm(self) -> np.ndarray:
        """The lowest and the highest x, y and z."""
        corners = self.points(box_corners(np.zeros(3), self.shape - 1))
        return np.array([corners.min(0), corners.max(0)])

    def _stored_box(self, start: Corner, stop: Corner) -> Box:
        box = [slice(None)] * 3
        for low, high, (stored, length, flipped) in zip(start, stop, self._axes, strict=True):
            box[stored] = slice(int(length - high), int(length - low)) if flipped else slice(int(low), int(high))
        return tuple(box)

    def _upright(self, box: Box) -> np.ndarray:
        return self._pixels[box].transpose(self._order)[self._flips]

    def read(self, start: Corner, stop: Corner) -> np.ndarray:
        """The values, as stored, of a box that lies inside the scan."""
        return self._upright(self._stored_box(start, stop))

    def read_hu(self, start: Corner, stop: Corner) -> np.ndarray:
        return as_hu(self.read(start, stop))

    def squares(self, voxels: np.ndarray, size: int, outside: float) -> np.ndarray:
        """For each voxel, the HU of the axial square whose pixel `size // 2` it is."""
        squares = np.full((len(voxels), size, size), outside, np.float32)
        inside = np.zeros(squares.shape, bool)
        rows, columns = self.shape[1:].tolist()
        parts, boxes = [], []
        for index, (plane, top, left) in enumerate((voxels - [0, size // 2, size // 2]).tolist()):
            start, stop = (
                (plane, max(top, 0), max(left, 0)),
                (plane + 1, min(top + size, rows), min(left + size, columns)),
            )
            parts.append((index, slice(start[1] - top, stop[1] - top), slice(start[2] - left, stop[2] - left)))
            boxes.append(self._stored_box(start, stop))
        if hasattr(self._pixels, "prefetch"):
            self._pixels.prefetch(boxes)
        for part, box in zip(parts, boxes, strict=True):
            squares[part], inside[part] = self._upright(box)[0], True
        return np.where(inside, as_hu(squares), squares)
