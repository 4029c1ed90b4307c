"""Checks, before anything trains, that a cohort has what a study needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from nodulelab.cohorts.columns import BY_MODEL, KNOWN_AS, OUTLINE_REASON, OUTLINED_BY
from nodulelab.cohorts.identity import overlap_problems
from nodulelab.features.clinical import score_problems, score_values
from nodulelab.features.clinical_settings import Score
from nodulelab.features.tables import all_columns, categories
from nodulelab.guards import limits
from nodulelab.guards.errors import bullets, stop_on, suggestion
from nodulelab.sampling.giveaways import giveaways
from nodulelab.sampling.labels import size_is_known, taken
from nodulelab.sampling.ratings import READERS_SCORES
from nodulelab.sampling.settings import Facts, Needs
from nodulelab.sampling.splits import LEAST_PATIENTS
from nodulelab.storage.files import read_json
from nodulelab.storage.layout import CohortFiles

MOST_CATEGORIES = 20
ANSWERS = {"label", "label_text", "ratings", "n_readers", "nodule_id", "patient_id", "scan_id", KNOWN_AS}


@dataclass(frozen=True)
class Table:
    """A cohort's nodules, its `own_columns`, and why each of its `unreadable` columns is not one of numbers."""

    nodules: pd.DataFrame
    own_columns: Sequence[str] = ()
    unreadable: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, files: CohortFiles, withheld: Sequence[str]) -> Self:
        summary = read_json(files.summary)
        return cls(files.read("nodules"), all_columns(summary, withheld), summary["unreadable_columns"])


def _is_an_answer(nodules: pd.DataFrame, name: str) -> bool:
    return name in ANSWERS or (name in READERS_SCORES and "n_readers" in nodules)


def _is_free_text(values: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(values) and values.dropna().str.casefold().nunique() > MOST_CATEGORIES


def usable_columns(table: Table) -> list[str]:
    """What a study of all columns takes: no notes, names or dates. Numbers with a stray word stay, to be refused."""
    nodules, unreadable = table.nodules, table.unreadable
    return [
        name
        for name in table.own_columns
        if not _is_an_answer(nodules, name) and (name in unreadable or not _is_free_text(nodules[name]))
    ]


def _no_column(nodules: pd.DataFrame, name: str) -> str:
    return f"The cohort has no column '{name}'. {suggestion(name, list(nodules)[:200])}"


def _score_problems(nodules: pd.DataFrame, name: str, score: Score) -> list[str]:
    if problems := score_problems(nodules, score):
        return problems
    lacking = nodules["nodule_id"][score_values(nodules, score).isna()].tolist()
    return [
        f"The score {name} is compared on the same nodules as the models, but these have none. Fill in their cells, "
        f"or empty them and leave them out with 'keep':\n{bullets(lacking, 10)}"
    ] * bool(lacking)


def _one_class_batches(nodules: pd.DataFrame, column: str) -> list[str]:
    """Harmonising such a batch would take the class's own difference for the scanner's. A small one may be chance."""
    batches = nodules.groupby(categories(nodules[column]))[["patient_id", "label"]].nunique()
    return [
        f"All {row.patient_id} patients with {column} = '{batch}' are of one class, so harmonising by {column} would "
        "remove what tells the classes apart. Leave them out with 'keep', or drop that step."
        for batch, row in batches.iterrows()
        if row.label == 1 and row.patient_id >= LEAST_PATIENTS
    ]


def _column_problems(nodules: pd.DataFrame, names: Sequence[str], unreadable: Mapping[str, str]) -> list[str]:
    present = [name for name in names if name in nodules]
    filled = nodules[present].notna().groupby(nodules["label"]).any().all()
    problems = []
    for name in names:
        if name not in nodules:
            problems.append(_no_column(nodules, name))
        elif _is_an_answer(nodules, name):
            problems.append(
                f"The column '{name}' cannot be a feature: it is an id or the readers' opinion, which a new scan lacks."
            )
        elif not filled[name]:
            problems.append(f"The column '{name}' is empty for a whole class, so it would give the label away.")
        elif name in unreadable:
            problems.append(unreadable[name])
        elif _is_free_text(nodules[name]):
            count = nodules[name].nunique()
            problems.append(f"The column '{name}' has {count} different texts; a feature may have {MOST_CATEGORIES}.")
    return problems


def _outlining_settled(nodules: pd.DataFrame) -> pd.Series:
    """Whether each has a mask, or the model tried and drew none. That depends on the scan alone, not on the class."""
    return nodules["has_mask"] | nodules[OUTLINE_REASON].notna()


def _has_masks(nodules: pd.DataFrame) -> bool:
    return bool(_outlining_settled(nodules).all() and nodules["has_mask"].any())


def _known_patients(nodules: pd.DataFrame, builtins: Sequence[str]) -> list[str]:
    known = nodules[nodules[KNOWN_AS] != ""].drop_duplicates("patient_id")
    pairs = zip(known["patient_id"], known[KNOWN_AS], strict=True)
    listed = bullets([ours if ours == theirs else f"{ours}, who is {theirs}" for ours, theirs in pairs], 10)
    return [
        f"{' and '.join(builtins)} learned from {len(known):,} of this study's patients, who are in LIDC-IDRI, so its "
        f"results would be too good. Leave out the ready-made model, or these patients:\n{listed}"
    ] * bool(len(known))


def _unmet_needs(nodules: pd.DataFrame, needs: Needs, unreadable: Mapping[str, str]) -> list[str]:
    """`nodules` are those that the study takes, with its labels."""
    problems = _column_problems(nodules, needs.columns, unreadable)
    problems += [_no_column(nodules, name) for name in needs.batches if name not in nodules]
    problems += [problem for name, score in needs.scores.items() for problem in _score_problems(nodules, name, score)]
    problems += _known_patients(nodules, needs.builtins) if needs.builtins else []
    lacking = nodules["nodule_id"][~_outlining_settled(nodules)].tolist()
    if needs.masks == "required" and not nodules["has_mask"].any():
        problems.append(
            "This method needs masks, and the cohort has none. Add masks, let the model draw them with "
            "'outline: true' in the cohort, or use the preset best, which needs none."
        )
    elif needs.masks and 0 < len(lacking) < len(nodules):
        problems.append(
            "This study uses masks, so every nodule needs one. Draw the rest, or let the model outline all nodules "
            f"alike with 'outline: true' in the cohort. These have none:\n{bullets(lacking, 10)}"
        )
    if needs.size and not size_is_known(nodules):
        problems.append(
            "A model uses size, but the cohort lacks sizes for one class or both. Add masks or a column diameter_mm."
        )
    return problems


def _external_problems(training: pd.DataFrame, external: Table, needs: Needs) -> list[str]:
    """What keeps a second cohort from being an external test."""
    nodules = taken(external.nodules, needs.labels, needs.keep, external=True)
    if needs.masks and _has_masks(training):
        needs = needs.model_copy(update={"masks": "required"})
    problems = _unmet_needs(nodules, needs, external.unreadable)
    if nodules["label"].nunique() < 2:
        problems.append(f"It needs both classes, and has {nodules['label'].value_counts().to_dict()}.")
    return overlap_problems(training, external.nodules) + [f"External cohort: {problem}" for problem in problems]


def check_study(cohort: Table, external: Sequence[Table], needs: Needs) -> Facts:
    """Stops with all that the cohorts lack."""
    nodules, problems = taken(cohort.nodules, needs.labels, needs.keep), []
    if needs.all_columns:
        own = cohort.own_columns
        needs = needs.model_copy(update={"columns": list(dict.fromkeys([*needs.columns, *own]))})
        problems += ["The cohort's table has no further columns to learn from."] * (not own)
    problems += _unmet_needs(nodules, needs, cohort.unreadable)
    problems += [] if problems else giveaways(nodules, needs.columns)
    problems += [each for name in needs.batches if name in nodules for each in _one_class_batches(nodules, name)]
    if needs.labels.column in needs.columns:
        problems.append(f"The column '{needs.labels.column}' holds the labels, so it cannot be a feature.")
    if needs.pairwise and len(nodules) > limits.PAIRWISE_NODULES:
        problems.append(
            f"svm_rbf and knn compare every pair of nodules, and are limited to {limits.PAIRWISE_NODULES:,}; this "
            f"study has {len(nodules):,}. Set the cohort's negatives_per_positive, or use svm_linear or logistic."
        )
    stop_on(problems + [each for other in external for each in _external_problems(cohort.nodules, other, needs)])
    return Facts(
        sizes=size_is_known(nodules),
        masks=_has_masks(nodules),
        outlines=bool((nodules[OUTLINED_BY] == BY_MODEL).any()),
        volumes=bool(nodules["has_volume"].any()),
    )
