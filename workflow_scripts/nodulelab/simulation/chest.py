"""A slab of simulated chest CT: body, lungs, branching vessels, nodules, blur and noise."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

SHAPE = (20, 176, 256)
LUNG_HU, TISSUE_HU, FAT_HU, BONE_HU, AIR_HU = -850, 40, -90, 600, -1000


@dataclass(frozen=True)
class Nodule:
    """`depth` is positive inside the nodule, in about millimetres, over a box that starts at `start`."""

    centre: np.ndarray
    diameter_mm: float
    spiculation: float
    density_hu: float
    start: np.ndarray
    depth: np.ndarray

    @property
    def suspicion(self) -> float:
        """The rating that readers scatter around: size counts most, then spicules; calcium reassures."""
        return 2.6 + 1.3 * np.log(self.diameter_mm / 8) + 1.6 * self.spiculation - 1.8 * (self.density_hu > 200)


@dataclass(frozen=True)
class Chest:
    """Positions are (slice, row, column) indices; `lookalikes` lie on vessels."""

    image: np.ndarray
    spacing_mm: np.ndarray
    origin_mm: np.ndarray
    nodules: list[Nodule]
    lookalikes: np.ndarray

    def point_mm(self, index: np.ndarray) -> np.ndarray:
        return self.origin_mm + (index * self.spacing_mm)[::-1]


def _around(centre: np.ndarray, reach_mm: float, spacing: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray]:
    """A box around a point, and each of its voxels' offset from that point in millimetres."""
    low = np.clip(centre - reach_mm / spacing, 0, np.array(SHAPE) - 1).astype(int)
    high = np.clip(centre + reach_mm / spacing + 2, 1, SHAPE).astype(int)
    offsets = (np.moveaxis(np.indices(high - low), 0, -1) + low - centre) * spacing
    return tuple(map(slice, low, high)), offsets


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _paint(image: np.ndarray, box: tuple[slice, ...], depth_mm: np.ndarray, density_hu: float) -> None:
    image[box] = np.maximum(image[box], LUNG_HU + (density_hu - LUNG_HU) * np.clip(depth_mm + 0.5, 0, 1))


def _body(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One axial plane, and where its lungs are."""
    y, x = np.meshgrid(np.linspace(-1, 1, SHAPE[1]), np.linspace(-1, 1, SHAPE[2]), indexing="ij")
    radius = np.hypot(x, y) / rng.uniform(0.93, 0.99)
    plane = np.select([radius > 1, radius > 0.93], [AIR_HU, FAT_HU], TISSUE_HU).astype(np.float32)
    heart = np.hypot((x - 0.08) / 0.24, (y + 0.25) / 0.36) < 1
    lungs = (radius < 0.82) & (np.abs(x) > 0.1) & ~heart & (np.hypot(x / 0.2, (y - 0.6) / 0.3) > 1)
    plane[lungs] = LUNG_HU + rng.normal(0, 20)
    ribs = (np.abs(radius - 0.87) < 0.025) & (np.sin(9 * np.arctan2(y, x) + rng.uniform(0, 6)) > 0.4)
    plane[ribs | (np.hypot(x / 0.12, (y - 0.6) / 0.17) < 1)] = BONE_HU
    return plane, lungs


def _vessels(image: np.ndarray, seeds: np.ndarray, spacing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a small tree from each seed, and return its forks. Those that cross the slices look like nodules."""
    forks = []
    pending = [(seed, _unit(rng.normal(size=3) * [1.6, 1, 1]), rng.uniform(1.2, 3.2)) for seed in seeds]
    while pending:
        middle, direction, radius = pending.pop()
        half = 4 + 2.5 * radius
        box, offsets = _around(middle, half + radius, spacing)
        along = np.clip(offsets @ direction, -half, half)
        _paint(image, box, radius - np.linalg.norm(offsets - along[..., None] * direction, axis=-1), TISSUE_HU)
        if radius > 1.1:
            fork = middle + direction * half / spacing
            forks += [middle, fork]
            for _ in range(2):
                onward, thinner = _unit(direction + rng.normal(0, 0.5, 3)), radius * rng.uniform(0.5, 0.7)
                pending.append((fork + onward * (4 + 2.5 * thinner) / spacing, onward, thinner))
    return np.array(forks)


def _nodule(image: np.ndarray, centre: np.ndarray, spacing: np.ndarray, rng: np.random.Generator) -> Nodule:
    diameter = float(np.clip(rng.lognormal(2.2, 0.42), 4.5, 24))
    spiculation = float(rng.beta(1.2, 2.2))
    density = float(rng.choice([rng.normal(20, 30), rng.uniform(-600, -350), 500], p=[0.76, 0.16, 0.08]))
    box, offsets = _around(centre, diameter, spacing)
    offsets = offsets * rng.uniform(0.87, 1.15, 3)
    directions = _unit(offsets)
    lobes = np.sin(directions @ rng.normal(0, 2, (3, 4)) + rng.uniform(0, 6, 4)).mean(-1)
    spikes = np.exp(70 * (directions @ _unit(rng.normal(size=(14, 3)) * [0.3, 1, 1]).T - 1)).max(-1)
    depth = diameter / 2 * (1 + 0.2 * lobes + 0.9 * spiculation * spikes) - np.linalg.norm(offsets, axis=-1)
    _paint(image, box, depth, density)
    return Nodule(centre, diameter, spiculation, density, np.array([part.start for part in box]), depth)


def simulate_chest(rng: np.random.Generator) -> Chest:
    pixel = round(rng.uniform(0.7, 0.95), 3)
    spacing = np.array([rng.choice([1.5, 2.0, 2.5]), pixel, pixel])
    plane, lungs = _body(rng)
    image = np.repeat(plane[None], SHAPE[0], axis=0)
    inside = np.argwhere(lungs)

    def places(count: int, margin: int) -> np.ndarray:
        return np.column_stack([rng.integers(margin, SHAPE[0] - margin, count), rng.choice(inside, count)]).astype(
            float
        )

    forks = _vessels(image, places(26, 0), spacing, rng)
    centres: list[np.ndarray] = []
    for place in places(int(rng.integers(3, 7)), 7):
        if all(np.linalg.norm((place - other) * spacing) > 38 for other in centres):
            centres.append(place)
    nodules = [_nodule(image, centre, spacing, rng) for centre in centres]
    image = np.where(lungs | (image > plane + 200) & (plane > AIR_HU), image, plane)

    noise = gaussian_filter(rng.standard_normal(SHAPE, np.float32), (0, 0.6, 0.6))
    image = gaussian_filter(image, (0.4, 0.7, 0.7)) + noise * rng.uniform(20, 55) / noise.std()
    forks = forks[((forks >= 1) & (forks < np.array(SHAPE) - 2)).all(1)]
    clear = np.linalg.norm((forks[:, None] - np.array(centres)) * spacing, axis=2).min(1) > 20
    lookalikes = forks[clear & lungs[tuple(forks[:, 1:].astype(int).T)]]
    origin = np.round([-pixel * SHAPE[2] / 2, -pixel * SHAPE[1] / 2 + rng.uniform(-30, 30), rng.uniform(-300, -50)], 2)
    return Chest(np.clip(image, -1024, 3071).round().astype(np.int16), spacing, origin, nodules, lookalikes)


def uid(*parts: int) -> str:
    """A DICOM UID under the root for UUIDs, the same for the same parts."""
    high, low = np.random.SeedSequence(parts).generate_state(2, np.uint64).tolist()
    return f"2.25.{high << 62 ^ low}"
