"""DeLong's test of two AUCs, for test sets that meet its assumptions."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from nodulelab.sampling.scores import share_below


def delong_p(positive: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Two-sided, for two scores of the same independent cases."""
    if min(positive.sum(), (~positive).sum()) < 2:
        return np.nan
    apart = [
        share_below(first[side], first[~side]) - share_below(second[side], second[~side])
        for side in (positive, ~positive)
    ]
    difference, variance = abs(apart[0].mean()), sum(each.var(ddof=1) / len(each) for each in apart)
    if variance < 1e-20:
        return 1.0 if difference < 1e-10 else np.nan
    return float(2 * ndtr(-difference / np.sqrt(variance)))


def why_no_delong(predictions: pd.DataFrame) -> str | None:
    """It takes two classes, models that are the same for all cases, and cases that are independent."""
    if "score_1" in predictions:
        return "there are five classes"
    if "protocol" in predictions:
        return "test patients were also trained on"
    if predictions[["repeat", "fold"]].to_numpy().any():
        return "the scores come from several fits that share training patients"
    if predictions.duplicated(["model", "patient_id"]).any():
        return "some patients have several nodules"
    return None


def with_delong(comparisons: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Adds `p_delong`, which is missing where the test is not valid."""
    if why_no_delong(predictions):
        return comparisons.assign(p_delong=np.nan)
    scores = predictions.pivot(index=["nodule_id", "label"], columns="model", values="score")
    positive = scores.index.get_level_values("label").to_numpy() == 1
    pairs = comparisons[["model", "reference"]].to_numpy()
    found = [delong_p(positive, scores[model].to_numpy(), scores[other].to_numpy()) for model, other in pairs]
    return comparisons.assign(p_delong=np.array(found, float))
