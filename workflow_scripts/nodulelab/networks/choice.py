"""Chooses among a swept network's variants."""

from collections.abc import Mapping
from pathlib import Path

from nodulelab.storage.files import read_json


def chosen_variant(folders: Mapping[str, str]) -> str | None:
    """The variant that validated best in one fold, or None if all diverged."""
    merits = {name: read_json(Path(folder) / "training.json")["merit"] for name, folder in folders.items()}
    return max((name for name in merits if merits[name] is not None), key=merits.__getitem__, default=None)
