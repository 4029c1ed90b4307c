"""Keeps the last run's work within reach of the next, whose jobs would otherwise find their outputs deleted.

While a run lasts, `results/.earlier/` holds links to each memo and to the outputs that it describes.
"""

import json
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nodulelab.storage.layout import RESULTS

MEMOS, EARLIER = RESULTS / "memo", RESULTS / ".earlier"
ABOUT = "about.json"


def earlier(path: str | Path) -> Path:
    return EARLIER / Path(path).relative_to(RESULTS)


def link(source: Path, target: Path) -> None:
    """Copies, on a file system without links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, partial := target.with_name(f".{target.name}.part"))
        partial.replace(target)


def about(memo: Path) -> dict[str, Any]:
    """The job's `outputs`, and the `key` of all that they were made from, if it took one. Empty for a damaged memo."""
    try:
        with zipfile.ZipFile(memo) as archive:
            return json.loads(archive.read(ABOUT))
    except OSError, KeyError, zipfile.BadZipFile:
        return {}


def _current_memos() -> Iterator[tuple[Path, dict[str, Any]]]:
    """One whose outputs have gone is removed."""
    for memo in list(MEMOS.rglob("*.memo")):
        if (facts := about(memo)) and all(Path(path).exists() for path in facts["outputs"]):
            yield memo, facts
        else:
            memo.unlink()


def offer(forced: bool) -> None:
    """Before a run. What a failed run was offered stays, unless something newer is there."""
    if forced:
        withdraw()
        return
    for memo, facts in _current_memos():
        earlier(memo).unlink(missing_ok=True)
        for path in facts["outputs"] if facts["key"] else ():
            link(Path(path), earlier(path))
        link(memo, earlier(memo))


def withdraw() -> None:
    """After a run, so that nothing is left of a patient who was taken out."""
    shutil.rmtree(EARLIER, ignore_errors=True)
    list(_current_memos())
