"""Readers' ratings as training targets. They are never inputs: a new scan has none."""

import numpy as np
import pandas as pd

from nodulelab.imaging.crops import ORIGINAL
from nodulelab.sampling.keeping import keep_reasons
from nodulelab.sampling.label_settings import Keep, Labels
from nodulelab.sampling.labels import by_column, own_labels
from nodulelab.sampling.splits import EXTRA, TRAIN

NO_LABEL = -1
# LIDC-IDRI's other eight ratings, each with its highest value; the lowest is 1.
READERS_SCORES = {
    "subtlety": 5,
    "internal_structure": 4,
    "calcification": 6,
    "sphericity": 5,
    "margin": 5,
    "lobulation": 5,
    "spiculation": 5,
    "texture": 5,
}


def rating_targets(nodules: pd.DataFrame, rating_3: str) -> pd.DataFrame:
    """Values from 0 to 1, or NaN. The first is what the score should follow.

    That is the nodules' `label`, or else the share of readers whom the rule counts as saying malignant.
    """
    ratings = nodules["ratings"].explode().astype(float)
    at_least = {
        least: (ratings >= least - 0.5).astype(float).where(ratings.notna()).groupby(level=0).mean()
        for least in (2, 3, 4, 5)
    }
    vote = {"benign": at_least[4], "malignant": at_least[3], "drop": (at_least[3] + at_least[4]) / 2}[rating_3]
    targets = {"score": nodules["label"].astype(float) if nodules["label"].notna().any() else vote}
    targets |= {f"at_least_{least}": share for least, share in at_least.items()}
    for name, highest in READERS_SCORES.items():
        if name in nodules and pd.api.types.is_numeric_dtype(nodules[name]):
            targets[name] = ((nodules[name] - 1) / (highest - 1)).clip(0, 1)
    return nodules[["nodule_id"]].join(pd.DataFrame(targets).add_prefix("target_"))


def with_ratings(samples: pd.DataFrame, nodules: pd.DataFrame, rule: Labels, keep: Keep | None = None) -> pd.DataFrame:
    """Add the targets, and as `extra` rows the rated nodules that the label rule left out.

    A fold gets those of every patient whom it neither validates nor tests on. Rows that `keep` leaves out are no
    part of the study, and lend it nothing.
    """
    kept = nodules[keep_reasons(nodules, keep).isna()]
    nodules = kept.assign(label=own_labels(kept, rule)[0]) if by_column(nodules, rule) else kept
    rated = nodules[nodules["ratings"].map(len) > 0]
    if rated.empty:
        return samples
    unused = rated.loc[~rated["nodule_id"].isin(samples["nodule_id"]), ["nodule_id", "patient_id"]]
    parts = []
    for (repeat, fold), rows in samples.groupby(["repeat", "fold"]):
        extra = unused[~unused["patient_id"].isin(rows["patient_id"][rows["role"] != TRAIN])]
        parts += [rows, extra.assign(label=np.int64(NO_LABEL), copy=ORIGINAL, repeat=repeat, fold=fold, role=EXTRA)]
    targets = rating_targets(nodules, rule.rating_3)
    return pd.concat(parts, ignore_index=True).merge(targets, on="nodule_id", how="left")
