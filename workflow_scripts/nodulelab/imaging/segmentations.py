"""Opens a DICOM SEG file as an image of segment numbers."""

from pathlib import Path

import highdicom
import numpy as np

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.scans import Scan


def open_segmentation(path: Path, segment: float | None) -> Scan:
    try:
        volume = highdicom.seg.segread(path).get_volume(
            segment_numbers=None if segment is None else [int(segment)],
            combine_segments=True,
            skip_overlap_checks=True,
        )
    except Exception as error:  # highdicom and pydicom have no one exception for a damaged file
        raise UnusableError("unreadable mask", f"{path} cannot be read as DICOM SEG: {error}") from error
    return Scan(str(path), np.asarray(volume.array), volume.affine[:3, 3], volume.affine[:3, :3].T)
