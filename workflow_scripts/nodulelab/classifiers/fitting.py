"""Fits one classifier on every fold of a study, and on all its patients for export."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from nodulelab.classifiers.search import Fitted, fit_nested, fit_validated
from nodulelab.classifiers.settings import ALL_PATIENTS, Classifier, Tuning
from nodulelab.classifiers.storage import save_fits
from nodulelab.features.sets import StoredFeatures
from nodulelab.methods import code
from nodulelab.runtime.job import log
from nodulelab.sampling.folds import Fold
from nodulelab.storage.files import write_table
from nodulelab.storage.layout import ClassifierFiles


@dataclass(frozen=True)
class _Result:
    scores: pd.DataFrame
    search: pd.DataFrame
    stored: dict[str, Any] | None


def _fit(table: pd.DataFrame, columns: list[str], classifier: Classifier, tuning: Tuning, keep: bool) -> _Result:
    """One thread, so that results do not depend on the number of cores."""

    def fit() -> Fitted:
        if tuning.nested:
            return fit_nested(table, columns, classifier, tuning.seed)
        return fit_validated(table, columns, classifier, tuning.seed, tuning.cross_validation)

    with threadpool_limits(1), code.blamed_on(classifier.reference, loaded=True, when=classifier.needs_trial):
        fitted = fit()
    return _Result(fitted.scores, fitted.search, {"pipeline": fitted.pipeline, "columns": columns} if keep else None)


def fit_everywhere(
    features: StoredFeatures, classifier: Classifier, tuning: Tuning, files: ClassifierFiles, threads: int, leaks: bool
) -> None:
    """A fold that lacks one of the feature sets is passed over."""
    folds: list[Fold | None] = [*features.study.folds, *[None] * tuning.nested]
    done: list[Fold | None] = []

    def tasks() -> Any:
        for fold in folds:
            table, columns = features.table(fold) if fold else features.join(features.study.read("development"))
            if columns:
                done.append(fold)
                keep = fold is None or fold.repeat == 0 or tuning.keeps_every_fit
                yield delayed(_fit)(table, list(columns), classifier, tuning, keep)

    # Forked workers need not import anything again, a user's class included.
    classifier.implementation()
    fitted = Parallel(threads, backend="multiprocessing", max_nbytes=None)(tasks())
    results = dict(zip(done, fitted, strict=True))
    final = results.pop(None, None)
    for fold, result in results.items():
        best = result.search[result.search["chosen"]].iloc[0]
        log.debug("%s: %s, validation AUC %.3f", fold and fold.name, best["settings"], best["validation_auc"])

    tables = {
        "scores": [result.scores for result in results.values()],
        "search": [result.search for result in results.values()],
        "final_scores": [final.scores] if final else [],
    }
    for name, parts in tables.items():
        write_table(pd.concat(parts or [pd.DataFrame()], ignore_index=True), files.path(name), leaks)
    save_fits(files.fits, {fold.name: result.stored for fold, result in results.items() if fold and result.stored})
    save_fits(files.final_fit, {ALL_PATIENTS: final.stored} if final else {})
