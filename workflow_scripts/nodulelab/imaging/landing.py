"""Measures whether a mask lies on something that the scan shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.scans import Mask, Scan

RING_PX = 4
# The faintest of 6,059 outlines by LIDC-IDRI's readers stands out by 31 HU, and the next by 47.
INVISIBLE_HU = 20
FAINT_HU = 40
PLAIN_HU = 100
HAZE_HU = (-700, -200)
AERATED_HU = -500
PERCENTILES = (10, 25, 50, 75, 90)
DIRECTIONS = ("head to foot", "front to back", "left to right")


@dataclass(frozen=True)
class _Tissue:
    """The HU within a mask, of the pixels that touch it, and of a ring around those, all in its own slices."""

    inside: np.ndarray
    touching: np.ndarray
    ring: np.ndarray

    def rises_hu(self) -> np.ndarray:
        """By percentile, as a mean would hide ground glass beside the chest wall, or a cyst's thin wall."""
        return np.percentile(self.inside, PERCENTILES) - np.percentile(self.ring, PERCENTILES)

    def contrast_hu(self) -> float:
        """How far the mask is denser than what surrounds it or, as a cyst's lumen is, darker than its border."""
        hollow = np.percentile(self.touching, 25) - np.median(self.inside)
        return float(max(self.rises_hu().max(), hollow))

    def is_plainly_a_nodule(self) -> bool:
        around = np.median(self.ring)
        return bool(around < AERATED_HU and np.percentile(self.inside, 25) - around > PLAIN_HU)


def _tissue(mask: Mask, scan: Scan) -> _Tissue | None:
    """None if the scan holds too little around the mask to compare it with."""
    margin, stop = np.array([0, RING_PX, RING_PX]), mask.start + mask.votes.shape
    low, high = np.maximum(mask.start - margin, 0), np.minimum(stop + margin, scan.shape)
    inside = np.pad(mask.votes > 0, np.column_stack([mask.start - low, high - stop]))
    near, far = (ndimage.maximum_filter(inside, (1, 2 * px + 1, 2 * px + 1)) for px in (1, RING_PX))
    if (far & ~near).sum() < 16:
        return None
    values = scan.read_hu(low, high)
    return _Tissue(values[inside], values[near & ~inside], values[far & ~near])


def _mirrored(mask: Mask, scan: Scan) -> Iterator[tuple[str, Mask]]:
    """The mask as it would lie if its array had been flipped or transposed, each with the words for that."""
    forms = [("", mask)]
    if scan.shape[1] == scan.shape[2]:
        forms.append(("with rows and columns swapped", Mask(mask.start[[0, 2, 1]], mask.votes.transpose(0, 2, 1))))
    for (swapped, form), flips in product(forms, product((False, True), repeat=3)):
        axes = np.flatnonzero(flips).tolist()
        if axes or swapped:
            start = np.where(flips, scan.shape - form.start - form.votes.shape, form.start)
            words = " and ".join(filter(None, [*(DIRECTIONS[axis] for axis in axes), swapped]))
            yield words, Mask(start, np.flip(form.votes, axes))


def check_landing(mask: Mask, scan: Scan, name: str) -> bool:
    """Refuse a mask that lies on nothing, or whose mirror image lies on the nodule. Returns whether it is faint."""
    tissue = _tissue(mask, scan)
    if tissue is None:
        return False
    inside_hu, around_hu = np.median(tissue.inside), np.median(tissue.ring)
    said = f"{name} lies on nothing in {scan.name} ({inside_hu:.0f} HU within it, {around_hu:.0f} HU around)"
    if tissue.rises_hu()[:2].max() < FAINT_HU:
        for words, other in _mirrored(mask, scan):
            # A mirror image that overlaps its original that much shows the same finding.
            moved = (np.abs(other.start - mask.start) > np.array(mask.votes.shape) / 4).any()
            if moved and (there := _tissue(other, scan)) is not None and there.is_plainly_a_nodule():
                raise UnusableError(
                    "mask on nothing",
                    f"{said}, but on a nodule if mirrored {words}. Save it again with the scan's orientation",
                )
    # In lung that is hazy throughout, a lack of contrast proves nothing.
    if ((tissue.ring > HAZE_HU[0]) & (tissue.ring < HAZE_HU[1])).mean() > 0.3:
        return False
    if tissue.contrast_hu() < INVISIBLE_HU:
        raise UnusableError(
            "mask on nothing",
            f"{said}. {scan.doubt or 'Open both in a viewer: it may be shifted, mirrored, or of another scan'}",
        )
    return tissue.contrast_hu() < FAINT_HU
