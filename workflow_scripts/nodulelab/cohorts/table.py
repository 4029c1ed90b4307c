"""The `table` format: a sheet that names each nodule's image, and its mask or position."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from nodulelab.cohorts.cells import MISSING
from nodulelab.cohorts.columns import common_columns
from nodulelab.cohorts.evidence import weigh_masks
from nodulelab.cohorts.ledger import AXES, Ledger, Row, records, side_by_side
from nodulelab.cohorts.placing import OWN_COLUMNS, place_in_scan
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.guards.errors import UnusableError


def place_rows(table: pd.DataFrame, coordinates: str, ledger: Ledger, labelled: bool, threads: int) -> None:
    """Open each image once and place its nodules."""
    scans: dict[tuple[object, ...], list[Row]] = {}
    for row in records(table):
        if row["image"]:
            scans.setdefault((row["image"], row.get("series_uid"), row.get("acquisition_number")), []).append(row)
        else:
            ledger.fault([row], UnusableError("missing file", "image is empty"))
    for part in side_by_side(place_in_scan, [(rows, coordinates, labelled) for rows in scans.values()], threads):
        ledger.merge(part)
    ledger.listed = table["nodule_id"].tolist()


def read(path: Path, settings: Mapping[str, Any], labelled: bool, threads: int) -> Ledger:
    sheet = read_sheet(path, ["patient_id", "image"])
    table = common_columns(sheet, labelled, OWN_COLUMNS)
    if "mask" not in sheet and not all(axis in sheet for axis in AXES):
        sheet.problems.append(f"{path} needs a column 'mask', or 'x', 'y' and 'z'. It has: {', '.join(sheet.cells)}.")

    @cache
    def beside_table(text: str) -> str:
        """Neither absolute nor resolved, so that a copy of the study's folder reads its own files."""
        return str(path.parent / os.path.expanduser(text.replace("\\", "/"))) if text else ""  # noqa: PTH111

    table["image"] = sheet.text("image", required=labelled).map(beside_table)
    table["mask"] = sheet.text("mask").map(beside_table)
    table["mask_label"] = sheet.text("mask_label").map(lambda text: "" if text.lower() in MISSING else text)
    table["series_uid"] = sheet.text("series_uid")
    table["scan_id"] = table["series_uid"].mask(table["series_uid"] == "", table["image"])
    for column in ("acquisition_number", *AXES):
        table[column] = sheet.numbers(column)

    ledger = Ledger(watched=[str(path)], problems=sheet.problems)
    if ledger.problems:
        # Scans are slow to open, but a wrong path is worth naming in the same round.
        for column in ("image", "mask"):
            sheet.complain(column, table[column].map(lambda file: not Path(file).exists()), "does not exist.")
        sheet.stop()
    table = ledger.sample_negatives(table, settings.get("negatives_per_positive"), settings.get("seed", 0))
    place_rows(table, settings["coordinates"], ledger, labelled, threads)
    weigh_masks(ledger, labelled)
    ledger.note_tallies()
    return ledger
