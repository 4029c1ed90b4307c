"""Reads a cohort of any format into the same tables, and checks it as a whole."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from nodulelab.cohorts.classes import class_counts
from nodulelab.cohorts.columns import FURTHER, OUTLINE_REASON, OUTLINED_BY, Further
from nodulelab.cohorts.evidence import evidence_problems
from nodulelab.cohorts.identity import header_digests, identity_problems
from nodulelab.cohorts.ledger import Ledger
from nodulelab.cohorts.repeats import repeated_images, repeated_nodules
from nodulelab.cohorts.settings import Format, Public, Table, cohort_format
from nodulelab.guards.errors import InputError, bullets, stop_on
from nodulelab.imaging.sources import stamps
from nodulelab.runtime.job import log
from nodulelab.storage.memo import FORGETFUL, Memo

NODULE_COLUMNS = [
    *("nodule_id", "patient_id", "scan_id", "label", "ratings", "x", "y", "z", "diameter_mm", "spacing_mm"),
    *("slice_thickness_mm", "manufacturer", "centre_hu", "has_mask", "has_volume", "digest", "header_digest"),
    *("label_text", OUTLINED_BY, OUTLINE_REASON),
]
PRIVATE_COLUMNS = ["source", "slice", "row", "column", "mask_start", "mask_shape", "mask_votes", "mask_readers"]
# Needed for the checks and their messages, and never stored.
PASSING_COLUMNS = ["where", "header_patient_id", FURTHER]
EXCLUDED_COLUMNS = ["nodule_id", "patient_id", "scan_id", "label", "label_text", "ratings", "kind", "reason", "fault"]
MOST_FAULTS = 0.2


@dataclass(frozen=True)
class Cohort:
    """`locations` holds what cropping needs; `readings` each reader's ratings, where the format has them.

    `own_columns` are the sheet's columns that a study of all its columns takes. `unreadable_columns` has the
    message with which to refuse a column that is mostly numbers, should a study use it. `aliases`
    gives, for each name that the setting `columns` copies, the other column of `nodules` that holds the same.
    """

    nodules: pd.DataFrame
    locations: pd.DataFrame
    excluded: pd.DataFrame
    readings: pd.DataFrame
    notes: list[str]
    details: list[str]
    watched: list[str]
    listed: list[str]
    own_columns: list[str] = field(default_factory=list)
    unreadable_columns: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    memo: Memo = FORGETFUL


def _too_many_faults(rows: pd.DataFrame, excluded: pd.DataFrame) -> list[str]:
    faults = excluded[excluded["fault"]]
    total = len(rows) + len(faults)
    if rows.empty or (len(faults) > MOST_FAULTS * total and faults["scan_id"].nunique() > 1):
        return [f"{len(faults):,} of {total:,} nodules cannot be used:\n{bullets(faults['reason'].tolist(), 50)}"]
    return []


def _identity_problems(rows: pd.DataFrame, settings: Format) -> list[str]:
    rows = rows[[*NODULE_COLUMNS, *PRIVATE_COLUMNS, *PASSING_COLUMNS]]
    if not settings.has_images:
        return identity_problems(rows)
    # An image under two patients would be named a second time for its header.
    problems = repeated_images(rows) or identity_problems(rows)
    # The public lists are as they are: several candidates or marks may lie on one spot.
    return problems + (repeated_nodules(rows) if not isinstance(settings, Public) else [])


def _announce(cohort: Cohort) -> None:
    log.info("%s nodules of %s patients", f"{len(cohort.nodules):,}", f"{cohort.nodules['patient_id'].nunique():,}")
    for note in cohort.notes + cohort.details:
        log.info("%s", note)
    for kind, rows in cohort.excluded.groupby("kind", sort=False):
        reasons = rows["reason"][rows["fault"]].tolist()
        log.warning("Left out, %s: %s%s", kind, class_counts(rows), f"\n{bullets(reasons, 10)}" if reasons else "")


def read_cohort(
    path: Path, given: Format | Mapping[str, Any], *, labelled: bool = True, threads: int = 1, memo: Memo = FORGETFUL
) -> Cohort:
    """Without `labelled`, as for prediction, bad rows are only listed, however many they are.

    The setting `columns` then counts only where the sheet has those headings, and never for labels.
    """
    settings, began_ns = cohort_format(given), time.time_ns()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if settings.is_folder and not path.is_dir():
        raise InputError(f"{path} must be a folder for the format {settings.format}.")
    ledger: Ledger = settings.implementation()(path, settings, labelled, threads, memo)
    order = {nodule_id: position for position, nodule_id in enumerate(ledger.listed)}
    rows = pd.DataFrame(sorted(ledger.nodules, key=lambda row: order.get(row["nodule_id"], 0)))
    further: Further = rows[FURTHER].iloc[0] if FURTHER in rows else Further()
    names = dict.fromkeys([*NODULE_COLUMNS, *PRIVATE_COLUMNS, *PASSING_COLUMNS, *further.names, *rows])
    # The copy joins the columns into blocks, without which pandas warns of a wide table.
    rows = rows.reindex(columns=list(names)).copy()
    rows["header_patient_id"] = rows["header_patient_id"].astype(object).fillna("").astype(str)
    rows["header_digest"] = header_digests(rows)
    rows["mask_readers"] = rows["mask_readers"].astype(object).where(rows["mask_readers"].notna(), None)
    rows = rows.astype({OUTLINED_BY: "str", OUTLINE_REASON: "str"})
    excluded = pd.DataFrame(ledger.excluded, columns=EXCLUDED_COLUMNS).astype({"fault": bool, "reason": str})
    for table in (rows, excluded):
        table["label"] = table["label"].astype("Int64")
        table["label_text"] = table["label_text"].astype("str")
        table["ratings"] = [ratings if isinstance(ratings, list) else [] for ratings in table["ratings"]]

    problems = ledger.problems + (evidence_problems(rows, excluded, settings) if isinstance(settings, Table) else [])
    if labelled:
        faults = [] if problems else _too_many_faults(rows, excluded)
        problems += _identity_problems(rows, settings) + faults
    stop_on(problems)
    cohort = Cohort(
        nodules=rows.drop(columns=[*PRIVATE_COLUMNS, *PASSING_COLUMNS]),
        locations=rows[["nodule_id", "diameter_mm", "has_volume", *PRIVATE_COLUMNS]].assign(
            scan_stamp=rows["source"].map(stamps(rows["source"].dropna(), began_ns))
        ),
        excluded=excluded,
        readings=pd.DataFrame(ledger.readings) if ledger.readings else pd.DataFrame(columns=["nodule_id", "reader"]),
        notes=ledger.notes + further.notes,
        details=further.details + ledger.details,
        watched=ledger.watched,
        listed=ledger.listed,
        own_columns=further.features,
        headings=further.headings,
        unreadable_columns=further.unreadable,
        aliases={name: other for name, other in further.aliases.items() if name in rows and other in rows},
        memo=memo,
    )
    _announce(cohort)
    return cohort
