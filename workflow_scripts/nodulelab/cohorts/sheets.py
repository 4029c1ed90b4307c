"""Reads CSV files and Excel sheets as people save them. Every cell stays text until asked for."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from nodulelab import limits
from nodulelab.errors import InputError, stop_on

SEPARATORS = ",;\t|"
HEADER_WITHIN_ROWS = 30
MISSING = {"", "na", "n/a", "nan", "#n/a", "null", "none", "-", "?"}
NEGATIVE = {"0", "benign", "negative", "no", "false", "non-nodule"}
POSITIVE = {"1", "malignant", "positive", "yes", "true", "cancer", "nodule"}


def column_name(text: str) -> str:
    """`Patient ID` and `diameter (mm)` become `patient_id` and `diameter_mm`."""
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")


def as_numbers(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The cells' values, and which cells hold something that is no number.

    A column may use decimal points or decimal commas. Where it has both, one of them could
    be a thousands separator, so the cells with commas count as unreadable.
    """
    text = cells.str.replace("\u2212", "-").str.replace("[ \u00a0\u202f'\u2019]", "", regex=True)
    for thousands, decimal in (",.", ".,"):
        grouped = text.str.fullmatch(rf"[-+]?\d{{1,3}}(\{thousands}\d{{3}})+\{decimal}\d+")
        if grouped.any():
            grouped |= text.str.fullmatch(rf"[-+]?\d{{1,3}}(\{thousands}\d{{3}})+")
            text = text.mask(grouped, text.str.replace(thousands, ""))
            break
    if not text.str.contains(".", regex=False).any():
        text = text.str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce").astype(float)
    values = values.where(np.isfinite(values))
    return values, values.isna() & ~text.str.lower().isin(MISSING)


@dataclass
class Sheet:
    """`cells` is indexed by the row numbers that a spreadsheet shows. Problems gather until `stop`."""

    path: Path
    cells: pd.DataFrame
    problems: list[str] = field(default_factory=list)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def where(self, row: object) -> str:
        return f"{self.path.name} row {row}"

    def complain(self, column: str, bad: pd.Series, advice: str) -> None:
        self.problems += [
            f"{self.where(row)}: {column} = '{value}' {advice}" for row, value in self.text(column)[bad].items()
        ]

    def stop(self) -> None:
        stop_on(self.problems)

    def text(self, column: str, required: bool = False) -> pd.Series:
        cells = self.cells[column] if column in self else pd.Series("", self.cells.index, dtype=str)
        if required:
            self.problems += [f"{self.where(row)}: {column} is empty." for row in cells.index[cells == ""]]
        return cells

    def numbers(self, column: str, required: bool = False, positive: bool = False) -> pd.Series:
        values, bad = as_numbers(self.text(column))
        self.complain(
            column, bad | (required & values.isna()), "is not a number. Use one decimal mark throughout, and no units."
        )
        if positive:
            self.complain(column, values <= 0, "must be above zero.")
        return values

    def labels(self, column: str) -> pd.Series:
        words = self.text(column).str.lower().str.replace(r"^([01])[.,]0*$", r"\1", regex=True)
        self.complain(
            column,
            ~words.isin(MISSING | NEGATIVE | POSITIVE),
            "is no label. Use 0 and 1, or benign and malignant; ratings of 1 to 5 go in a column 'ratings'.",
        )
        return words.isin(POSITIVE).astype("Int64").where(words.isin(NEGATIVE | POSITIVE))

    def ratings(self, column: str) -> pd.Series:
        """A list per row, without the zeros and blanks that stand for no rating."""
        text = self.text(column).str.strip("[]")
        text = text.mask(text.str.lower().isin(MISSING), "").str.replace(r"^(\d),0+$", r"\1", regex=True)
        if not text.str.contains(r",.*,|, ").any():
            self.complain(column, text.str.contains(","), "could be one rating or two. Write 3.5, or 3 5.")
        words = text.str.findall(r"[^\s,;|/]+")
        valid = words.map(lambda row: all(re.fullmatch(r"[1-4](\.\d*)?|[05](\.0*)?", word) for word in row))
        self.complain(column, ~valid, "must be ratings from 1 to 5, one per reader, with spaces between.")
        return pd.Series(
            [[float(word) for word in row if float(word)] if ok else [] for row, ok in zip(words, valid, strict=True)],
            self.cells.index,
            dtype=object,
        )


def _cell_text(value: object) -> str:
    if pd.isna(value):
        return ""
    # Excel keeps the id 7 as the number 7.0.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _readings(path: Path) -> Iterator[Iterator[Sequence[str]]]:
    """The rows of each worksheet, or of the text under each possible separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        for sheet in pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False).values():
            yield iter(sheet.map(_cell_text).to_numpy().tolist())
    else:
        text = path.read_text(encoding="utf-8-sig")
        for separator in SEPARATORS:
            yield csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _table(path: Path, names: list[str], rows: Iterator[Sequence[str]], first_row: int) -> Sheet:
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path} has more than one column '{min(repeated)}'.")
    cells = pd.DataFrame(list(rows), dtype=str).fillna("")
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
    if path.stat().st_size > limits.TABLE_BYTES:
        raise InputError(f"{path} is larger than the limit for a table, {limits.TABLE_BYTES // 2**20} MB.")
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
    except (csv.Error, ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    absent = ", ".join(f"'{name}'" for name in required if name not in closest)
    raise InputError(f"{path} has no column {absent}. Its columns seem to be: {', '.join(closest) or 'none'}.")
