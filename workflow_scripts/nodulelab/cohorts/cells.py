"""A table's cells, which stay text until asked for as numbers, labels or ratings."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from nodulelab.guards.errors import stop_on

MISSING = {"", "na", "n/a", "nan", "#n/a", "null", "none", "-", "?"}
NEGATIVE = {"0", "benign", "negative", "no", "false", "non-nodule"}
POSITIVE = {"1", "malignant", "positive", "yes", "true", "cancer", "nodule"}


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
