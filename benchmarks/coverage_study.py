"""A whole study in one process, through the product's own functions, beside the truth that it should find."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid
from sklearn.neural_network import MLPClassifier

from nodulelab.classifiers.catalogue import raw_scores
from nodulelab.classifiers.ensemble import Ensemble
from nodulelab.classifiers.search import Fitted, fit_nested, fit_validated
from nodulelab.classifiers.sweeps import Sweep, one_by_one
from nodulelab.evaluation.evaluate import evaluate
from nodulelab.evaluation.outcomes import Scored
from nodulelab.evaluation.predictions import gather
from nodulelab.sampling.folds import Fold
from nodulelab.sampling.scores import auc
from nodulelab.sampling.settings import Balance, Split
from nodulelab.sampling.splits import make_splits

NEW_ROWS = 10_000


class QuickRidge(ClassifierMixin, BaseEstimator):
    """Least squares on the labels. Scikit-learn's own would spend most of a simulation on checking its input."""

    def __init__(self, penalty: float = 1.0) -> None:
        self.penalty = penalty

    def fit(self, features: np.ndarray, labels: np.ndarray) -> Self:
        self.centre_, (rows, width) = features.mean(0), features.shape
        x, y = features - self.centre_, 4 * (labels - labels.mean())
        ridge = self.penalty * width * np.eye(min(rows, width))
        wide = rows < width
        self.weights_ = x.T @ np.linalg.solve(x @ x.T + ridge, y) if wide else np.linalg.solve(x.T @ x + ridge, x.T @ y)
        self.level_ = logit(labels.mean())
        return self

    def decision_function(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre_) @ self.weights_ + self.level_


@dataclass(frozen=True)
class Learner:
    """A `Classifier` of the search, and the protocol under which it is fitted."""

    estimator: Callable[..., Any]
    settings: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    protocol: Callable[..., Fitted] = fit_nested
    learns_ratings: bool = False
    sweep: Sweep = one_by_one
    steps: Sequence[Any] = ()

    def grid(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(dict(self.settings)))

    def build(self, settings: Mapping[str, Any], seed: int, rows: int) -> Any:
        estimator = self.estimator(**settings)
        return estimator.set_params(random_state=seed) if hasattr(estimator, "random_state") else estimator


LEARNERS = {
    "ridge": Learner(QuickRidge, {"penalty": [0.5, 5]}),
    "ensemble": Learner(Ensemble),
    # Stands in for a network: fitted by gradient descent from a random start, with validation patients.
    "perceptron": Learner(
        partial(MLPClassifier, (16,), learning_rate_init=0.01, alpha=1, max_iter=30), protocol=fit_validated
    ),
}


@dataclass(frozen=True)
class Cohort:
    """`nodules` has `nodule_id`, `patient_id` and `label`; `features` has each model's columns, row for row."""

    nodules: pd.DataFrame
    features: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Study:
    """By model and fold: the study's own raw scores, and the labels and raw scores of new patients."""

    outcomes: dict[str, dict[Fold, Scored]]
    new: dict[str, dict[Fold, tuple[np.ndarray, np.ndarray]]]


def fit_study(cohort: Cohort, new: Cohort | None, learner: Learner, seed: int, **split: Any) -> Study:
    """Each fold's models score another sample of the `new` patients, which makes their mean AUC precise cheaply."""
    settings = Split(**split)
    _, samples = make_splits(cohort.nodules, 2, settings, Balance(), seed, learner.protocol is fit_validated)
    folds, rng = samples.groupby(["repeat", "fold"]), np.random.default_rng(seed)
    study = Study({name: {} for name in cohort.features}, {name: {} for name in cohort.features})
    for name, values in cohort.features.items():
        features = pd.DataFrame(values, index=cohort.nodules["nodule_id"]).add_prefix("x")
        for key, rows in folds:
            table = pd.concat([rows, features.loc[rows["nodule_id"]].set_axis(rows.index)], axis=1)
            fitted = learner.protocol(table, features.columns, learner, seed)
            study.outcomes[name][Fold(*key)] = Scored(fitted.scores)
            if new:
                some = rng.permutation(len(new.nodules))[: NEW_ROWS // len(folds)]
                raw = raw_scores(fitted.learner.pipeline, new.features[name][some])
                study.new[name][Fold(*key)] = new.nodules["label"].to_numpy()[some], raw
    return study


def calibration_slope(labels: np.ndarray, odds: np.ndarray) -> float:
    return float(LogisticRegression(C=1e4).fit(odds.clip(-20, 20).reshape(-1, 1), labels).coef_[0, 0])


def judge(study: Study, seed: int) -> pd.DataFrame:
    """A row per model: its AUC and interval as reported, the `truth`, and the `p_value` between the first two.

    The `plain_` interval makes no allowance for shared training patients.
    """
    names = list(study.outcomes)
    predictions, choices = gather(study.outcomes, names, 0.5, primary=names[0])
    tables = evaluate(predictions, None, 0.5, seed, choices["overlap_covariance"])
    found = tables["metrics"].query("metric == 'auc'").set_index("model")[["value", "low", "high"]]
    plain = evaluate(predictions, None, 0.5, seed, {})["metrics"].query("metric == 'auc'").set_index("model")
    found = found.join(plain[["low", "high"]].add_prefix("plain_"))
    for name, folds in study.new.items():
        own = predictions[predictions["model"] == name]
        found.loc[name, "own_slope"] = calibration_slope(own["label"], logit(own["score"].to_numpy()))
        if folds:
            fits = [choices["models"][name]["folds"][fold.name]["calibration"] for fold in folds]
            labels, raws = zip(*folds.values(), strict=True)
            odds = [fit["slope"] * raw + fit["intercept"] for fit, raw in zip(fits, raws, strict=True)]
            found.loc[name, "truth"] = np.mean(list(map(auc, labels, raws)))
            found.loc[name, "slope"] = calibration_slope(np.concatenate(labels), np.concatenate(odds))
    return found.assign(p_value=tables["comparisons"]["p_value"][:1].reindex(range(len(found))).to_numpy())


def summary(judged: Sequence[pd.DataFrame]) -> dict[str, float]:
    rows = pd.concat(judged)
    errors = rows["value"] - rows["truth"]
    return {
        "truth": rows["truth"].mean(),
        "bias": errors.mean(),
        "bias_error": errors.sem(),
        "coverage": rows["truth"].between(rows["low"], rows["high"]).mean(),
        "plain_coverage": rows["truth"].between(rows["plain_low"], rows["plain_high"]).mean(),
        "alarms": (rows["p_value"].dropna() < 0.05).mean(),
        **rows[["slope", "own_slope"]].median(),
    }
