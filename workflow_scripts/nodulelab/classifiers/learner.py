"""One fit of a model of features: its imputation and scaling, its steps, and its classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from nodulelab.classifiers.catalogue import raw_scores
from nodulelab.steps.chain import Chain


@dataclass(frozen=True)
class Learner:
    """`chain` acts between the pipeline's scaler and its classifier, and is None without steps."""

    pipeline: Pipeline
    columns: Sequence[str]
    chain: Chain | None = None

    def raw_scores(self, features: np.ndarray, batches: pd.DataFrame) -> np.ndarray:
        """`batches` has, for the same rows, the cohort's columns that the steps name."""
        if self.chain is None:
            return raw_scores(self.pipeline, features)
        return raw_scores(self.pipeline[-1], self.chain.transform(self.pipeline[:-1].transform(features), batches))

    def state(self) -> dict[str, Any]:
        steps = {"steps": self.chain.state()} if self.chain else {}
        return {"pipeline": self.pipeline, "columns": list(self.columns), **steps}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(state["pipeline"], state["columns"], Chain.from_state(state["steps"]) if "steps" in state else None)
