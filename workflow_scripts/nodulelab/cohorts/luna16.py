"""The `luna16` format: the challenge's candidates, each a nodule or not."""

from pathlib import Path

import numpy as np
import pandas as pd

from nodulelab.cohorts.cells import Sheet
from nodulelab.cohorts.ledger import AXES, Ledger, records
from nodulelab.cohorts.placements import place_rows
from nodulelab.cohorts.settings import Luna16
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.guards.errors import InputError
from nodulelab.storage.files import files_under
from nodulelab.storage.memo import FORGETFUL, Memo

POINT_COLUMNS = ("seriesuid", "coordx", "coordy", "coordz")
UNSTATED_DIAMETER_MM = 10.0


def read_points(path: Path, last_column: str) -> tuple[Sheet, pd.DataFrame]:
    sheet = read_sheet(path, [*POINT_COLUMNS, last_column])
    table = pd.DataFrame({axis: sheet.numbers(f"coord{axis}", required=True) for axis in AXES})
    table["scan_id"] = sheet.text("seriesuid", required=True)
    return sheet, table


def diameter_of_finding(candidates: pd.DataFrame, path: Path | None) -> pd.Series:
    """For each candidate, the diameter of the nearest finding that it lies on, or NaN."""
    diameters = pd.Series(np.nan, candidates.index)
    if path is None:
        return diameters
    sheet, findings = read_points(path, "diameter_mm")
    stated = sheet.numbers("diameter_mm", required=True)
    findings["diameter_mm"] = stated.mask(stated < 0, UNSTATED_DIAMETER_MM)
    sheet.stop()
    by_scan = candidates.groupby("scan_id").indices
    points = candidates[list(AXES)].to_numpy()
    for scan_id, found in findings.groupby("scan_id"):
        if (rows := by_scan.get(scan_id)) is not None:
            sizes = found["diameter_mm"].to_numpy()
            distances = np.linalg.norm(points[rows, None] - found[list(AXES)].to_numpy(), axis=2)
            distances[distances >= sizes / 2] = np.inf
            diameters.iloc[rows] = np.where(np.isinf(distances.min(1)), np.nan, sizes[distances.argmin(1)])
    return diameters


def _patients(scan_ids: pd.Series, path: Path | None, ledger: Ledger) -> pd.Series:
    if path is None:
        ledger.notes.append(
            "LUNA16 has no patient ids, so nodules are grouped by series. To group by patient, "
            "add patients.csv with the columns seriesuid and patient_id."
        )
        return scan_ids
    sheet = read_sheet(path, ["seriesuid", "patient_id"])
    patients = scan_ids.map(dict(zip(sheet.text("seriesuid"), sheet.text("patient_id", required=True), strict=True)))
    sheet.problems += [f"{path} has no row for the series {uid}." for uid in scan_ids[patients.isna()].unique()]
    sheet.stop()
    return patients


def read(path: Path, settings: Luna16, labelled: bool, threads: int, memo: Memo) -> Ledger:
    # The challenge's lung masks are .mhd files with the same names as the scans.
    files = [
        file
        for file in map(Path, files_under(path))
        if not any("seg-lungs" in part for part in file.relative_to(path).parts)
    ]
    named = {file.name.lower(): file for file in sorted(files, key=lambda file: -len(file.parts))}
    scans = {file.stem: str(file) for file in files if file.suffix.lower() == ".mhd"}
    if not scans:
        raise InputError(f"{path} holds no .mhd scan.")
    if settings.candidates.lower() not in named:
        raise InputError(f"{path} holds no {settings.candidates}. Add it, or name another list under 'candidates'.")

    sheet, table = read_points(named[settings.candidates.lower()], "class")
    table["label"], other_words = sheet.labels("class")
    sheet.complain("class", other_words, "is no label. Use 0 and 1.")
    sheet.stop()
    table["nodule_id"] = [f"candidate-{number}" for number in range(len(table))]
    table["where"] = [sheet.where(row) for row in table.index]

    ledger = Ledger(watched=[str(path)])
    absent = ~table["scan_id"].isin(scans)
    if absent.any():
        uids = table["scan_id"][absent].unique()
        ledger.notes.append(f"{len(uids)} series in the list of candidates have no scan here.")
        ledger.details.append(f"{sheet.path.name} lists series that have no scan here, such as {uids[0]}.mhd.")
        ledger.exclude(records(table[absent]), "scan not in the folder", "its .mhd file is not in the folder")
    table = table[~absent].copy()
    table["image"] = table["scan_id"].map(scans)
    table["patient_id"] = _patients(table["scan_id"], named.get("patients.csv"), ledger)

    positive = table["label"].eq(1).fillna(False).astype(bool)
    table["diameter_mm"] = diameter_of_finding(table[positive], named.get("annotations.csv"))
    if "annotations_excluded.csv" not in named:
        ledger.notes.append(
            "There is no annotations_excluded.csv, so negatives that lie on uncertain findings stay in."
        )
    uncertain = diameter_of_finding(table, named.get("annotations_excluded.csv")).notna() & ~positive
    reason = "a negative that lies on a finding in annotations_excluded.csv"
    ledger.exclude(records(table[uncertain]), "on an excluded finding", reason)
    table = ledger.sample_negatives(table[~uncertain], settings)
    place_rows(table, "lps", ledger, labelled, threads, FORGETFUL)
    return ledger
