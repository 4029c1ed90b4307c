"""The columns that every user-written nodule table may have."""

from collections.abc import Collection

import pandas as pd

from nodulelab.cohorts.cells import MISSING, Sheet, as_numbers

# Names that the nodule table gives its own meaning; a user's column of that name is not carried over.
RESERVED = {
    *("where", "source", "scan_id", "digest", "files", "slice", "row", "column", "centre_hu", "spacing_mm"),
    *("has_mask", "has_volume", "mask_start", "mask_shape", "mask_votes", "copy", "role", "repeat", "fold"),
}


def common_columns(sheet: Sheet, labelled: bool, own: Collection[str]) -> pd.DataFrame:
    """Ids, labels and sizes, and then any further column but the format's `own`, as numbers or text."""
    if labelled and "label" not in sheet and "ratings" not in sheet:
        sheet.problems.append(f"{sheet.path} needs a column 'label' or 'ratings'. It has: {', '.join(sheet.cells)}.")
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
    table["label"] = sheet.labels("label") if labelled else pd.NA
    table["ratings"] = sheet.ratings("ratings") if labelled else None

    repeated = table["nodule_id"][table["nodule_id"].duplicated(keep=False) & (patients != "")]
    for nodule_id, rows in repeated.groupby(repeated).groups.items():
        sheet.problems.append(f"{sheet.path.name} rows {', '.join(map(str, rows))} share the nodule_id '{nodule_id}'.")
    for _, spellings in patients.drop_duplicates().groupby(patients.str.casefold()):
        if len(spellings) > 1:
            listed = " and ".join(f"'{name}' (row {row})" for row, name in spellings.items())
            sheet.problems.append(
                f"{sheet.path.name}: the patients {listed} differ only in case. Spell one patient one way."
            )

    for name in sheet.cells.columns.difference([*table, *own, *RESERVED], sort=False):
        cells = sheet.text(name)
        values, unreadable = as_numbers(cells)
        is_text = unreadable.any() or name.endswith(("_id", "_uid"))
        table[name] = cells.mask(cells.str.lower().isin(MISSING - {"none"})) if is_text else values
    return table
