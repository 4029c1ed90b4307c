"""Simulated cohorts, each with two sets of features that are equally good."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.coverage_study import LEARNERS, Cohort, Study, fit_study

POSITIVE_SHARE = 0.4
# Of each feature's variance, the share that a patient's nodules have in common.
PATIENT_SHARE = 0.4
VERY_MANY = 120
# Roughly the AUC that a linear learner reaches, whatever the table's shape.
SIGNALS = {"none": 0.5, "weak": 0.68, "strong": 0.86}


class Cell(NamedTuple):
    """`nodules` is `one` or `several` per patient, or `giant`: one each, and a patient with very many benign ones."""

    patients: int
    features: int
    signal: str
    nodules: str
    learner: str = "ridge"
    repeats: int | None = None
    scheme: str = "kfold"
    studies: int = 100


CELLS = [
    Cell(60, 5, "strong", "one", studies=40),
    Cell(60, 100, "none", "one", studies=40),
    Cell(60, 1000, "weak", "several", studies=40),
    Cell(60, 5, "strong", "giant", studies=40),
    Cell(150, 5, "none", "several", studies=60),
    Cell(150, 5, "weak", "one", studies=60),
    Cell(150, 100, "weak", "one", studies=60),
    Cell(150, 100, "strong", "giant", studies=60),
    Cell(150, 1000, "strong", "one", studies=60),
    Cell(600, 5, "strong", "several"),
    Cell(600, 100, "weak", "one"),
    Cell(150, 100, "weak", "one", repeats=1, studies=150),
    Cell(150, 5, "strong", "several", repeats=1, studies=150),
    Cell(150, 100, "weak", "one", repeats=3, scheme="holdout", studies=150),
    Cell(150, 100, "strong", "one", repeats=1, scheme="holdout", studies=150),
    Cell(150, 100, "weak", "one", "perceptron", repeats=1, studies=150),
    Cell(150, 100, "strong", "several", "perceptron", repeats=1, studies=150),
    Cell(150, 100, "weak", "one", "ensemble", repeats=1, studies=15),
    Cell(150, 100, "strong", "one", "ensemble", repeats=1, studies=15),
]
SPREAD_CELLS = [
    Cell(80, 100, "weak", "one"),
    Cell(150, 100, "weak", "one"),
    Cell(150, 100, "strong", "several"),
    Cell(600, 100, "weak", "one"),
]


def _shift(cell: Cell) -> np.ndarray:
    """The difference between the classes' means. It lies in up to ten features, and grows with the noise to learn."""
    wanted = 2 * norm.ppf(SIGNALS[cell.signal]) ** 2
    noise = cell.features / (0.8 * cell.patients * POSITIVE_SHARE * (1 - POSITIVE_SHARE))
    squared_length = (wanted + np.sqrt(wanted**2 + 4 * wanted * noise)) / 2
    informative = np.arange(cell.features) < 10
    return informative * np.sqrt(squared_length / informative.sum())


def simulate(cell: Cell, patients: int, rng: np.random.Generator, models: str = "ab") -> Cohort:
    counts = rng.integers(1, 6, patients) if cell.nodules == "several" else np.ones(patients, int)
    risks = rng.beta(POSITIVE_SHARE, 1 - POSITIVE_SHARE, patients)
    if cell.nodules == "giant":
        counts[0], risks[0] = VERY_MANY, 0
    patient = np.repeat(np.arange(patients), counts)
    labels = (rng.random(len(patient)) < risks[patient]).astype(int)

    def features() -> np.ndarray:
        shared, own = (rng.normal(size=(rows, cell.features)) for rows in (patients, len(patient)))
        noise = np.sqrt(PATIENT_SHARE) * shared[patient] + np.sqrt(1 - PATIENT_SHARE) * own
        return noise + np.outer(labels, _shift(cell))

    nodules = pd.DataFrame({"nodule_id": np.arange(len(patient)), "patient_id": patient, "label": labels})
    return Cohort(nodules, {name: features() for name in models})


def studies(cell: Cell, count: int, seed: int) -> Iterator[Study]:
    """Cohorts of the cell, each fitted and then tried on new patients."""
    rng = np.random.default_rng([seed, *str(cell[:-1]).encode()])
    pool = simulate(cell._replace(nodules="one"), 20_000, rng, "a")
    new = Cohort(pool.nodules, dict.fromkeys("ab", pool.features["a"]))
    split = {"scheme": cell.scheme} | ({"repeats": cell.repeats} if cell.repeats else {})
    for number in range(count):
        yield fit_study(simulate(cell, cell.patients, rng), new, LEARNERS[cell.learner], number, **split)
