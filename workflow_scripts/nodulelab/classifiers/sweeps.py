"""Tries every setting of a grid, sharing the work that settings have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics.pairwise import euclidean_distances

from nodulelab.classifiers.catalogue import raw_scores
from nodulelab.classifiers.trees import fitted

# Distances and kernel take 16 bytes per pair of rows, which is 2.3 GB here. Beyond, libsvm's own cache does.
SHARED_KERNEL_ROWS = 12_000

Grid = Sequence[Mapping[str, Any]]
Build = Callable[[Mapping[str, Any]], Any]
# A setting's place in the grid, its raw scores for the queries, and its fitted estimator if that can be stored.
Trials = Iterator[tuple[int, np.ndarray, Any]]
Sweep = Callable[[Build, Grid, np.ndarray, np.ndarray, np.ndarray], Trials]


def one_by_one(build: Build, grid: Grid, features: np.ndarray, targets: np.ndarray, queries: np.ndarray) -> Trials:
    for place, settings in enumerate(grid):
        estimator = fitted(build(settings), features, targets)
        yield place, raw_scores(estimator, queries), estimator


def shared_kernel(build: Build, grid: Grid, features: np.ndarray, targets: np.ndarray, queries: np.ndarray) -> Trials:
    """Matrix products give all distances, which libsvm would compute pair by pair for each setting."""
    if len(grid) == 1 or len(features) + len(queries) > SHARED_KERNEL_ROWS:
        yield from one_by_one(build, grid, features, targets, queries)
        return
    distances = [euclidean_distances(rows, features, squared=True) for rows in (features, queries)]
    kernels = [np.empty_like(each) for each in distances]
    for gamma in {settings["gamma"] for settings in grid}:
        for squares, kernel in zip(distances, kernels, strict=True):
            np.exp(np.multiply(squares, -gamma, out=kernel), out=kernel)
        for place, settings in enumerate(grid):
            if settings["gamma"] == gamma:
                with config_context(assume_finite=True):
                    estimator = build({**settings, "kernel": "precomputed"}).fit(kernels[0], targets)
                    raw = raw_scores(estimator, kernels[1])
                yield place, raw, None


def shared_rounds(build: Build, grid: Grid, features: np.ndarray, targets: np.ndarray, queries: np.ndarray) -> Trials:
    """A shorter run of boosting is the start of the longest."""
    longest = fitted(build(max(grid, key=lambda settings: settings["n_estimators"])), features, targets)
    for place, settings in enumerate(grid):
        estimator = copy(longest).set_params(**settings)
        for name in ("estimators_", "estimator_weights_", "estimator_errors_"):
            setattr(estimator, name, getattr(longest, name)[: settings["n_estimators"]])
        yield place, raw_scores(estimator, queries), estimator
