"""The columns that every user-written nodule table may have."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nodulelab.cohorts.cells import AMBIGUOUS, NOT_A_NUMBER, Sheet
from nodulelab.cohorts.decimals import MISSING, Numbers, read_numbers

# The column in which a sheet's `Further` travels with its rows, through any reader, to `read_cohort`.
FURTHER = "further_columns"
# The column that names a patient whom the shipped models were trained on, and is otherwise empty.
KNOWN_AS = "known_as"
# Names that nodulelab's own tables use. A user's column of that name gets the prefix `own_`.
RESERVED = {
    *("where", "source", "scan_id", "digest", "files", "slice", "row", "column", "centre_hu", "spacing_mm"),
    *("has_mask", "has_volume", "mask_start", "mask_shape", "mask_votes", "copy", "role", "repeat", "fold"),
    *("x", "y", "z", "header_patient_id", "header_digest", "label_text", "masks", "mask_readers", FURTHER),
    *(KNOWN_AS, "builtin_ratings", "builtin_candidates"),
}
NO_TEXT = MISSING - {"none"}
# Who drew a mask, and why the model drew none.
OUTLINED_BY, BY_MODEL, OUTLINE_REASON = "outlined_by", "model", "outline_reason"
COMMON = {
    *("nodule_id", "patient_id", "diameter_mm", "slice_thickness_mm", "label", "ratings"),
    *(OUTLINED_BY, OUTLINE_REASON),
}
NO_FEATURE = re.compile(r"site|scanner|manufacturer|slice_thickness|image|mask(_label)?(_\d+)?|(.*_)?diagnostics_.*")
IDS = ("patient_id", "nodule_id", "series_uid")
ANSWER_OR_PATH = re.compile(r"label|ratings|image|mask(_\d+)?")
# Meant as numbers, and so no categories: (120.5), 120.5- and 12%.
DECORATED = re.compile(r"\([\d.,]+\)|[\d.,]+-|-?[\d.,]+ ?%")
ROW_NUMBERS = re.compile(r"unnamed(_\d+)*|index|level_0")


@dataclass(frozen=True)
class Further:
    """Of a sheet's further columns: their `names`, and the `features` among them, for a study of all columns.

    `unreadable` has the message for each column that is mostly numbers, and stays text because of some cell.
    `aliases` gives the column of which each mapped name is a copy, and `headings` each column's own words.
    `details` are for the log.
    """

    names: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)


def _is_id(name: str, fractional: bool) -> bool:
    """GLCM's inverse difference is called Id too, but no id has decimals."""
    return name.endswith("_uid") or (name.split("_")[-1] == "id" and not fractional and "glcm" not in name)


def _as_text(cells: np.ndarray, ambiguous: np.ndarray, grouped: np.ndarray) -> list[str | None]:
    """Later stages see a column without its table, and take 1.234 for certain, but not 1,234."""
    text = cells.copy()
    text[ambiguous] = [cell.replace(".", ",") for cell in cells[ambiguous]]
    text[grouped] = [re.sub("[.,]", "", cell) for cell in cells[grouped]]
    return [None if cell.lower() in NO_TEXT else cell for cell in text]


def _unreadable(sheet: Sheet, name: str, numbers: Numbers, position: int) -> str:
    ambiguous, unreadable = numbers.ambiguous[:, position], numbers.unreadable[:, position]
    meant = ambiguous | np.array([bool(DECORATED.fullmatch(cell)) for cell in sheet.cells[name].to_numpy()])
    if (meant | np.isfinite(numbers.values[:, position])).sum() <= (unreadable & ~meant).sum():
        return ""
    first = int(unreadable.argmax())
    advice = AMBIGUOUS if ambiguous[first] else NOT_A_NUMBER
    return f"{sheet.where(sheet.cells.index[first])}: {name} = '{sheet.cells[name].iloc[first]}' {advice}"


def _further_columns(sheet: Sheet, own: Collection[str]) -> tuple[pd.DataFrame, Further]:
    taken = {*COMMON, *own, *sheet.required}
    given = [name for name in sheet.cells if name not in taken]
    cells = sheet.cells[given].to_numpy()
    numbers = read_numbers(cells, lambda: sheet.convention)
    fractional, has_words = (numbers.values % 1 > 0).any(0), numbers.unreadable.any(0)
    filled = has_words | np.isfinite(numbers.values).any(0)

    ids = sheet.made_of(IDS)
    # A column that has a second name would otherwise be a feature twice.
    spent = {source for some in sheet.sources.values() for source in some} | set(sheet.displaced)
    spent |= ids | sheet.made_of(filter(ANSWER_OR_PATH.fullmatch, sheet.cells))

    further, renamed, texts = Further(), dict(sheet.renamed), {}
    for position, heading in enumerate(given):
        name = heading
        while name in RESERVED or (name != heading and name in sheet):
            name = f"own_{name}"
        if name != heading:
            renamed[name] = heading
        further.names.append(name)
        is_id = heading in ids or _is_id(name, fractional[position])
        if is_id or has_words[position]:
            rewritten = (flags[:, position] & (not is_id) for flags in (numbers.ambiguous, numbers.grouped))
            texts[name] = _as_text(cells[:, position], *rewritten)
            if not is_id and (message := _unreadable(sheet, heading, numbers, position)):
                further.unreadable[name] = message
        counts_rows = ROW_NUMBERS.fullmatch(name) and not fractional[position]
        if filled[position] and not (is_id or counts_rows or heading in spent or NO_FEATURE.fullmatch(name)):
            further.features.append(name)
    stored = dict(zip(given, further.names, strict=True))
    written = sheet.titles | sheet.headings
    further.headings.update({stored[name]: written[name] for name in given if name in written})
    for name in sheet.headings:
        further.aliases[stored.get(name, name)] = stored.get(sheet.sources[name][0], sheet.sources[name][0])
    if renamed:
        listed = ", ".join(f"'{heading}' is {name}" for name, heading in list(renamed.items())[:10])
        more = f", and {len(renamed) - 10:,} more" if len(renamed) > 10 else ""
        further.notes.append(f"Columns whose names were taken have new ones: {listed}{more}.")
    parts = [
        pd.DataFrame(numbers.values, sheet.cells.index, further.names).drop(columns=list(texts)),
        pd.DataFrame(texts, sheet.cells.index, dtype=str),
    ]
    return pd.concat(parts, axis=1)[further.names], further


def _labels(sheet: Sheet, further: Further) -> dict[str, pd.Series]:
    """Beside a word of the user's, not even 1 is sure to be positive, so the classes are left to each study."""
    labels, own_words = sheet.labels("label")
    text = sheet.text("label")
    if own_words.any():
        row = own_words.idxmax()
        further.details.append(
            f"{sheet.where(row)}: label = '{text[row]}' is not 0 or 1, benign or malignant. "
            "A study says under 'labels' which words are positive and which negative."
        )
    if "label" not in sheet and "ratings" not in sheet:
        further.details.append(f"{sheet.path.name} has no column 'label' or 'ratings', so a study needs labels.column.")
    return {"label": labels.mask(pd.Series(own_words.any(), labels.index)), "label_text": text.mask(text == "")}


def common_columns(sheet: Sheet, labelled: bool, own: Collection[str]) -> pd.DataFrame:
    """Ids, labels and sizes, and then any further column but the format's `own`, as numbers or text."""
    columns, further = _further_columns(sheet, own)
    patients = sheet.text("patient_id", required=True)
    numbered = patients + "_" + (patients.groupby(patients).cumcount() + 1).astype(str)
    table = pd.DataFrame(
        {
            "nodule_id": sheet.text("nodule_id").mask(sheet.text("nodule_id") == "", numbered),
            "patient_id": patients,
            "where": [sheet.where(row) for row in sheet.cells.index],
            "diameter_mm": sheet.numbers("diameter_mm", positive=True),
            "slice_thickness_mm": sheet.numbers("slice_thickness_mm"),
        }
    )
    # Prediction ignores labels, so it does not fail on them either.
    table = table.assign(**_labels(sheet, further)) if labelled else table.assign(label=pd.NA, label_text=None)
    table["ratings"] = sheet.ratings("ratings") if labelled else None

    repeated = table["nodule_id"][table["nodule_id"].duplicated(keep=False) & (patients != "")]
    for nodule_id, rows in repeated.groupby(repeated).groups.items():
        sheet.problems.append(f"{sheet.path.name} rows {', '.join(map(str, rows))} share the nodule_id '{nodule_id}'.")

    if table["diameter_mm"].notna().any():
        further.features.insert(0, "diameter_mm")
    table[FURTHER] = further
    return pd.concat([table, columns], axis=1)
