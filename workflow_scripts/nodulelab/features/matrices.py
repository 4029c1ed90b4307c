"""Counts the texture matrices of a region. Its geometry is worked out once, and serves every filtered image."""

from functools import cache, cached_property
from itertools import product
from math import prod

import numpy as np
from skimage.measure import label


@cache
def _steps(dimensions: int) -> np.ndarray:
    """To each neighbour of a voxel that comes after it: one for each direction."""
    return np.array([step for step in product((-1, 0, 1), repeat=dimensions) if step > (0,) * dimensions])


@cache
def _slides(dimensions: int) -> np.ndarray:
    """For each direction, the matrix that slides a voxel along its line until the first axis that moves is zero."""
    steps, same = _steps(dimensions), np.eye(dimensions, dtype=int)
    return same - steps[:, :, None] * same[(steps != 0).argmax(1), None]


def _tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How often each cell occurs. `rows` counts through all axes but the last."""
    cells = np.multiply(rows, shape[-1], dtype=int)
    cells += columns
    return np.bincount(cells.ravel(), minlength=prod(shape)).reshape(shape)


class Region:
    """Some voxels, in the smallest box that leaves an empty voxel on every side.

    A voxel's position is its index in the flattened box, where its neighbours lie at fixed `offsets`.
    """

    def __init__(self, inside: np.ndarray) -> None:
        indices = np.array(inside.nonzero())
        self.indices = indices - (indices.min(1, keepdims=True) - 1)
        self.shape = tuple((self.indices.max(1) + 2).tolist())
        self.strides = np.array([prod(self.shape[axis + 1 :]) for axis in range(inside.ndim)])
        self.positions, self.offsets = self.strides @ self.indices, _steps(inside.ndim) @ self.strides
        self.size = len(self.positions)

    def box(self, values: np.ndarray | int, dtype: type) -> np.ndarray:
        """The flattened box, with these values in the region and zero elsewhere."""
        box = np.zeros(prod(self.shape), dtype)
        box[self.positions] = values
        return box

    def around(self, values: np.ndarray | int) -> np.ndarray:
        """For each voxel, the sum of its neighbours' values."""
        box, strides = self.box(values, np.int32), self.strides.tolist()
        for stride in strides:
            box = box[: -2 * stride] + box[stride:-stride] + box[2 * stride :]
        return box[self.positions - sum(strides)] - values

    @cached_property
    def neighbours(self) -> np.ndarray:
        return self.around(1)

    @cached_property
    def lines(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each direction: the positions line by line, whether each touches the next, and whether a line has two."""
        # A key has the number of a voxel's line in its high bits, and its position in the low ones.
        half, dimensions = 1 << prod(self.shape).bit_length(), len(self.shape)
        digits = 2 * half * (2 * max(self.shape)) ** np.arange(dimensions)
        keys = (digits @ _slides(dimensions) + self.strides) @ self.indices
        keys.sort()
        gaps = keys[:, 1:] - keys[:, :-1]
        keys &= half - 1
        return keys, gaps == self.offsets[:, None], (gaps < half).any(1)


class GreyRegion:
    """A region with a grey level, from 1, for each voxel. Its matrices have rows only for the `levels` that occur."""

    def __init__(self, region: Region, grey: np.ndarray) -> None:
        self.region, self.grey = region, grey
        counts = np.bincount(grey)
        self.levels = counts.nonzero()[0]
        self.counts = counts[self.levels]
        # Each voxel's place among the levels, from 1. Row 0 of a count is for what lies outside, and is dropped.
        self._rank, self._rows = (counts > 0).cumsum()[grey], len(self.levels) + 1
        self._box = region.box(self._rank, np.uint16)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Line by line: each voxel's rank, its row among all directions', and the rank of the voxel ahead."""
        positions, touching, _ = self.region.lines
        here, ahead = self._box.take(positions), np.zeros(positions.shape, np.uint16)
        np.multiply(here[:, 1:], touching, out=ahead[:, :-1])
        return here, here + np.arange(0, len(here) * self._rows, self._rows, dtype=np.int32)[:, None], ahead

    def cooccurrences(self) -> np.ndarray:
        """Direction x level x level, one way only, without the directions that have no pair."""
        _, rows, ahead = self._pairs
        return _tally(rows, ahead, (len(rows), self._rows, self._rows))[self.region.lines[1].any(1), 1:, 1:]

    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        """Direction x level x length, without the directions in which the region is one voxel thick; the lengths."""
        here, rows, ahead = self._pairs
        ends = (here != ahead).ravel().nonzero()[0]
        length = ends + 1
        length[1:] = ends[1:] - ends[:-1]
        beyond = length.max() + 1
        counts = _tally(rows.take(ends), length, (len(rows), self._rows, beyond))
        return counts[self.region.lines[2], 1:, 1:], np.arange(1, beyond)

    def zones(self) -> tuple[np.ndarray, np.ndarray]:
        """Level x size, and the sizes that occur."""
        zone = label(self._box.reshape(self.region.shape)).take(self.region.positions) - 1
        size = np.bincount(zone)
        rank, occurs = np.empty_like(size), np.bincount(size) > 0
        rank[zone] = self._rank
        sizes = occurs.nonzero()[0]
        return _tally(rank, occurs.cumsum()[size] - 1, (self._rows, len(sizes)))[1:], sizes

    def dependences(self) -> tuple[np.ndarray, np.ndarray]:
        """Level x size, and the sizes: a voxel with those of its neighbours that have its level."""
        box, count = self._box, np.zeros(len(self._box), np.uint8)
        for offset in self.region.offsets.tolist():
            equal = (box[offset:] == box[:-offset]).view(np.uint8)
            count[offset:] += equal
            count[:-offset] += equal
        sizes = np.arange(1, 2 * len(self.region.offsets) + 2)
        return _tally(self._rank, count[self.region.positions], (self._rows, len(sizes)))[1:], sizes

    def tone_differences(self) -> np.ndarray:
        """For each level, how far its voxels lie from the mean of their neighbours, in all."""
        neighbours = self.region.neighbours
        apart = np.abs(self.grey * neighbours - self.region.around(self.grey)) / np.maximum(neighbours, 1)
        return np.bincount(self._rank, apart)[1:]
