"""Writes a mask as a NIfTI image with its scan's size and geometry, which ITK-SNAP requires."""

from pathlib import Path

import nibabel
import numpy as np

from nodulelab.imaging.scans import Mask, Scan

LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])


def write_mask(mask: Mask, scan: Scan, path: Path) -> None:
    """In the order in which the scan is stored. Uneven slices are evened out, as viewers do with the scan."""
    values = np.zeros(scan.stored_shape, np.uint8)
    values[tuple(scan.to_stored(np.argwhere(mask.votes) + mask.start).T)] = 1
    steps_mm, last = scan.stored_steps.copy(), len(values) - 1
    first_mm, last_mm = scan.stored_points(np.array([[0, 0, 0], [last, 0, 0]]))
    if last:
        steps_mm[0] *= (last_mm - first_mm) @ steps_mm[0] / (steps_mm[0] @ steps_mm[0]) / last
    affine = np.eye(4)
    affine[:3] = np.column_stack([*steps_mm[::-1], first_mm])
    image = nibabel.Nifti1Image(values.T, LPS_TO_RAS @ affine)
    image.header.set_xyzt_units("mm")
    image.set_sform(image.affine, "scanner")
    image.set_qform(image.affine, "scanner")
    nibabel.save(image, path)
