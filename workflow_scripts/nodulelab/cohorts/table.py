"""The `table` format: a sheet that names each nodule's image, and its mask or position."""

import os
from functools import cache, partial
from pathlib import Path

from nodulelab.cohorts.columns import BY_MODEL, OUTLINE_REASON, OUTLINED_BY, common_columns
from nodulelab.cohorts.evidence import weigh_masks
from nodulelab.cohorts.ledger import AXES, Ledger
from nodulelab.cohorts.mapping import ColumnMap, listing
from nodulelab.cohorts.mask_columns import MASK_LABEL, complain_of_absent, drawn_masks, mask_columns
from nodulelab.cohorts.placements import place_rows
from nodulelab.cohorts.placing import OWN_COLUMNS
from nodulelab.cohorts.settings import Table
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.storage.memo import Memo


def beside(table: Path, text: str) -> str:
    """A cell's path. Neither absolute nor resolved, so that a copy of the study's folder reads its own files."""
    return str(table.parent / os.path.expanduser(text.replace("\\", "/"))) if text else ""  # noqa: PTH111


def read(path: Path, settings: Table, labelled: bool, threads: int, memo: Memo) -> Ledger:
    sheet = read_sheet(path, ["patient_id", "image"], ColumnMap.for_reading(settings.columns, labelled))
    masks = mask_columns(sheet)
    table = common_columns(sheet, labelled, [*OWN_COLUMNS, *masks, *filter(MASK_LABEL.fullmatch, sheet.cells)])
    if not masks and not all(axis in sheet for axis in AXES):
        names = listing(list(sheet.cells))
        sheet.problems.append(f"{path} needs a column 'mask', or 'x', 'y' and 'z'. It has: {names}.")

    beside_table = cache(partial(beside, path))
    table["image"] = sheet.text("image", required=labelled).map(beside_table)
    table["masks"] = drawn_masks(sheet, beside_table, votes=settings.mask_values == "votes")
    table["series_uid"] = sheet.text("series_uid")
    table["scan_id"] = table["series_uid"].mask(table["series_uid"] == "", table["image"])
    for column in ("acquisition_number", *AXES):
        table[column] = sheet.numbers(column)
    for column in (OUTLINED_BY, OUTLINE_REASON):
        table[column] = sheet.text(column).mask(sheet.text(column) == "")
    # The size that `segment` wrote is out of date once its mask has been corrected.
    table[OUTLINED_BY] = table[OUTLINED_BY].str.lower()
    table.loc[table[OUTLINED_BY] == BY_MODEL, "diameter_mm"] = None

    ledger = Ledger(watched=[str(path)], problems=sheet.problems)
    if ledger.problems:
        # Scans are slow to open, but a wrong path is worth naming in the same round.
        sheet.complain("image", table["image"].map(lambda file: not Path(file).exists()), "does not exist.")
        complain_of_absent(sheet, table["masks"])
        sheet.stop()
    table = ledger.sample_negatives(table, settings)
    place_rows(table, settings.coordinates, ledger, labelled, threads, memo)
    weigh_masks(ledger, labelled)
    ledger.note_tallies()
    return ledger
