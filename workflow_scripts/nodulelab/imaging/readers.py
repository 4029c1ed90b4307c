"""Joins several readers' masks of one nodule."""

from collections.abc import Mapping, Sequence

import numpy as np

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.masks import trimmed
from nodulelab.imaging.scans import Mask, Scan

MOST_READERS = 16
# Readers may each take another lump of one cluster for the nodule. A mask farther off than this is a mistake.
NEIGHBOUR_MM = 10.0


def laid_together(masks: Sequence[Mask]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The start of the box around all the masks, and each one's votes in that box."""
    start = np.min([mask.start for mask in masks], axis=0)
    stop = np.max([mask.start + mask.votes.shape for mask in masks], axis=0)
    pads = (np.column_stack([mask.start - start, stop - mask.start - mask.votes.shape]) for mask in masks)
    return start, [np.pad(mask.votes, pad) for mask, pad in zip(masks, pads, strict=True)]


def from_bits(bits: np.ndarray, start: np.ndarray) -> Mask:
    """The mask whose voxels have bit k set where reader k includes them."""
    votes = np.zeros(bits.shape, np.uint8)
    for reader in range(int(bits.max()).bit_length()):
        votes += (bits >> reader & 1).astype(np.uint8)
    mask = trimmed(votes, start)
    low = mask.start - start
    return Mask(mask.start, mask.votes, bits[tuple(map(slice, low, low + mask.votes.shape))].astype(np.uint16))


def overlap(one: Mask, other: Mask) -> bool:
    low = np.maximum(one.start, other.start)
    high = np.minimum(one.start + one.votes.shape, other.start + other.votes.shape)
    if (low >= high).any():
        return False
    first, second = (mask.votes[tuple(map(slice, low - mask.start, high - mask.start))] for mask in (one, other))
    return bool(np.logical_and(first, second).any())


def _overlapping(masks: Mapping[int, Mask], first: int) -> list[int]:
    """The readers whose masks overlap that of `first`, if only through a third."""
    found = [first]
    for reader in found:
        found += [other for other in masks if other not in found and overlap(masks[reader], masks[other])]
    return sorted(found)


def _gap_mm(mask: Mask, others: Sequence[Mask], scan: Scan) -> float:
    # Slow to import, and a cohort of points never needs it.
    from scipy.spatial import KDTree

    own, *theirs = (scan.points(np.argwhere(each.votes) + each.start) for each in (mask, *others))
    return float(KDTree(np.vstack(theirs)).query(own)[0].min())


def agreeing(masks: Mapping[int, Mask], scan: Scan, names: Mapping[int, str]) -> list[int]:
    """The most readers who outline one thing; of two such groups, the earlier. The rest must lie beside it."""
    most = max((_overlapping(masks, reader) for reader in sorted(masks)), key=len)
    for reader in sorted(set(masks) - set(most)):
        if (gap_mm := _gap_mm(masks[reader], [masks[each] for each in most], scan)) > NEIGHBOUR_MM:
            raise UnusableError(
                "readers' masks apart",
                f"{names[reader]} lies {gap_mm:.0f} mm from {names[most[0]]}, so they are not one nodule. "
                "Correct the wrong one, or empty its cell",
            )
    return most


def joined(masks: Mapping[int, Mask]) -> Mask:
    """One mask of all the readers', which are given by reader."""
    if len(masks) == 1:
        return next(iter(masks.values()))
    start, layers = laid_together(list(masks.values()))
    bits = [(layer > 0).astype(np.uint16) << reader for reader, layer in zip(masks, layers, strict=True)]
    return from_bits(np.bitwise_or.reduce(bits), start)
