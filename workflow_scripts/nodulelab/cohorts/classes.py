"""A nodule's class for counts and captions, before any study's label rule."""

import numpy as np
import pandas as pd

from nodulelab.cohorts.decimals import MISSING
from nodulelab.cohorts.words import word_key

MOST_WORDS = 12


def consensus(ratings: pd.Series, statistic: str = "mean") -> pd.Series:
    """The readers' mean or median, NaN without ratings."""
    combine = getattr(np, statistic)
    return ratings.map(lambda given: combine(given) if len(given) else np.nan).astype(float)


def class_names(table: pd.DataFrame) -> pd.Series:
    mean = consensus(table["ratings"])
    rated = np.floor(mean + 0.5).map("rated {:.0f}".format).where(mean.notna(), "unlabelled")
    if "label_text" in table:
        words = table["label_text"].astype(object).map(word_key, na_action="ignore").astype(object)
        words = words.mask(words.isin(MISSING))
        few = words.nunique() <= MOST_WORDS
        named = words.map(lambda word: f"with label {word}" if few else "labelled", na_action="ignore")
        rated = named.astype(object).fillna(rated)
    return table["label"].map({0: "with label 0", 1: "with label 1"}).astype(object).fillna(rated)


def class_counts(table: pd.DataFrame) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in class_names(table).value_counts().sort_index().items())
