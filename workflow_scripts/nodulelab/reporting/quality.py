"""A cohort's flow of nodules, and its quality-control sheet."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from nodulelab.cohorts.classes import class_counts, class_names
from nodulelab.imaging.cutting import cut_all, per_nodule, stored_masks
from nodulelab.imaging.settings import Crop
from nodulelab.reporting.cases import case_key, case_names
from nodulelab.reporting.distributions import distributions
from nodulelab.reporting.doubts import doubts, measure
from nodulelab.reporting.pages import render
from nodulelab.reporting.pictures import encoded, side_by_side
from nodulelab.runtime.job import forking
from nodulelab.storage.memo import FORGETFUL, Memo

PLANE_PX = 104
# A picture takes the first of these that leaves room around its nodule.
SPANS_MM = np.array([40, 80, 160, 320])
MOST_PICTURED = 20_000
AT_ONCE = 100


class Sheets(NamedTuple):
    """The `shared` page has case numbers in place of ids, and no paths."""

    page: str
    shared: str
    headline: str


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


def _in_own_words(nodules: pd.DataFrame) -> pd.Series:
    """Each nodule's class, as `malignant` rather than `with label 1` where the table says so."""
    names = class_names(nodules).astype(object)
    for name, words in nodules["label_text"].dropna().groupby(names):
        if str(name).startswith("with label") and (word := words.mode()[0])[0].isalpha():
            names = names.mask(names == name, word)
    return names


def _pictured(locations: pd.DataFrame) -> dict[int, dict[str, Any]]:
    """Each nodule's `picture`, and what the checks measure in it."""
    found = {}
    for span_mm, rows in locations.groupby("span_mm"):
        crops = cut_all(rows, Crop(view="orthogonal", size_px=PLANE_PX, spacing_mm=span_mm / PLANE_PX))
        for row, (index, mask, pixel_mm) in enumerate(
            zip(rows.index, stored_masks(rows), rows["pixel_mm"], strict=True)
        ):
            crop = crops[row : row + 1]
            picture = encoded(side_by_side(crop), "webp", quality=70, method=1)
            found[index] = {"picture": picture, "span_mm": span_mm, **measure(crop, mask, pixel_mm)}
    return found


def _all_pictured(places: pd.DataFrame, threads: int) -> list[dict[str, Any]]:
    scans = pd.factorize(places["source"])[0]
    shares = [rows for _, rows in places.groupby(scans % max(threads, len(places) // AT_ONCE))]
    parts = Parallel(threads, backend=forking())(delayed(_pictured)(rows) for rows in shares)
    found = {index: row for part in parts for index, row in part.items()}
    return [found[index] for index in places.index]


def most_doubtful_first(
    nodules: pd.DataFrame, locations: pd.DataFrame, threads: int, memo: Memo = FORGETFUL
) -> pd.DataFrame:
    """The nodules with their pictures and doubts. Of a vast list, those that the table alone makes most doubtful."""
    table = nodules.filter(["nodule_id", "scan_id", "kind", *"xyz", "centre_hu", "has_mask", "ambiguous_grouping"])
    table = table.join(nodules[["diameter_mm", "slice_thickness_mm", "spacing_mm"]].astype(float))
    if len(table) > MOST_PICTURED:
        table = table.loc[doubts(table)["doubt"].nlargest(MOST_PICTURED).index].sort_index()
    places = locations.set_index("nodule_id", drop=False).loc[table["nodule_id"]].set_index(table.index)
    # The outline counts too, since a table may give its sizes in another unit.
    outlined = places["mask_shape"].map(lambda shape: max(shape[1:]), na_action="ignore").astype(float)
    needed_mm = 1.3 * np.fmax(table["diameter_mm"], outlined * table["spacing_mm"]).fillna(0)
    places = places.assign(pixel_mm=table["spacing_mm"], span_mm=SPANS_MM[SPANS_MM[:-1].searchsorted(needed_mm)])
    found = per_nodule(memo, "pictured", places, partial(_all_pictured, threads=threads))
    table = table.join(pd.DataFrame(found, places.index))
    return table.join(doubts(table)).sort_values("doubt", ascending=False, kind="stable")


def _findings(cohort: Mapping[str, Any], nodules: pd.DataFrame, excluded: pd.DataFrame, flags: pd.Series) -> list[str]:
    classes = ", ".join(f"{count:,} {name}" for name, count in nodules["kind"].value_counts().sort_index().items())
    said = [f"{len(nodules):,} nodules of {nodules['patient_id'].nunique():,} patients: {classes}."]
    if len(excluded):
        said[0] += f" Left out: {len(excluded):,}, of which {excluded['fault'].sum():,} for a fault in the data."
    if outlines := cohort.get("outlines"):
        failed = f", and found none for {outlines['failed']:,}" * bool(outlines["failed"])
        said.append(f"A model, not a person, drew {outlines['drawn']:,} of the outlines{failed}.")
    if counts := Counter(name for names in flags for name in names):
        kinds = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
        said.append(f"Worth a second look: {flags.map(bool).sum():,} ({kinds}).")
    elif len(flags):
        said.append("No check flags a nodule, but only a look at the pictures can tell that they are the right ones.")
    return said


def quality_sheets(
    name: str,
    cohort: Mapping[str, Any],
    nodules: pd.DataFrame,
    excluded: pd.DataFrame,
    locations: pd.DataFrame,
    threads: int = 1,
    memo: Memo = FORGETFUL,
) -> Sheets:
    nodules = nodules.assign(kind=_in_own_words(nodules))
    shown = most_doubtful_first(nodules, locations, threads, memo) if cohort["images"] else pd.DataFrame({"checks": []})
    findings = _findings(cohort, nodules, excluded, shown["checks"])
    page = partial(
        render,
        "quality.html",
        name=name,
        cohort=cohort,
        findings=findings,
        flow=flow(nodules, excluded).to_dict("records"),
        spread=distributions(nodules, nodules["kind"]),
        nodules=shown.astype(object).where(shown.notna(), None).to_dict("records"),
        unpictured=len(nodules) - len(shown),
    )
    faults, ids = excluded["reason"][excluded["fault"]].tolist(), nodules["nodule_id"].tolist()
    return Sheets(
        page(names=dict(zip(ids, ids, strict=True)), is_private=True, faults=faults, details=cohort["details"][:100]),
        page(names=case_names(case_key(nodules)), is_private=False, faults=[], details=[]),
        "\n".join(findings) + "\n",
    )
