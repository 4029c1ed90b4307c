"""A table's cells, which stay text until asked for as numbers, labels or ratings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from nodulelab.cohorts.decimals import MISSING, Convention, read_numbers, table_convention
from nodulelab.cohorts.words import NEGATIVE, POSITIVE, word_key
from nodulelab.guards.errors import stop_on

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
    A mapping adds columns: `sources` has those from which each was made, and `headings` the heading of each plain
    copy. `displaced` are the columns that gave their name up to it. `titles` has each column's heading as written.
    """

    path: Path
    cells: pd.DataFrame
    separator: str = ","
    required: Sequence[str] = ()
    renamed: dict[str, str] = field(default_factory=dict)
    sources: dict[str, list[str]] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    displaced: list[str] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def made_of(self, names: Iterable[str]) -> set[str]:
        """These columns, their sources, and whatever else the mapping makes of those."""
        sources = {source for name in names for source in (name, *self.sources.get(name, ()))}
        return sources | {name for name, some in self.sources.items() if sources.issuperset(some)}

    @cached_property
    def convention(self) -> Convention:
        # An id 1.2, or the ratings 3,4, say nothing about decimals.
        silent = self.made_of(name for name in self.cells if name == "ratings" or name.endswith(("_id", "uid")))
        telling = [name for name in self.cells if name not in silent]
        return table_convention(self.cells[telling].to_numpy(), self.separator)

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def where(self, row: object) -> str:
        return f"{self.path.name} row {row}"

    def complain(self, column: str, bad: pd.Series, advice: str) -> None:
        heading = self.headings.get(column, column)
        self.problems += [
            f"{self.where(row)}: {heading} = '{value}' {advice}" for row, value in self.text(column)[bad].items()
        ]

    def stop(self) -> None:
        stop_on(self.problems)

    def text(self, column: str, required: bool = False) -> pd.Series:
        cells = self.cells[column].astype(str) if column in self else pd.Series("", self.cells.index, dtype=str)
        if required:
            heading = self.headings.get(column, column)
            self.problems += [f"{self.where(row)}: {heading} is empty." for row in cells.index[cells == ""]]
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

    def labels(self, column: str) -> tuple[pd.Series, pd.Series]:
        """0 or 1 for the usual words, and which cells hold some other word."""
        text = self.text(column)
        words = text.map({word: word_key(word) for word in text.unique()})
        known = words.isin(NEGATIVE | POSITIVE)
        return words.isin(POSITIVE).astype("Int64").where(known), ~known & ~words.isin(MISSING)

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
