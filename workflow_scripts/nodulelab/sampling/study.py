"""From a cohort's nodules to the rows that a study's models get."""

import numpy as np
import pandas as pd

from nodulelab.imaging.crops import ORIGINAL
from nodulelab.sampling.labels import select
from nodulelab.sampling.ratings import with_ratings
from nodulelab.sampling.schemes import with_parts
from nodulelab.sampling.settings import Sampling
from nodulelab.sampling.splits import TEST, TRAIN, balanced, make_splits


def _development(splits: pd.DataFrame, settings: Sampling) -> pd.DataFrame:
    """The rows of the fit that is exported: every nodule that some fold learns from. The others are its `test`."""
    rows = splits.drop_duplicates("nodule_id")[["nodule_id", "patient_id", "label"]].sort_values("nodule_id")
    rows = rows.assign(copy=ORIGINAL, repeat=0, fold=0, role=TRAIN).reset_index(drop=True)
    seen = rows["nodule_id"].isin(splits["nodule_id"][splits["role"] != TEST])
    learned = balanced(rows[seen], settings.balance, np.random.default_rng(settings.seed))
    return pd.concat([learned, rows[~seen].assign(role=TEST)], ignore_index=True)


def study_tables(nodules: pd.DataFrame, settings: Sampling) -> dict[str, pd.DataFrame]:
    """The tables `selection`, `splits`, `samples` and `development`."""
    split = settings.split
    selection = with_parts(select(nodules, settings.labels, settings.keep), split).astype({"label": "Int64"})
    selection = selection[["nodule_id", "patient_id", "label", "reason", *["part"] * bool(split.column)]]
    taken = selection[selection["reason"].isna()]
    splits, samples = make_splits(
        taken, settings.labels.classes, split, settings.balance, settings.seed, settings.needs_validation
    )
    development = _development(splits, settings)
    if settings.learn_from_ratings:
        if split.column:
            # Nothing says on which side the other patients are, and a straddling nodule is on the wrong one.
            straddles = selection["part"].notna() & selection["reason"].notna()
            nodules = nodules[nodules["patient_id"].isin(taken["patient_id"]) & ~straddles]
        samples, development = (
            with_ratings(rows, nodules, settings.labels, settings.keep) for rows in (samples, development)
        )
    return {
        "selection": selection,
        "splits": splits,
        "samples": samples,
        "development": development[development["role"] != TEST],
    }
