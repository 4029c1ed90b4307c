"""Paired differences in AUC, corrected for how many are made."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import norm

from nodulelab.evaluation.intervals import Z_95, Draws, interval
from nodulelab.evaluation.overlap import Covariance, inflation

SIZE, ACQUISITION = BASELINES = ("size", "acquisition")
COLUMNS = [
    *("family", "model", "reference", "difference", "low", "high", "p_value"),
    *("low_corrected", "high_corrected", "p_corrected"),
]


def _shifted_difference(model: Draws, reference: Draws) -> Draws:
    """One more than the difference lies between 0 and 2, so it gets an interval like any other metric."""
    return Draws(1 + model.values - reference.values, model.sway - reference.sway, model.patients, highest=2)


def _largest_deviations(differences: Sequence[Draws]) -> np.ndarray:
    """In each resample, the largest standardised deviation of any difference (the max-T method).

    Unlike Bonferroni's correction, this does not count models that agree with each other as separate chances.
    """
    drawn = np.array([each.values[1:] for each in differences])
    drawn = drawn[:, np.isfinite(drawn).all(0)]
    return (np.abs(drawn - drawn.mean(1, keepdims=True)) / np.maximum(drawn.std(1, keepdims=True), 1e-9)).max(0)


def _family(
    name: str, pairs: Sequence[tuple[str, str]], areas: Mapping[str, Draws], covariance: Covariance
) -> list[list[object]]:
    if not pairs:
        return []
    shifted = [_shifted_difference(areas[model], areas[reference]) for model, reference in pairs]
    largest = _largest_deviations(shifted)
    least_p = 1 / len(shifted[0].values)
    critical = max(Z_95, np.quantile(largest, 0.95)) if len(pairs) > 1 else Z_95
    rows: list[list[object]] = []
    for pair, draws in zip(pairs, shifted, strict=True):
        factor = inflation(draws.variance, covariance, *pair)
        plain, corrected = (np.subtract(interval(draws, factor, z), 1) for z in (Z_95, critical))
        # The score test, of which Wilson's interval is the inverse.
        statistic = abs(plain[0]) * np.sqrt(draws.trials(factor))
        p = max(2 * norm.sf(statistic), least_p)
        p_corrected = max(p, (largest >= statistic).mean()) if len(pairs) > 1 else p
        rows.append([name, *pair, *plain, p, *corrected[1:], p_corrected])
    return rows


def compare(areas: Mapping[str, Draws], covariance: Covariance) -> pd.DataFrame:
    """Each model against each baseline, and each pair of the others: families that are each corrected in itself."""
    models = [name for name in areas if name not in BASELINES]
    families = {f"against {base}": [(name, base) for name in models] for base in BASELINES if base in areas}
    families["between models"] = [(later, earlier) for earlier, later in combinations(models, 2)]
    rows = [row for name, pairs in families.items() for row in _family(name, pairs, areas, covariance)]
    return pd.DataFrame(rows, columns=COLUMNS)
