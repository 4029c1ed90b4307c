"""Joins several models' raw scores with weights fitted on patients whom none of them trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from nodulelab.evaluation.outcomes import Outcomes, Scored, Unscored, complete, shared_rows
from nodulelab.sampling.scores import SAMPLE_COLUMNS, platt
from nodulelab.sampling.splits import VALIDATION

# Members agree closely and validation patients are few, so free weights would mostly fit noise.
PULL_TO_EQUAL = 5.0


def fit_stack(raws: Mapping[str, np.ndarray], labels: np.ndarray) -> dict[str, float]:
    """Each member's weight: its own calibration slope, times a share that is pulled towards an equal one."""
    slopes = np.array([platt(raw[:, 0], labels)[0] for raw in raws.values()])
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


def stack_fold(members: Mapping[str, pd.DataFrame]) -> Scored:
    """The weighted sum of one fold's raw scores, with the `weights` among its facts."""
    tables = shared_rows(members)
    rows = next(iter(tables.values()))[SAMPLE_COLUMNS]
    raws = {name: table[["raw_0"]].to_numpy() for name, table in tables.items()}
    held = (rows["role"] == VALIDATION).to_numpy()
    weights = fit_stack({name: raw[held] for name, raw in raws.items()}, rows["label"].to_numpy()[held])
    return Scored(rows.assign(raw_0=stacked(raws, weights)), {"weights": weights})


def stack_folds(members: Mapping[str, Outcomes]) -> Outcomes:
    """A stack of those members that were scored in every fold."""
    usable, folds = complete(members), next(iter(members.values()))
    if not usable:
        return dict.fromkeys(folds, Unscored("none of its members was scored"))
    return {fold: stack_fold({name: scored[fold].rows for name, scored in usable.items()}) for fold in folds}
