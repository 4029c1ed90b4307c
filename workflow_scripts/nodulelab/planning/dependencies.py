"""The library files that a script imports, so that editing one reruns what used it."""

import re
from functools import cache
from pathlib import Path

from nodulelab.runtime.locations import LIBRARY, WORKFLOW

IMPORT = re.compile(r"from nodulelab([\w.]*) import (\([^)]*\)|.*)|\"nodulelab([\w.]+)\"")
# These shape messages and logs, never results.
IGNORED = {LIBRARY / "runtime/job.py", LIBRARY / "guards/errors.py"}


@cache
def _imports(path: Path) -> set[Path]:
    found = set()
    for package, names, quoted in IMPORT.findall(path.read_text(encoding="utf-8")):
        base = LIBRARY.joinpath(*(package or quoted).split("."))
        found |= {base.with_suffix(".py"), *(base / f"{name}.py" for name in re.findall(r"\w+", names))}
    return {file for file in found if file.is_file() and file.is_relative_to(LIBRARY)} - IGNORED


def library(script: str, *data: str) -> list[str]:
    """Everything that workflow_scripts/<script>.py imports, directly or not, and further library files."""
    pending, found = [WORKFLOW / "workflow_scripts" / f"{script}.py"], set[Path]()
    while pending:
        new = _imports(pending.pop()) - found
        found |= new
        pending += new
    return sorted(map(str, found | {path for pattern in data for path in LIBRARY.glob(pattern)}))
