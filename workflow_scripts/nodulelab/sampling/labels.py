"""Which nodules a study takes, and each one's class."""

import numpy as np
import pandas as pd

from nodulelab.guards.errors import InputError
from nodulelab.sampling.settings import Labels

SIZE_KNOWN_FOR = 0.9


def consensus(ratings: pd.Series, statistic: str) -> pd.Series:
    """The readers' mean or median, NaN without ratings."""
    combine = getattr(np, statistic)
    return ratings.map(lambda given: combine(given) if len(given) else np.nan).astype(float)


def rated_labels(ratings: pd.Series, rule: Labels) -> tuple[pd.Series, pd.Series]:
    """Each nodule's class, and the reason where the rule gives none."""
    rule = Labels.model_validate(rule)
    exact = consensus(ratings, rule.statistic)
    rating = np.floor(exact + 0.5)
    reasons = pd.Series(None, ratings.index, dtype=object)
    if rule.classes == 5:
        labels = rating
    elif rule.rating_3 == "drop":
        labels = (exact > 3).astype(float)
        reasons[exact == 3] = f"the {rule.statistic} rating is 3"
    else:
        labels = (rating >= (3 if rule.rating_3 == "malignant" else 4)).astype(float)
    reasons[ratings.map(len) < rule.min_readers] = f"fewer than {rule.min_readers} readers"
    reasons[exact.isna()] = "no label or rating"
    return labels.where(reasons.isna()), reasons


def size_is_known(nodules: pd.DataFrame) -> bool:
    """If one class lacks sizes, as LUNA16's non-nodules do, having a size would give the label away."""
    known = nodules["diameter_mm"].notna().groupby(nodules["label"]).mean()
    return bool(len(known) and known.min() >= SIZE_KNOWN_FOR)


def select(nodules: pd.DataFrame, rule: Labels) -> pd.DataFrame:
    """The nodules with the study's `label`, and a `reason` for each that it leaves out.

    A cohort's own labels win over ratings, but for the five-class task.
    """
    if nodules["label"].notna().any() and rule.classes == 2:
        labels = nodules["label"].astype(float)
        reasons = pd.Series("no label", nodules.index, dtype=object).where(labels.isna())
    elif nodules["ratings"].map(len).any():
        labels, reasons = rated_labels(nodules["ratings"], rule)
    else:
        raise InputError(
            "The cohort has no ratings" + (", which five classes need." if rule.classes == 5 else " and no labels.")
        )
    table = nodules.assign(label=labels, reason=reasons)
    if rule.diameter_mm and size_is_known(table):
        low, high = rule.diameter_mm
        beyond = (table["diameter_mm"] < low) | (table["diameter_mm"] > high)
        table.loc[beyond & reasons.isna(), "reason"] = f"diameter outside {low:g} to {high:g} mm"
    return table


def taken(nodules: pd.DataFrame, rule: Labels) -> pd.DataFrame:
    selection = select(nodules, rule)
    return selection[selection["reason"].isna()].drop(columns="reason").astype({"label": int})
