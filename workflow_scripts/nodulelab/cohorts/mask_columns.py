"""The columns of a table that name masks: `mask`, `mask_2` and so on, each with its `mask_label`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from nodulelab.cohorts.cells import Sheet
from nodulelab.cohorts.decimals import MISSING
from nodulelab.imaging.readers import MOST_READERS

MASK = re.compile(r"mask(?:_(\d\d?))?")
MASK_LABEL = re.compile(r"mask_label(_\d\d?)?")


@dataclass(frozen=True)
class Drawn:
    """One reader's mask of a nodule, or else a map of `votes`. Readers count from 0, in the order of the columns."""

    reader: int
    column: str
    path: str
    label: str
    votes: bool

    @property
    def segment(self) -> tuple[str, str]:
        return self.path, self.label


def label_column(column: str) -> str:
    return column.replace("mask", "mask_label")


def mask_columns(sheet: Sheet) -> list[str]:
    numbers = {name: int(match[1] or -1) for name in sheet.cells if (match := MASK.fullmatch(name))}
    return sorted(numbers, key=numbers.__getitem__)


def _given(sheet: Sheet, column: str) -> pd.Series:
    return sheet.text(column).mask(sheet.text(column).str.lower().isin(MISSING), "")


def drawn_masks(sheet: Sheet, locate: Callable[[str], str], votes: bool) -> pd.Series:
    """For each row, a list of its masks. `locate` makes a path of a cell."""
    columns = mask_columns(sheet)
    if len(columns) > MOST_READERS:
        sheet.problems.append(f"{sheet.path} has {len(columns)} columns of masks; the limit is {MOST_READERS}.")
    for name in filter(MASK_LABEL.fullmatch, sheet.cells):
        if name != "mask_label" and (own := name.replace("_label", "")) not in sheet:
            sheet.problems.append(
                f"{sheet.path} has a column '{name}', but no '{own}'. If the readers share one file, "
                f"set columns: {{{own}: mask}}."
            )
    if votes:
        for name in [*columns[1:], *map(label_column, columns)]:
            sheet.complain(name, _given(sheet, name) != "", "cannot be used with mask_values: votes. Remove either.")
    masks: list[list[Drawn]] = [[] for _ in sheet.cells.index]
    for reader, column in enumerate(columns):
        for row, path, label in zip(masks, _given(sheet, column), _given(sheet, label_column(column)), strict=True):
            if path:
                row.append(Drawn(reader, column, locate(path), label, votes))
    return pd.Series(masks, sheet.cells.index, dtype=object)


def complain_of_absent(sheet: Sheet, masks: pd.Series) -> None:
    for column in mask_columns(sheet):
        absent = [any(each.column == column and not Path(each.path).exists() for each in row) for row in masks]
        sheet.complain(column, pd.Series(absent, masks.index), "does not exist.")
