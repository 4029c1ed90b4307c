"""Small files, and the files under a folder."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def read_json(path: str | Path) -> Any:
    return json.loads(Path(path).read_text(encoding="utf-8"))


def write_json(path: str | Path, value: Any) -> None:
    Path(path).write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def write_table(table: pd.DataFrame, path: str | Path, leaks: bool) -> None:
    """A table of a study. Under the leaking protocol, each says so."""
    (table.assign(protocol="leaking") if leaks else table).to_parquet(path)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_under(path: str | Path) -> Iterator[str]:
    """Every file at or below `path`, in a fixed order, but for hidden ones and a run's own results."""
    if not Path(path).is_dir():
        yield str(path)
    seen = set()
    for folder, folders, files in os.walk(path, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        own = "results" if ".snakemake" in folders else None
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != own)
        yield from (f"{folder}/{name}" for name in sorted(files) if not name.startswith("."))
