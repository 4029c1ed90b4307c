"""Which nodules a study takes, and each one's class."""

import numpy as np
import pandas as pd

from nodulelab.cohorts.classes import consensus
from nodulelab.cohorts.decimals import MISSING
from nodulelab.cohorts.words import NEGATIVE, POSITIVE, as_word
from nodulelab.guards.errors import InputError, bullets
from nodulelab.runtime.job import log
from nodulelab.sampling.keeping import cell_keys, keep_reasons, listed_keys, no_column, written
from nodulelab.sampling.label_settings import Keep, Labels

SIZE_KNOWN_FOR = 0.9


def rated_labels(ratings: pd.Series, rule: Labels) -> tuple[pd.Series, pd.Series]:
    """Each nodule's class, and the reason where the rule gives none."""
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


def _unexplained(nodules: pd.DataFrame, column: str, keys: pd.Series) -> InputError:
    """`keys` are those of the cells that no list has."""
    cells = written(nodules, column)
    lines = [
        f"'{as_word(cells[rows[0]])}': {len(rows):,} of the nodules, such as {nodules['nodule_id'][rows[0]]}"
        for rows in sorted(keys.groupby(keys).groups.values(), key=len, reverse=True)
    ]
    return InputError(
        f"The study does not say what these values of '{column}' mean:\n{bullets(lines, 20)}\n"
        "Correct the cells, or list each value under the study's labels: {positive: [...], negative: [...], "
        "ignore: [...]}. Ratings of 1 to 5 go in a column 'ratings'."
    )


def _label_column(nodules: pd.DataFrame, rule: Labels, external: bool) -> str:
    column = rule.column or "label"
    if column in nodules and written(nodules, column).notna().any():
        return column
    if external and written(nodules, "label").notna().any():
        log.warning("The external cohort has no %s, so its column label gives its classes.", column)
        return "label"
    if column in nodules:
        raise InputError(f"The cohort has no values in '{column}'. Name the column of classes in labels.column.")
    raise InputError(no_column(nodules, column, "labels.column"))


def by_column(nodules: pd.DataFrame, rule: Labels) -> bool:
    """Whether a column gives the classes, and not the ratings. Ask it of the whole cohort, whatever a study keeps."""
    labelled = not cell_keys(written(nodules, "label")).dropna().isin(MISSING).all()
    return rule.classes == 2 and (rule.has_own_words or labelled)


def own_labels(nodules: pd.DataFrame, rule: Labels, external: bool = False) -> tuple[pd.Series, pd.Series]:
    """Each nodule's class by the rule's column, and the reason where it has none."""
    column = _label_column(nodules, rule, external)
    cells = written(nodules, column)
    keys = cell_keys(cells)
    positive, negative, ignored = (
        set(listed_keys(each, cells)) for each in (rule.positive, rule.negative, rule.ignore)
    )
    listed = positive | negative | ignored
    keys = keys.mask(keys.isin(MISSING - listed))
    # What a rule says of 0 and 1, or of yes and no, holds for its own column only.
    has_a_say = column == (rule.column or "label") and (keys.isin(listed).any() or positive & NEGATIVE)
    if external and keys.dropna().isin(["0", "1", "no", "yes"]).all() and not has_a_say:
        positive, negative, ignored = POSITIVE, NEGATIVE, set()
    else:
        positive, negative = positive or POSITIVE - listed, negative or NEGATIVE - listed
    if (unlisted := keys.notna() & ~keys.isin(positive | negative | ignored)).any():
        raise _unexplained(nodules, column, keys[unlisted])
    reasons = pd.Series("no label", nodules.index, dtype=object).where(keys.isna())
    reasons[keys.isin(ignored)] = f"{column} has a value that the study ignores"
    return keys.isin(positive).astype(float).where(reasons.isna()), reasons


def _classes(nodules: pd.DataFrame, kept: pd.Series, rule: Labels, external: bool) -> tuple[pd.Series, pd.Series]:
    if by_column(nodules, rule):
        return own_labels(nodules[kept], rule, external)
    if nodules["ratings"].map(len).any():
        return rated_labels(nodules["ratings"][kept], rule)
    if rule.classes == 5:
        raise InputError("The cohort has no ratings, which five classes need.")
    raise InputError(
        "The cohort has no ratings and no labels. It needs a column 'label' or 'ratings', "
        "or the study must name another, as in labels: {column: histology}."
    )


def select(nodules: pd.DataFrame, rule: Labels, keep: Keep | None = None, *, external: bool = False) -> pd.DataFrame:
    """The nodules with the study's `label`, and a `reason` for each that it leaves out.

    A cohort's own labels win over ratings, but for the five-class task. An `external` cohort may have plain 0 and 1
    in place of the study's words, and in `label` in place of the study's column.
    """
    rule, unkept = Labels.model_validate(rule), keep_reasons(nodules, keep, external)
    labels, reasons = _classes(nodules, unkept.isna(), rule, external)
    reasons = reasons.reindex(nodules.index).where(unkept.isna(), unkept)
    table = nodules.assign(label=labels, reason=reasons)
    if rule.diameter_mm and size_is_known(table):
        low, high = rule.diameter_mm
        beyond = (table["diameter_mm"] < low) | (table["diameter_mm"] > high)
        table.loc[beyond & reasons.isna(), "reason"] = f"diameter outside {low:g} to {high:g} mm"
    return table


def taken(nodules: pd.DataFrame, rule: Labels, keep: Keep | None = None, *, external: bool = False) -> pd.DataFrame:
    selection = select(nodules, rule, keep, external=external)
    return selection[selection["reason"].isna()].drop(columns="reason").astype({"label": int})
