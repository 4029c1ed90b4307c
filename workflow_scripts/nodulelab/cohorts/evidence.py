"""Checks that a cohort's points and masks lie on something."""

import pandas as pd

from nodulelab.cohorts.ledger import OUTSIDE, Ledger
from nodulelab.cohorts.settings import Table
from nodulelab.guards.errors import UnusableError, bullets
from nodulelab.imaging.masks import ON_NOTHING

MOST_ASTRAY = 0.3
# Aerated lung is near -850 HU, and even faint ground glass is above -750.
AIR_BELOW_HU = -780


def in_air(nodules: pd.DataFrame) -> pd.Series:
    return ~nodules["has_mask"].astype(bool) & (nodules["centre_hu"] < AIR_BELOW_HU)


def weigh_masks(ledger: Ledger, labelled: bool) -> None:
    """Where many masks lie on nothing, those that lie on next to nothing are as misplaced as the rest."""
    is_faint = set(ledger.faint)
    faint = [row for row in ledger.nodules if row["nodule_id"] in is_faint]
    astray = [row["reason"] for row in ledger.excluded if row["kind"] == ON_NOTHING]
    count, total = len(faint) + len(astray), sum(row["has_mask"] for row in ledger.nodules) + len(astray)
    barely = "its mask barely differs from what surrounds it"
    if count < 3 or count <= MOST_ASTRAY * total:
        for row in faint:
            ledger.tally("masks barely differ from what surrounds them.", f"{row['where']}: {barely}.")
    elif labelled:
        found = bullets(astray + [f"{row['where']}: {barely}" for row in faint], 10)
        ledger.problems.append(
            f"{count} of {total} masks lie on no nodule. They may be mirrored or shifted against their scans, "
            f"or of other scans: open one with its scan in a viewer.\n{found}"
        )
    else:
        ledger.fault(faint, UnusableError(ON_NOTHING, f"{barely}, like {count} of the {total} masks"))
        ledger.nodules = [row for row in ledger.nodules if row["nodule_id"] not in is_faint]


def evidence_problems(rows: pd.DataFrame, excluded: pd.DataFrame, settings: Table) -> list[str]:
    """Many centres in air or off their scans mean that the coordinates are not what the config says."""
    points = rows[~rows["has_mask"].astype(bool)]
    outside = excluded[excluded["kind"] == OUTSIDE]
    found = [
        f"{row.where}: the centre is in air ({row.centre_hu:.0f} HU)" for row in points[in_air(points)].itertuples()
    ]
    found += outside["reason"].tolist()
    total = len(points) + len(outside)
    if len(found) <= MOST_ASTRAY * total or len(found) < max(2, min(3, total)):
        return []
    hints = {
        "lps": "LPS millimetres (DICOM, ITK, the point files that 3D Slicer saves)",
        "ras": "RAS millimetres (nibabel, the positions on 3D Slicer's screen)",
        "voxel": "voxel indices",
    }
    asked = " ".join(
        f"Are they {what}? Then set coordinates: {key}." for key, what in hints.items() if key != settings.coordinates
    )
    return [f"{len(found)} of {total} centres lie in air or outside their scan. {asked}\n{bullets(found, 10)}"]
