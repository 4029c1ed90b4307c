"""Finds the table in a CSV file or Excel workbook, as people save them."""

import csv
import io
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from nodulelab.cohorts.cells import Sheet
from nodulelab.cohorts.names import column_name
from nodulelab.guards import limits
from nodulelab.guards.errors import InputError, stop_on

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30

Rows = Iterator[Sequence[str]]


def _cell_text(value: object) -> str:
    if pd.isna(value):
        return ""
    # Excel keeps the id 7 as the number 7.0.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _check_bytes(path: Path, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit for a table, {limits.TABLE_BYTES // 2**20} MB unpacked.")


def _within_limits(path: Path, rows: Iterable[Sequence[str]], width: int) -> Rows:
    for count, row in enumerate(rows, 1):
        width = max(width, len(row))
        if count > limits.TABLE_ROWS or width > limits.TABLE_COLUMNS or count * width > limits.TABLE_CELLS:
            raise InputError(
                f"{path} passes the limit for a table, {limits.TABLE_ROWS:,} rows, {limits.TABLE_COLUMNS:,} columns "
                f"or {limits.TABLE_CELLS:,} cells."
            )
        yield row


def _worksheets(path: Path) -> Iterator[Rows]:
    """Row by row: pandas would first fill the whole rectangle out to the farthest cell."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_bytes(path, sum(entry.file_size for entry in archive.infolist()))
    for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()
        rows = ([_cell_text(None if cell.data_type == "e" else cell.value) for cell in row] for row in sheet.rows)
        # Formatting leaves empty cells far beyond the table.
        yield (row[: max((place for place, text in enumerate(row, 1) if text), default=0)] for row in rows)


def _readings(path: Path) -> Iterator[Rows]:
    """The rows of each worksheet, or of the text under each possible separator."""
    _check_bytes(path, path.stat().st_size)
    if zipfile.is_zipfile(path):
        yield from _worksheets(path)
    elif path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        for sheet in pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False).values():
            yield iter(sheet.map(_cell_text).to_numpy().tolist())
    else:
        text = path.read_text(encoding="utf-8-sig")
        for separator in SEPARATORS:
            yield csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _table(path: Path, names: list[str], rows: Rows, first_row: int) -> Sheet:
    if repeated := {name for name, count in Counter(names).items() if name and count > 1}:
        raise InputError(f"{path} has more than one column '{min(repeated)}'.")
    cells = pd.DataFrame(list(_within_limits(path, rows, len(names))), dtype=str).fillna("")
    cells.index += first_row
    for position in range(max(len(names), cells.shape[1])):
        cells[position] = cells[position].str.strip() if position in cells else ""
    cells = cells[(cells != "").any(axis=1)]
    if cells.empty:
        raise InputError(f"{path} has a header but no rows.")
    overlong = cells.index[(cells.iloc[:, len(names) :] != "").any(axis=1)]
    stop_on([f"{path.name} row {row} has more cells than the header. Is a comma inside a value?" for row in overlong])
    named = [position for position, name in enumerate(names) if name]
    return Sheet(path, cells[named].set_axis([names[position] for position in named], axis=1))


def read_sheet(path: Path, required: Sequence[str]) -> Sheet:
    """The table under the first row that names every required column."""
    if not path.is_file():
        raise InputError(f"{path} does not exist." if not path.exists() else f"{path} is a folder, not a table.")
    spelling = {name.replace("_", ""): name for name in ("nodule_id", "patient_id", "series_uid", *required)}
    closest: list[str] = []
    try:
        for rows in _readings(path):
            for number, row in enumerate(islice(rows, HEADER_WITHIN_ROWS), start=1):
                names = [spelling.get(name.replace("_", ""), name) for name in map(column_name, row)]
                if set(required) <= set(names):
                    return _table(path, names, rows, number + 1)
                closest = max(closest, names, key=lambda found: (len(set(required) & set(found)), len(found)))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', or as .xlsx.") from error
    except InputError:
        raise
    except Exception as error:  # the workbook readers have no one exception for a damaged file
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    absent = ", ".join(f"'{name}'" for name in required if name not in closest)
    raise InputError(f"{path} has no column {absent}. Its columns seem to be: {', '.join(closest) or 'none'}.")
