"""Checks that a cohort's points and masks lie on something."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nodulelab.guards.errors import bullets

MOST_ASTRAY = 0.3
# Aerated lung is near -850 HU, and even faint ground glass is above -750.
AIR_BELOW_HU = -780


def in_air(nodules: pd.DataFrame) -> pd.Series:
    return ~nodules["has_mask"].astype(bool) & (nodules["centre_hu"] < AIR_BELOW_HU)


def evidence_problems(
    rows: pd.DataFrame, excluded: pd.DataFrame, settings: Mapping[str, Any], labelled: bool
) -> list[str]:
    """Many centres in air or off their scans mean that the coordinates are not what the config says."""
    if settings["format"] != "table":
        return []
    points = rows[~rows["has_mask"].astype(bool)]
    outside = excluded[(excluded["kind"] == "outside the scan") & excluded["reason"].str.contains(" mm lies ")]
    found = [
        f"{row.where}: the centre is in air ({row.centre_hu:.0f} HU)" for row in points[in_air(points)].itertuples()
    ]
    found += outside["reason"].tolist()
    total = len(points) + len(outside)
    if len(found) <= MOST_ASTRAY * total or len(found) < max(2, min(3, total)):
        return []
    hints = {
        "lps": "LPS millimetres (DICOM, ITK)",
        "ras": "RAS millimetres (3D Slicer, nibabel)",
        "voxel": "voxel indices",
    }
    asked = " ".join(
        f"Are they {what}? Then set coordinates: {key}."
        for key, what in hints.items()
        if key != settings["coordinates"]
    )
    return [f"{len(found)} of {total} centres lie in air or outside their scan. {asked}\n{bullets(found, 10)}"]
