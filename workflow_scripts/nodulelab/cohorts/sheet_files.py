"""The rows of text in a CSV file or an Excel workbook."""

import csv
import gzip
import io
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from nodulelab.guards import limits
from nodulelab.guards.errors import InputError

SEPARATORS = ",;\t|"
# What Excel writes, the strictest first. Among all encodings, a few accents are too little to choose by.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]

Rows = Iterator[Sequence[str]]


@dataclass(frozen=True)
class Reading:
    """A visible worksheet, which has a `title`; or a file's `text`, split at one possible `separator`."""

    rows: Rows
    title: str = ""
    separator: str = ""
    text: str = ""


def _cell_text(value: object) -> str:
    if pd.isna(value):
        return ""
    # Excel keeps the id 7 as the number 7.0.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _check_bytes(path: Path, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit for a table, {limits.TABLE_BYTES // 2**20} MB unpacked.")


def _worksheets(path: Path) -> Iterator[Reading]:
    """Row by row: pandas would first fill the whole rectangle out to the farthest cell."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_bytes(path, sum(entry.file_size for entry in archive.infolist()))
    for sheet in openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True).worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()
            rows = ([_cell_text(None if cell.data_type == "e" else cell.value) for cell in row] for row in sheet.rows)
            # Formatting leaves empty cells far beyond the table.
            cut = (row[: max((place for place, text in enumerate(row, 1) if text), default=0)] for row in rows)
            yield Reading(cut, sheet.title)


def _old_worksheets(path: Path) -> Iterator[Reading]:
    with pd.ExcelFile(path, engine="xlrd") as file:
        for sheet in file.book.sheets():
            if not sheet.visibility:
                cells = file.parse(sheet.name, header=None, dtype=object, na_filter=False)
                yield Reading(iter(cells.map(_cell_text).to_numpy().tolist()), sheet.name)


def _text(path: Path) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(limits.TABLE_BYTES + 1)
    _check_bytes(path, len(content))
    # The threshold is for prose, and would turn down a table for its many signs.
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise InputError(f"{path} is not text in an encoding that Excel writes. Save it as 'CSV UTF-8', or as .xlsx.")
    return str(min(matches, key=lambda match: ENCODINGS.index(match.encoding)))


def readings(path: Path) -> Iterator[Reading]:
    _check_bytes(path, path.stat().st_size)
    if zipfile.is_zipfile(path):
        yield from _worksheets(path)
    elif path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        yield from _old_worksheets(path)
    else:
        text = _text(path)
        for separator in SEPARATORS:
            rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
            yield Reading(rows, separator=separator, text=text)


def _holds_rows(cells: Sequence[str], separator: str, width: int, spaced: bool) -> bool:
    """A note of several lines shares one row's separators among them; swallowed rows each bring their own."""
    joined = separator.join(cell if "\n" in cell else "" for cell in cells)
    # In a note, a space follows the comma.
    lines = (joined if spaced else joined.replace(f"{separator} ", "")).split("\n")
    return sum(2 * line.count(separator) >= width for line in lines) > 1


def check_quotes(path: Path, reading: Reading, header_row: int, width: int) -> None:
    """A quote that opens a cell takes in every row up to the next quote, or to the end of the file."""
    if '"' not in reading.text:
        return
    lines = io.StringIO(reading.text, newline=None).readlines()
    reader = csv.reader(lines, delimiter=reading.separator, skipinitialspace=True)
    start, spaced = 0, False
    try:
        for number, cells in enumerate(reader, 1):
            spanned = [line for line in lines[start : reader.line_num] if line.strip(f"{reading.separator} \n")]
            if number == header_row:
                spaced = f"{reading.separator} " in lines[start]
            if number >= header_row and len(spanned) > 1:
                unclosed = reader.line_num == len(lines) and "".join(spanned).count('"') % 2
                if unclosed or _holds_rows(cells, reading.separator, width, spaced):
                    break
            start = reader.line_num
        else:
            return
    except csv.Error:  # the cell outgrew the reader's limit
        if reader.line_num == start + 1:
            raise
    opening = lines[start][lines[start].rfind('"') :].strip()[:40]
    raise InputError(
        f"{path.name} line {start + 1}: the quote in '{opening}' is not closed in its row, so the rows up to "
        f"line {reader.line_num} would be lost in one cell. Remove the quote, or close it."
    )
