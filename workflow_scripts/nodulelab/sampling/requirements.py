"""Checks, before anything trains, that a cohort has what a study needs."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nodulelab.cohorts.identity import overlap_problems
from nodulelab.guards import limits
from nodulelab.guards.errors import bullets, suggestion
from nodulelab.sampling.labels import size_is_known, taken
from nodulelab.sampling.ratings import READERS_SCORES

MOST_CATEGORIES = 20
ANSWERS = {"label", "ratings", "n_readers", "nodule_id", "patient_id", "scan_id"}


def _column_problem(nodules: pd.DataFrame, name: str) -> str | None:
    if name not in nodules:
        return f"The cohort has no column '{name}'. {suggestion(name, list(nodules))}"
    if name in ANSWERS or (name in READERS_SCORES and "n_readers" in nodules):
        return f"The column '{name}' cannot be a feature: it is an id or the readers' opinion, which a new scan lacks."
    values = nodules[name].dropna()
    if values.empty or nodules[name].notna().groupby(nodules["label"]).mean().min() == 0:
        return f"The column '{name}' is empty for a whole class, so it would give the label away."
    if pd.api.types.is_numeric_dtype(values):
        return None
    words = values[pd.to_numeric(values.str.replace(",", "."), errors="coerce").isna()]
    if len(words) < len(values) / 2:
        odd = (words if len(words) else values[values.str.contains(",")]).index[0]
        return f"The column '{name}' holds numbers, but nodule {nodules['nodule_id'][odd]} has '{values[odd]}'."
    if values.str.casefold().nunique() > MOST_CATEGORIES:
        return f"The column '{name}' has {values.nunique()} different texts; a feature may have {MOST_CATEGORIES}."
    return None


def unmet_needs(nodules: pd.DataFrame, needs: Mapping[str, Any]) -> list[str]:
    """`nodules` are those that the study takes, with its labels."""
    problems = [problem for name in needs["columns"] if (problem := _column_problem(nodules, name))]
    lacking = nodules["nodule_id"][~nodules["has_mask"]].tolist()
    if needs["masks"] == "required" and len(lacking) == len(nodules):
        problems.append(
            "This method needs masks, and the cohort has none. Add masks, or use a preset that needs none, "
            "such as texture_svm."
        )
    elif needs["masks"] and 0 < len(lacking) < len(nodules):
        problems.append(f"This study uses masks, so every nodule needs one. These have none:\n{bullets(lacking, 10)}")
    if needs["size"] and not size_is_known(nodules):
        problems.append(
            "A model uses size, but the cohort lacks sizes for one class or both. Add masks or a column diameter_mm."
        )
    return problems


def size_problems(nodules: pd.DataFrame, needs: Mapping[str, Any]) -> list[str]:
    if not needs["pairwise"] or len(nodules) <= limits.PAIRWISE_NODULES:
        return []
    return [
        f"svm_rbf and knn compare every pair of nodules, and are limited to {limits.PAIRWISE_NODULES:,}; this study "
        f"has {len(nodules):,}. Set the cohort's negatives_per_positive, or use svm_linear or logistic."
    ]


def external_problems(
    training: pd.DataFrame, external: pd.DataFrame, rule: Mapping[str, Any], needs: Mapping[str, Any]
) -> list[str]:
    """What keeps a second cohort from being an external test."""
    nodules = taken(external, rule)
    if needs["masks"] and training["has_mask"].all():
        needs = {**needs, "masks": "required"}
    problems = unmet_needs(nodules, needs)
    if nodules["label"].nunique() < 2:
        problems.append(f"It needs both classes, and has {nodules['label'].value_counts().to_dict()}.")
    return overlap_problems(training, external) + [f"External cohort: {problem}" for problem in problems]
