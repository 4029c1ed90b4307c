"""Drafts the config for a sheet. The sheet stays the table, so its next correction needs no new draft."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from nodulelab.cohorts.cells import Sheet, as_numbers
from nodulelab.cohorts.evidence import AIR_BELOW_HU
from nodulelab.cohorts.names import known_name
from nodulelab.cohorts.placing import place_in_scan
from nodulelab.cohorts.settings import Coordinates
from nodulelab.cohorts.words import NEGATIVE, POSITIVE, word_key
from nodulelab.drafting.draft import Draft, quoted, some
from nodulelab.drafting.headings import SPELLINGS, candidates, read_any_sheet
from nodulelab.drafting.patterns import best_pattern, paths_of, rows_found
from nodulelab.drafting.survey import MASK_WORDS, survey
from nodulelab.guards.errors import UnusableError
from nodulelab.imaging.mask_files import open_segments
from nodulelab.imaging.volume_files import VOLUME_SUFFIXES, is_volume

Columns = Mapping[str, pd.Series]
UNKNOWN = "FILL IN"
IMAGE_WORDS = re.compile(r"(?i)image|scan|dicom|volume|path|file|folder|(?<![a-z])ct(?![a-z])")
# Columns with decimals.
FEWEST_FEATURES = 20
MOST_CLASS_WORDS = 40
TRIED_POINTS = 10


def _are_ratings(cells: pd.Series) -> bool:
    """A 0 would be a label's, and so would ones and twos alone."""
    return bool(cells.str.fullmatch(r"[1-5](\.\d*)?([\s,;|/]+[1-5])*").all() and cells.str.contains("[3-5]").any())


def _fits(role: str, cells: pd.Series) -> bool:
    if role == "nodule_id":
        return cells.is_unique
    if role == "ratings":
        return _are_ratings(cells)
    if role == "label":
        is_path = cells.str.lower().str.endswith(VOLUME_SUFFIXES).any()
        return (
            cells.nunique() <= MOST_CLASS_WORDS and not is_path and not (_are_ratings(cells) and cells.name != "label")
        )
    return role not in ("x", "y", "z", "diameter_mm") or bool(cells.str.contains(r"\d").mean() > 0.5)


def _by_headings(columns: Columns) -> dict[str, str]:
    roles = {}
    for role in SPELLINGS:
        fitting = (
            each for each in candidates(role, list(columns)) if len(columns[each]) and _fits(role, columns[each])
        )
        if heading := next(fitting, None):
            roles[role] = heading
    return roles if set("xyz") <= set(roles) else {role: each for role, each in roles.items() if role not in "xyz"}


def _path_columns(columns: Columns, home: Path) -> dict[str, str]:
    """The columns whose cells are paths, as `image`, `mask`, `mask_2` and so on."""
    images: list[str] = []
    masks: list[str] = []
    for heading, cells in columns.items():
        is_file = cells.str.lower().str.endswith((*VOLUME_SUFFIXES, ".dcm"))
        named = IMAGE_WORDS.search(heading) or MASK_WORDS.search(heading)
        is_folder = named and cells.str.contains(r"[/\\]").any() and not cells.str.fullmatch(r"[\d/ :]+").any()
        if len(cells) and (is_file.mean() > 0.5 or is_folder or (named and rows_found(heading, columns, home))):
            (masks if MASK_WORDS.search(f"{heading} {Path(cells.iloc[0]).name}") else images).append(heading)
    names = ["mask", *(f"mask_{number}" for number in range(2, len(masks) + 1))]
    return dict(zip(["image"], images, strict=False)) | dict(zip(names, masks, strict=False))


def _path_patterns(columns: Columns, folder: Path, home: Path) -> dict[str, str]:
    found = survey(folder)
    ids = {name: cells for name, cells in columns.items() if not _measures(cells)}
    # A folder above a DICOM file stands for it.
    images = [each for scan in found.scans for each in (scan.path, *(scan.path.parents if scan.slices else ()))]
    masks = [each for mask in found.masks for each in (mask, *(() if is_volume(mask) else mask.parents))]
    patterns = {
        role: best_pattern([file for file in dict.fromkeys(files) if folder in file.parents], ids, home)
        for role, files in (("image", images), ("mask", masks))
    }
    return {role: pattern for role, pattern in patterns.items() if pattern}


def _measures(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"-?\d*[.,]\d+(e[-+]?\d+)?", case=False).any())


def _paths(roles: Mapping[str, str], columns: Columns, folder: Path | None, home: Path) -> dict[str, str]:
    """From the sheet's own columns where those lead to files, and else from a search for the rows' ids."""
    # Even with paths, since pyradiomics writes those of its images beside their features.
    if not folder and "x" not in roles and sum(map(_measures, columns.values())) >= FEWEST_FEATURES:
        return {}
    given = _path_columns(columns, home)
    usable = {role: text for role, text in given.items() if rows_found(text, columns, home)}
    if "image" in usable and ("mask" in usable or ("x" in roles and not folder)):
        return given
    return given | _path_patterns(columns, folder or home, home) | usable


def _segments(masks: pd.Series) -> list[str]:
    """Those of the first mask, if it has several."""
    try:
        segments = open_segments(masks.iloc[0])
    except UnusableError, OSError, IndexError:
        return []
    return list(map(str, segments)) if len(segments) > 1 else []


def _place_files(draft: Draft, roles: dict[str, str], columns: Columns, folder: Path | None, rows: int) -> None:
    home = Path(draft.path).parent
    paths = _paths(roles, columns, folder, home)
    roles |= paths
    draft.has_images = bool(folder or "x" in roles or paths)
    if not draft.has_images:
        draft.guesses.append(
            "The sheet holds ready-made features. If it belongs to scans, name their folder to init too."
        )
        draft.to_do.append(
            "Set aside any column that was known only after the diagnosis, as `heading: null` in columns."
        )
        return
    for role, text in paths.items():
        if role in ("image", "mask") and (lacking := rows - rows_found(text, columns, home)):
            draft.to_do.append(f"The {role} of {lacking:,} of {rows:,} rows was not found, from the sheet's folder.")
    if "image" not in roles:
        roles["image"] = f"scans/{{{roles.get('series_uid') or roles.get('patient_id', UNKNOWN)}}}.nii.gz"
        draft.to_do.append(
            "No scan was found for the rows. Correct `image` in config.yaml, or name their folder to init too."
        )
    if "mask" in paths and "mask_label" not in roles and (names := _segments(paths_of(paths["mask"], columns, home))):
        draft.to_do.append(f"Add a column mask_label to the sheet, with each nodule's segment: {some(names, 12)}.")
    if not {"mask", "x"} & set(roles):
        draft.to_do.append("Nothing says where the nodules are. Add a column `mask`, or `x`, `y` and `z`.")


def _coordinates(draft: Draft, roles: Mapping[str, str], columns: Columns, sheet: Sheet) -> None:
    """The reading under which most of a few points lie on tissue."""
    points = pd.DataFrame({axis: sheet.numbers(known_name(roles[axis])) for axis in "xyz"})
    known = UNKNOWN not in roles["image"]
    points["image"] = paths_of(roles["image"], columns, sheet.path.parent) if known else None
    points = points.dropna().drop_duplicates("image")
    points = points[points["image"].map(Path.exists).astype(bool)].head(TRIED_POINTS).astype({"image": str})
    rows = points.assign(nodule_id="", patient_id="", where="", scan_id="").to_dict("records")
    hits: dict[Coordinates, int] = {}
    systems: tuple[Coordinates, ...] = ("lps", "ras", "voxel")
    for system in systems:
        placed = (nodule for row in rows for nodule in place_in_scan([row], system, False).nodules)
        hits[system] = sum(nodule["centre_hu"] > AIR_BELOW_HU for nodule in placed)
    best, second = sorted(hits, key=lambda system: -hits[system])[:2]
    draft.coordinates = best
    if hits[best] > max(hits[second], len(rows) / 2):
        said = f"{hits[best]} of {len(rows)} points lie on tissue that way, and {hits[second]} as {second}"
        draft.guesses.append(f"coordinates: {best}, since {said}.")
    else:
        draft.to_do.append(f"Check that x, y and z are {best}: the scans could not settle between lps, ras and voxel.")


def _labels(draft: Draft, roles: Mapping[str, str], columns: Columns) -> None:
    if "label" not in roles:
        if "ratings" in roles:
            draft.guesses.append("A nodule is malignant if its mean rating rounds to 4 or 5.")
        else:
            draft.to_do.insert(0, "No column of classes was recognised. Add `label: <its heading>` under columns.")
        return
    cells = columns[roles["label"]]
    words = cells.groupby(cells.map(word_key)).first()
    if set(words.index) <= NEGATIVE | POSITIVE:
        draft.guesses.append(f"The positive class is {' or '.join(words[words.index.isin(POSITIVE)]) or 'absent'}.")
    else:
        draft.class_words = words.tolist()
        draft.to_do.insert(0, f"In config.yaml, say which labels are positive and negative: {some(draft.class_words)}.")
    if others := [each for each in candidates("label", list(columns)) if each not in roles.values()]:
        draft.columns |= dict.fromkeys(map(known_name, others))
        draft.guesses.append(f"Set aside, since they may give the label away: {some(others)}.")


def draft_sheet(path: Path, folder: Path | None) -> Draft:
    sheet, columns = read_any_sheet(path)
    draft, roles = Draft(path.as_posix()), _by_headings(columns)
    _place_files(draft, roles, columns, folder, len(sheet.cells))
    if "patient_id" not in roles:
        draft.to_do.insert(0, f"Replace {UNKNOWN} in config.yaml with the heading of the patients' ids.")
    if "x" in roles:
        _coordinates(draft, roles, columns, sheet)
    _labels(draft, roles, columns)
    roles = {"patient_id": UNKNOWN} | roles
    # A column that has one of our names and not its meaning, such as nodules numbered anew for each patient.
    misnamed = [
        role for role in ("nodule_id", "label") if role in sheet and role not in roles and sheet.text(role).any()
    ]
    mapped = {role: text for role, text in roles.items() if known_name(text) != role}
    draft.columns = mapped | dict.fromkeys(misnamed) | {name: None for name in draft.columns if name not in roles}
    used = [f"{role} is {quoted(text)}" if role in mapped else role for role, text in roles.items() if text != UNKNOWN]
    patients = f" of {columns[roles['patient_id']].nunique():,} patients" if roles["patient_id"] in columns else ""
    draft.guesses.insert(
        0, f"{path} has {len(sheet.cells):,} rows{patients}. Columns: {', '.join(used) or 'none known'}."
    )
    spent = {*roles.values(), *candidates("label", list(columns)), *candidates("nodule_id", list(columns))}
    draft.further = [
        known_name(heading)
        for heading, cells in columns.items()
        if heading not in spent
        and not re.search(r"(?i)^(?!age).*date$|id$", heading)
        and 2 * len(cells) > len(sheet.cells)
        and (cells.nunique() <= 20 or not as_numbers(cells)[1].any())
    ]
    return draft
