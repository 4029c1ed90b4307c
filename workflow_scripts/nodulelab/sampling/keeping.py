"""A study's `keep`: the conditions that a row must meet."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from nodulelab.cohorts.cells import as_numbers
from nodulelab.cohorts.classes import consensus
from nodulelab.cohorts.decimals import MISSING
from nodulelab.cohorts.words import as_word, word_key
from nodulelab.guards.errors import InputError, stop_on, suggestion
from nodulelab.runtime.job import log
from nodulelab.sampling.label_settings import Bounds, Condition, Keep

MOST_LISTED = 6


def written(nodules: pd.DataFrame, column: str) -> pd.Series:
    """A column as the sheet has it. For the label those are its words, and for ratings their mean."""
    if column == "label" and "label_text" in nodules and nodules["label_text"].notna().any():
        return nodules["label_text"]
    if column == "ratings":
        return consensus(nodules[column])
    return nodules[column]


def cell_keys(cells: pd.Series) -> pd.Series:
    values = cells.dropna().astype(object)
    return values.map({value: word_key(value) for value in set(values)}).astype(object).reindex(cells.index)


def listed_keys(words: Sequence[str], cells: pd.Series) -> list[str]:
    """In a column of numbers 01 has become 1; among ids and other text, the two differ."""
    numeric = pd.api.types.is_numeric_dtype(cells)
    return [word_key(int(word) if numeric and word.isdecimal() else word) for word in words]


def no_column(nodules: pd.DataFrame, column: str, setting: str) -> str:
    names = list(nodules)
    advice = suggestion(column, names)
    return f"The cohort has no column '{column}', which {setting} names. {advice[:500]}"


def _within(nodules: pd.DataFrame, column: str, bounds: Bounds) -> tuple[pd.Series, str]:
    values = written(nodules, column)
    if not pd.api.types.is_numeric_dtype(values):
        cells, (values, unreadable) = values, as_numbers(values.astype(object))
        if unreadable.any():
            raise InputError(
                f"keep gives {column} a range, but nodule {nodules['nodule_id'][unreadable].iloc[0]} has "
                f"{column} = '{cells[unreadable].iloc[0]}', which is no number. Correct it, or list the values to keep."
            )
    low, high = -np.inf if bounds.min is None else bounds.min, np.inf if bounds.max is None else bounds.max
    limits = [f"{word} {as_word(end)}" for word, end in (("at least", low), ("at most", high)) if np.isfinite(end)]
    return values.astype(float).between(low, high), f"{column} is not {' and '.join(limits)}"


def _among(nodules: pd.DataFrame, column: str, words: list[str], external: bool) -> tuple[pd.Series, str]:
    cells = written(nodules, column)
    keys, wanted = cell_keys(cells), listed_keys(words, cells)
    present = keys.value_counts().index.tolist()
    stop_on(
        [
            f"No nodule has {column} = '{word}', which keep names. {suggestion(key, present)[:500]}"
            for word, key in zip(words, wanted, strict=True)
            if key not in present and not external
        ]
    )
    # A value that only one patient has may be that patient's id or name, and reasons reach the shared report.
    patients = nodules["patient_id"].groupby(keys).nunique().reindex(wanted, fill_value=0)
    public = len(words) <= MOST_LISTED and (patients > 1).all()
    return keys.isin(wanted), f"{column} is not {' or '.join(words) if public else 'among the values to keep'}"


def _meeting(nodules: pd.DataFrame, column: str, condition: Condition, external: bool) -> tuple[pd.Series, str]:
    """Which rows meet a condition, and the reason for the others."""
    if isinstance(condition, Bounds):
        return _within(nodules, column, condition)
    if isinstance(condition, list):
        return _among(nodules, column, condition, external)
    keys = cell_keys(written(nodules, column))
    return keys.notna() & ~(keys.isin(MISSING) & (column == "label")), f"{column} is not given"


def keep_reasons(nodules: pd.DataFrame, keep: Keep | None, external: bool = False) -> pd.Series:
    """For each row that is not kept, the first condition that it fails.

    An `external` cohort is spared a condition that speaks of a column, or only of values, that it does not have:
    the training cohort's sites, for one.
    """
    reasons, problems = pd.Series(None, nodules.index, dtype=object), []
    for column, condition in TypeAdapter(Keep).validate_python(keep).items() if keep else ():
        lacking = column not in nodules or written(nodules, column).isna().all()
        if external and lacking:
            log.warning("The external cohort has no %s, so keep does not restrict that.", column)
            continue
        try:
            if column not in nodules:
                raise InputError(no_column(nodules, column, "keep"))
            meets, reason = _meeting(nodules, column, condition, external)
        except InputError as error:
            problems.append(str(error))
            continue
        if external and isinstance(condition, list) and not meets.any():
            log.warning("The external cohort has none of keep's values of %s, so keep does not restrict that.", column)
        else:
            reasons[reasons.isna() & ~meets] = reason
    stop_on(problems)
    if len(reasons) and reasons.notna().all():
        counts = "; ".join(f"{reason} for {count:,}" for reason, count in reasons.value_counts().items())
        raise InputError(f"keep leaves no nodule: {counts}. Loosen a condition.")
    return reasons
