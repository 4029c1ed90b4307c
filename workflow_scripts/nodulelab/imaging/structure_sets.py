"""The structures of a DICOM RTSTRUCT file."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydicom import Dataset
from skimage.measure import grid_points_in_poly

from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.planes import Plane, is_parallel, lay_planes, levels
from nodulelab.imaging.scans import Mask, Reference, Scan, nearest
from nodulelab.imaging.segments import Segment

XOR = "CLOSEDPLANAR_XOR"
CLOSED = ("CLOSED_PLANAR", XOR)
STRICTLY_INSIDE = 1
FLAT_MM = 0.5
LARGEST_MM = 1000


def _fill(polygons: Sequence[np.ndarray], shape: tuple[int, ...], exclusive: bool) -> np.ndarray:
    """A contour within another is a hole. Pixels on a contour are inside: some tools trace their centres."""
    inside, edges = np.zeros(shape, bool), np.zeros(shape, bool)
    filled = [grid_points_in_poly(shape, polygon, binarize=False) for polygon in polygons]
    for places in sorted(filled, key=np.count_nonzero, reverse=True):
        within = places == STRICTLY_INSIDE
        if exclusive or (inside & within).sum() >= 0.9 * within.sum():
            inside ^= within
        else:
            inside |= within
        edges |= places > STRICTLY_INSIDE
    return inside | edges


def _pixel_steps(contours: Sequence[np.ndarray], scan: Scan) -> np.ndarray:
    """The scan's own pixels where the contours lie in its planes; otherwise finer ones in theirs."""
    if all(np.ptp(contour @ scan.normal) < FLAT_MM / 10 for contour in contours):
        return scan.pixel_steps_mm
    centred = np.vstack([contour - contour.mean(0) for contour in contours])
    axes = np.linalg.eigh(centred.T @ centred)[1].T
    return scan.pixel_steps_mm if is_parallel(axes[0], scan) else axes[1:] * scan.pixel_mm.min() / 4


def _on_grid(items: Sequence[Dataset], name: str, scan: Scan) -> Mask:
    try:
        listed = [np.array(item.ContourData, float).reshape(-1, 3) for item in items if item.get("ContourData")]
    except (ValueError, TypeError) as error:
        raise UnusableError("unreadable mask", f"{name} has a damaged contour: {error}") from error
    # A contour that is listed twice is no hole in itself.
    contours = list({contour.tobytes(): contour for contour in listed}.values())
    if not contours:
        raise UnusableError("empty mask", f"{name} has no closed contour")
    if not np.ptp(np.vstack(contours), axis=0).max() < LARGEST_MM:
        raise UnusableError("unreadable mask", f"{name} spans more than {LARGEST_MM} mm")
    steps = _pixel_steps(contours, scan)
    normal = np.cross(*steps) / np.linalg.norm(np.cross(*steps))
    if any(np.ptp(contour @ normal) > FLAT_MM for contour in contours):
        raise UnusableError("unreadable mask", f"the contours of {name} do not lie in parallel planes")

    exclusive = any(item.ContourGeometricType == XOR for item in items)
    depths, planes = np.array([contour.mean(0) @ normal for contour in contours]), []
    for level in levels(depths):
        origin = scan.points(nearest(scan.indices(contours[level[0]].mean(0))))
        origin = origin + normal * (depths[level[0]] - origin @ normal)
        # Rounded, so that a contour through a pixel's centre passes through it exactly.
        polygons = [((contours[index] - origin) @ np.linalg.pinv(steps)).round(2) for index in level]
        start, stop = np.floor(np.vstack(polygons).min(0)), np.ceil(np.vstack(polygons).max(0)) + 1
        inside = _fill([polygon - start for polygon in polygons], tuple((stop - start).astype(int)), exclusive)
        planes.append(Plane(origin + start @ steps, steps, inside))
    return lay_planes(planes, scan, name)


def _drawn_on(dataset: Dataset, structure: Dataset) -> Reference:
    frame_uid = str(structure.get("ReferencedFrameOfReferenceUID") or "")
    series = frozenset(
        str(series.SeriesInstanceUID)
        for frame in dataset.get("ReferencedFrameOfReferenceSequence", [])
        if frame_uid in ("", frame.get("FrameOfReferenceUID"))
        for study in frame.get("RTReferencedStudySequence", [])
        for series in study.get("RTReferencedSeriesSequence", [])
        if series.get("SeriesInstanceUID")
    )
    return Reference(series, frame_uid)


def structure_segments(dataset: Dataset) -> list[Segment]:
    """Points and open lines, such as an isocentre, are no segments."""
    drawn: dict[int, list[Dataset]] = {}
    for item in dataset.ROIContourSequence:
        drawn.setdefault(int(item.ReferencedROINumber), []).extend(item.get("ContourSequence") or [])
    segments = []
    for structure in dataset.StructureSetROISequence:
        number, name = int(structure.ROINumber), str(structure.get("ROIName") or "").strip()
        closed = [item for item in drawn.get(number, []) if item.get("ContourGeometricType") in CLOSED]
        if closed or not drawn.get(number):
            on_grid = partial(_on_grid, closed, f"structure {number} of {dataset.filename}")
            segments.append(Segment((number,), name, on_grid, _drawn_on(dataset, structure)))
    return segments
