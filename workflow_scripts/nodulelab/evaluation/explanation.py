"""Which of a study's models is explained, and the importance of its features in every stored fold."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nodulelab.classifiers.storage import load_learners
from nodulelab.evaluation.importance import MOST_FEATURES, SHUFFLES, Shuffling, family, feature
from nodulelab.evaluation.leader import leading_parts
from nodulelab.evaluation.settings import BASELINES
from nodulelab.features.sets import StoredFeatures
from nodulelab.features.settings import Inputs
from nodulelab.planning.study import Study
from nodulelab.storage.files import file_digest
from nodulelab.storage.layout import StudyFiles
from nodulelab.storage.memo import Memo, digest


def explained_classifier(study: Study, choices: Mapping[str, Any]) -> str | None:
    """The leading model or a member of it; or else the best classifier of the most feature sets."""
    scored, parts = choices["models"], leading_parts(study, choices)
    return max(
        (name for name in study.models if name in scored and name not in BASELINES),
        key=lambda name: (name in parts, len(study.models[name].features), scored[name]["validation_auc"]),
        default=None,
    )


def _losses(study: Study, model: str, features: StoredFeatures) -> list[dict[str, list[Any]]]:
    """The columns of both tables."""

    def single(column: str) -> str:
        """An embedding's units mean nothing by themselves, and something else in each fold."""
        return family(column) if family(column) in study.networks else feature(column)

    files, settings = features.study, study.models[model]
    learners, families, singles = load_learners(files.classifier(model).fits, settings), [], []
    for fold in (fold for fold in files.folds if fold.name in learners):
        table = features.table(fold)[0]
        batches = features.cohort_columns(table, settings.needed_columns)
        shuffling = Shuffling(learners[fold.name], table, study.seed, batches, max(2, -(-SHUFFLES // len(learners))))
        families.append(shuffling.losses().assign(model=model, fold=fold.name))
        singles.append(shuffling.losses(single, MOST_FEATURES).assign(model=model, fold=fold.name))
    tables = (pd.concat(parts or [pd.DataFrame()]) for parts in (families, singles))
    return [{name: table[name].tolist() for name in table.columns} for table in tables]


def importance_tables(study: Study, inputs: Mapping[str, Mapping[str, Any]], memo: Memo) -> dict[str, pd.DataFrame]:
    """By family of features, and by single feature. `inputs` says where each model's features lie."""
    files = StudyFiles.named(study.name)
    found: list[dict[str, list[Any]]] = [{}, {}]
    if model := explained_classifier(study, files.choices):
        features = StoredFeatures(Inputs(**inputs[model]))
        data = features.digest(study.models[model].needed_columns), file_digest(files.classifier(model).fits)
        (found,) = memo.values("losses", [digest(model, study.seed, data)], lambda _: [_losses(study, model, features)])
    return dict(zip(("importance", "feature_importance"), map(pd.DataFrame, found), strict=True))
