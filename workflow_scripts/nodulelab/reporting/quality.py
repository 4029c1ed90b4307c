"""A cohort's flow of nodules, and its quality-control sheet."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from nodulelab.cohorts.classes import class_counts, class_names
from nodulelab.reporting.cases import case_key, case_names
from nodulelab.reporting.pages import render
from nodulelab.reporting.pictures import pictures

SHOWN = 24


def flow(nodules: pd.DataFrame, excluded: pd.DataFrame, selection: pd.DataFrame | None = None) -> pd.DataFrame:
    """Counts at each step of reading the cohort, and then of a study's `selection`."""
    steps = list(excluded.groupby("kind", sort=False))
    if selection is not None:
        steps += list(nodules.groupby(nodules["nodule_id"].map(selection.set_index("nodule_id")["reason"]), sort=False))
    remaining = len(nodules) + len(excluded)
    rows = [{"step": "Listed", "left_out": 0, "by_class": "", "remaining": remaining}]
    for step, dropped in steps:
        remaining -= len(dropped)
        name = str(step)[0].upper() + str(step)[1:]
        rows.append({"step": name, "left_out": len(dropped), "by_class": class_counts(dropped), "remaining": remaining})
    return pd.DataFrame(rows)


def quality_sheets(
    name: str, cohort: Mapping[str, Any], nodules: pd.DataFrame, excluded: pd.DataFrame, locations: pd.DataFrame
) -> tuple[str, str]:
    """The page for the user, and one for sharing, with case numbers in place of ids and no paths."""
    table = nodules.set_index("nodule_id").assign(kind=class_names(nodules).to_numpy())
    sizes = table["diameter_mm"].map(", {:.1f} mm".format, na_action="ignore").astype(object).fillna("")
    captions = table["kind"] + sizes + table["centre_hu"].astype(float).map(", {:.0f} HU".format)
    shuffled = table.sample(frac=1, random_state=0)
    chosen = {
        "A sample of each class": shuffled.groupby("kind").head(SHOWN // table["kind"].nunique()).sort_values("kind"),
        "The darkest centres, where a wrong position would show": table.astype({"centre_hu": float}).nsmallest(
            SHOWN // 4, "centre_hu"
        ),
        "The largest": table.dropna(subset="diameter_mm").sort_values("diameter_mm").tail(SHOWN // 4),
        "Ambiguous groupings": table[table.get("ambiguous_grouping", pd.Series(False, table.index)).eq(True)][:SHOWN],
    }
    galleries = {title: pictures(captions[rows.index], locations) for title, rows in chosen.items()}
    page = partial(
        render,
        "quality.html",
        name=name,
        cohort=cohort,
        nodules=len(nodules),
        patients=nodules["patient_id"].nunique(),
        classes=class_counts(nodules),
        flow=flow(nodules, excluded).to_dict("records"),
        galleries={title: shown for title, shown in galleries.items() if shown},
    )
    faults, ids = excluded["reason"][excluded["fault"]].head(100).tolist(), nodules["nodule_id"].tolist()
    private = page(names=dict(zip(ids, ids, strict=True)), faults=faults, details=cohort["details"][:100])
    return private, page(names=case_names(case_key(nodules)), faults=[], details=[])
