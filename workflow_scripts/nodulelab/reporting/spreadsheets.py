"""CSV files in which text stays text."""

import os
import re
from pathlib import Path

import pandas as pd

FORMULA = re.compile(r"\s*(?![-+]?[\d.]+$)[=+\-@]|[\t\r]")


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. The file is written whole or not."""
    safe = table.copy()
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = safe[column].map(_as_text)
    if path.exists() and not path.is_file():
        safe.to_csv(path, index=False)
        return
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        safe.to_csv(partial, index=False)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
