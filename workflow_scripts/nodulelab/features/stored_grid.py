"""A scan and a nodule's masks as SimpleITK would read them from the user's files.

pyradiomics' wavelets, `force2D` and resampling all depend on the stored order and direction of the axes, and its
resampling rounds to the stored type. So these are kept, where crops are upright.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import SimpleITK as sitk

from nodulelab.features.filters import as_image
from nodulelab.imaging.crops import COPIES, ORIGINAL
from nodulelab.imaging.cutting import Site, hu_reader, rounded_votes, sample, votes_in, voxel_mm
from nodulelab.imaging.scans import AIR_HU, Box, Mask, Scan, box_corners, nearest

# A step of 1 mm along the slices, rows and columns of an upright scan, as x, y and z.
UPRIGHT = np.eye(3)[::-1]


@dataclass(frozen=True)
class _EvenGrid:
    """The voxels of a scan with gaps or a tilt, interpolated onto even, straight slices as they are read."""

    scan: Scan

    @property
    def origin_mm(self) -> np.ndarray:
        return self.scan.origins.min(0)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(nearest(np.ptp(self.scan.origins, axis=0) / voxel_mm(self.scan)) + np.r_[1, self.scan.shape[1:]])

    def _lines(self, box: Box) -> list[np.ndarray]:
        axes = zip(box, self.origin_mm, voxel_mm(self.scan), strict=True)
        return [origin + np.arange(part.start, part.stop) * step for part, origin, step in axes]

    def __getitem__(self, box: Box, /) -> np.ndarray:
        depths, *in_plane = self._lines(box)
        planes = [sample(self.scan, [depth, *in_plane], [hu_reader(self.scan)])[0] for depth in depths[:, None]]
        return np.rint(np.concatenate(planes) + AIR_HU).astype(np.int32)

    def mask(self, mask: Mask) -> Mask:
        corners = self.scan.in_frame(self.scan.points(box_corners(mask.start - 1, mask.start + mask.votes.shape)))
        indices = nearest((corners - self.origin_mm) / voxel_mm(self.scan))
        start, stop = indices.min(0), indices.max(0) + 1
        (votes,) = sample(self.scan, self._lines(tuple(map(slice, start, stop))), [partial(votes_in, mask)])
        return Mask(start, rounded_votes(votes))


class StoredGrid:
    """`scan` and `masks` are the site's, or those of its one plane, or of even slices in place of uneven ones."""

    def __init__(self, site: Site, masks: Sequence[Mask]) -> None:
        scan, self.flat, self.masks = site.scan, site.flat, list(masks)
        self.from_dicom = json.loads(site.source)["kind"] == "dicom"
        steps_mm = UPRIGHT * voxel_mm(scan)[:, None]
        if site.flat:
            plane = np.array([nearest(site.centre[0]), 0, 0])
            scan = Scan(scan.name, scan.read(plane, [plane[0] + 1, *scan.shape[1:]]), np.zeros(3), steps_mm)
            self.masks = [Mask(mask.start - plane, mask.votes) for mask in masks]
        elif not scan.is_regular():
            even = _EvenGrid(scan)
            scan, self.masks = Scan(scan.name, even, np.zeros(3), steps_mm), [even.mask(mask) for mask in masks]
        self.scan = scan
        # A step along each stored axis, as a step along the upright ones.
        self._moves = np.diff(scan.from_stored(np.tri(4, 3, -1, int)), axis=0)
        self.flipped = self._moves.sum(0) < 0

    def read(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        values = self.scan.read(start, stop)
        if self.from_dicom and not (values % 1).any():
            return values.astype(np.int32)
        return np.nan_to_num(values.astype(values.dtype.newbyteorder("=")), False, AIR_HU, AIR_HU, AIR_HU)

    def _steps_mm(self) -> np.ndarray:
        """Along the stored axes. A series' positions are rounded, so ITK takes the mean distance of its slices."""
        steps_mm = self.scan.stored_steps.copy()
        last = int(np.abs(self._moves[0]) @ self.scan.shape) - 1
        if self.from_dicom and last:
            ends = self.scan.stored_points(np.array([[0, 0, 0], [last, 0, 0]]))
            steps_mm[0] = steps_mm[0] / np.linalg.norm(steps_mm[0]) * np.linalg.norm(ends[1] - ends[0]) / last
        return steps_mm

    def image(self, upright: np.ndarray, start: np.ndarray, copy: str) -> sitk.Image:
        """Of an upright box that begins at `start`. A turned or mirrored copy has no place in the file."""
        if self.flat or copy != ORIGINAL:
            array = COPIES[copy](upright[0] if self.flat else upright)
            return as_image(array, voxel_mm(self.scan)[-array.ndim :])
        steps_mm = self._steps_mm()
        spacing_mm = np.linalg.norm(steps_mm, axis=1)
        stored = np.flip(upright, tuple(np.flatnonzero(self.flipped))).transpose(np.abs(self._moves).argmax(1))
        image = as_image(stored, spacing_mm)
        image.SetOrigin(self.scan.points(np.where(self.flipped, start + upright.shape - 1, start)).tolist())
        image.SetDirection((steps_mm / spacing_mm[:, None])[::-1].T.ravel().tolist())
        return image
