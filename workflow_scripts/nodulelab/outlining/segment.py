"""`nodulelab segment`: a mask file for each point of a table, and the table with those masks."""

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from nodulelab.builtin.additions import all_outlined, announced
from nodulelab.cohorts.cells import Sheet
from nodulelab.cohorts.cohort import Cohort, read_cohort
from nodulelab.cohorts.columns import BY_MODEL, IDS, OUTLINE_REASON, OUTLINED_BY
from nodulelab.cohorts.decimals import read_numbers
from nodulelab.cohorts.ledger import AXES
from nodulelab.cohorts.mapping import ColumnMap
from nodulelab.cohorts.names import column_name
from nodulelab.cohorts.settings import Table
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.cohorts.table import beside
from nodulelab.guards.errors import InputError, bullets
from nodulelab.imaging.cutting import Site, stored_masks, visit
from nodulelab.methods.yaml_files import check_config_file
from nodulelab.outlining.mask_files import write_mask
from nodulelab.planning.config import resolve
from nodulelab.reporting.spreadsheets import write_csv
from nodulelab.runtime.job import log, usable_cores
from nodulelab.storage.files import file_digest, read_json, write_json

TABLE, RECORD = "nodules.csv", ".segment.json"
RENAMED = {*IDS, *AXES, "image", "label", "ratings"}
REPLACED = re.compile(r"mask(_label)?(_\d+)?|diameter_mm")


class Output:
    """A folder with a record of what was written into it, by which the user's changes are told apart."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record: dict[str, str] = read_json(folder / RECORD) if (folder / RECORD).is_file() else {}

    def is_the_users(self, name: str) -> bool:
        path = self.folder / name
        return os.path.lexists(path) and not (path.is_file() and file_digest(path) == self.record.get(name))

    def wrote(self, name: str) -> None:
        self.record[name] = file_digest(self.folder / name)
        write_json(self.folder / RECORD, self.record)


def _settings(table: Path, coordinates: str) -> Table:
    """Those that the folder's config.yaml gives for this table, if it names it."""
    settings = Table()
    if (config := Path("config.yaml")).is_file():
        check_config_file(config)
        for cohort in resolve(yaml.safe_load(config.read_text(encoding="utf-8")))[0].values():
            if isinstance(cohort, Table) and cohort.path and Path(cohort.path).resolve() == table.resolve():
                settings = cohort
    return settings.model_copy(
        update={"coordinates": coordinates or settings.coordinates, "negatives_per_positive": None}
    )


def _mask_name(nodule_id: str, place: str) -> str:
    """Safe on any file system. It changes with the scan and the point, so that no correction passes to another."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", nodule_id).strip("-")[:60] or "nodule"
    return f"masks/{readable}_{hashlib.sha256(f'{nodule_id} {place}'.encode()).hexdigest()[:8]}.nii.gz"


def _plain_cells(sheet: Sheet, folder: Path) -> pd.DataFrame:
    """The sheet with decimal points, and with its paths as seen from the folder."""
    cells = sheet.cells.copy()
    numbers = read_numbers(cells.to_numpy(), lambda: sheet.convention)
    for position, name in enumerate(sheet.cells):
        if re.fullmatch(r"image|mask(_\d+)?", name):
            paths = (beside(sheet.path, text) for text in cells[name])
            cells[name] = [
                path and (path if Path(text).is_absolute() else os.path.relpath(Path(path).resolve(), folder.resolve()))
                for path, text in zip(paths, cells[name], strict=True)
            ]
        elif name not in IDS and not numbers.unreadable[:, position].any():
            marked = cells[name].str.contains("[.,]") & np.isfinite(numbers.values[:, position])
            cells.loc[marked, name] = [f"{value:.15g}" for value in numbers.values[marked, position]]
    # Under its old name, an id or a coordinate would pass for a feature.
    cells = cells.drop(columns={sheet.sources[name][0] for name in sheet.headings if name in RENAMED} - RENAMED)
    given = {name: f"given_{name}" for name in cells if REPLACED.fullmatch(name)}
    return cells.drop(columns=[*given.values(), OUTLINED_BY, OUTLINE_REASON], errors="ignore").rename(columns=given)


def _write_masks(cohort: Cohort, places: list[str], output: Output) -> tuple[pd.Series, pd.Series]:
    """Each nodule's mask file, and whether that is one which the user has changed, and which is therefore kept."""
    names = pd.Series(map(_mask_name, cohort.nodules["nodule_id"], places), cohort.nodules.index, dtype=object)
    corrected = names.map(output.is_the_users).astype(bool)
    drawn = cohort.locations[cohort.nodules["has_mask"].astype(bool) & ~corrected]
    masks = stored_masks(drawn)

    def write(row: int, site: Site) -> None:
        name, mask = names[drawn.index[row]], masks[row]
        assert mask is not None
        write_mask(mask, site.scan, partial := output.folder / "masks" / ".partial.nii.gz")
        partial.replace(output.folder / name)
        output.wrote(name)

    visit(drawn, write)
    return names.where(corrected | names.index.isin(drawn.index)), corrected


def segment(path: Path, folder: Path, settings: Table, threads: int = 1) -> pd.DataFrame:
    """Writes the masks, and returns the table. Every row is outlined by the model, whether or not it has a mask."""
    output = Output(folder)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder with -o.")
    if output.is_the_users(TABLE) or (folder / TABLE).resolve() == path.resolve():
        raise InputError(f"{folder / TABLE} holds work of yours, and would be replaced. Choose another folder with -o.")
    given = read_cohort(path, settings, labelled=False, threads=threads)
    sheet = read_sheet(path, ["patient_id", "image"], ColumnMap(settings.columns, optional=True))
    table = _plain_cells(sheet, folder).assign(nodule_id=given.listed).set_index("nodule_id")
    points = given.nodules.set_index("nodule_id")[[*AXES]].round(3)

    unsized = replace(given, nodules=given.nodules.assign(diameter_mm=np.nan))
    cohort = announced(all_outlined(unsized, threads))
    (folder / "masks").mkdir(parents=True, exist_ok=True)
    rounded = zip(given.nodules["digest"], points.round().to_numpy().tolist(), strict=True)
    places = [f"{digest}{point}" for digest, point in rounded]
    names, corrected = _write_masks(cohort, places, output)
    found = cohort.nodules.assign(mask=names, **{OUTLINED_BY: pd.Series(BY_MODEL, names.index).where(names.notna())})
    found.loc[corrected, OUTLINE_REASON] = None
    found.loc[corrected | names.isna(), "diameter_mm"] = None
    found = found.set_index("nodule_id")[["mask", "diameter_mm", OUTLINED_BY, OUTLINE_REASON]].round(2)
    table = table.drop(columns=[*AXES], errors="ignore").join(points).join(found)
    table[OUTLINE_REASON] = table[OUTLINE_REASON].fillna(given.excluded.set_index("nodule_id")["reason"])
    # The report calls a column what the sheet called it.
    titles = {name: sheet.titles[name] for name in given.own_columns if column_name(sheet.titles.get(name, "")) == name}
    titles.pop("diameter_mm", None)
    write_csv(table.reset_index().rename(columns=titles), folder / TABLE)
    output.wrote(TABLE)

    log.info("Wrote %s: %d of %d nodules have a mask.", folder / TABLE, table["mask"].notna().sum(), len(table))
    if corrected.any():
        log.info("Kept as you corrected them:\n%s", bullets(names[corrected].tolist(), 10))
    if settings.coordinates != "lps" or settings.columns:
        log.info("It has plain column names and LPS millimetres, so it needs no 'columns' or 'coordinates'.")
    return table


def main(table: str, folder: str, coordinates: str = "") -> None:
    if segment(Path(table), Path(folder), _settings(Path(table), coordinates), usable_cores())["mask"].notna().any():
        log.info("A model drew these outlines. Look at them, and correct any in place.")
