"""The `table` format: a sheet that names each nodule's image, and its mask or position."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cache, lru_cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.cohorts.columns import common_columns
from nodulelab.cohorts.ledger import AXES, Ledger, Row, at_mask, at_points, inspect, records, side_by_side
from nodulelab.cohorts.sheets import read_sheet
from nodulelab.guards.errors import UnusableError
from nodulelab.imaging import masks
from nodulelab.imaging.scans import Scan
from nodulelab.imaging.sources import describe
from nodulelab.storage.files import files_under

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr", ".img")
OWN_COLUMNS = ("image", "mask", "mask_label", "series_uid", *AXES)
NOT_CARRIED = {*OWN_COLUMNS, "scan_id"}


def _files(path: str) -> list[str]:
    if path.lower().endswith((".mhd", ".nhdr")):
        from nodulelab.imaging.volumes import files_of

        return [str(file) for file in files_of(Path(path))]
    return [path]


def open_image(path: Path, series_uid: str) -> tuple[Scan, Row]:
    """The scan, and what its nodules' rows record about it."""
    if not path.exists():
        raise UnusableError("missing file", f"{path} does not exist")
    if path.name.lower().endswith(VOLUME_SUFFIXES):
        from nodulelab.imaging.volumes import open_volume

        return open_volume(path), {"source": describe("volume", path=str(path))}
    from nodulelab.imaging import dicom, dicom_headers

    frames = dicom_headers.read_frames(files_under(path))
    if path.is_file() and len(frames) == 1 and frames[0].number is None:
        # One slice of a series stands for the series around it.
        series_uid, frames = frames[0].series_uid, dicom_headers.read_frames(files_under(path.parent))
    series, kept = dicom.stack(dicom.one_series(frames, str(path), series_uid), str(path))
    return series.open(), series_columns(series, kept[0])


def series_columns(series: Any, frame: Any) -> Row:
    columns = {
        "source": describe("dicom", **asdict(series)),
        "scan_id": frame.series_uid,
        "manufacturer": frame.manufacturer,
        "slice_thickness_mm": frame.thickness_mm,
    }
    return {key: value for key, value in columns.items() if value}


def _open_mask(path: Path, label: float | None) -> Scan:
    if not path.is_file():
        raise UnusableError(
            "missing file", f"{path} does not exist" if not path.exists() else f"{path} is no mask file"
        )
    if path.name.lower().endswith(VOLUME_SUFFIXES):
        return open_image(path, "")[0]
    from nodulelab.imaging.segmentations import open_segmentation

    return open_segmentation(path, label)


def _points(rows: list[Row], scan: Scan, coordinates: str) -> np.ndarray:
    points = np.array([[row[axis] for axis in AXES] for row in rows], float).reshape(-1, 3)
    if coordinates == "voxel":
        return scan.stored_points(points[:, ::-1])
    return points * [-1, -1, 1] if coordinates == "ras" else points


def _measured(rows: list[Row], scan: Scan, coordinates: str) -> Iterator[Row | UnusableError]:
    by_point = [not row.get("mask") and "x" in row and "y" in row and "z" in row for row in rows]
    points = iter(at_points(scan, _points(list(compress(rows, by_point)), scan, coordinates)))
    open_mask = lru_cache(1)(_open_mask)
    for row, has_point in zip(rows, by_point, strict=True):
        if has_point:
            yield next(points)
        elif not row.get("mask"):
            yield UnusableError("no position", "it has neither a mask nor x, y and z")
        else:
            try:
                label = row.get("mask_label")
                yield at_mask(scan, masks.on_grid(open_mask(Path(row["mask"]), label), label, scan))
            except UnusableError as error:
                yield error


def _place_in_scan(rows: list[Row], coordinates: str) -> Ledger:
    image = rows[0]["image"]
    ledger = Ledger(
        watched=[file for path in {image, *(row.get("mask") for row in rows)} if path for file in _files(path)]
    )
    try:
        scan, about = open_image(Path(image), rows[0].get("series_uid", ""))
        about = inspect(scan, ledger) | about
        measured = list(_measured(rows, scan, coordinates))
    except UnusableError as error:
        ledger.fault(rows, error)
        return ledger
    if Path(image).is_file() and "scan_id" in about:
        ledger.watched.append(str(Path(image).parent))
    for row, found in zip(rows, measured, strict=True):
        if isinstance(found, UnusableError):
            ledger.fault([row], found)
        else:
            given = {key: value for key, value in row.items() if key not in NOT_CARRIED}
            ledger.nodules.append({"scan_id": row["scan_id"], **about, **found, **given})
    return ledger


def place_rows(table: pd.DataFrame, coordinates: str, ledger: Ledger, threads: int) -> None:
    """Open each image once and place its nodules."""
    scans: dict[tuple[str, str], list[Row]] = {}
    for row in records(table):
        scans.setdefault((row["image"], row.get("series_uid", "")), []).append(row)
    for part in side_by_side(_place_in_scan, [(rows, coordinates) for rows in scans.values()], threads):
        ledger.merge(part)
    ledger.listed = table["nodule_id"].tolist()


def read(path: Path, settings: Mapping[str, Any], labelled: bool, threads: int) -> Ledger:
    sheet = read_sheet(path, ["patient_id", "image"])
    table = common_columns(sheet, labelled, OWN_COLUMNS)
    if "mask" not in sheet and not all(axis in sheet for axis in AXES):
        sheet.problems.append(f"{path} needs a column 'mask', or 'x', 'y' and 'z'. It has: {', '.join(sheet.cells)}.")

    @cache
    def resolved(text: str) -> str:
        return str((path.parent / text.replace("\\", "/")).resolve()) if text else ""

    table["image"] = sheet.text("image", required=True).map(resolved)
    table["mask"] = sheet.text("mask").map(resolved)
    table["series_uid"] = sheet.text("series_uid")
    table["scan_id"] = table["series_uid"].mask(table["series_uid"] == "", table["image"])
    for column in ("mask_label", *AXES):
        table[column] = sheet.numbers(column)

    ledger = Ledger(watched=[str(path)], problems=sheet.problems)
    if ledger.problems:
        # Scans are slow to open, but a wrong path is worth naming in the same round.
        for column in ("image", "mask"):
            sheet.complain(column, table[column].map(lambda file: not Path(file).exists()), "does not exist.")
        sheet.stop()
    table = ledger.sample_negatives(table, settings.get("negatives_per_positive"), settings.get("seed", 0))
    place_rows(table, settings["coordinates"], ledger, threads)
    return ledger
