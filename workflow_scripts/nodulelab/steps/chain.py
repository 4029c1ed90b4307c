"""Fits a model's steps in order, and applies them to new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from nodulelab.guards.errors import InputError, stop_on
from nodulelab.methods import code
from nodulelab.steps.combat import Adjustment
from nodulelab.steps.settings import Step, per_step, step_grid
from nodulelab.steps.training import Rows, Training

FORMAT = 1


@dataclass(frozen=True)
class Chain:
    """Fitted steps. Each works column by column, so together they are one choice of columns and their adjustments.

    `kept` holds indices into the input columns, in ascending order.
    """

    kept: np.ndarray
    adjustments: tuple[Adjustment, ...] = ()

    def transform(self, features: np.ndarray, columns: pd.DataFrame) -> np.ndarray:
        """Each row's result depends on that row alone."""
        features = np.asarray(features, float)[:, self.kept]
        for adjustment in self.adjustments:
            features = adjustment.apply(features, columns)
        return features

    def unseen(self, columns: pd.DataFrame) -> pd.Series:
        """For each row, which adjustments pass it by and why, or an empty text."""
        reasons = [adjustment.unseen(columns) for adjustment in self.adjustments]
        texts = ["; ".join(each[row] for each in reasons if each[row]) for row in range(len(columns))]
        return pd.Series(texts, columns.index, dtype=object)

    def state(self) -> dict[str, Any]:
        """Only dicts, lists, texts and arrays, which skops loads without trusting anything."""
        return {"format": FORMAT, "kept": self.kept, "adjustments": [asdict(each) for each in self.adjustments]}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        if state["format"] > FORMAT:
            raise InputError("This model's steps were fitted by a later release. Upgrade nodulelab to use it.")
        return cls(state["kept"], tuple(Adjustment(**each) for each in state["adjustments"]))


def _extended(chain: Chain, fit: np.ndarray | Adjustment) -> Chain:
    if isinstance(fit, Adjustment):
        return Chain(chain.kept, (*chain.adjustments, fit))
    indices = np.sort(fit)
    return Chain(chain.kept[indices], tuple(each.of_features(indices) for each in chain.adjustments))


def _absent_columns(steps: Sequence[Step], rows: Rows) -> list[str]:
    return [
        f"The step {step.name} needs a column '{column}', which the cohort lacks."
        for step in steps
        for column in step.needed_columns
        if column not in rows.columns
    ]


def fit_chains(
    steps: Sequence[Step], grid: Sequence[Mapping[str, Any]], features: np.ndarray, labels: np.ndarray, rows: Rows
) -> list[Chain]:
    """A chain for each of some entries of `step_grid`, from training rows that are imputed and standardised.

    Entries that begin alike share those fits. An entry's chain is the same whichever others are fitted with it.
    """
    stop_on(_absent_columns(steps, rows))
    settings = [per_step(steps, entry) for entry in grid]
    everything = Training(features, np.asarray(labels), rows, np.arange(features.shape[1]))
    # Each chain so far, with the places in the grid that share it.
    branches = [(Chain(everything.kept), list(range(len(grid))))] if grid else []
    for depth, step in enumerate(steps):
        grown = []
        for chain, places in branches:
            groups: dict[tuple[Any, ...], list[int]] = {}
            for place in places:
                groups.setdefault(tuple(settings[place][depth].items()), []).append(place)
            training = replace(everything, features=chain.transform(features, rows.columns), kept=chain.kept)
            fits = step.implementation()(training, step, [dict(entry) for entry in groups])
            grown += [(_extended(chain, fit), group) for fit, group in zip(fits, groups.values(), strict=True)]
        branches = grown
    chains = {place: chain for chain, places in branches for place in places}
    return [chains[place] for place in range(len(grid))]


def label_free_problems(steps: Sequence[Step], features: np.ndarray, rows: Rows) -> list[str]:
    """Why the steps cannot work on a cohort, as far as that shows without labels. Nothing fitted here is kept."""
    problems = _absent_columns(steps, rows) or [
        problem for step in steps if step.checked_by for problem in code.load(step.checked_by)(rows, step)
    ]
    if not problems:
        label_free = [step for step in steps if not step.uses_labels]
        for entry in step_grid(label_free):
            try:
                fit_chains(label_free, [entry], features, np.zeros(len(features), int), rows)
            except InputError as error:
                problems.append(str(error))
    return list(dict.fromkeys(problems))


def kept_table(kept: Sequence[np.ndarray], columns: Sequence[str]) -> pd.DataFrame:
    """From each fold's `Chain.kept`: every `feature`, in how many of the `folds` it was `kept`, and that `share`."""
    counts = np.bincount(np.concatenate([np.empty(0, int), *kept]), minlength=len(columns))
    table = pd.DataFrame(
        {"feature": list(columns), "kept": counts, "folds": len(kept), "share": counts / max(len(kept), 1)}
    )
    return table.sort_values("kept", ascending=False, kind="stable", ignore_index=True)
