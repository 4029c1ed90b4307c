"""Places the rows that share a scan: each at its mask, or else at its point."""

from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np

from nodulelab.cohorts.evidence import AIR_BELOW_HU
from nodulelab.cohorts.ledger import AXES, Ledger, Row, at_mask, at_points, inspect
from nodulelab.cohorts.mask_columns import Drawn, label_column
from nodulelab.cohorts.settings import Coordinates
from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.images import Image, open_image
from nodulelab.imaging.masks import region, trimmed
from nodulelab.imaging.readers import agreeing, joined
from nodulelab.imaging.scans import Mask, Scan, nearest
from nodulelab.imaging.volume_files import bearing_on

OWN_COLUMNS = ("image", "series_uid", "acquisition_number", *AXES)
SPECKS = "specks that lay apart from their nodule were dropped from the masks."
BESIDE = "readers' masks lay beside those of the other readers without overlapping them, and were dropped."

Placed = Row | UnusableError


def _has_point(row: Row) -> bool:
    return "x" in row and "y" in row and "z" in row


def _points(rows: list[Row], scan: Scan, coordinates: Coordinates) -> np.ndarray:
    points = np.array([[row[axis] for axis in AXES] for row in rows], float).reshape(-1, 3)
    if coordinates == "voxel":
        return scan.stored_points(points[:, ::-1])
    return points * [-1, -1, 1] if coordinates == "ras" else points


def _on_nothing(found: Placed) -> bool:
    return isinstance(found, UnusableError) or found["centre_hu"] < AIR_BELOW_HU


def _by_points(rows: list[Row], scan: Scan, coordinates: Coordinates) -> list[Placed]:
    if not scan.located and coordinates != "voxel":
        reason = f"{scan.name} has lost its geometry, so millimetres mean nothing in it. Set coordinates: voxel"
        return [UnusableError("lost geometry", reason)] * len(rows)
    placed = at_points(scan, _points(rows, scan, coordinates))
    if scan.doubt and coordinates != "voxel":
        conflict = UnusableError("conflicting geometry", f"its point lies on nothing, and {scan.doubt}")
        return [conflict if _on_nothing(found) else found for found in placed]
    return placed


def _nodule(
    row: Row, path: str, sharing: list[Row], whole: Mask, scan: Scan, coordinates: Coordinates, ledger: Ledger
) -> Mask:
    """The row's own part of a segment. `sharing` are all the rows that name the segment."""
    from nodulelab.imaging import pieces

    if _has_point(row):
        point_mm = _points([row], scan, coordinates)[0]
        all_points_mm = _points([other for other in sharing if _has_point(other)], scan, coordinates)
        if (mask := pieces.nodule_at(whole, scan, point_mm, all_points_mm, path)) is not None:
            return mask
        # A point on nothing says nothing against the mask, unless it was meant to tell rows apart.
        if len(sharing) > 1 or not _on_nothing(_by_points([row], scan, coordinates)[0]):
            given = ", ".join(f"{axis} = {row[axis]:g}" for axis in AXES)
            raise UnusableError(
                "point off its mask",
                f"{path} has no nodule at {given}. Correct the point or the setting 'coordinates', "
                f"which is {coordinates}, or leave x, y and z empty",
            )
    mask, specks = pieces.only_nodule(whole, scan, path)
    if specks:
        ledger.tally(SPECKS, f"{row['where']}: {specks} specks were dropped from {path}.", specks)
    return mask


def _of_all_readers(row: Row, masks: dict[int, Mask], scan: Scan, ledger: Ledger) -> Mask:
    drawn: list[Drawn] = row["masks"]
    for one, other in combinations(drawn, 2):
        if one.segment == other.segment:
            raise UnusableError(
                "ambiguous mask",
                f"{one.column} and {other.column} are both {one.path}, so one reader would count twice. "
                f"Empty one cell, or name another segment in {label_column(other.column)}",
            )
    names = {each.reader: f"{each.column} ({each.path})" for each in drawn}
    kept = agreeing(masks, scan, names)
    for reader in sorted(set(masks) - set(kept)):
        ledger.tally(BESIDE, f"{row['where']}: {names[reader]} does not overlap {names[kept[0]]}, and was dropped.")
    return joined({reader: masks[reader] for reader in kept})


def _by_masks(rows: list[Row], image: Image, coordinates: Coordinates, ledger: Ledger) -> list[Placed]:
    # These import scipy, which a cohort of points never needs.
    from nodulelab.imaging.landing import check_landing
    from nodulelab.imaging.mask_files import open_segments, open_votes
    from nodulelab.imaging.segments import choose

    scan, most = image.scan, max(len(row["masks"]) for row in rows)
    segments = lru_cache(most)(open_segments)

    @lru_cache(most)
    def whole(drawn: Drawn) -> Mask:
        if drawn.votes:
            return open_votes(Path(drawn.path), scan)
        found = segments(Path(drawn.path))
        return choose(found, drawn.label, image.reference, drawn.path, label_column(drawn.column)).on_grid(scan)

    def part(row: Row, drawn: Drawn) -> Mask:
        sharing = [other for other in rows if any(each.segment == drawn.segment for each in other["masks"])]
        return _nodule(row, drawn.path, sharing, whole(drawn), scan, coordinates, ledger)

    placed: list[Placed] = []
    for row in rows:
        try:
            mask = _of_all_readers(row, {drawn.reader: part(row, drawn) for drawn in row["masks"]}, scan, ledger)
            _check_slices(mask, scan)
            agreed = trimmed(region(mask.votes, "half"), mask.start)
            if check_landing(agreed, scan, " with ".join(dict.fromkeys(drawn.path for drawn in row["masks"]))):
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


def place_in_scan(rows: list[Row], coordinates: Coordinates, labelled: bool) -> Ledger:
    path = rows[0]["image"]
    named = dict.fromkeys([path, *(drawn.path for row in rows for drawn in row.get("masks", ()))])
    ledger = Ledger(watched=[file for each in named for file in bearing_on(Path(each))])
    with_mask = [row for row in rows if row.get("masks")]
    with_point = [row for row in rows if not row.get("masks") and _has_point(row)]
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
            ledger.nodules.append({"nodule_id": row["nodule_id"], "scan_id": row["scan_id"], **about, **found})
    return ledger
