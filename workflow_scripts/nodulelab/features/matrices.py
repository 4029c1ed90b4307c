"""Counts the texture matrices of a region. Its geometry is worked out once, and serves every filtered image."""

from functools import cache, cached_property
from itertools import product
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage.measure import label


@cache
def _steps(dimensions: int) -> np.ndarray:
    """To each neighbour of a voxel that comes after it. The first move of each is forwards."""
    return np.array([step for step in product((-1, 0, 1), repeat=dimensions) if step > (0,) * dimensions])


def tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How often each cell occurs. `rows` counts through all axes but the last."""
    cells = rows * shape[-1]
    cells += columns
    return np.bincount(cells.ravel(), minlength=prod(shape)).reshape(shape)


class Region:
    """Some voxels, in the smallest box that leaves an empty voxel on every side."""

    def __init__(self, inside: np.ndarray) -> None:
        indices = np.array(inside.nonzero())
        self.indices = indices - indices.min(1, keepdims=True) + 1
        self.shape = tuple((self.indices.max(1) + 2).tolist())
        self.strides = np.cumprod([1, *self.shape[:0:-1]])[::-1]
        self.positions = self.strides @ self.indices
        self.size = len(self.positions)

    def box(self, values: np.ndarray | int, dtype: type = np.int32) -> np.ndarray:
        """The flattened box, with these values in the region and zero elsewhere."""
        box = np.zeros(self.shape[0] * self.strides[0], dtype)
        box[self.positions] = values
        return box

    def around(self, values: np.ndarray | int) -> np.ndarray:
        """For each voxel, the sum of its neighbours' values."""
        box = self.box(values)
        for stride in self.strides.tolist():
            box = box[: -2 * stride] + box[stride:-stride] + box[2 * stride :]
        return box[self.positions - self.strides.sum()] - values

    @cached_property
    def neighbours(self) -> np.ndarray:
        return self.around(1)

    @cached_property
    def lines(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each direction: the voxels line by line, whether each touches the next, and whether any line has two."""
        steps, side = _steps(len(self.shape)), max(self.shape)
        # A voxel's line is named by where it would be after sliding back to zero along the axis that moves first.
        first = np.eye(len(self.shape), dtype=int)[(steps != 0).argmax(1)]
        digits = (3 * side) ** np.arange(len(self.shape), 0, -1)
        places = (digits + first * (1 - steps @ digits)[:, None]) @ self.indices
        order = places.argsort()
        places.sort()
        gaps = places[:, 1:] - places[:, :-1]
        return order, gaps == 1, (gaps < side).any(1)


class GreyRegion:
    """A region with a grey level, from 1, for each voxel. Its matrices have rows only for the `levels` that occur."""

    def __init__(self, region: Region, grey: np.ndarray) -> None:
        self.region, self.grey = region, grey
        counts = np.bincount(grey)
        self.levels = counts.nonzero()[0]
        self.counts, self.rank = counts[self.levels], (counts > 0).cumsum(dtype=np.int32)[grey] - 1

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Line by line: each voxel's rank, its row among all directions', and the rank of the voxel ahead, if any."""
        (order, touching, _), count = self.region.lines, len(self.levels)
        here, ahead = self.rank.take(order), np.full(order.shape, count, np.int32)
        np.copyto(ahead[:, :-1], here[:, 1:], where=touching)
        return here, here + count * np.arange(len(order))[:, None], ahead

    def cooccurrences(self) -> np.ndarray:
        """Direction x level x level, one way only."""
        (_, rows, ahead), count = self._pairs, len(self.levels)
        return tally(rows, ahead, (len(rows), count, count + 1))[..., :-1]

    def runs(self) -> np.ndarray:
        """Direction x level x length, without the directions in which the region is one voxel thick."""
        here, rows, ahead = self._pairs
        ends = (here != ahead).ravel().nonzero()[0]
        further = ends.copy()
        further[1:] -= ends[:-1] + 1
        return tally(rows.take(ends), further, (len(rows), len(self.levels), further.max() + 1))[self.region.lines[2]]

    def zones(self) -> tuple[np.ndarray, np.ndarray]:
        """Level x size, and the sizes that occur."""
        zone = label(self.region.box(self.grey).reshape(self.region.shape)).take(self.region.positions) - 1
        size = np.bincount(zone)
        rank, occurs = np.empty_like(size), np.bincount(size) > 0
        rank[zone] = self.rank
        sizes = occurs.nonzero()[0]
        return tally(rank, occurs.cumsum()[size] - 1, (len(self.levels), len(sizes))), sizes

    def dependences(self) -> tuple[np.ndarray, np.ndarray]:
        """Level x size, and the sizes: a voxel with those of its neighbours that have the same level."""
        box, reach = self.region.box(self.rank + 1, np.uint16), self.region.strides.sum()
        offsets = _steps(len(self.region.shape)) @ self.region.strides
        shifted = sliding_window_view(box, len(box) - 2 * reach)
        equal = shifted[reach + np.concatenate([offsets, -offsets])] == shifted[reach]
        same = equal.view(np.uint8).sum(0, np.uint8)[self.region.positions - reach]
        return tally(self.rank, same, (len(self.levels), len(equal) + 1)), np.arange(1, len(equal) + 2)

    def tone_differences(self) -> np.ndarray:
        """For each level, how far its voxels lie from the mean of their neighbours, in all."""
        neighbours = self.region.neighbours
        apart = np.abs(self.grey - self.region.around(self.grey) / np.maximum(neighbours, 1))
        return np.bincount(self.rank, apart * (neighbours > 0))
