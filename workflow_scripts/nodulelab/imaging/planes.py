"""Lays a segment that was drawn plane by plane on a scan, each plane at its own position."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.masks import bounds
from nodulelab.imaging.scans import Mask, Scan, box_corners, nearest
from nodulelab.imaging.segments import check_within, lay_on

SAME_PLANE_MM = 0.05
# Planes further apart than the thickest usual slice are separate findings, not neighbours.
THICKEST_MM = 6.0


@dataclass(frozen=True)
class Plane:
    """`origin_mm` is the first pixel's centre, and `steps_mm` one step down and one across."""

    origin_mm: np.ndarray
    steps_mm: np.ndarray
    inside: np.ndarray

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.steps_mm[1], self.steps_mm[0])
        return normal / np.linalg.norm(normal)

    def points(self, pixels: np.ndarray) -> np.ndarray:
        return self.origin_mm + pixels @ self.steps_mm

    def trimmed(self) -> Plane:
        start, stop = bounds(self.inside)
        return Plane(self.points(start), self.steps_mm, self.inside[tuple(map(slice, start, stop))].copy())

    def covers(self, points_mm: np.ndarray) -> np.ndarray:
        pixels = nearest((points_mm - self.origin_mm) @ np.linalg.pinv(self.steps_mm))
        within = ((pixels >= 0) & (pixels < self.inside.shape)).all(-1)
        within[within] = self.inside[tuple(pixels[within].T)]
        return within


def is_parallel(normal: np.ndarray, scan: Scan) -> bool:
    return bool(abs(scan.in_frame(normal)[0]) > 0.99999)


def levels(depths_mm: np.ndarray) -> list[np.ndarray]:
    """The indices of the depths, in order, with those that are the same together."""
    order = np.argsort(depths_mm, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(depths_mm[order]) > SAME_PLANE_MM) + 1)


def _on_slices(planes: Sequence[Plane], scan: Scan) -> bool:
    slices = scan.indices(np.array([plane.origin_mm for plane in planes]))[:, 0]
    return is_parallel(planes[0].normal, scan) and bool(np.abs(slices - np.rint(slices)).max() < 0.1)


def _thickness_mm(
    gaps_mm: np.ndarray, on_slices: bool, scan: Scan, spacing_mm: float | None, slice_thickness_mm: float
) -> float:
    """How deep a slab each plane stands for. Empty planes are left out, so their gaps alone cannot say."""
    gap = float(gaps_mm.min(initial=np.inf))
    if spacing_mm:
        return min(spacing_mm, gap)
    if abs(gap - slice_thickness_mm) < SAME_PLANE_MM:
        return gap
    if on_slices:
        # Contours on every second or third slice stand for those between. A SEG's missing frames are empty.
        regular = spacing_mm is None and len(gaps_mm) > 1 and np.median(gaps_mm) < 1.1 * gap <= 1.1 * THICKEST_MM
        return gap if regular else min(gap, float(np.diff(scan.depths_mm).min(initial=scan.slice_mm)))
    return min(gap, slice_thickness_mm or (gap if gap <= THICKEST_MM else scan.slice_mm))


def lay_planes(
    planes: Sequence[Plane], scan: Scan, name: str, spacing_mm: float | None = None, slice_thickness_mm: float = 0
) -> Mask:
    """`spacing_mm` is None for a format that has no grid of its own, and 0 where a file omits it."""
    planes = [plane.trimmed() for plane in planes if plane.inside.any()]
    if not planes:
        raise UnusableError("empty mask", f"{name} is empty")
    normal = planes[0].normal * (-1 if planes[0].normal @ scan.normal < 0 else 1)
    if any(abs(plane.normal @ normal) < 0.9999 for plane in planes):
        raise UnusableError("unreadable mask", f"the planes of {name} are not parallel")
    each_depth = np.array([plane.origin_mm for plane in planes]) @ normal
    groups = levels(each_depth)
    depths = each_depth[[group[0] for group in groups]]
    gaps = np.diff(depths)
    thickness = _thickness_mm(gaps, _on_slices(planes, scan), scan, spacing_mm, slice_thickness_mm)
    # Neighbours meet halfway, so that rounded positions leave no sliver between them.
    between = np.where(gaps < 1.5 * thickness, gaps, thickness) / 2
    lower, upper = depths - [thickness / 2, *between], depths + np.array([*between, thickness / 2])

    def covers(points_mm: np.ndarray) -> np.ndarray:
        depth = points_mm @ normal + 1e-3
        found = np.zeros(depth.shape, bool)
        for level in np.flatnonzero((lower <= depth.max()) & (upper > depth.min())):
            near = (lower[level] <= depth) & (depth < upper[level])
            for index in groups[level]:
                found[near] |= planes[index].covers(points_mm[near])
        return found

    step = 1 + sum(int(plane.inside.sum()) for plane in planes) // 10_000
    check_within(scan, np.vstack([plane.points(np.argwhere(plane.inside)[::step]) for plane in planes]), name)
    rims = np.vstack([p.points(box_corners(np.full(2, -0.5), np.array(p.inside.shape) - 0.5)) for p in planes])
    return lay_on(scan, covers, np.vstack([rims - normal * thickness, rims + normal * thickness]), name)
