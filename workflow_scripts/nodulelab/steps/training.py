"""What a step is fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

# Some entries of one step's grid.
Entries = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Rows:
    """What steps may know of rows beside their features.

    `columns` has the steps' needed columns as the cohort gives them. `repeats` is rows x outlines x features, on any
    scale, with NaN wherever nothing was measured.
    """

    columns: pd.DataFrame
    repeats: np.ndarray | None = None

    def take(self, indices: np.ndarray) -> Self:
        """By position, or by a mask."""
        return type(self)(self.columns.iloc[indices], None if self.repeats is None else self.repeats[indices])


@dataclass(frozen=True)
class Training:
    """The training rows as earlier steps left them. `kept` says which of the original columns `features` still has."""

    features: np.ndarray
    labels: np.ndarray
    rows: Rows
    kept: np.ndarray
