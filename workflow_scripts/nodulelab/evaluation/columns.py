"""A cohort's columns as groups that may be shown, because none of them singles out a patient."""

import re

import pandas as pd

from nodulelab.cohorts.words import as_word
from nodulelab.sampling.keeping import cell_keys

# A value of fewer patients may be a name or an id.
LEAST_PATIENTS_PER_VALUE = 3
MOST_VALUES = 12
# A column of more different numbers than this is a measurement.
MOST_CODES = 5
RARE = "other (rare values)"
PATH = re.compile(r"[/~]\S*/|[A-Za-z]:[\\/]|\\\\")


def is_measurement(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > MOST_CODES


def levels(nodules: pd.DataFrame, column: str) -> pd.Series:
    """Each nodule's value in its commonest spelling, as an ordered category. Rare values and paths are pooled."""
    cells = nodules[column]
    keys = cell_keys(cells)
    patients = nodules["patient_id"].groupby(keys).nunique().nlargest(MOST_VALUES)
    spelled = {
        key: cells[keys == key].value_counts().index[0] for key in patients.index[patients >= LEAST_PATIENTS_PER_VALUE]
    }
    shown = {key: value for key, value in spelled.items() if not PATH.match(str(value))}
    order = sorted(shown, key=lambda key: (1, key) if isinstance(shown[key], str) else (0, shown[key]))
    words = {key: as_word(shown[key]) for key in order}
    named = keys.map(lambda key: words.get(key, RARE), na_action="ignore")
    return named.astype(pd.CategoricalDtype(dict.fromkeys([*words.values(), RARE]))).cat.remove_unused_categories()


def halves(values: pd.Series) -> pd.Series:
    """Up to the median, and above it."""
    median = float(f"{values.median():.3g}")
    return pd.cut(values.astype(float), [-float("inf"), median, float("inf")]).cat.rename_categories(
        [f"up to {median:g}", f"over {median:g}"]
    )
