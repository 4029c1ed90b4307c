"""CSV files in which text stays text."""

import os
import re
from pathlib import Path

import pandas as pd

FORMULA = re.compile(r"\s*(?![-+]?[\d.]+$)[=+\-@]|[\t\r]")


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def write_csv(table: pd.DataFrame, path: Path, encoding: str = "utf-8") -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. The file is written whole or not."""
    safe, header = table.set_axis(range(table.shape[1]), axis=1), [_as_text(name) for name in table]
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = safe[column].map(_as_text)
    if path.exists() and not path.is_file():
        safe.to_csv(path, header=header, index=False, encoding=encoding)
        return
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        safe.to_csv(partial, header=header, index=False, encoding=encoding)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
