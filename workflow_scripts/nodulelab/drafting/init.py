"""`nodulelab init` on a sheet, a folder of scans, or both."""

import os
from pathlib import Path

from nodulelab.drafting.draft import Draft
from nodulelab.drafting.from_folder import TABLE, draft_folder
from nodulelab.drafting.from_sheet import draft_sheet
from nodulelab.guards.errors import InputError, bullets
from nodulelab.imaging.volume_files import is_volume
from nodulelab.reporting.spreadsheets import write_csv

CONFIG = "config.yaml"


def _account(draft: Draft, written: list[str]) -> str:
    parts = [f"Wrote {' and '.join(written)}.", f"Guessed:\n{bullets(draft.guesses)}"]
    parts += [f"Still to do:\n{bullets(draft.to_do)}"] * bool(draft.to_do)
    return "\n\n".join([*parts, "Then check the cohort with `nodulelab run quality`, and start with `nodulelab run`."])


def main(*sources: str) -> None:
    paths = [Path(source).expanduser() for source in sources]
    if absent := [path for path in paths if not path.exists()]:
        raise InputError(f"{absent[0]} does not exist.")
    folders, sheets = ([path for path in paths if path.is_dir() == wanted] for wanted in (True, False))
    if len(folders) > 1 or len(sheets) > 1 or any(is_volume(path) or path.suffix == ".dcm" for path in sheets):
        raise InputError("init takes a sheet, the folder that holds all the scans and masks, or one of each.")
    written = [CONFIG] if sheets else [CONFIG, TABLE]
    if taken := [name for name in written if os.path.lexists(name)]:
        hint = f" For a config that fits that table: nodulelab init {TABLE}" * (taken == [TABLE])
        raise InputError(f"This folder already has {' and '.join(taken)}. Nothing was written.{hint}")
    draft = draft_sheet(sheets[0], folders[0] if folders else None) if sheets else draft_folder(folders[0])
    if draft.table is not None:
        write_csv(draft.table, Path(TABLE))
    Path(CONFIG).write_text(draft.config(), encoding="utf-8")
    print(_account(draft, written))
