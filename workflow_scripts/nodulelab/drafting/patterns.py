"""Finds the files that a sheet's rows mean, where the sheet has only their ids."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from nodulelab.cohorts.mapping import built, pattern_parts

SAMPLED_ROWS = 40
MOST_TRIED = 30
MOST_ROWS_OF_A_SCAN = 20


def paths_of(pattern: str, columns: Mapping[str, pd.Series], home: Path) -> pd.Series:
    """Each row's path, as a cohort's `columns` would build it."""
    parts = pattern_parts(pattern)
    cells = pd.concat([columns[heading] for heading in parts[1::2]], axis=1).dropna()
    texts = (built(parts, row).replace("\\", "/") for row in cells.to_numpy().tolist())
    return pd.Series([home / os.path.expanduser(text) for text in texts], cells.index, dtype=object)  # noqa: PTH111


def rows_found(pattern: str, columns: Mapping[str, pd.Series], home: Path) -> int:
    # Unlike Path.exists, this takes a note that is too long for a file's name.
    return sum(map(os.path.exists, paths_of(pattern, columns, home)))


def _from(home: Path, file: Path) -> str:
    """Relative where it can be, so that the study can be moved."""
    return (file if file.is_absolute() and home not in file.parents else Path(os.path.relpath(file, home))).as_posix()


def _with_heading(text: str, heading: str, cell: str) -> str:
    """The text with the heading in braces wherever it holds the cell, outside braces and not within a number."""
    return re.sub(rf"(?<!\d){re.escape(cell)}(?!\d)(?![^{{]*}})", lambda _: f"{{{heading}}}", text)


def _patterns(row: Mapping[str, str], ids: Sequence[str], texts: Sequence[str]) -> dict[str, None]:
    """Each path that holds one of a row's ids, as a pattern of it, and of it with one more cell."""
    found = [_with_heading(text, name, row[name]) for name in ids if name in row for text in texts if row[name] in text]
    found = [form for form in found if "{" in form][:MOST_TRIED]
    more = (_with_heading(form, name, cell) for form in found for name, cell in row.items() if cell in form)
    return dict.fromkeys([*found, *more])


def best_pattern(files: Sequence[Path], columns: Mapping[str, pd.Series], home: Path) -> str | None:
    """Such as `scans/{ID}.nii.gz`, from `home`: the one that leads the rows to the most files."""
    texts = [_from(home, file) for file in files if not re.search("[{}]", str(file))]
    table, votes = pd.DataFrame(dict(columns)), Counter[str]()
    ids = [name for name, cells in columns.items() if cells.nunique() > len(table) / MOST_ROWS_OF_A_SCAN]
    for _, row in table.iloc[:: 1 + len(table) // SAMPLED_ROWS].iterrows():
        votes.update(list(_patterns(row.dropna().to_dict(), ids, texts)))

    def files_reached(pattern: str) -> tuple[int, int, int, int]:
        """Then, to break ties: more rows, fewer headings, a deeper path."""
        paths = paths_of(pattern, columns, home)
        there = paths[paths.map(os.path.exists).astype(bool)]
        return there.nunique(), len(there), -len(set(pattern_parts(pattern)[1::2])), pattern.count("/")

    best = max((pattern for pattern, _ in votes.most_common(MOST_TRIED)), key=files_reached, default=None)
    # One file whose name happens to hold one cell is no pattern.
    return best if best and files_reached(best)[0] >= min(2, len(texts)) else None
