"""Which features a classifier relies on."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.classifiers.catalogue import raw_scores
from nodulelab.sampling.scores import auc

SHUFFLES = 3
RADIOMIC_CLASSES = "shape|firstorder|glcm|glrlm|glszm|gldm|ngtdm"


def family(column: str) -> str:
    """Near-copies hide each other's importance, so directions, units and a radiomic class's features go together."""
    return re.sub(r"(_d\d+)?_a\d+$|_\d{3,}$|=.*", "", re.sub(rf"(_(?:{RADIOMIC_CLASSES}))_.*", r"\1", column))


def importance(pipeline: Any, table: pd.DataFrame, columns: Sequence[str], seed: int) -> pd.DataFrame:
    """The validation AUC that is lost when one family of columns is shuffled."""
    rows = table[table["role"] == "validation"]
    features, labels = rows[list(columns)].to_numpy(float), rows["label"].to_numpy()
    families = np.array([family(column) for column in columns])
    rng = np.random.default_rng(seed)
    intact = auc(labels, raw_scores(pipeline, features))
    losses = []
    for name in dict.fromkeys(families):
        shuffled = [np.where(families == name, rng.permutation(features), features) for _ in range(SHUFFLES)]
        areas = [auc(labels, raw) for raw in np.split(raw_scores(pipeline, np.vstack(shuffled)), SHUFFLES)]
        losses.append(
            {"features": str(name), "columns": int((families == name).sum()), "auc_lost": intact - np.mean(areas)}
        )
    return pd.DataFrame(losses)
