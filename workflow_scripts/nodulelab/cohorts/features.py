"""The `features` format: a sheet of ready-made features, without images."""

from pathlib import Path

from nodulelab.cohorts.columns import NO_TEXT, common_columns
from nodulelab.cohorts.ledger import Ledger, records
from nodulelab.cohorts.mapping import ColumnMap
from nodulelab.cohorts.settings import Features
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.storage.memo import Memo

WITHOUT_IMAGE = {"has_mask": False, "has_volume": False, "source": "", "digest": ""}


def read(path: Path, settings: Features, labelled: bool, threads: int, memo: Memo) -> Ledger:
    sheet = read_sheet(path, ["patient_id"], ColumnMap.for_reading(settings.columns, labelled))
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
    written = sheet.cells.drop(columns=list(sheet.sources))
    bare = (written != "").sum(axis=1).eq(1) & (written.shape[1] > 2)
    ledger.exclude(records(table[bare]), "no features", "the row holds nothing but its patient_id", fault=True)
    table = ledger.sample_negatives(table[~bare], settings)
    ledger.nodules = [row | WITHOUT_IMAGE for row in records(table)]
    return ledger
