"""pyradiomics' shape features.

Its routine for a mesh also compares every two vertices, which takes a second for a mass. So it gets only single cubes.
"""

from functools import cache, lru_cache, reduce

import numpy as np
from radiomics import cShape

from nodulelab.features.matrices import Region
from nodulelab.features.statistics import Statistics

# The 256 ways to fill a cube of eight voxels, numbered by their bits.
CUBES = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool).reshape(-1, 2, 2, 2)
MOVES = np.hstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
PAIRS_AT_ONCE = 2**16


@lru_cache(64)
def _cube_areas(*spacing_mm: float) -> np.ndarray:
    """Of pyradiomics' triangles in each kind of cube."""
    return np.array([cShape.calculate_coefficients(cube, np.array(spacing_mm))[0] for cube in CUBES])


@cache
def _cube_volumes() -> tuple[np.ndarray, np.ndarray]:
    """The signed volume between each kind's triangles and the origin, and what a move along each axis adds to it."""

    def volume(voxels: np.ndarray) -> float:
        return cShape.calculate_coefficients(voxels, np.ones(3))[1]

    def moved(cube: np.ndarray, axis: int) -> float:
        behind = cube.take([0, 0], axis)
        return volume(cube.take([0, 0, 1], axis)) - volume(behind)

    at_origin = np.array([volume(cube) for cube in CUBES])
    return at_origin, np.array([[moved(cube, axis) for cube in CUBES] for axis in range(3)]) - at_origin


def _mesh(inside: np.ndarray, spacing_mm: np.ndarray) -> tuple[float, float]:
    """Area and volume, summed over the cubes that the surface crosses."""
    kinds = inside[:, :, :-1] | inside[:, :, 1:] << 1
    kinds = kinds[:, :-1] | kinds[:, 1:] << 2
    kinds = kinds[:-1] | kinds[1:] << 4
    corners = ((kinds > 0) & (kinds < 255)).nonzero()
    crossed, (at_origin, per_move) = kinds[corners].astype(int), _cube_volumes()
    volume = at_origin[crossed].sum() + np.vdot(per_move.take(crossed, 1), corners)
    return _cube_areas(*spacing_mm)[crossed].sum(), volume * spacing_mm.prod()


def _vertices(box: np.ndarray, region: Region) -> np.ndarray:
    """Axis x vertex, in half voxels. They lie halfway between a voxel and each neighbour outside the region."""
    move, voxel = (box[(region.strides @ MOVES)[:, None] + region.positions] == 0).nonzero()
    return 2 * region.indices.take(voxel, 1) + MOVES.take(move, 1)


def _parts(count: int, pairs_each: int) -> list[slice]:
    step = max(1, PAIRS_AT_ONCE // pairs_each)
    return [slice(start, start + step) for start in range(0, count, step)]


def _diameters(vertices: np.ndarray, step_mm: np.ndarray) -> list[float]:
    """The longest distance between two vertices in a plane across each axis, and between any two."""
    sides, points, found = vertices.max(1) + 1, vertices * step_mm[:, None], []
    at_ends = np.ones(points.shape[1], bool)
    for across, beside, along in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        # Only the first and the last vertex of a line can end a diameter.
        line = vertices[across] * sides[beside] + vertices[beside]
        first, last = np.full((2, sides[across] * sides[beside]), [[np.inf], [-np.inf]])
        np.minimum.at(first, line, points[along])
        np.maximum.at(last, line, points[along])
        at_ends &= (points[along] == first[line]) | (points[along] == last[line])
        first, last = first.reshape(sides[across], -1), last.reshape(sides[across], -1)
        # For every two lines, the furthest that one ends beyond the other's start in any plane.
        parts = _parts(sides[across], sides[beside] ** 2)
        lengths = reduce(np.maximum, ((last[part, :, None] - first[part, None]).max(0) for part in parts))
        offsets = np.arange(sides[beside]) * step_mm[beside]
        found.append(np.hypot(lengths, offsets[:, None] - offsets)[lengths >= 0].max())
    points = points.compress(at_ends, 1) - (sides * step_mm / 2)[:, None]
    return [*found, _longest(points, max(found))]


def _longest(points: np.ndarray, at_least: float) -> float:
    """Points that lie too near the origin to beat `at_least` are passed over."""
    radii = np.sqrt((points * points).sum(0))
    far = points.compress(radii >= at_least - radii.max() - 1e-9, 1)
    squares = (far * far).sum(0)
    parts = _parts(len(squares), len(squares))
    return np.sqrt(max(((squares - 2 * far.T[part] @ far).max(1) + squares[part]).max() for part in parts))


def _axes(region: Region, spacing_mm: np.ndarray) -> Statistics:
    """Of the ellipse or ellipsoid that has the region's covariance."""
    points = region.indices * spacing_mm[:, None]
    points -= points.sum(1, keepdims=True) / region.size
    least, *_ = lengths = 4 * np.sqrt(np.linalg.eigvalsh(points @ points.T / region.size).clip(0))
    minor, major = lengths[-2:]
    return {
        "Elongation": minor / major,
        "Flatness": least / major,
        "LeastAxisLength": least,
        "MajorAxisLength": major,
        "MinorAxisLength": minor,
    }


def solid_shape(region: Region, spacing_mm: np.ndarray) -> Statistics:
    box = region.box(1, np.uint8)
    (area, volume), vertices = _mesh(box.reshape(region.shape), spacing_mm), _vertices(box, region)
    in_slice, in_column, in_row, in_all = _diameters(vertices, spacing_mm / 2)
    return _axes(region, spacing_mm) | {
        "Maximum2DDiameterSlice": in_slice,
        "Maximum2DDiameterColumn": in_column,
        "Maximum2DDiameterRow": in_row,
        "Maximum3DDiameter": in_all,
        "MeshVolume": volume,
        "Sphericity": np.cbrt(36 * np.pi * volume**2) / area,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "VoxelVolume": region.size * spacing_mm.prod(),
    }


def flat_shape(region: Region, spacing_mm: np.ndarray) -> Statistics:
    perimeter, area, diameter = cShape.calculate_coefficients2D(region.box(1, bool).reshape(region.shape), spacing_mm)
    return _axes(region, spacing_mm) | {
        "MaximumDiameter": diameter,
        "MeshSurface": area,
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / area,
        "PixelSurface": region.size * spacing_mm.prod(),
        "Sphericity": 2 * np.sqrt(np.pi * area) / perimeter,
    }
