"""Selects the features to which a lasso or an elastic net gives weight."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path

from nodulelab.steps.settings import Penalised
from nodulelab.steps.statistics import DECIMALS, TINY, candidates, indicators, unit_columns
from nodulelab.steps.training import Entries, Training

# The penalties that are tried in turn until enough features have weight, as shares of the one that keeps none.
PATH = np.geomspace(1, 0.01, 31)[1:]


class _Regression:
    """Least squares on the classes' indicators. With several classes, a feature has weight for all or for none."""

    def __init__(self, features: np.ndarray, labels: np.ndarray) -> None:
        classes, scale = indicators(labels), np.sqrt(len(labels))
        targets = unit_columns(classes[:, 1:] if classes.shape[1] == 2 else classes) * scale
        features = unit_columns(features) * scale
        pull = np.linalg.norm(targets.T @ features, axis=0) / len(labels)
        # Coordinate descent stops a little early, so its result would otherwise depend on the order of the columns.
        self.order = np.argsort(-pull.round(DECIMALS), kind="stable")
        self.features = np.asfortranarray(features[:, self.order])
        self.targets = np.asfortranarray(targets[:, 0] if targets.shape[1] == 1 else targets)
        self.largest_pull = pull.max()
        self._paths: dict[float, list[np.ndarray]] = {}

    def _weights(self, penalty: float, l1_ratio: float, start: np.ndarray | None = None) -> np.ndarray:
        with warnings.catch_warnings():
            # Near-copies trade weight long after it is settled which features have any.
            warnings.simplefilter("ignore", ConvergenceWarning)
            weights = enet_path(
                self.features,
                self.targets,
                l1_ratio=l1_ratio,
                alphas=np.array([penalty * self.largest_pull / l1_ratio]),
                coef_init=None if start is None else start.copy(),
                precompute=False,
                check_input=False,
            )[1]
        return weights[..., 0]

    def _largest_first(self, weights: np.ndarray) -> np.ndarray:
        sizes = np.linalg.norm(np.atleast_2d(weights), axis=0)
        return self.order[np.argsort(-sizes, kind="stable")[: max(1, (sizes > TINY).sum())]]

    def at_penalty(self, penalty: float, l1_ratio: float) -> np.ndarray:
        return self._largest_first(self._weights(penalty, l1_ratio))

    def at_least(self, count: int, l1_ratio: float) -> np.ndarray:
        """The features with weight at the first penalty of the path that has so many, or else at its last."""
        path = self._paths.setdefault(l1_ratio, [])
        for place, penalty in enumerate(PATH):
            if place == len(path):
                path.append(self._weights(penalty, l1_ratio, path[-1] if path else None))
            found = self._largest_first(path[place])
            if len(found) >= min(count, len(self.order)):
                break
        return found


def penalised(training: Training, step: Penalised, entries: Entries) -> Iterator[np.ndarray]:
    offered = candidates(training.features)
    regression = _Regression(training.features[:, offered], training.labels)
    for entry in entries:
        l1_ratio = entry.get("l1_ratio", 1)
        if regression.largest_pull < TINY:
            found = regression.order[:1]
        elif "penalty" in entry:
            found = regression.at_penalty(entry["penalty"], l1_ratio)
        else:
            found = regression.at_least(entry["keep"], l1_ratio)
        yield offered[found[: entry.get("keep")]]
