"""Joins several models' raw scores with weights fitted on validation patients, whom none of them trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from nodulelab.evaluation.calibration import fit_calibration

# Members agree closely and validation patients are few, so free weights would mostly fit noise.
PULL_TO_EQUAL = 5.0


def fit_stack(raws: Mapping[str, np.ndarray], labels: np.ndarray) -> dict[str, float]:
    """Each member's weight: its own calibration slope, times a share that is pulled towards an equal one."""
    slopes = np.array([fit_calibration(raw, labels, 0.5)["slope"] for raw in raws.values()])
    odds = np.hstack(list(raws.values())) * slopes
    design = np.column_stack([odds - odds.mean(0), np.ones(len(odds))])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        joined, apart = design @ weights, np.append(weights[:-1] - weights[:-1].mean(), 0)
        value = (np.logaddexp(0, joined) - labels * joined).sum() + PULL_TO_EQUAL * apart @ apart
        return value, design.T @ (expit(joined) - labels) + 2 * PULL_TO_EQUAL * apart

    start = np.append(np.full(len(raws), 1 / len(raws)), 0)
    shares = minimize(loss, start, jac=True, bounds=[(0.01, 10)] * len(raws) + [(None, None)]).x[:-1]
    return dict(zip(raws, (shares / shares.sum() * slopes).tolist(), strict=True))


def stacked(raws: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> Any:
    return sum(weight * raws[name].astype(float) for name, weight in weights.items())
