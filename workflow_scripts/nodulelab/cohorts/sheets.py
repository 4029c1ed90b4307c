"""Finds the table in a CSV file or Excel workbook, as people save them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count, islice
from pathlib import Path

import numpy as np
import pandas as pd

from nodulelab.cohorts.cells import Sheet
from nodulelab.cohorts.mapping import ColumnMap, built, listing, pattern_parts, source_positions
from nodulelab.cohorts.names import column_name, known_name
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


def _own_names(path: Path, headings: Sequence[str], names: list[str], unique: Collection[str]) -> dict[int, str]:
    """New names, by position, for headings such as `a-1` and `a.1` that `column_name` makes the same."""
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)
    new: dict[int, str] = {}
    for name, shared in positions.items():
        if name and len(shared) > 1:
            spellings = {headings[position].strip(): position for position in shared}
            if len(spellings) < len(shared) or name in unique:
                raise InputError(f"{path} has more than one column '{name}'. Rename or remove all but one.")
            free = (f"{name}_v{number}" for number in count(1) if f"{name}_v{number}" not in positions)
            # By spelling, so that a table to be scored may have its columns in another order.
            new |= {spellings[spelling]: next(free) for spelling in sorted(spellings)}
    return new


def _making_way(headings: Sequence[str], names: list[str], columns: Mapping[str, str | None]) -> dict[int, str]:
    """New names, by position, for the columns whose name the mapping gives to something else."""
    new: dict[int, str] = {}
    for position, name in enumerate(names):
        if name in columns:
            free = column_name(headings[position])
            while free in columns or free in names or free in new.values():
                free = f"own_{free}"
            new[position] = free
    return new


def _block(path: Path, reading: Reading, headings: Sequence[str], header_row: int) -> tuple[np.ndarray, list[int]]:
    """The cells under the header, and their rows' numbers."""
    width, rows, overlong = len(headings), {}, []
    for number, row in enumerate(_within_limits(path, reading.rows, width), header_row + 1):
        cells = [cell.strip(PADDING) for cell in row]
        if any(cells[width:]):
            overlong.append(f"{path.name} row {number} has more cells than the header. Is a comma inside a value?")
        # Tables that were joined end to end repeat their header.
        elif any(cells) and list(row) != list(headings):
            rows[number] = cells[:width] + [""] * (width - len(cells))
    stop_on(overlong)
    return np.array(list(rows.values()), object).reshape(len(rows), width), list(rows)


def _table(
    path: Path, reading: Reading, headings: Sequence[str], header_row: int, required: Sequence[str], mapping: ColumnMap
) -> Sheet:
    names, columns = _names(headings, required), mapping.fitting(headings)
    check_quotes(path, reading, header_row, max((place for place, name in enumerate(names, 1) if name), default=1))
    places = {name: source_positions(str(path), text, headings) for name, text in columns.items() if text}
    parts = {name: pattern_parts(text) for name, text in columns.items() if text}
    copies = [name for name in parts if parts[name][::2] == ["", ""]]
    for name in copies:
        if column_name(headings[places[name][0]]) == name and names.count(name) == 1:
            del columns[name], places[name]
    displaced = _making_way(headings, names, columns)
    renamed = {place: name for place, name in displaced.items() if name != column_name(headings[place])}
    names = [displaced.get(place, name) for place, name in enumerate(names)]
    renamed |= _own_names(path, headings, names, {*MEANINGFUL, *required})
    names = [renamed.get(place, name) for place, name in enumerate(names)]

    block, numbers = _block(path, reading, headings, header_row)
    named = [place for place, name in enumerate(names) if name]
    own = pd.DataFrame(block[:, named], numbers, [names[place] for place in named], dtype=object)
    mapped = {name: [built(parts[name], cells) for cells in block[:, some].tolist()] for name, some in places.items()}
    return Sheet(
        path,
        pd.concat([own, pd.DataFrame(mapped, numbers, dtype=object)], axis=1) if mapped else own,
        reading.separator,
        required,
        renamed={name: headings[place] for place, name in renamed.items()},
        sources={name: [names[place] for place in some] for name, some in places.items()},
        headings={name: headings[places[name][0]].strip() for name in copies if name in places},
        displaced=list(displaced.values()),
        titles={names[place]: headings[place].strip() for place in named},
    )


def _names(headings: Sequence[str], required: Sequence[str]) -> list[str]:
    return [known_name(heading, required) for heading in headings]


def _lacking(headings: Sequence[str], required: Sequence[str], mapping: ColumnMap) -> list[str]:
    """The names that a row cannot give, if it is the header."""
    names, columns = _names(headings, required), mapping.fitting(headings)
    lacking = [name for name in required if not columns.get(name, name in names)]
    return lacking if mapping.optional else list(dict.fromkeys([*lacking, *mapping.absent(headings)]))


def _candidates(path: Path, required: Sequence[str], mapping: ColumnMap) -> dict[str, Sheet]:
    """By worksheet, the table under the first row that names every required and mapped column."""
    found: dict[str, Sheet] = {}
    closest: Sequence[str] = []
    best, where = (-np.inf, 0), ""
    for reading in readings(path):
        where = " in a visible sheet" if reading.title else ""
        for number, row in enumerate(islice(reading.rows, HEADER_WITHIN_ROWS), start=1):
            if not (lacking := _lacking(row, required, mapping)):
                found[reading.title] = _table(path, reading, row, number, required, mapping)
                break
            if (nearness := (-len(lacking), sum(map(bool, row)))) > best:
                closest, best = row, nearness
        if found and reading.separator:
            break
    if not found:
        problems = [] if mapping.optional else mapping.problems(str(path), closest)
        if absent := [
            n for n in _lacking(closest, required, mapping) if mapping.optional or not mapping.columns.get(n)
        ]:
            either = [f"'{name}'" + (f" or '{text}'" if (text := mapping.columns.get(name)) else "") for name in absent]
            problems.append(
                f"{path} has no column {', '.join(either)}{where}. "
                f"Its columns seem to be: {listing(_names(closest, required))}."
            )
        stop_on(problems)
    return found


def read_sheet(path: Path, required: Sequence[str], mapping: ColumnMap | None = None) -> Sheet:
    """The file's one table that has every required column."""
    if not path.is_file():
        raise InputError(f"{path} does not exist." if not path.exists() else f"{path} is a folder, not a table.")
    try:
        found = _candidates(path, required, mapping or ColumnMap())
    except InputError:
        raise
    except Exception as error:  # the workbook readers have no one exception for a damaged file
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    filled = {title: sheet for title, sheet in found.items() if len(sheet.cells)}
    if not filled:
        raise InputError(f"{path} has a header but no rows.")
    if len(filled) > 1:
        titles = " and ".join(f"'{title}'" for title in filled)
        raise InputError(f"{path}: the sheets {titles} could each be the table. Hide or remove all but one.")
    return next(iter(filled.values()))
