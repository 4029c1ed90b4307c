"""Reads numbers under one decimal mark, and knows which cells could be read two ways."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

MISSING = {"", "na", "n/a", "nan", "#n/a", "null", "none", "-", "?"}
# Words in a column of text, where "inf" may mean inferior.
NO_NUMBER = MISSING | {"inf", "-inf", "+inf", "infinity", "-infinity", "-nan", "#div/0!", "#num!", "#value!"}
OTHER = {".": ",", ",": "."}
SPACES = "[ \u00a0\u2009\u202f'\u2019]"
SPACED = rf"'?[-+]? ?(\d+|\d{{1,3}}({SPACES}\d{{3}})+)([.,]\d+)?"


@dataclass(frozen=True)
class Convention:
    """Which marks are known to start decimals, and which to group thousands, in a cell like `1,234`."""

    decimal: str = "."
    grouping: str = ""


@dataclass(frozen=True)
class Numbers:
    """Arrays of rows by columns. `ambiguous` cells are among the `unreadable`; `grouped` ones hold thousands."""

    values: np.ndarray
    unreadable: np.ndarray
    ambiguous: np.ndarray
    grouped: np.ndarray


class _Cells:
    """All columns are matched as one series, since pandas takes a millisecond per call."""

    def __init__(self, cells: np.ndarray) -> None:
        self.shape = cells.shape
        text = pd.Series(cells.ravel(), dtype=str).str.replace("\u2212", "-").str.replace("\u2013", "-")
        if (spaced := text.str.contains(SPACES)).any():
            text = text.mask(spaced & text.str.fullmatch(SPACED), text.str.replace(SPACES, "", regex=True))
        self.text = text
        self.has = {mark: self.shaped(text.str.contains(mark, regex=False)) for mark in OTHER}
        self.fits = {mark: self.shaped(text.str.fullmatch(_pattern(mark))) for mark in OTHER}
        self.proves = {mark: self.fits[mark] & ~self.fits[OTHER[mark]] for mark in OTHER}
        self.empty = self.shaped(text.str.lower().isin(NO_NUMBER))

    def shaped(self, flags: pd.Series) -> np.ndarray:
        return flags.to_numpy(bool).reshape(self.shape)

    def values(self, mark: str, chosen: np.ndarray) -> np.ndarray:
        text = self.text[chosen.ravel()].str.replace(OTHER[mark], "").str.replace(",", ".")
        # Unlike pandas.to_numeric, this keeps the last digit.
        return text.astype("float64[pyarrow]").to_numpy(float)


def _pattern(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{OTHER[mark]}]\d{{3}})+)"
    return rf"[-+]?({whole}([{mark}]\d*)?|(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?)"


def table_convention(cells: np.ndarray, separator: str) -> Convention:
    """What a table's columns of numbers and its separator say together. A workbook's separator is empty."""
    found = _Cells(cells)
    numeric = (found.fits["."] | found.fits[","] | found.empty).all(0)
    proven = "".join(mark for mark in OTHER if found.proves[mark][:, numeric].any())
    if not separator:
        # A workbook's true numbers come with points, whatever the habits of whoever typed its text.
        return Convention("." + proven)
    usual = {",": ".", ";": ","}.get(separator, "")
    if len(proven) == 2:
        return Convention(usual)
    if proven:
        return Convention(proven, OTHER[proven] if usual in ("", proven) else "")
    if usual:
        # Programs write points between semicolons too, but no program writes decimal commas between commas.
        return Convention(usual, "," if usual == "." else "")
    # Nothing speaks against points unless a column has 850 beside 1.234.
    bare = found.fits["."] & ~found.has["."] & ~found.has[","]
    return Convention("" if (numeric & bare.any(0) & found.has["."].any(0)).any() else ".")


def read_numbers(cells: np.ndarray, convention: Callable[[], Convention] = Convention) -> Numbers:
    """A column's own cells settle its mark. Only where they do not is the table's `convention` asked for."""
    found = _Cells(cells)
    either = found.fits["."] & found.fits[","]
    marks = {".": found.proves["."].any(0)}
    marks[","] = found.proves[","].any(0) & ~marks["."]
    unsettled = ~marks["."] & ~marks[","]
    doubtful = either & (found.has["."] | found.has[","])
    table = convention() if doubtful[:, unsettled].any() else Convention()

    values, grouped = np.full(found.shape, np.nan), np.zeros(found.shape, bool)
    for mark, other in OTHER.items():
        decimal = found.has[mark] & (marks[mark] | (unsettled & (mark in table.decimal)))
        # Among 5.4 and 6.1, a lone 1,234 is as likely a slip as a thousand; beside 1,480.5 it is not.
        groups = marks[mark] & (found.proves[mark] & found.has[other]).any(0)
        groups |= unsettled & (other in table.grouping) & ~(doubtful & found.has[mark]).any(0)
        thousands = found.fits[mark] & found.has[other] & groups
        chosen = (found.fits[mark] & decimal) | thousands | (either & ~doubtful & np.isnan(values))
        values[chosen] = found.values(mark, chosen)
        grouped |= thousands & doubtful
    unread = np.isnan(values)
    return Numbers(np.where(np.isinf(values), np.nan, values), unread & ~found.empty, unread & doubtful, grouped)
