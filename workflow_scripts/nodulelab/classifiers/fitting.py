"""Fits one classifier on every fold of a study, and on all its patients for export."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from nodulelab.classifiers.catalogue import preparation
from nodulelab.classifiers.learner import Learner
from nodulelab.classifiers.search import fit_nested, fit_validated
from nodulelab.classifiers.settings import ALL_PATIENTS, Classifier, Tuning
from nodulelab.classifiers.storage import save_learners
from nodulelab.features.sets import StoredFeatures
from nodulelab.guards.errors import stop_on
from nodulelab.methods import code
from nodulelab.runtime.job import forking, log
from nodulelab.sampling.folds import Fold
from nodulelab.steps.chain import kept_table, label_free_problems
from nodulelab.steps.training import Rows
from nodulelab.storage.files import write_table
from nodulelab.storage.layout import ClassifierFiles


@dataclass(frozen=True)
class _Result:
    """`fold` is None for the fit on all patients. `learner` is None where it need not be stored."""

    fold: Fold | None
    scores: pd.DataFrame
    search: pd.DataFrame
    kept: np.ndarray | None
    learner: Learner | None


def rows_for_steps(
    features: StoredFeatures, table: pd.DataFrame, columns: Sequence[str], classifier: Classifier
) -> Rows:
    repeats = features.repeats(table, columns) if classifier.needs_repeats else None
    return Rows(features.cohort_columns(table, classifier.needed_columns), repeats)


def _fit(
    fold: Fold | None,
    table: pd.DataFrame,
    columns: Sequence[str],
    rows: Rows,
    classifier: Classifier,
    tuning: Tuning,
    place: str,
) -> _Result:
    """One thread, so that results do not depend on the number of cores."""
    protocol = fit_nested if tuning.nested else fit_validated
    with (
        threadpool_limits(1),
        code.blamed_on(classifier.reference, loaded=True, when=classifier.needs_trial),
        warnings.catch_warnings(),
    ):
        # scikit-learn is pinned, and would say at each of thousands of fits what a later release renames.
        warnings.filterwarnings("ignore", category=FutureWarning, module="sklearn")
        fitted = protocol(table, columns, classifier, tuning.seed, tuning.cross_validation, rows)
    log.info("fit %s", place)
    stored = fold is None or fold.repeat == 0 or tuning.keeps_every_fit
    kept = fitted.learner.chain.kept if fitted.learner.chain else None
    return _Result(fold, fitted.scores, fitted.search, kept, fitted.learner if stored else None)


def _tasks(features: StoredFeatures, classifier: Classifier, tuning: Tuning) -> Iterator[Any]:
    """A fold that lacks one of the feature sets is passed over."""
    folds = [*features.study.folds, *[None] * tuning.nested]
    for number, fold in enumerate(folds):
        table, columns = features.table(fold) if fold else features.join(features.study.read("development"))
        if columns:
            rows = rows_for_steps(features, table, columns, classifier)
            if classifier.steps and not number:
                # Only a verdict comes of this, so it may look at every row.
                prepared = preparation().fit_transform(table[list(columns)].to_numpy(float))
                stop_on(label_free_problems(classifier.steps, prepared, rows))
            yield delayed(_fit)(fold, table, columns, rows, classifier, tuning, f"{number + 1}/{len(folds)}")


def fit_everywhere(
    features: StoredFeatures, classifier: Classifier, tuning: Tuning, files: ClassifierFiles, threads: int, leaks: bool
) -> None:
    # Forked workers need not import anything again, a user's class included.
    classifier.implementation()
    results = Parallel(threads, backend=forking(), max_nbytes=None)(_tasks(features, classifier, tuning))
    folds, final = ([each for each in results if (each.fold is None) == last] for last in (False, True))

    selecting = folds and any(step.selects for step in classifier.steps)
    tables = {
        "scores": [each.scores for each in folds],
        "search": [each.search for each in folds],
        "final_scores": [each.scores for each in final],
        "kept": [kept_table([each.kept for each in folds], folds[0].learner.columns)] if selecting else [],
    }
    for name, parts in tables.items():
        write_table(pd.concat(parts or [pd.DataFrame()], ignore_index=True), files.path(name), leaks)
    save_learners(files.fits, {each.fold.name: each.learner for each in folds if each.learner})
    save_learners(files.final_fit, {ALL_PATIENTS: final[0].learner} if final else {})
