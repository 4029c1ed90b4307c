"""Finds the table in a CSV file or Excel workbook, as people save them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd

from nodulelab.cohorts.cells import Sheet
from nodulelab.cohorts.names import column_name
from nodulelab.cohorts.sheet_files import Reading, Rows, check_quotes, readings
from nodulelab.guards import limits
from nodulelab.guards.errors import InputError, stop_on

HEADER_WITHIN_ROWS = 30
# Of two columns with one of these names, nobody can say which is meant.
MEANINGFUL = {
    *("nodule_id", "label", "ratings", "mask", "mask_label", "series_uid", "x", "y", "z"),
    *("diameter_mm", "slice_thickness_mm", "manufacturer", "scanner", "site"),
}
# Spaces, and what text pasted from other programs brings along unseen.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"


def _within_limits(path: Path, rows: Iterable[Sequence[str]], width: int) -> Rows:
    for number, row in enumerate(rows, 1):
        width = max(width, len(row))
        if number > limits.TABLE_ROWS or width > limits.TABLE_COLUMNS or number * width > limits.TABLE_CELLS:
            raise InputError(
                f"{path} passes the limit for a table, {limits.TABLE_ROWS:,} rows, {limits.TABLE_COLUMNS:,} columns "
                f"or {limits.TABLE_CELLS:,} cells."
            )
        yield row


def _own_names(path: Path, headings: Sequence[str], names: list[str], required: Sequence[str]) -> dict[int, str]:
    """New names, by position, for headings such as `a-1` and `a.1` that `column_name` makes the same."""
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)
    new: dict[int, str] = {}
    for name, shared in positions.items():
        if name and len(shared) > 1:
            spellings = {headings[position].strip(): position for position in shared}
            if len(spellings) < len(shared) or name in MEANINGFUL or name in required:
                raise InputError(f"{path} has more than one column '{name}'. Rename or remove all but one.")
            free = (f"{name}_v{number}" for number in count(1) if f"{name}_v{number}" not in positions)
            # By spelling, so that a table to be scored may have its columns in another order.
            new |= {spellings[spelling]: next(free) for spelling in sorted(spellings)}
    return new


def _table(path: Path, reading: Reading, headings: Sequence[str], header_row: int, required: Sequence[str]) -> Sheet:
    names = _names(headings, required)
    check_quotes(path, reading, header_row, max(place for place, name in enumerate(names, 1) if name))
    new = _own_names(path, headings, names, required)
    rows, overlong = {}, []
    for number, row in enumerate(_within_limits(path, reading.rows, len(names)), header_row + 1):
        cells = [cell.strip(PADDING) for cell in row]
        if any(cells[len(names) :]):
            overlong.append(f"{path.name} row {number} has more cells than the header. Is a comma inside a value?")
        # Tables that were joined end to end repeat their header.
        elif any(cells) and list(row) != list(headings):
            rows[number] = cells[: len(names)] + [""] * (len(names) - len(cells))
    stop_on(overlong)
    named = {position: new.get(position, name) for position, name in enumerate(names) if name}
    block = np.array(list(rows.values()), object).reshape(len(rows), len(names))[:, list(named)]
    table = pd.DataFrame(block, list(rows), list(named.values()), dtype=object)
    return Sheet(path, table, reading.separator, required, {name: headings[place] for place, name in new.items()})


def _names(headings: Sequence[str], required: Sequence[str]) -> list[str]:
    spelling = {name.replace("_", ""): name for name in ("nodule_id", "patient_id", "series_uid", *required)}
    return [spelling.get(name.replace("_", ""), name) for name in map(column_name, headings)]


def _candidates(path: Path, required: Sequence[str]) -> dict[str, Sheet]:
    """By worksheet, the table under the first row that names every required column."""
    found: dict[str, Sheet] = {}
    closest: list[str] = []
    where = ""
    for reading in readings(path):
        where = " in a visible sheet" if reading.title else ""
        for number, row in enumerate(islice(reading.rows, HEADER_WITHIN_ROWS), start=1):
            names = _names(row, required)
            if set(required) <= set(names):
                found[reading.title] = _table(path, reading, row, number, required)
                break
            closest = max(closest, names, key=lambda seen: (len(set(required) & set(seen)), len(seen)))
        if found and reading.separator:
            break
    if not found:
        absent = ", ".join(f"'{name}'" for name in required if name not in closest)
        seen = ", ".join(closest[:30]) + (", ..." if closest[30:] else "")
        raise InputError(f"{path} has no column {absent}{where}. Its columns seem to be: {seen or 'none'}.")
    return found


def read_sheet(path: Path, required: Sequence[str]) -> Sheet:
    """The file's one table that has every required column."""
    if not path.is_file():
        raise InputError(f"{path} does not exist." if not path.exists() else f"{path} is a folder, not a table.")
    try:
        filled = {title: sheet for title, sheet in _candidates(path, required).items() if len(sheet.cells)}
    except InputError:
        raise
    except Exception as error:  # the workbook readers have no one exception for a damaged file
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    if not filled:
        raise InputError(f"{path} has a header but no rows.")
    if len(filled) > 1:
        titles = " and ".join(f"'{title}'" for title in filled)
        raise InputError(f"{path}: the sheets {titles} could each be the table. Hide or remove all but one.")
    return next(iter(filled.values()))
