"""Tells patients and nodules apart, within a cohort and between two."""

import pandas as pd


def identity_problems(rows: pd.DataFrame) -> list[str]:
    problems: dict[str, None] = {}
    for key in ("source", "digest"):
        known = rows[rows[key] != ""]
        shared = known[known.groupby(key)["patient_id"].transform("nunique") > 1]
        for _, group in shared.drop_duplicates([key, "patient_id"]).groupby(key):
            listed = " and ".join(f"{row.where} ({row.patient_id})" for row in group.itertuples())
            problems[f"The same image is listed under different patients: {listed}."] = None
    return list(problems)


def overlap_problems(training: pd.DataFrame, external: pd.DataFrame) -> list[str]:
    problems = []
    for column, what in (("patient_id", "patient ids"), ("scan_id", "scans"), ("digest", "images")):
        ours, theirs = (
            table[column][table[column] != table["nodule_id"]] if column == "scan_id" else table[column]
            for table in (training, external)
        )
        shared = external.loc[theirs.index[theirs.isin(set(ours) - {""})]]
        if len(shared):
            problems.append(
                f"The external cohort shares {shared[column].nunique()} {what} with the training cohort, "
                "such as that of "
                f"patient {shared['patient_id'].iloc[0]}. Remove them; if they are different people, give "
                "them different ids."
            )
    return problems
