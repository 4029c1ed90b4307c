"""Reads a cohort of any format into the same tables, and checks it as a whole."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from nodulelab.cohorts.classes import class_counts
from nodulelab.cohorts.ledger import Ledger
from nodulelab.errors import InputError, bullets, stop_on
from nodulelab.job import log

# Imported on demand: each format needs other slow libraries.
FORMATS = {
    "lidc": "nodulelab.cohorts.lidc",
    "luna16": "nodulelab.cohorts.luna16",
    "patches": "nodulelab.cohorts.patches",
    "table": "nodulelab.cohorts.table",
}
NODULE_COLUMNS = [
    *("nodule_id", "patient_id", "scan_id", "label", "ratings", "x", "y", "z", "diameter_mm", "spacing_mm"),
    *("slice_thickness_mm", "manufacturer", "centre_hu", "has_mask", "has_volume", "digest"),
]
PRIVATE_COLUMNS = ["source", "slice", "row", "column", "mask_start", "mask_shape", "mask_votes"]
EXCLUDED_COLUMNS = ["nodule_id", "patient_id", "scan_id", "label", "ratings", "kind", "reason", "fault"]
MOST_FAULTS = 0.2
MOST_ASTRAY = 0.3
# Aerated lung is near -850 HU, and even faint ground glass is above -750.
AIR_BELOW_HU = -780


@dataclass(frozen=True)
class Cohort:
    """`locations` holds what cropping needs; `readings` each reader's ratings, where the format has them."""

    nodules: pd.DataFrame
    locations: pd.DataFrame
    excluded: pd.DataFrame
    readings: pd.DataFrame
    notes: list[str]
    watched: list[str]
    listed: list[str]


def _shared_images(rows: pd.DataFrame) -> list[str]:
    problems: dict[str, None] = {}
    for key in ("source", "digest"):
        known = rows[rows[key] != ""]
        shared = known[known.groupby(key)["patient_id"].transform("nunique") > 1]
        for _, group in shared.drop_duplicates([key, "patient_id"]).groupby(key):
            listed = " and ".join(f"{row.where} ({row.patient_id})" for row in group.itertuples())
            problems[f"The same image is listed under different patients: {listed}."] = None
    return list(problems)


def in_air(nodules: pd.DataFrame) -> pd.Series:
    return ~nodules["has_mask"].astype(bool) & (nodules["centre_hu"] < AIR_BELOW_HU)


def _astray(rows: pd.DataFrame, excluded: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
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


def _too_many_faults(rows: pd.DataFrame, excluded: pd.DataFrame) -> list[str]:
    faults = excluded[excluded["fault"]]
    total = len(rows) + len(faults)
    if rows.empty or (len(faults) > MOST_FAULTS * total and faults["scan_id"].nunique() > 1):
        return [f"{len(faults):,} of {total:,} nodules cannot be used:\n{bullets(faults['reason'].tolist(), 50)}"]
    return []


def _announce(cohort: Cohort) -> None:
    log.info("%s nodules of %s patients", f"{len(cohort.nodules):,}", f"{cohort.nodules['patient_id'].nunique():,}")
    for note in cohort.notes:
        log.info("%s", note)
    for kind, rows in cohort.excluded.groupby("kind", sort=False):
        reasons = rows["reason"][rows["fault"]].tolist()
        log.warning("Left out, %s: %s%s", kind, class_counts(rows), f"\n{bullets(reasons, 10)}" if reasons else "")


def read_cohort(path: Path, settings: Mapping[str, Any], *, labelled: bool = True, threads: int = 1) -> Cohort:
    """Without `labelled`, as for prediction, bad rows are only listed, however many they are."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if settings["format"] != "table" and not path.is_dir():
        raise InputError(f"{path} must be a folder for the format {settings['format']}.")
    ledger: Ledger = importlib.import_module(FORMATS[settings["format"]]).read(path, settings, labelled, threads)
    order = {nodule_id: position for position, nodule_id in enumerate(ledger.listed)}
    rows = pd.DataFrame(sorted(ledger.nodules, key=lambda row: order.get(row["nodule_id"], 0)))
    first = [*NODULE_COLUMNS, *PRIVATE_COLUMNS, "where"]
    rows = rows.reindex(columns=[*first, *rows.columns.difference(first, sort=False)])
    excluded = pd.DataFrame(ledger.excluded, columns=EXCLUDED_COLUMNS).astype({"fault": bool, "reason": str})
    for table in (rows, excluded):
        table["label"] = table["label"].astype("Int64")
        table["ratings"] = [ratings if isinstance(ratings, list) else [] for ratings in table["ratings"]]

    problems = ledger.problems + _astray(rows, excluded, settings)
    if labelled:
        problems += _shared_images(rows) + ([] if problems else _too_many_faults(rows, excluded))
    stop_on(problems)
    cohort = Cohort(
        nodules=rows.drop(columns=[*PRIVATE_COLUMNS, "where"]),
        locations=rows[["nodule_id", "diameter_mm", "has_volume", *PRIVATE_COLUMNS]],
        excluded=excluded,
        readings=pd.DataFrame(ledger.readings) if ledger.readings else pd.DataFrame(columns=["nodule_id", "reader"]),
        notes=ledger.notes,
        watched=ledger.watched,
        listed=ledger.listed,
    )
    _announce(cohort)
    return cohort
