"""`nodulelab predict`: a row for every nodule, with a score or the reason for none."""

from pathlib import Path

import pandas as pd

from nodulelab.cohorts.cells import as_numbers
from nodulelab.cohorts.cohort import Cohort, read_cohort
from nodulelab.cohorts.evidence import in_air
from nodulelab.features.tables import categories
from nodulelab.guards.errors import InputError, stop_on
from nodulelab.models.folder import Model, open_model
from nodulelab.models.scoring import score
from nodulelab.reporting.spreadsheets import write_csv
from nodulelab.runtime.job import log, usable_cores


def unscorable(model: Model, nodules: pd.DataFrame) -> pd.Series:
    """Why a nodule cannot be scored by this model, or an empty text."""
    needs, reasons = model["needs"], pd.Series("", nodules.index, dtype=object)
    absent = [name for name in needs["columns"] if name not in nodules]
    stop_on([f"The model needs a column '{name}', which the cohort lacks." for name in absent if len(nodules)])
    for name in set(needs["columns"]) - set(model["categories"]) - set(absent):
        reasons[as_numbers(nodules[name].astype(str).fillna(""))[1]] = f"its {name} is not a number"
    if needs["size"]:
        reasons[nodules["diameter_mm"].isna()] = "this model needs a size: give a mask or diameter_mm"
    if needs["masks"]:
        reasons[~nodules["has_mask"].astype(bool)] = "this model needs a mask"
    if needs["volumes"]:
        reasons[~nodules["has_volume"].astype(bool)] = "this model needs a 3D scan, not a patch"
    return reasons


def as_in_training(model: Model, nodules: pd.DataFrame) -> pd.DataFrame:
    """A few rows may make a column of categories look like numbers, or one stray word the reverse."""
    for name in set(model["needs"]["columns"]) & set(nodules):
        text = categories(nodules[name])
        nodules = nodules.assign(**{name: text if name in model["categories"] else as_numbers(text.fillna(""))[0]})
    return nodules


def flags(model: Model, nodules: pd.DataFrame) -> pd.Series:
    """The ways in which each nodule is unlike the training data."""
    found = [in_air(nodules).map({True: "the centre is in air", False: ""})]
    for column, (low, high) in model["training_ranges"].items():
        values = nodules[column].astype(float)
        text = values.map(f"{column} {{:.3g}} is outside {low:g} to {high:g}".format)
        found.append(text.where((values < low) | (values > high), ""))
    for column in set(model["needs"]["columns"]) & set(nodules):
        found.append(nodules[column].isna().map({True: f"{column} is missing", False: ""}))
        if column in model["categories"]:
            new = nodules[column].notna() & ~nodules[column].isin(model["categories"][column])
            found.append(new.map({True: f"{column} has a value that training lacked", False: ""}))
    return pd.Series(
        ["; ".join(sorted(filter(None, row))) for row in zip(*found, strict=True)], nodules.index, dtype=object
    )


def predict(model: Model, cohort: Cohort, threads: int = 1) -> pd.DataFrame:
    reasons = unscorable(model, cohort.nodules)
    nodules = as_in_training(model, cohort.nodules)
    found = nodules[["nodule_id", "patient_id"]].assign(flags=flags(model, nodules), reason=reasons)
    rows = pd.concat([found, cohort.excluded[["nodule_id", "patient_id", "reason"]]]).set_index("nodule_id")
    scores = score([model], nodules[reasons == ""], cohort.locations, threads)[0].set_index("nodule_id")
    table = rows.join(scores.astype({"predicted": "Int64"})).loc[cohort.listed].reset_index()
    if model["protocol"] == "leaking":
        table["protocol"] = "leaking"
    first = ["nodule_id", "score", "predicted", "patient_id", "flags", "reason"]
    return table[[*first, *table.columns.difference(first, sort=False)]]


def main(model_folder: str, cohort_path: str, output: str, coordinates: str) -> None:
    model, path, target = open_model(Path(model_folder)), Path(cohort_path), Path(output)
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: name a file in a folder that exists.")
    settings = {"format": "patches" if path.is_dir() else "table", "coordinates": coordinates}
    cohort = read_cohort(path, settings, labelled=False)
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in cohort.watched):
        raise InputError(f"{target} is one of the cohort's own files. Choose another name with -o.")
    table = predict(model, cohort, usable_cores())
    write_csv(table, target)
    scored, flagged = table["score"].notna().sum(), table["flags"].fillna("").ne("").sum()
    log.info(
        "Wrote %s: %d of %d nodules scored, %d flagged as unlike the training data.",
        target,
        scored,
        len(table),
        flagged,
    )
    log.info("For research only; not a medical device.%s", " Trained on simulated scans." if model["simulated"] else "")
