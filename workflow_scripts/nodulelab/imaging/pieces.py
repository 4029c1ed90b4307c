"""Finds the one nodule in a mask that has several pieces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.masks import trimmed
from nodulelab.imaging.scans import Mask, Scan

# Pieces of any size are one nodule across a skipped slice, or a gap this narrow within a slice.
NARROW_GAP_MM = 3.0
# A piece with under this share of another's volume is its fragment, if it lies within reach. The
# reach grows with the larger piece, between the bounds that LIDC-IDRI's readers' own outlines need.
FRAGMENT_SHARE = 0.1
REACH_MM = (6.0, 10.0)
REACH_PER_DIAMETER = 0.75
SMALLEST_NODULE_MM = 3.0
POINT_TOLERANCE_MM = 5.0
MOST_PIECES = 2000


@dataclass(frozen=True)
class _Piece:
    """`voxels` are indices of the scan, and `places_mm` their positions in its frame."""

    voxels: np.ndarray
    places_mm: np.ndarray

    def diameter_mm(self, scan: Scan) -> float:
        """That of a sphere with its volume."""
        return float(np.cbrt(6 / np.pi * len(self.voxels) * scan.slice_mm * scan.pixel_mm.prod()))

    def describe(self, scan: Scan) -> str:
        x, y, z = scan.points(self.voxels).mean(0)
        return f"{self.diameter_mm(scan):.0f} mm at x = {x:.1f}, y = {y:.1f}, z = {z:.1f}"

    def distance_mm(self, place_mm: np.ndarray) -> float:
        """Infinite for a point that is not at the piece. One in the hollow of a cavity is at it."""
        low, high = self.places_mm.min(0) - POINT_TOLERANCE_MM, self.places_mm.max(0) + POINT_TOLERANCE_MM
        if ((place_mm < low) | (place_mm > high)).any():
            return np.inf
        return float(np.linalg.norm(self.places_mm - place_mm, axis=1).min())


def _pieces(mask: Mask, scan: Scan, name: str) -> list[_Piece]:
    """The connected components, from the largest down."""
    labels, count = ndimage.label(mask.votes, np.ones((3, 3, 3)))
    if count > MOST_PIECES:
        raise UnusableError("ambiguous mask", f"{name} has {count:,} pieces. Keep only the nodule's")
    found = [np.column_stack(each) + mask.start for each in ndimage.value_indices(labels, ignore_value=0).values()]
    return [_Piece(voxels, scan.in_frame(scan.points(voxels))) for voxels in sorted(found, key=len, reverse=True)]


def _links(pieces: Sequence[_Piece], scan: Scan, pointed_at: Sequence[int]) -> list[tuple[float, int, int]]:
    """The gap in millimetres between each two pieces that may be one nodule, and their numbers."""
    narrow = np.array([2, *NARROW_GAP_MM / scan.pixel_mm])
    low, high = (np.array([end(piece.places_mm, 0) for piece in pieces]) for end in (np.min, np.max))
    links = []
    for a, larger in enumerate(pieces[:-1]):
        box_gaps = np.maximum(low[a + 1 :] - high[a], low[a] - high[a + 1 :]).max(1)
        near = a + 1 + np.flatnonzero(box_gaps <= max(REACH_MM[1], 2.5 * scan.slice_mm))
        if not len(near):
            continue
        by_place, by_step = KDTree(larger.places_mm), KDTree(larger.voxels / narrow)
        reach_mm = np.clip(REACH_PER_DIAMETER * larger.diameter_mm(scan), *REACH_MM)
        for b in near.tolist():
            gap_mm = by_place.query(pieces[b].places_mm, distance_upper_bound=3 * REACH_MM[1])[0].min()
            fragment = gap_mm <= reach_mm and len(pieces[b].voxels) < FRAGMENT_SHARE * len(larger.voxels)
            if b in pointed_at and pieces[b].diameter_mm(scan) >= SMALLEST_NODULE_MM:
                fragment = False
            if fragment or by_step.query(pieces[b].voxels / narrow, p=np.inf, distance_upper_bound=1.01)[0].min() < 2:
                links.append((float(gap_mm), a, b))
    return links


def _at(pieces: Sequence[_Piece], place_mm: np.ndarray) -> int | None:
    distances = [piece.distance_mm(place_mm) for piece in pieces]
    return int(np.argmin(distances)) if np.isfinite(min(distances)) else None


def _findings(pieces: Sequence[_Piece], scan: Scan, places_mm: Sequence[np.ndarray]) -> list[_Piece]:
    """The pieces joined, from the largest down. Those that different rows point at stay apart."""
    group = np.arange(len(pieces))
    pointed_at = [index for place in places_mm if (index := _at(pieces, place)) is not None]
    for _, a, b in sorted(_links(pieces, scan, pointed_at)):
        if not {group[a], group[b]} <= set(group[pointed_at]):
            group[group == group[b]] = group[a]
    members = [[pieces[index] for index in np.flatnonzero(group == number).tolist()] for number in np.unique(group)]
    joined = [_Piece(np.vstack([p.voxels for p in some]), np.vstack([p.places_mm for p in some])) for some in members]
    return sorted(joined, key=lambda piece: len(piece.voxels), reverse=True)


def _as_mask(piece: _Piece, whole: Mask) -> Mask:
    votes = np.zeros_like(whole.votes)
    voxels = tuple((piece.voxels - whole.start).T)
    votes[voxels] = whole.votes[voxels]
    return trimmed(votes, whole.start)


def nodule_at(mask: Mask, scan: Scan, point_mm: np.ndarray, all_points_mm: np.ndarray, name: str) -> Mask | None:
    """The nodule at a point, if the mask has one there. `all_points_mm` are those of every row with this mask."""
    findings = _findings(_pieces(mask, scan, name), scan, list(scan.in_frame(all_points_mm)))
    index = _at(findings, scan.in_frame(point_mm))
    return None if index is None else _as_mask(findings[index], mask)


def only_nodule(mask: Mask, scan: Scan, name: str) -> tuple[Mask, int]:
    """The mask without its specks, and how many there were. Two nodules are refused."""
    largest, *others = _findings(_pieces(mask, scan, name), scan, [])

    def is_speck(piece: _Piece) -> bool:
        # A voxel or two of a coarse scan already have the volume of a small nodule.
        tiny = piece.diameter_mm(scan) < SMALLEST_NODULE_MM or len(piece.voxels) <= 2
        return tiny and len(piece.voxels) < 0.5 * len(largest.voxels)

    if nodules := [piece for piece in others if not is_speck(piece)]:
        listed = "; ".join(piece.describe(scan) for piece in [largest, *nodules][:4])
        raise UnusableError(
            "ambiguous mask",
            f"{name} holds {1 + len(nodules)} separate nodules ({listed}, in LPS). "
            "Give each a row with its x, y and z, or a label of its own",
        )
    return _as_mask(largest, mask), len(others)
