"""A cohort's `columns`: which of a sheet's headings is which, and the text that is built from their cells."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from nodulelab.cohorts.names import column_name, known_name
from nodulelab.guards.errors import InputError

PLACE = re.compile(r"\{([^{}]+)\}")
ANSWERS = ("label", "ratings")


def checked_columns(given: Any) -> Any:
    """The setting with its keys as column names. YAML reads an unquoted `{ID}` as a mapping, and 2024 as a number."""
    if not isinstance(given, Mapping):
        return given
    columns: dict[str, str | None] = {}
    for key, value in given.items():
        name = known_name(str(key))
        if not name or name in columns:
            raise ValueError(f"'{key}' is given twice." if name else f"'{key}' cannot be the name of a column.")
        if value is not None and (type(value) not in (str, int) or not str(value).strip()):
            raise ValueError(f'write {key} as a heading or a path in quotes, such as "{{ID}}.nii.gz", not {value!r}.')
        if re.search("[{}]", PLACE.sub("", str(value))):
            raise ValueError(f"{key} = '{value}' has a stray brace. Put each heading in one pair, such as {{ID}}.")
        columns[name] = None if value is None else str(value)
    return columns


def pattern_parts(text: str) -> list[str]:
    """Fixed text and headings in turn, beginning and ending with fixed text."""
    return PLACE.split(text) if PLACE.search(text) else ["", text, ""]


def _squeezed(heading: str) -> str:
    return column_name(heading).replace("_", "")


def _positions(wanted: str, headings: Sequence[str]) -> list[int]:
    """The most exact spelling counts, so that `a-1` can be told from `a.1`."""
    for spell in (str.strip, column_name, _squeezed):
        key = spell(wanted)
        if key and (found := [place for place, heading in enumerate(headings) if spell(heading) == key]):
            return found
    return []


@dataclass(frozen=True)
class ColumnMap:
    """`columns` gives a heading, a pattern or None for each name. If `optional`, an entry counts only where it fits."""

    columns: Mapping[str, str | None] = field(default_factory=dict)
    optional: bool = False

    @classmethod
    def for_reading(cls, columns: Mapping[str, str | None], labelled: bool) -> ColumnMap:
        """A table to be scored comes with the mapping of another table, and needs no labels."""
        if labelled:
            return cls(columns)
        return cls({name: None if name in ANSWERS else text for name, text in columns.items()}, optional=True)

    def absent(self, headings: Sequence[str]) -> dict[str, list[str]]:
        """By name, the headings that its entry needs and the row lacks."""
        needed = {name: pattern_parts(text)[1::2] for name, text in self.columns.items() if text}
        lacking = {name: [each for each in some if not _positions(each, headings)] for name, some in needed.items()}
        return {name: some for name, some in lacking.items() if some}

    def fitting(self, headings: Sequence[str]) -> dict[str, str | None]:
        absent = self.absent(headings)
        return {name: text for name, text in self.columns.items() if name not in absent}

    def problems(self, file: str, headings: Sequence[str]) -> list[str]:
        spelt = {heading.strip().lower(): heading.strip() for heading in headings if heading.strip()}
        problems = []
        for name, lacking in self.absent(headings).items():
            for wanted in lacking:
                close = get_close_matches(wanted.lower(), list(spelt), n=1)
                advice = f"Did you mean '{spelt[close[0]]}'?" if close else f"It has: {listing(list(spelt.values()))}."
                problems.append(f"{file} has no column '{wanted}', which 'columns' names for {name}. {advice}")
        return problems


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:30]) + (", ..." if names[30:] else "") or "none"


def source_positions(file: str, text: str, headings: Sequence[str]) -> list[int]:
    """Where the headings of a fitting entry stand."""
    found = []
    for wanted in pattern_parts(text)[1::2]:
        places = _positions(wanted, headings)
        if len(places) > 1:
            both = " and ".join(f"'{headings[place]}'" for place in places)
            raise InputError(f"{file}: '{wanted}' in 'columns' could be {both}. Spell it exactly, or rename one.")
        found += places
    return found


def built(parts: Sequence[str], cells: Sequence[str]) -> str:
    """A pattern's text for one row. With an empty cell it would name some other file, so it is empty too."""
    if not all(cells):
        return ""
    return "".join(fixed + cell for fixed, cell in zip(parts[::2], [*cells, ""], strict=True))
