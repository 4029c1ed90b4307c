"""Places a table's rows scan by scan. What is read from a scan is kept apart from the rest of its rows."""

import time
from dataclasses import astuple
from typing import Any

import pandas as pd

from nodulelab.cohorts.ledger import Ledger, Row, records, side_by_side
from nodulelab.cohorts.placing import OWN_COLUMNS, place_in_scan
from nodulelab.cohorts.settings import Coordinates
from nodulelab.guards.errors import UnusableError
from nodulelab.storage.fingerprints import fingerprint, stamp
from nodulelab.storage.memo import Memo, digest

GEOMETRY = (*OWN_COLUMNS, "masks", "scan_id")
NOT_CARRIED = {*GEOMETRY, "header_patient_id"}


def _key(rows: list[Row]) -> str:
    masks = [list(map(astuple, row.get("masks", ()))) for row in rows]
    return digest([[row.get(name) for name in GEOMETRY if name != "masks"] for row in rows], masks)


def _read(rows: list[Row], coordinates: Coordinates, labelled: bool) -> dict[str, Any]:
    """A ledger in which a row's `nodule_id` and `where` are its position, so that it outlasts any edit elsewhere."""
    began_ns = time.time_ns()
    bare = [
        {name: row[name] for name in GEOMETRY if name in row} | dict.fromkeys(["nodule_id", "where"], str(position))
        for position, row in enumerate(rows)
    ]
    ledger = place_in_scan(bare, coordinates, labelled)
    return {"ledger": vars(ledger), "stamp": stamp(ledger.watched, began_ns)}


def _still_holds(reading: dict[str, Any]) -> bool:
    """A file may become readable without changing, as when its permissions are mended."""
    ledger = Ledger(**reading["ledger"])
    failed = any(row["kind"].startswith("unreadable") for row in ledger.excluded)
    return not failed and reading["stamp"] == fingerprint(ledger.watched)


def _with_rows(found: Ledger, rows: list[Row]) -> Ledger:
    """Gives a ledger of `_read` the rows' own ids, places in the sheet and further cells."""

    def about_a_row(text: str) -> tuple[Row, str]:
        position, _, said = text.partition(": ")
        return rows[int(position)], said

    ledger = Ledger(problems=found.problems, watched=found.watched, tallies=found.tallies)
    ledger.faint = [rows[int(position)]["nodule_id"] for position in found.faint]
    ledger.details = [f"{row['where']}: {said}" for row, said in map(about_a_row, found.details)]
    for excluded in found.excluded:
        row, reason = about_a_row(excluded["reason"])
        ledger.fault([row], UnusableError(excluded["kind"], reason))
    for nodule in found.nodules:
        given = rows[int(nodule["nodule_id"])]
        ledger.nodules.append(nodule | {name: cell for name, cell in given.items() if name not in NOT_CARRIED})
    return ledger


def place_rows(
    table: pd.DataFrame, coordinates: Coordinates, ledger: Ledger, labelled: bool, threads: int, memo: Memo
) -> None:
    """Opens each image once, unless the memo has it with the same files, points and masks."""
    by_scan: dict[tuple[object, ...], list[Row]] = {}
    for row in records(table):
        if row["image"]:
            by_scan.setdefault((row["image"], row.get("series_uid"), row.get("acquisition_number")), []).append(row)
        else:
            ledger.fault([row], UnusableError("missing file", "image is empty"))
    scans = list(by_scan.values())
    readings = memo.values(
        ["placed", coordinates, labelled],
        list(map(_key, scans)),
        lambda new: side_by_side(_read, [(scans[each], coordinates, labelled) for each in new], threads),
        _still_holds,
    )
    for rows, reading in zip(scans, readings, strict=True):
        ledger.merge(_with_rows(Ledger(**reading["ledger"]), rows))
    ledger.listed = table["nodule_id"].tolist()
