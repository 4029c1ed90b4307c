"""The `features` format: a sheet of ready-made features, without images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nodulelab.cohorts.columns import NO_TEXT, common_columns
from nodulelab.cohorts.ledger import Ledger, records
from nodulelab.cohorts.sheets import read_sheet

WITHOUT_IMAGE = {"has_mask": False, "has_volume": False, "source": "", "digest": ""}


def read(path: Path, settings: Mapping[str, Any], labelled: bool, threads: int) -> Ledger:
    sheet = read_sheet(path, ["patient_id"])
    table = common_columns(sheet, labelled, own=("manufacturer", "series_uid"))
    sheet.stop()
    scanner = sheet.text("manufacturer" if "manufacturer" in sheet else "scanner")
    table = table.copy().assign(
        manufacturer=scanner.mask(scanner.str.lower().isin(NO_TEXT)),
        scan_id=sheet.text("series_uid").mask(sheet.text("series_uid") == "", table["nodule_id"]),
    )
    ledger = Ledger(watched=[str(path)])
    ledger.listed = table["nodule_id"].tolist()
    # A footnote under the table would pass for a patient whose features are all missing.
    bare = (sheet.cells != "").sum(axis=1).eq(1) & (sheet.cells.shape[1] > 2)
    ledger.exclude(records(table[bare]), "no features", "the row holds nothing but its patient_id", fault=True)
    table = ledger.sample_negatives(table[~bare], settings.get("negatives_per_positive"), settings.get("seed", 0))
    ledger.nodules = [row | WITHOUT_IMAGE for row in records(table)]
    return ledger
