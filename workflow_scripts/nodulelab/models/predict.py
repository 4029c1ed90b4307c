"""Scores a cohort with an exported model, for `nodulelab predict`."""

import csv
import re
from pathlib import Path

import pandas as pd

import nodulelab.builtin.settings as builtin
from nodulelab.builtin.additions import outlined, recognised, solid_shares
from nodulelab.cohorts.cohort import NODULE_COLUMNS, Cohort, read_cohort
from nodulelab.cohorts.settings import Features, Format, Patches, Table
from nodulelab.guards.errors import InputError
from nodulelab.imaging.volume_files import is_volume
from nodulelab.models.eligibility import NEEDS_A_MASK
from nodulelab.models.model import Model, batches
from nodulelab.reporting.spreadsheets import write_csv
from nodulelab.runtime.job import log, usable_cores

# builtin:ratings rates a mass low if it sees no edge. Of the 2,085 nodules that it knows, none and nine pass these.
FILLED, NEARLY_FILLED = 0.93, 0.8
LITTLE_EDGE = "solid tissue nearly fills the model's view, which lowers the score"
NO_EDGE = "solid tissue fills the 32 mm that this model sees: it is a larger mass, or lies outside the lung"
FIRST_COLUMNS = ["nodule_id", "score", "predicted", "patient_id", "flags", "reason"]


def _prepared(model: Model, cohort: Cohort, threads: int) -> Cohort:
    """As a study would have it: with outlines for points, if the model learned from such, and known patients named."""
    if model.manifest.needs.outlines:
        points = ~cohort.nodules["has_mask"].astype(bool) & cohort.nodules["spacing_mm"].notna()
        cohort = outlined(cohort, points, threads)
    return recognised(cohort) if model.manifest.knows_lidc else cohort


def predict(model: Model, cohort: Cohort, threads: int = 1) -> pd.DataFrame:
    """A row for every nodule, with a score or the reason for none."""
    cohort = _prepared(model, cohort, threads)
    nodules, reasons = cohort.nodules, model.unscorable(cohort.nodules)
    flags = model.flags(nodules)
    if model.manifest.needs.edge:
        solid = solid_shares(cohort.locations)
        reasons = reasons.mask(solid > FILLED, NO_EDGE)
        flags = flags.mask(solid > NEARLY_FILLED, (LITTLE_EDGE + "; " + flags).str.removesuffix("; "))
    found = nodules[["nodule_id", "patient_id"]].assign(flags=flags, reason=reasons)
    rows = pd.concat([found, cohort.excluded[["nodule_id", "patient_id", "reason"]]]).set_index("nodule_id")
    parts = [model.score(*batch) for batch in batches(nodules[reasons == ""], cohort.locations, threads)]
    scores = pd.concat(parts or [pd.DataFrame(columns=FIRST_COLUMNS[:3])]).set_index("nodule_id")
    table = rows.join(scores.astype({"predicted": "Int64", "score": float})).loc[cohort.listed].reset_index()
    if model.manifest.protocol == "leaking":
        table["protocol"] = "leaking"
    return table[[*FIRST_COLUMNS, *table.columns.difference(FIRST_COLUMNS, sort=False)]]


def _holds_scores(path: Path) -> bool:
    """An earlier scores file, to which nobody has added a column."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        names = next(csv.reader([file.readline(2**20).replace("\0", "")]))
    further = names[len(FIRST_COLUMNS) :]
    ours = all(re.fullmatch(r"score_(\d|r\d+f\d+|all)|protocol", name) for name in further)
    return names[: len(FIRST_COLUMNS)] == FIRST_COLUMNS and ours


def _refuse_bare_scan(path: Path) -> None:
    if path.is_dir() and any((path / name).exists() for name in ("patches.npz", "nodules.csv")):
        return
    if path.is_dir() or is_volume(path) or path.suffix.lower() == ".dcm":
        raise InputError(
            f"{path} does not say where its nodules are, and nodulelab does not search for them. predict needs a table "
            "with a row for each nodule, and its mask or its centre in LPS millimetres, such as:\n"
            f"  patient_id,image,x,y,z\n  P1,{path},-72.4,53.0,-212.8\n"
            "For a folder of scans, `nodulelab init FOLDER` drafts that table, with any masks, SEG or RTSTRUCT files."
        )


def _read_unlabelled(model: Model, path: Path, coordinates: str) -> Cohort:
    """A model that takes no image needs none, so a sheet without any will do."""
    manifest = model.manifest

    def read_as(kind: type[Format], **settings: str) -> Cohort:
        known = {key: value for key, value in manifest.conventions.items() if key in kind.model_fields}
        return read_cohort(path, kind.model_validate(known | settings), labelled=False, threads=usable_cores())

    _refuse_bare_scan(path)
    if path.is_dir():
        return read_as(Patches)
    if not manifest.takes_images:
        cohort = read_as(Features)
        # Sizes and scanners may come from the images, if the sheet has any and training did too.
        measured = manifest.needs.size or {*manifest.needs.columns} & {*NODULE_COLUMNS}
        if not (measured and "image" in cohort.nodules and "spacing_mm" in manifest.training_ranges):
            return cohort
    return read_as(Table, coordinates=coordinates)


def main(
    model_folder: str, cohort_path: str, output: str, coordinates: str, trust: str = "", form: str = "csv"
) -> None:
    model, target = Model.load(builtin.model_folder(model_folder), bool(trust)), Path(output)
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: name a file in a folder that exists.")
    if target.is_file() and target.stat().st_size and not _holds_scores(target):
        raise InputError(f"{target} exists, and is not an earlier scores file. Choose another name with -o.")
    table = predict(model, _read_unlabelled(model, Path(cohort_path), coordinates), usable_cores())
    if form == "parquet":
        table.to_parquet(target)
        return
    write_csv(table, target)
    scored, flagged = table["score"].notna().sum(), table["flags"].fillna("").ne("").sum()
    log.info(
        "Wrote %s: %d of %d nodules scored, %d flagged as unlike the training data.",
        target,
        scored,
        len(table),
        flagged,
    )
    if table["reason"].eq(NEEDS_A_MASK).any():
        log.info("This model needs masks. `nodulelab segment` drafts them from points.")
    simulated = " Trained on simulated scans." if model.manifest.simulated else ""
    log.info("For research only; not a medical device.%s", simulated)
