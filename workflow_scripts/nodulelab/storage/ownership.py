"""Keeps folders up to date in which users keep files too. Only what nodulelab wrote, unchanged, is replaced."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nodulelab.storage.files import file_digest, read_json, write_json


def _set_aside(path: Path) -> Path:
    stem, suffix = (path.name, "") if path.is_dir() else (path.stem, path.suffix)
    names = (path.with_name(f"{stem}.kept{f'-{number}' if number > 1 else ''}{suffix}") for number in count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


@dataclass(frozen=True)
class SharedFolder:
    """A record beside the folder holds the checksums of the files that were published in it."""

    folder: Path

    @property
    def _record(self) -> Path:
        return self.folder.parent / ".published" / f"{self.folder.name}.json"

    def _published(self) -> dict[str, list[str]]:
        return read_json(self._record) if self._record.exists() else {}

    def _write_record(self, digests: dict[str, list[str]]) -> None:
        self._record.parent.mkdir(parents=True, exist_ok=True)
        write_json(self._record.with_suffix(".new"), digests)
        self._record.with_suffix(".new").replace(self._record)

    def _holds(self, name: str, digests: list[str]) -> bool:
        path = self.folder / name
        return path.is_file() and not path.is_symlink() and file_digest(path) in digests

    def lacks_a_file(self) -> bool:
        return not all((self.folder / name).exists() for name in self._published())

    def withdraw(self) -> None:
        """Remove what was published here."""
        self._remove(self._published())
        self._record.unlink(missing_ok=True)

    def _remove(self, files: dict[str, list[str]]) -> None:
        for name, digests in files.items():
            if self._holds(name, digests):
                (self.folder / name).unlink()
            for parent in Path(name).parents:
                with suppress(OSError):
                    (self.folder / parent).rmdir()

    def publish(self, staged: Path) -> list[Path]:
        """Make the folder hold the staged files. A user's file in the way is renamed; those new names are returned."""
        new = {str(path.relative_to(staged)): [file_digest(path)] for path in staged.rglob("*") if path.is_file()}
        old = self._published()
        # A folder with nothing of ours in it, such as a kept model, stays whole.
        ours = {Path(name).parts[0] for name in old}
        folders = [self.folder / path.name for path in staged.iterdir() if path.is_dir() and path.name not in ours]
        kept = [_set_aside(path) for path in folders if os.path.lexists(path)]
        # While files are being replaced, and so after a kill, either version counts as ours.
        either = {name: old.get(name, []) + new.get(name, []) for name in old | new}
        self._write_record(either)
        self._remove({name: digests for name, digests in old.items() if name not in new})
        for name in new:
            target, partial = self.folder / name, self._record.with_suffix(".part")
            if os.path.lexists(target) and not self._holds(name, either[name]):
                kept.append(_set_aside(target))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(staged / name, partial)
            shutil.move(partial, target)
        self._write_record(new)
        return kept
