"""The rows of the one fit that is exported."""

import numpy as np
import pandas as pd

from nodulelab.imaging.crops import ORIGINAL
from nodulelab.sampling.settings import Balance
from nodulelab.sampling.splits import TEST, TRAIN, balanced


def development_samples(splits: pd.DataFrame, balance: Balance, seed: int) -> pd.DataFrame:
    """Every nodule that some fold learns from: all in cross-validation, and all but the tested of one hold-out."""
    seen = splits[splits["role"] != TEST].drop_duplicates("nodule_id").sort_values("nodule_id")
    rows = seen[["nodule_id", "patient_id", "label"]].assign(copy=ORIGINAL, repeat=0, fold=0, role=TRAIN)
    return balanced(rows.reset_index(drop=True), balance.dump(), np.random.default_rng(seed))
