"""Scores that need no fitting: a column of the sheet, and the Brock and Mayo models."""

import re

import numpy as np
import pandas as pd
from scipy.special import expit

from nodulelab.features.clinical_cells import NON_SOLID, PART_SOLID, READERS, Numbers, Reading, Words, words
from nodulelab.features.clinical_settings import (
    LUNG_RADS_RANKS,
    BuiltinModel,
    ClinicalModel,
    ExistingScore,
    Score,
    lung_rads_category,
)
from nodulelab.guards.errors import stop_on, suggestion
from nodulelab.methods import code

LUNG_RADS_COLUMN = re.compile(r"lung_?rads|(^|_)l_?rads($|_)")


def brock(inputs: pd.DataFrame) -> pd.Series:
    """McWilliams et al. 2013, the full model with spiculation."""
    return (
        -6.7892
        + 0.0287 * (inputs["age"] - 62)
        + 0.6011 * inputs["female"]
        + 0.2961 * inputs["family_history"]
        + 0.2953 * inputs["emphysema"]
        - 5.3854 * ((inputs["diameter_mm"] / 10) ** -0.5 - 1.58113883)
        + 0.377 * (inputs["nodule_type"] == PART_SOLID)
        - 0.1276 * (inputs["nodule_type"] == NON_SOLID)
        + 0.6581 * inputs["upper_lobe"]
        - 0.0824 * (inputs["nodule_count"] - 4)
        + 0.7729 * inputs["spiculation"]
    )


def mayo(inputs: pd.DataFrame) -> pd.Series:
    """Swensen et al. 1997."""
    return (
        -6.8272
        + 0.0391 * inputs["age"]
        + 0.7917 * inputs["smoked"]
        + 1.3388 * inputs["extrathoracic_cancer"]
        + 0.1274 * inputs["diameter_mm"]
        + 1.0407 * inputs["spiculation"]
        + 0.7838 * inputs["upper_lobe"]
    )


def _refusals(nodules: pd.DataFrame, column: str, reading: Reading) -> list[str]:
    refused = nodules[reading.refused.to_numpy(bool)]
    shown = (f"{cell:.15g}" if isinstance(cell, float) else cell for cell in refused[column].tolist())
    return [
        f"Nodule {nodule}: {column} = '{cell}' {reading.remedy}"
        for nodule, cell in zip(refused["nodule_id"], shown, strict=True)
    ]


def _existing_reader(cells: pd.Series, settings: ExistingScore) -> Words | Numbers:
    if settings.order:
        ranks = {text: rank for rank, text in enumerate(settings.order, 1)}
        return Words(ranks, f"is not in the score's order: {', '.join(settings.order)}. Correct it, or add it there.")
    if settings.probability:
        return Numbers("is no probability. Write it from 0 to 1, or remove 'probability' from the score.", 0, 1)
    found = {text: category for text in set(words(cells)) if (category := lung_rads_category(text))}
    if LUNG_RADS_COLUMN.search(settings.column) or not all(text.isdigit() for text in found):
        # Beside 4A and 4B, a bare 4 could be either.
        divided = any(len(category) > 1 for category in found.values())
        return Words(
            {text: LUNG_RADS_RANKS[category] for text, category in found.items() if category != "4" or not divided},
            "is no Lung-RADS category. Write 1, 2, 3, 4A, 4B or 4X, or list the column's words under 'order'.",
        )
    return Numbers("is not a number. Correct it, or list the score's words from lowest to highest under 'order'.")


def _existing(nodules: pd.DataFrame, settings: ExistingScore) -> tuple[pd.Series, list[str]]:
    column = settings.column
    if column not in nodules:
        problem = f"A score needs a column '{column}', which the cohort lacks. {suggestion(column, list(nodules))}"
        return pd.Series(np.nan, nodules.index), [problem]
    reading = _existing_reader(nodules[column], settings).read(nodules[column])
    return settings.oriented(reading.values), _refusals(nodules, column, reading)


def _modelled(nodules: pd.DataFrame, settings: ClinicalModel) -> tuple[pd.Series, list[str]]:
    settings = settings.for_cohort(list(nodules))
    inputs, problems = pd.DataFrame(np.nan, nodules.index, list(settings.inputs)), []
    for each in settings.inputs:
        source = settings.source(each)
        assert source, "for_cohort leaves no input open"
        name, column = source
        if column not in nodules:
            problems.append(
                f"The score {settings.model} needs a column '{column}', which the cohort lacks. Add it, or name the "
                f"sheet's own with columns: {{{name}: <column>}}."
            )
            continue
        # A column's own heading may say what its 1 means.
        says_which = name in ("sex", "gender") and column in ("female", "male")
        reading = READERS[column if says_which else name].read(nodules[column])
        inputs[each] = reading.values.to_numpy()
        problems += _refusals(nodules, column, reading)
    log_odds = code.load(settings.implemented_by)(inputs)
    return expit(log_odds).where(inputs.notna().all(axis=1)), problems


def _scored(nodules: pd.DataFrame, settings: Score) -> tuple[pd.Series, list[str]]:
    if isinstance(settings, ClinicalModel):
        return _modelled(nodules, settings)
    if isinstance(settings, BuiltinModel):
        return nodules[settings.needed_columns[0]], []
    assert isinstance(settings, ExistingScore)
    return _existing(nodules, settings)


def score_problems(nodules: pd.DataFrame, settings: Score) -> list[str]:
    """Each absent column, and each cell that is unreadable, ambiguous or implausible. An empty cell is no problem."""
    return _scored(nodules, settings)[1]


def score_values(nodules: pd.DataFrame, settings: Score) -> pd.Series:
    """Each nodule's score, which rises with malignancy, or NaN where a cell is missing. Stops on any problem."""
    values, problems = _scored(nodules, settings)
    stop_on(problems)
    return values.rename("score")
