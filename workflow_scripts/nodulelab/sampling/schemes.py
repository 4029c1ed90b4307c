"""Splits that a column decides: given parts, each site in turn, or a cut-off date."""

import pandas as pd

from nodulelab.guards.errors import InputError, counted, stop_on, suggestion
from nodulelab.sampling.dates import read_dates
from nodulelab.sampling.settings import Split
from nodulelab.sampling.splits import TEST, TRAIN, VALIDATION

PARTS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["validation", "val", "valid"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}


def as_text(cell: object) -> str:
    return cell.casefold() if isinstance(cell, str) else f"{cell:.15g}"


def _given(nodules: pd.DataFrame, column: str) -> pd.Series:
    words = nodules[column].map(as_text, na_action="ignore")
    odd = words.notna() & ~words.isin(PARTS)
    stop_on(
        [
            f"Nodule {nodules['nodule_id'][row]}: {column} = '{word}' should be train, validation or test."
            for row, word in words[odd].drop_duplicates().items()
        ]
    )
    return words.map(PARTS)


def _parts(nodules: pd.DataFrame, split: Split, column: str) -> pd.Series:
    if split.scheme == "given":
        return _given(nodules, column)
    if split.scheme == "by_date":
        dates = read_dates(nodules, column, split.date_order)
        return (dates >= pd.Timestamp(split.cutoff)).map({True: TEST, False: TRAIN}).where(dates.notna())
    return nodules[column].map(as_text, na_action="ignore")


def _homes(patients: pd.Series, parts: pd.Series, split: Split) -> pd.Series:
    """For each nodule, the one part in which its patient stays: the most held out, or the site of most nodules."""
    table = pd.DataFrame({"patient": patients, "part": parts}).dropna()
    counts = table.groupby(["patient", "part"])["part"].transform("size")
    claim = counts if split.scheme == "by_column" else table["part"].map({TRAIN: 0, VALIDATION: 1, TEST: 2})
    best = table.assign(claim=claim).sort_values(["claim", "part"], ascending=[False, True]).drop_duplicates("patient")
    return patients.map(best.set_index("patient")["part"])


def _one_class_problems(taken: pd.DataFrame, split: Split) -> list[str]:
    counts = pd.crosstab(taken["part"], taken["label"].astype(int))
    if split.scheme == "by_column":
        if len(counts) < 2:
            return [f"The column '{split.column}' has only one value, so there is none to leave out."]
        what = f"The nodules with {split.column} = '{{}}'"
        remedy = "Merge that value with another, or leave it out with 'keep'"
    else:
        counts = counts.reindex(counts.index.union([TRAIN, TEST]), fill_value=0)
        what = "The {} part's nodules"
        remedy = "Move the cut-off" if split.cutoff else f"Check the column '{split.column}'"
    return [
        f"{what.format(part)} lack a class: by class, there are {row.to_dict()}. {remedy}."
        for part, row in counts.iterrows()
        if not row.all()
    ]


def with_parts(selection: pd.DataFrame, split: Split) -> pd.DataFrame:
    """Adds each taken nodule's `part`. Those without one, or outside their patient's, get a `reason`."""
    if split.column is None:
        return selection
    if split.column not in selection:
        advice = suggestion(split.column, list(selection)[:200])
        raise InputError(f"split.column: the cohort has no column '{split.column}'. {advice}")
    taken = selection[selection["reason"].isna()]
    parts = _parts(taken, split, split.column)
    straddles = parts.notna() & (parts != _homes(taken["patient_id"], parts, split))
    patients = counted(taken["patient_id"][straddles].nunique(), "patient")
    reasons = selection["reason"].astype(object)
    reasons[parts.index[parts.isna()]] = f"no {split.column}"
    reasons[parts.index[straddles]] = f"patient stays in another part of the split ({patients})"
    table = selection.assign(reason=reasons, part=parts)
    stop_on(_one_class_problems(table[reasons.isna()], split))
    return table
