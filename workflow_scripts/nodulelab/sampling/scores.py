"""The AUC by which epochs, settings and models are chosen, and the tables of raw scores."""

import numpy as np
import pandas as pd

SAMPLE_COLUMNS = ["nodule_id", "patient_id", "copy", "repeat", "fold", "role", "label"]


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """`scores` has one column for two classes; otherwise one per class, each taken against the rest."""
    scores = scores.reshape(len(labels), -1)
    areas = []
    for label, column in zip(np.unique(labels)[-scores.shape[1] :], scores.T, strict=True):
        negatives, positives = np.sort(column[labels != label]), column[labels == label]
        below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
        areas.append(below.mean() / (2 * len(negatives)))
    return float(np.mean(areas))


def raw_table(samples: pd.DataFrame, raw: np.ndarray) -> pd.DataFrame:
    """Uncalibrated scores on the scale of log-odds: `raw_0` for two classes, else log-probabilities."""
    columns = {f"raw_{index}": column.astype(float) for index, column in enumerate(raw.T)}
    return samples[SAMPLE_COLUMNS].assign(**columns).reset_index(drop=True)
