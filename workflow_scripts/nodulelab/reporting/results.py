"""Everything that a study's report draws on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Results:
    """`tables` holds the study's parquet files by name, the external test's with the prefix `external_`."""

    settings: Mapping[str, Any]
    cohort: Mapping[str, Any]
    facts: Mapping[str, bool]
    choices: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    devices: list[str]
    truncated: Mapping[str, set[str]]

    @property
    def model(self) -> str:
        return self.choices["put_forward"]

    @property
    def taken(self) -> pd.DataFrame:
        selection = self.tables["selection"]
        return selection[selection["reason"].isna()]

    def areas(self, prefix: str = "") -> pd.DataFrame:
        metrics = self.tables[f"{prefix}metrics"]
        return metrics[metrics["metric"] == "auc"].set_index("model")

    def comparisons(self, prefix: str = "") -> pd.DataFrame:
        """Every model against size, and the model put forward against every other."""
        table = self.tables[f"{prefix}comparisons"].copy()
        turn = (table["reference"] == self.model) & (table["family"] != "against size")
        table.loc[turn, ["model", "reference"]] = table.loc[turn, ["reference", "model"]].to_numpy()
        signed = ["difference", "low", "high", "low_corrected", "high_corrected"]
        mirrored = ["difference", "high", "low", "high_corrected", "low_corrected"]
        table.loc[turn, signed] = -table.loc[turn, mirrored].to_numpy()
        return table[(table["family"] == "against size") | (table["model"] == self.model)]
