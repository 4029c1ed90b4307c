"""Joins several readers' masks of one nodule."""

from collections.abc import Mapping, Sequence

import numpy as np

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.masks import trimmed
from nodulelab.imaging.scans import Mask

MOST_READERS = 16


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


def _overlap(one: Mask, other: Mask) -> bool:
    low = np.maximum(one.start, other.start)
    high = np.minimum(one.start + one.votes.shape, other.start + other.votes.shape)
    if (low >= high).any():
        return False
    first, second = (mask.votes[tuple(map(slice, low - mask.start, high - mask.start))] for mask in (one, other))
    return bool(np.logical_and(first, second).any())


def joined(masks: Mapping[int, Mask], names: Mapping[int, str]) -> Mask:
    """By reader. Outlines of one nodule overlap, if only through a third."""
    together = [min(masks)]
    for reader in together:
        together += [other for other in masks if other not in together and _overlap(masks[reader], masks[other])]
    if apart := [reader for reader in masks if reader not in together]:
        raise UnusableError(
            "readers' masks apart",
            f"{' and '.join(names[reader] for reader in apart)} and {names[together[0]]} do not overlap, so they are "
            "not one nodule. Correct the wrong one, or empty its cell",
        )
    start, layers = laid_together(list(masks.values()))
    bits = [(layer > 0).astype(np.uint16) << reader for reader, layer in zip(masks, layers, strict=True)]
    return from_bits(np.bitwise_or.reduce(bits), start)
