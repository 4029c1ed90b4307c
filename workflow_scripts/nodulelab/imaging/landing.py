"""Measures whether a mask lies on something that the scan shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.masks import ON_NOTHING
from nodulelab.imaging.scans import Mask, Scan

RING_PX = 4
# The faintest of 6,059 outlines by LIDC-IDRI's readers stands out by 31 HU, and the next by 47.
INVISIBLE_HU = 20
FAINT_HU = 40
PLAIN_HU = 100
HAZE_HU = (-700, -200)
AERATED_HU = -500
PERCENTILES = np.array([50, 75, 88])
# A mask across the chest wall holds a little more or less of it than expected, which is no nodule.
SLACK = 4
DIRECTIONS = ("head to foot", "front to back", "left to right")


@dataclass(frozen=True)
class _Tissue:
    """The HU within a mask, of the pixels that touch it, and of a ring around those, all in its own slices.

    `expected` is what the mask would hold without a nodule: for each voxel, the nearest one of the ring.
    """

    inside: np.ndarray
    touching: np.ndarray
    ring: np.ndarray
    expected: np.ndarray

    def haze_hu(self) -> float:
        """How far the darkest part of the mask is denser than the darkest part around it.

        A mean would hide ground glass that lies beside the chest wall or a vessel.
        """
        return float((np.percentile(self.inside, [10, 25]) - np.percentile(self.ring, [10, 25])).max())

    def contrast_hu(self) -> float:
        """How far the mask stands out: as a whole, in part as a cyst's wall does, or as a cyst's darker lumen."""
        in_part = np.percentile(self.inside, PERCENTILES) - np.percentile(self.expected, PERCENTILES + SLACK)
        hollow = np.percentile(self.touching, 25) - np.median(self.inside)
        return float(max(self.haze_hu(), in_part.max(), hollow))

    def is_plainly_a_nodule(self) -> bool:
        around = np.median(self.ring)
        return bool(around < AERATED_HU and np.percentile(self.inside, 25) - around > PLAIN_HU)


def _tissue(mask: Mask, scan: Scan) -> _Tissue | None:
    """None if the scan holds too little around the mask to compare it with."""
    margin, stop = np.array([0, RING_PX, RING_PX]), mask.start + mask.votes.shape
    low, high = np.maximum(mask.start - margin, 0), np.minimum(stop + margin, scan.shape)
    inside = np.pad(mask.votes > 0, np.column_stack([mask.start - low, high - stop]))
    filled = ndimage.binary_fill_holes(inside, axes=(1, 2))
    near, far = (ndimage.maximum_filter(filled, (1, 2 * px + 1, 2 * px + 1)) for px in (1, RING_PX))
    if (far & ~near).sum() < 16:
        return None
    values = scan.read_hu(low, high)
    # Slices are set far apart, so that the nearest voxel is in the same slice wherever it has one.
    nearest = ndimage.distance_transform_edt(near, (1000, 1, 1), return_distances=False, return_indices=True)
    return _Tissue(values[inside], values[near & ~filled], values[far & ~near], values[tuple(nearest[:, inside])])


def _mirrored(mask: Mask, scan: Scan) -> Iterator[tuple[str, Mask]]:
    """The mask as it would lie if its array had been flipped or transposed, each with the words for that."""
    forms = [("", mask)]
    if scan.shape[1] == scan.shape[2]:
        forms.append(("with rows and columns swapped", Mask(mask.start[[0, 2, 1]], mask.votes.transpose(0, 2, 1))))
    for (swapped, form), flips in product(forms, product((False, True), repeat=3)):
        axes = tuple(np.flatnonzero(flips).tolist())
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
    # Muscle stands out from fat too, so a mask with no lung beside it is as suspect as one without contrast.
    if tissue.haze_hu() < FAINT_HU or np.percentile(tissue.ring, 10) > AERATED_HU:
        for words, other in _mirrored(mask, scan):
            # A mirror image that overlaps its original that much shows the same finding.
            moved = (np.abs(other.start - mask.start) > np.array(mask.votes.shape) / 4).any()
            if moved and (there := _tissue(other, scan)) is not None and there.is_plainly_a_nodule():
                raise UnusableError(
                    ON_NOTHING,
                    f"{said}, but on a nodule if mirrored {words}. Save it again with the scan's orientation",
                )
    # In lung that is hazy throughout, a lack of contrast proves nothing.
    if ((tissue.ring > HAZE_HU[0]) & (tissue.ring < HAZE_HU[1])).mean() > 0.3:
        return False
    if tissue.contrast_hu() < INVISIBLE_HU:
        raise UnusableError(
            ON_NOTHING,
            f"{said}. {scan.doubt or 'Open both in a viewer: it may be shifted, mirrored, or of another scan'}",
        )
    return tissue.contrast_hu() < FAINT_HU
