"""Paired differences in AUC, corrected for how many are made."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from nodulelab.evaluation.intervals import ALPHA, Draws, interval
from nodulelab.evaluation.overlap import Covariance, inflation
from nodulelab.evaluation.settings import BASELINES

COLUMNS = [
    *("family", "model", "reference", "difference", "low", "high", "p_value"),
    *("low_corrected", "high_corrected", "p_corrected"),
]


def _shifted_difference(model: Draws, reference: Draws) -> Draws:
    """One more than the difference lies between 0 and 2, so it gets an interval like any other metric."""
    return Draws(1 + model.values - reference.values, model.sway - reference.sway, model.patients, highest=2)


def _least_p_values(differences: Sequence[Draws]) -> np.ndarray:
    """In each resample, the p-value of the largest standardised deviation of any difference (the max-T method).

    Unlike Bonferroni's correction, this does not count models that agree with each other as separate chances.
    """
    drawn = np.array([each.values[1:] for each in differences])
    drawn = drawn[:, np.isfinite(drawn).all(0)]
    deviations = np.abs(drawn - drawn.mean(1, keepdims=True)) / np.maximum(drawn.std(1, keepdims=True), 1e-9)
    return 2 * ndtr(-deviations.max(0))


def _family(
    name: str, pairs: Sequence[tuple[str, str]], areas: Mapping[str, Draws], covariance: Covariance
) -> list[list[object]]:
    if not pairs:
        return []
    shifted = [_shifted_difference(areas[model], areas[reference]) for model, reference in pairs]
    by_chance = _least_p_values(shifted)
    stricter = min(ALPHA, np.quantile(by_chance, ALPHA)) if len(pairs) > 1 else ALPHA
    rows: list[list[object]] = []
    for pair, draws in zip(pairs, shifted, strict=True):
        factor = inflation(draws.variance, covariance, *pair)
        plain, corrected = (np.subtract(interval(draws, factor, alpha), 1) for alpha in (ALPHA, stricter))
        # The score test, of which Wilson's interval is the inverse.
        statistic = abs(plain[0]) * np.sqrt(draws.trials(factor))
        p = 2 * stdtr(draws.patients, -statistic)
        p_corrected = max(p, (by_chance <= p).mean()) if len(pairs) > 1 else p
        # The resamples cannot vouch for anything rarer than one of them.
        p, p_corrected = np.maximum([p, p_corrected], 1 / len(draws.values))
        rows.append([name, *pair, *plain, p, *corrected[1:], p_corrected])
    return rows


def compare(areas: Mapping[str, Draws], covariance: Covariance) -> pd.DataFrame:
    """Each model against each baseline, and each pair of the others: families that are each corrected in itself."""
    models = [name for name in areas if name not in BASELINES]
    families = {f"against {base}": [(name, base) for name in models] for base in BASELINES if base in areas}
    families["between models"] = [(later, earlier) for earlier, later in combinations(models, 2)]
    rows = [row for name, pairs in families.items() for row in _family(name, pairs, areas, covariance)]
    return pd.DataFrame(rows, columns=COLUMNS)
