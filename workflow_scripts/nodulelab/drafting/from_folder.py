"""Drafts the table for a folder of scans and masks."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from nodulelab.cohorts.identity import PLACEHOLDER
from nodulelab.cohorts.ledger import side_by_side
from nodulelab.cohorts.mask_columns import label_column
from nodulelab.drafting.draft import Draft, some
from nodulelab.drafting.pairing import patients_of, scans_of
from nodulelab.drafting.survey import Found, Survey, survey
from nodulelab.guards.errors import InputError, UnusableError, counted
from nodulelab.imaging.images import open_image
from nodulelab.imaging.mask_files import open_segments
from nodulelab.imaging.readers import MOST_READERS, overlap
from nodulelab.imaging.scans import Mask
from nodulelab.imaging.segments import Segment
from nodulelab.imaging.volume_files import is_volume
from nodulelab.runtime.job import usable_cores

TABLE = "nodules.csv"
NODULE_WORDS = re.compile(r"(?i)nodul|tumou?r|gtv|lesion|mass")
# A planning system's margins, and its lungs less the tumour.
DERIVED_WORDS = re.compile(r"(?i)[cip]tv|lungs?\W*(-|minus|sub|excl)|\+")
CLASS_FOLDERS = ("benign", "malignant")


class Outline(NamedTuple):
    """`label` is empty where the file holds no other. `choices` are the segments among which the user must choose."""

    path: Path
    label: str = ""
    choices: tuple[str, ...] = ()


def _label(segment: Segment, among: list[Segment]) -> str:
    if len(among) == 1:
        return ""
    is_clear = re.match(r"[^\W\d]", segment.name) and [each.name for each in among].count(segment.name) == 1
    return segment.name if is_clear else f"number:{segment.numbers[0]}" if segment.name else str(segment.numbers[0])


def _outlines(path: Path) -> list[tuple[Outline, Segment | None]]:
    """Of named segments, those that sound like nodules; of bare numbers, all."""
    try:
        segments = open_segments(path)
    except UnusableError, OSError:
        segments = []
    named = [each for each in segments if NODULE_WORDS.search(each.name) and not DERIVED_WORDS.search(each.name)]
    is_bare = all(re.fullmatch(r"(?i)(segment|label)?[\W_]*\d*", each.name) for each in segments)
    chosen = segments if len(segments) == 1 or is_bare else named
    undecided = Outline(path, choices=tuple(each.name for each in segments))
    return [(Outline(path, _label(each, segments)), each) for each in chosen] or [(undecided, None)]


def _nodules(scan: Found, masks: list[Path]) -> list[list[Outline]]:
    """Outlines that overlap are readers of one nodule."""
    outlines = [each for path in masks for each in _outlines(path)]
    if len(outlines) < 2:
        return [[outline] for outline, _ in outlines]
    drawn: dict[Outline, Mask | None] = dict.fromkeys(outline for outline, _ in outlines)
    image = None
    for outline, segment in outlines:
        try:
            image = image or open_image(scan.path, scan.series_uid, None, [])
            drawn[outline] = segment.on_grid(image.scan) if segment else None
        except UnusableError, OSError:
            continue  # The run says what is wrong with it.
    nodules: list[list[Outline]] = []
    for outline, mask in drawn.items():
        overlapping = {other for other, theirs in drawn.items() if mask and theirs and overlap(mask, theirs)}
        touched = [each for each in nodules if overlapping.intersection(each)]
        nodules = [each for each in nodules if each not in touched] + [[*(o for t in touched for o in t), outline]]
    return sorted(nodules, key=lambda each: list(drawn).index(each[0]))


def _drawn_on(mask: Path, scans: list[Found]) -> int | None:
    """The series that a SEG or an RTSTRUCT names, or else the longest in its frame of reference."""
    try:
        uids, frame = open_segments(mask)[0].drawn_on
    except UnusableError, OSError, IndexError:
        return None
    fitting = [
        (bool(uids & scan.reference.series_uids), len(scan.slices), place)
        for place, scan in enumerate(scans)
        if uids & scan.reference.series_uids or (frame and frame == scan.reference.frame_of_reference)
    ]
    return max(fitting)[2] if fitting else None


def _masks_by_scan(found: Survey) -> dict[int | None, list[Path]]:
    """A DICOM file's own word beats its path, unless the scan is no DICOM series."""
    masks = defaultdict(list)
    for mask, place in zip(found.masks, scans_of(found.masks, [scan.path for scan in found.scans]), strict=True):
        if not is_volume(mask) and (place is None or found.scans[place].slices):
            place = _drawn_on(mask, found.scans)
        masks[place].append(mask)
    return masks


def _patients(scans: list[Found], root: Path, draft: Draft) -> list[str]:
    ids = [scan.patient_id for scan in scans]
    anonymous = any(PLACEHOLDER.fullmatch(re.sub(r"[\W_]", "", each.casefold())) for each in ids)
    if not anonymous and (len(set(ids)) > 1 or len(scans) < 3):
        draft.guesses.append("patient_id is the DICOM PatientID.")
        return ids
    ids = patients_of([scan.path for scan in scans], root)
    draft.guesses.append(f"patient_id comes from the path: {ids[0]} for {scans[0].path}.")
    draft.to_do.append("Check that all the scans of one person have one patient_id, or tests will flatter the model.")
    return ids


def _cell(path: Path) -> str:
    """A spreadsheet would take `-1.nii` for a formula."""
    return path.as_posix() if path.is_absolute() or re.match(r"[\w.]", str(path)) else f"./{path.as_posix()}"


def _row(patient: str, scan: Found, outlines: list[Outline]) -> dict[str, str]:
    folders = {part.casefold() for path in (scan.path, *(each.path for each in outlines)) for part in path.parts[:-1]}
    classes = folders.intersection(CLASS_FOLDERS)
    row = {"patient_id": patient, "label": classes.pop() if len(classes) == 1 else "", "image": _cell(scan.path)}
    row |= {"series_uid": scan.series_uid} if scan.series_uid else {}
    for reader, outline in enumerate(outlines[:MOST_READERS], 1):
        column = "mask" if reader == 1 else f"mask_{reader}"
        row[column] = _cell(outline.path)
        row |= {label_column(column): outline.label} if outline.label or outline.choices else {}
    return row if outlines else row | dict.fromkeys("xyz", "")


def _explain(draft: Draft, table: pd.DataFrame, nodules: list[list[Outline]]) -> None:
    if examples := table[table.get("mask", pd.Series("", table.index)) != ""].head(1).to_dict("records"):
        draft.guesses.append(f"Masks go with scans like this: {examples[0]['mask']} with {examples[0]['image']}.")
    if several := sum(len(each) > 1 for each in nodules):
        draft.guesses.append(
            f"Masks that overlap are readers of one nodule (mask, mask_2, ...), in {counted(several, 'row')}."
        )
    if labels := Counter(outline.label for each in nodules for outline in each if outline.label):
        draft.guesses.append(f"In masks with several segments, these are nodules: {some(list(labels))}.")
    if open_ones := [each[0].choices for each in nodules if each[0].choices]:
        names = some(list(dict.fromkeys(name for choices in open_ones for name in choices)), 12)
        draft.to_do.append(
            f"Fill in mask_label in {counted(len(open_ones), 'row')}, with the nodule's segment: {names}."
        )
    if "x" in table:
        bare = (table.get("mask", pd.Series("", table.index)) == "").sum()
        draft.to_do.append(f"Fill in x, y and z in {counted(bare, 'row')} without a mask, with a row for each nodule.")
    if labelled := (table["label"] != "").sum():
        draft.guesses.append(f"In {counted(labelled, 'row')}, the label is the name of a folder.")
    if unlabelled := len(table) - labelled:
        draft.to_do.insert(
            0, f"Fill in the column label of {TABLE} in {counted(unlabelled, 'row')}: benign or malignant."
        )


def draft_folder(root: Path) -> Draft:
    found = survey(root)
    if not found.scans:
        raise InputError(
            f"{root} holds no CT scan as DICOM, NIfTI, NRRD or MetaImage"
            + (f", only {len(found.masks):,} masks. Name the folder that holds both." if found.masks else ".")
        )
    draft, masks = Draft(TABLE), _masks_by_scan(found)
    patients = _patients(found.scans, root, draft)
    work = [(scan, masks.get(place, [])) for place, scan in enumerate(found.scans)]
    by_scan = side_by_side(_nodules, work, usable_cores())
    outlined = {patient for patient, nodules in zip(patients, by_scan, strict=True) if nodules}
    rows = [
        _row(patient, scan, outlines)
        for patient, scan, nodules in zip(patients, found.scans, by_scan, strict=True)
        for outlines in nodules or [[]] * (patient not in outlined)
    ]
    draft.table = table = pd.DataFrame(rows).fillna("")
    draft.coordinates = "lps" if "x" in table else None
    files = f"{counted(len(found.scans), 'scan')} and {counted(len(found.masks), 'mask')}"
    draft.guesses.insert(0, f"{files} make {counted(len(table), 'row')} for {counted(len(set(patients)), 'patient')}.")
    _explain(draft, table, [each for nodules in by_scan for each in nodules])
    pairs = zip(patients, found.scans, by_scan, strict=True)
    if spare := [str(scan.path) for patient, scan, nodules in pairs if not nodules and patient in outlined]:
        draft.guesses.append(f"Left out, as further scans without a mask: {some(spare, 3)}.")
    if orphans := masks.get(None):
        draft.to_do.append(f"No scan was found for {some(list(map(str, orphans)), 3)}. Add their rows if they count.")
    if found.unreadable:
        draft.to_do.append(f"These files are damaged: {some(found.unreadable, 3)}.")
    return draft
