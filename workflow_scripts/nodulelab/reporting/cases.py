"""Numbers in place of ids, for everything that may be shared."""

import numpy as np
import pandas as pd

IDS = ["nodule_id", "patient_id"]


def case_key(nodules: pd.DataFrame) -> pd.DataFrame:
    """Each nodule's `case` and `patient` number, in the cohort's order, beside its ids."""
    numbers = {"case": np.arange(1, len(nodules) + 1), "patient": pd.factorize(nodules["patient_id"])[0] + 1}
    return nodules[IDS].assign(**numbers)[[*numbers, *IDS]]


def case_names(key: pd.DataFrame) -> dict[str, str]:
    return dict(zip(key["nodule_id"], key["case"].map("Case {}".format), strict=True))


def without_ids(table: pd.DataFrame, key: pd.DataFrame) -> pd.DataFrame:
    if "nodule_id" not in table:
        return table
    numbered = key.drop(columns="patient_id").merge(table, on="nodule_id", how="right")
    return numbered.drop(columns=IDS, errors="ignore")
