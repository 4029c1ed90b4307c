"""Paired differences in AUC, corrected for how many are made."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from nodulelab.evaluation.bootstrap import interval

SIZE = "size"
COLUMNS = [
    *("family", "model", "reference", "difference", "low", "high", "p_value"),
    *("low_corrected", "high_corrected", "p_corrected"),
]


def _family(name: str, pairs: Sequence[tuple[str, str]], areas: Mapping[str, np.ndarray]) -> list[list[object]]:
    """Corrects by the largest standardised deviation in each resample (the max-T method).

    Unlike Bonferroni's, this does not count models that agree with each other as separate chances.
    """
    if not pairs:
        return []
    differences = np.array([areas[model] - areas[reference] for model, reference in pairs])
    observed, drawn = differences[:, 0], differences[:, 1:][:, np.isfinite(differences[:, 1:]).all(0)]
    errors = np.maximum(drawn.std(1), 1e-12)
    deviations = np.abs(drawn - observed[:, None]) / errors[:, None]
    largest = deviations.max(0)
    reach = np.quantile(largest, 0.95) * errors
    rows = []
    for index, pair in enumerate(pairs):
        value, plain = observed[index], interval(differences[index])
        p, corrected = (
            (1 + (null >= abs(value) / errors[index]).sum()) / (1 + len(null)) for null in (deviations[index], largest)
        )
        rows.append(
            [name, *pair, value, plain["low"], plain["high"], p, value - reach[index], value + reach[index], corrected]
        )
    return rows


def compare(areas: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Each model against size, and each pair of the others: two families, each corrected in itself."""
    models = [name for name in areas if name != SIZE]
    against_size = [(name, SIZE) for name in models if SIZE in areas]
    between = [(later, earlier) for earlier, later in combinations(models, 2)]
    rows = _family("against size", against_size, areas) + _family("between models", between, areas)
    return pd.DataFrame(rows, columns=COLUMNS)
