"""A table's cells, which stay text until asked for as numbers, labels or ratings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from nodulelab.cohorts.decimals import MISSING, Convention, read_numbers, table_convention
from nodulelab.guards.errors import stop_on

NEGATIVE = {"0", "benign", "negative", "no", "false", "non-nodule"}
POSITIVE = {"1", "malignant", "positive", "yes", "true", "cancer", "nodule"}
NOT_A_NUMBER = "is not a number. Use one decimal mark throughout, and no units."
AMBIGUOUS = "could be decimals or thousands. Write thousands without a mark, and decimals with a fourth digit."


def as_numbers(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The values of one column without its table, and which cells hold something that is no certain number."""
    numbers = read_numbers(cells.fillna("").to_numpy(object)[:, None])
    return pd.Series(numbers.values[:, 0], cells.index), pd.Series(numbers.unreadable[:, 0], cells.index)


@dataclass
class Sheet:
    """`cells` is indexed by the row numbers that a spreadsheet shows. Problems gather until `stop`.

    `separator` is empty for a workbook. `renamed` gives the heading of each column that needed a name of its own.
    """

    path: Path
    cells: pd.DataFrame
    separator: str = ","
    required: Sequence[str] = ()
    renamed: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @cached_property
    def convention(self) -> Convention:
        # An id 1.2, or the ratings 3,4, say nothing about decimals.
        telling = [name for name in self.cells if name != "ratings" and not name.endswith(("_id", "uid"))]
        return table_convention(self.cells[telling].to_numpy(), self.separator)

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
        cells = self.cells[column].astype(str) if column in self else pd.Series("", self.cells.index, dtype=str)
        if required:
            self.problems += [f"{self.where(row)}: {column} is empty." for row in cells.index[cells == ""]]
        return cells

    def numbers(self, column: str, required: bool = False, positive: bool = False) -> pd.Series:
        """For sizes and positions, in which a thousand is so rare that a mark in doubt starts decimals."""

        def convention() -> Convention:
            grouping = "" if column.endswith("_mm") else self.convention.grouping
            return Convention(".,".replace(grouping, ""), grouping)

        numbers = read_numbers(self.text(column).to_numpy(object)[:, None], convention)
        values = pd.Series(numbers.values[:, 0], self.cells.index)
        self.complain(column, values.isna() & (required | numbers.unreadable[:, 0]), NOT_A_NUMBER)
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
