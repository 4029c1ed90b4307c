"""Places the rows that share a scan: each at its mask, or else at its point."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from nodulelab.cohorts.evidence import AIR_BELOW_HU
from nodulelab.cohorts.ledger import AXES, Ledger, Row, at_mask, at_points, inspect
from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.images import Image, open_image
from nodulelab.imaging.scans import Mask, Scan, nearest
from nodulelab.imaging.volume_files import bearing_on

OWN_COLUMNS = ("image", "mask", "mask_label", "series_uid", "acquisition_number", *AXES)
NOT_CARRIED = {*OWN_COLUMNS, "scan_id", "header_patient_id"}
SPECKS = "specks that lay apart from their nodule were dropped from the masks."

Placed = Row | UnusableError


def _has_point(row: Row) -> bool:
    return "x" in row and "y" in row and "z" in row


def _points(rows: list[Row], scan: Scan, coordinates: str) -> np.ndarray:
    points = np.array([[row[axis] for axis in AXES] for row in rows], float).reshape(-1, 3)
    if coordinates == "voxel":
        return scan.stored_points(points[:, ::-1])
    return points * [-1, -1, 1] if coordinates == "ras" else points


def _on_nothing(found: Placed) -> bool:
    return isinstance(found, UnusableError) or found["centre_hu"] < AIR_BELOW_HU


def _by_points(rows: list[Row], scan: Scan, coordinates: str) -> list[Placed]:
    if not scan.located and coordinates != "voxel":
        reason = f"{scan.name} has lost its geometry, so millimetres mean nothing in it. Set coordinates: voxel"
        return [UnusableError("lost geometry", reason)] * len(rows)
    placed = at_points(scan, _points(rows, scan, coordinates))
    if scan.doubt and coordinates != "voxel":
        conflict = UnusableError("conflicting geometry", f"its point lies on nothing, and {scan.doubt}")
        return [conflict if _on_nothing(found) else found for found in placed]
    return placed


def _nodule(row: Row, sharing: list[Row], whole: Mask, scan: Scan, coordinates: str, ledger: Ledger) -> Mask:
    """The row's own part of a segment. `sharing` are all the rows that name the segment."""
    from nodulelab.imaging import pieces

    if _has_point(row):
        point_mm = _points([row], scan, coordinates)[0]
        all_points_mm = _points([other for other in sharing if _has_point(other)], scan, coordinates)
        if (mask := pieces.nodule_at(whole, scan, point_mm, all_points_mm, row["mask"])) is not None:
            return mask
        # A point on nothing says nothing against the mask, unless it was meant to tell rows apart.
        if len(sharing) > 1 or not _on_nothing(_by_points([row], scan, coordinates)[0]):
            given = ", ".join(f"{axis} = {row[axis]:g}" for axis in AXES)
            raise UnusableError(
                "point off its mask",
                f"{row['mask']} has no nodule at {given}. Correct the point or the setting 'coordinates', "
                f"which is {coordinates}, or leave x, y and z empty",
            )
    mask, specks = pieces.only_nodule(whole, scan, row["mask"])
    if specks:
        ledger.tally(SPECKS, f"{row['where']}: {specks} specks were dropped from {row['mask']}.", specks)
    return mask


def _by_masks(rows: list[Row], image: Image, coordinates: str, ledger: Ledger) -> list[Placed]:
    # These import scipy, which a cohort of points never needs.
    from nodulelab.imaging.landing import check_landing
    from nodulelab.imaging.mask_files import open_segments
    from nodulelab.imaging.segments import choose

    scan, segments = image.scan, lru_cache(1)(open_segments)

    @lru_cache(1)
    def whole(path: str, label: str) -> Mask:
        return choose(segments(Path(path)), label, image.reference, path).on_grid(scan)

    def named(row: Row) -> tuple[str, str]:
        return row["mask"], row.get("mask_label", "")

    placed: list[Placed] = []
    for row in rows:
        try:
            sharing = [other for other in rows if named(other) == named(row)]
            mask = _nodule(row, sharing, whole(*named(row)), scan, coordinates, ledger)
            _check_slices(mask, scan)
            if check_landing(mask, scan, row["mask"]):
                ledger.faint.append(row["nodule_id"])
            placed.append(at_mask(scan, mask))
        except UnusableError as error:
            placed.append(error)
    return placed


def _check_slices(mask: Mask, scan: Scan) -> None:
    """One missing slice is bridged, as it is under a point. With more, much of a nodule would be a guess."""
    first, last = mask.start[0], mask.start[0] + len(mask.votes) - 1
    gaps = np.diff(scan.depths_mm)
    for index in range(first, last):
        beside = [gaps[other] for other in (index - 1, index + 1) if 0 <= other < len(gaps)]
        if (missing := int(nearest(gaps[index] / max(beside, default=np.inf))) - 1) > 1:
            z_mm = scan.points(np.array([index, *mask.start[1:]]))[2]
            raise UnusableError(
                "missing slices", f"{scan.name} lacks {missing} slices within the nodule, above z = {z_mm:.1f} mm"
            )


def place_in_scan(rows: list[Row], coordinates: str, labelled: bool) -> Ledger:
    path = rows[0]["image"]
    named = dict.fromkeys([path, *(row["mask"] for row in rows if row.get("mask"))])
    ledger = Ledger(watched=[file for each in named for file in bearing_on(Path(each))])
    with_mask = [row for row in rows if row.get("mask")]
    with_point = [row for row in rows if not row.get("mask") and _has_point(row)]
    try:
        image = open_image(Path(path), rows[0].get("series_uid", ""), rows[0].get("acquisition_number"), ledger.watched)
        about = inspect(image.scan, ledger, labelled) | image.columns
        placed = _by_points(with_point, image.scan, coordinates)
        placed += _by_masks(with_mask, image, coordinates, ledger) if with_mask else []
    except (UnusableError, OSError) as error:
        ledger.fault(rows, error if isinstance(error, UnusableError) else UnusableError("unreadable scan", str(error)))
        return ledger
    by_id = {row["nodule_id"]: found for row, found in zip(with_point + with_mask, placed, strict=True)}
    nowhere = UnusableError("no position", "it has neither a mask nor x, y and z")
    for row in rows:
        if isinstance(found := by_id.get(row["nodule_id"], nowhere), UnusableError):
            ledger.fault([row], found)
        else:
            given = {key: value for key, value in row.items() if key not in NOT_CARRIED}
            ledger.nodules.append({"scan_id": row["scan_id"], **about, **found, **given})
    return ledger
