"""Regions, sizes and centres of masks."""

import numpy as np

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.scans import Mask

# The kind of fault that is also counted over a whole cohort.
ON_NOTHING = "mask on nothing"


def region(votes: np.ndarray, readers: str) -> np.ndarray:
    """What `any` reader, `half` of them or `all` include, against the mask's own highest count."""
    most = int(votes.max(initial=0))
    return votes >= max(1, {"any": 1, "half": (most + 1) // 2, "all": most}[readers])


def bounds(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Start and stop of the smallest box around the true values."""
    axes = range(inside.ndim)
    found = [np.flatnonzero(inside.any(tuple(other for other in axes if other != axis))) for axis in axes]
    return np.array([line[0] for line in found]), np.array([line[-1] + 1 for line in found])


def trimmed(votes: np.ndarray, start: np.ndarray) -> Mask:
    if not votes.any():
        raise UnusableError("empty mask", "its mask is empty")
    low, high = bounds(votes > 0)
    return Mask(start + low, votes[tuple(map(slice, low, high))].astype(np.uint8))


def centre(mask: Mask) -> np.ndarray:
    """The index of the middle of the nodule's largest axial section."""
    inside = region(mask.votes, "half")
    areas = inside.sum((1, 2))
    largest = np.flatnonzero(areas == areas.max())
    plane = largest[len(largest) // 2]
    low, high = bounds(inside[plane])
    return mask.start + np.array([plane, *(low + high - 1) / 2])


def longest_distance(points: np.ndarray) -> float:
    squares = (points**2).sum(1)
    return float(np.sqrt(max(0, (squares[:, None] + squares - 2 * points @ points.T).max())))


def diameter_mm(mask: Mask, pixel_mm: np.ndarray) -> float:
    """The longest axial diameter, from edge to edge."""
    longest = 0.0
    for plane in region(mask.votes, "half"):
        rows = np.flatnonzero(plane.any(1))
        if len(rows):
            ends = [plane[rows].argmax(1), plane.shape[1] - 1 - plane[rows, ::-1].argmax(1)]
            outline = np.column_stack([np.tile(rows, 2), np.concatenate(ends)])
            longest = max(longest, longest_distance(outline * pixel_mm))
    return longest + float(pixel_mm.mean())
