"""The `lidc` format: LIDC-IDRI's DICOM series and XML files, at any depth under one folder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nodulelab.cohorts import outlines
from nodulelab.cohorts.ledger import OUTSIDE, Ledger, Row, at_mask, inspect, side_by_side
from nodulelab.cohorts.lidc_xml import RATINGS, Mark, Outline, read_annotations
from nodulelab.cohorts.settings import Lidc
from nodulelab.guards.errors import InputError, UnusableError
from nodulelab.imaging import dicom
from nodulelab.imaging.dicom_headers import Frame, read_frames
from nodulelab.imaging.images import series_image
from nodulelab.imaging.readers import MOST_READERS, from_bits
from nodulelab.imaging.scans import Mask, Scan
from nodulelab.storage.files import files_under
from nodulelab.storage.memo import Memo


def _slice_of(outline: Outline, frames: Sequence[Frame], by_uid: Mapping[str, int], slice_mm: float) -> int | None:
    """By the slice's id, or else by its z, to within a quarter of the slice spacing."""
    if outline.sop_uid in by_uid:
        return by_uid[outline.sop_uid]
    distances = np.abs(np.array([frame.position_mm[2] for frame in frames]) - outline.z_mm)
    return int(distances.argmin()) if distances.min() <= slice_mm / 4 else None


def _votes(marks: Sequence[Mark], slices: Mapping[int, Any], scan: Scan) -> Mask:
    """`slices` gives the stored slice of each outline, by its `id`."""
    corners = np.vstack([np.insert(o.points, 0, slices[id(o)], axis=1) for mark in marks for o in mark.outlines])
    if not scan.contains(scan.from_stored(corners)).all():
        raise UnusableError(OUTSIDE, f"its outline reaches outside {scan.name}")
    low, shape = corners.min(0), list(np.ptp(corners, axis=0) + 1)
    if len(marks) > MOST_READERS:
        raise UnusableError("ambiguous mask", f"it has {len(marks)} readers, and the limit is {MOST_READERS}")
    stored = np.zeros(shape, np.uint16)
    for reader, mark in enumerate(marks):
        by_slice = defaultdict(list)
        for outline in mark.outlines:
            by_slice[slices[id(outline)]].append(outline)
        for index, drawn in by_slice.items():
            stored[index - low[0]] |= outlines.fill(drawn, low[1:], shape[1:]).astype(np.uint16) << reader
    voxels = scan.from_stored(np.indices(shape).reshape(3, -1).T + low)
    start = voxels.min(0)
    bits = np.zeros(np.ptp(voxels, axis=0) + 1, np.uint16)
    bits[tuple((voxels - start).T)] = stored.ravel()
    mask = from_bits(bits, start)
    return mask if len(marks) > 1 else Mask(mask.start, mask.votes)


def _nodule_row(marks: Sequence[Mark]) -> Row:
    given = {name: [value for mark in marks if (value := mark.ratings[name])] for name in RATINGS.values()}
    return {
        "ratings": [float(rating) for rating in given.pop("malignancy")],
        "n_readers": len(marks),
        **{name: float(np.mean(values)) if values else np.nan for name, values in given.items()},
    }


def _read_series(frames: list[Frame], marks: list[Mark], damage: UnusableError | None, labelled: bool) -> Ledger:
    """`damage` is what is wrong with another file in the series' folder, which may be one of its slices."""
    ledger = Ledger()
    first = next((frame for frame in frames if frame.complete), frames[0])
    name = str(Path(first.path).parent)
    pixel_mm = np.array(first.pixel_mm or (1.0, 1.0))
    patient_id = first.patient_id or first.series_uid
    if not first.patient_id:
        ledger.tally("scans have no PatientID, so their nodules are grouped by series.", f"{name} has no PatientID.")

    def rows_of(some: Sequence[Mark]) -> list[tuple[Row, list[Mark]]]:
        rows = []
        for number, (group, ambiguous) in enumerate(outlines.group_marks(some, pixel_mm), start=1):
            nodule_id = f"{patient_id}_{first.series_uid[-6:]}_n{number}"
            ids = {"nodule_id": nodule_id, "where": nodule_id, "patient_id": patient_id, "scan_id": first.series_uid}
            rows.append((ids | _nodule_row(group) | {"ambiguous_grouping": ambiguous}, group))
        return rows

    try:
        if damage is not None:
            raise damage
        series, kept = dicom.stack(frames, name, {outline.sop_uid for mark in marks for outline in mark.outlines})
        image = series_image(series, first)
        scan = image.scan
        about = inspect(scan, ledger, labelled) | image.columns
    except UnusableError as error:
        ledger.fault([row for row, _ in rows_of(marks)], error)
        return ledger

    by_uid = {frame.sop_uid: index for index, frame in enumerate(kept) if frame.number is None}
    slices = {id(o): _slice_of(o, kept, by_uid, scan.slice_mm) for mark in marks for o in mark.outlines}
    strays = {mark.reader for mark in marks} - {
        mark.reader for mark in marks if any(slices[id(outline)] is not None for outline in mark.outlines)
    }
    if strays and len(strays) < len({mark.reader for mark in marks}):
        detail = f"{patient_id}: the readings {sorted(strays)} fit no slice of {name}."
        ledger.tally("readings fit no slice of their scan, and were dropped.", detail, len(strays))
        marks = [mark for mark in marks if mark.reader not in strays]
    for row, group in rows_of(marks):
        try:
            for outline in (outline for mark in group for outline in mark.outlines):
                if slices[id(outline)] is None:
                    raise UnusableError(
                        OUTSIDE, f"{name} has no slice at z = {outline.z_mm:g} mm, where it is outlined"
                    )
            ledger.nodules.append(about | at_mask(scan, _votes(group, slices, scan)) | row)
            ledger.readings += [
                {"nodule_id": row["nodule_id"], "reader": mark.reader, **mark.ratings} for mark in group
            ]
        except UnusableError as error:
            ledger.fault([row], error)
    return ledger


def _read_folder(files: list[str]) -> tuple[list[Frame], list[UnusableError]]:
    frames, errors = [], []
    for file in files:
        try:
            frames += read_frames([file])
        except UnusableError as error:
            errors.append(error)
    return frames, errors


def read(path: Path, settings: Lidc, labelled: bool, threads: int, memo: Memo) -> Ledger:
    xml, folders = [], defaultdict(list)
    for file in files_under(path):
        if file.lower().endswith(".xml"):
            xml.append(Path(file))
        else:
            folders[Path(file).parent].append(file)
    annotations = read_annotations(xml)
    ledger = Ledger(watched=[str(path)])

    frames, damage = [], {}
    for found, errors in side_by_side(_read_folder, [(files,) for files in folders.values()], threads):
        frames += found
        uids = {frame.series_uid for frame in found}
        if errors and len(uids) == 1:
            damage[uids.pop()] = errors[0]
        else:
            for error in errors:
                ledger.tally("damaged files were passed over.", f"{error}.")
    series = dicom.by_series(frames)
    if not series:
        raise InputError(f"{path} holds no DICOM CT series.")
    annotated = sorted(series.keys() & annotations.marks.keys(), key=lambda uid: (series[uid][0].patient_id, uid))
    if not annotated:
        causes = " ".join(f"{reason}." for reason in annotations.unreadable[:3])
        raise InputError(f"{path} holds no LIDC-IDRI XML for any of its {len(series)} CT series. {causes}")

    unread = " One of these may be its file: " + "; ".join(annotations.unreadable[:3]) if annotations.unreadable else ""
    for uid in sorted(series.keys() - annotations.marks.keys()):
        whole = {"patient_id": series[uid][0].patient_id, "scan_id": uid, "where": Path(series[uid][0].path).parent}
        ledger.exclude([whole], "scan without XML", f"no XML file annotates this series.{unread}", fault=True)
    counts = {
        "XML files are reads of radiographs, and were skipped.": annotations.radiographs,
        "series in the XML files have no scan here.": len(annotations.marks) - len(annotated),
        "scans have no outlined nodule.": sum(not annotations.marks[uid] for uid in annotated),
    }
    ledger.notes += [f"{count:,} {what}" for what, count in counts.items() if count]
    for reason in annotations.unreadable:
        ledger.tally("XML files cannot be read.", f"{reason}.")
    for uid in sorted(annotations.conflicts.keys() & set(annotated)):
        ledger.tally("scans have XML files that disagree; the last by name was used.", annotations.conflicts[uid])
    work = [
        (series[uid], annotations.marks[uid], damage.get(uid), labelled) for uid in annotated if annotations.marks[uid]
    ]
    for part in side_by_side(_read_series, work, threads):
        ledger.merge(part)
    ledger.note_tallies()
    if ambiguous := sum(row["ambiguous_grouping"] for row in ledger.nodules):
        ledger.notes.append(
            f"{ambiguous} nodules touch a neighbour, so their marks could be grouped otherwise (ambiguous_grouping)."
        )
    return ledger
