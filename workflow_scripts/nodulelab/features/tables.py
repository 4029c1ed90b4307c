"""Features that come from the nodule table, and the joining of feature sets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.imaging.crops import ORIGINAL

KEY = ["nodule_id", "copy"]


def categories(column: pd.Series) -> pd.Series:
    """A column's values as text, whatever their case."""
    return column.map(
        lambda value: value.casefold() if isinstance(value, str) else f"{value:.15g}", na_action="ignore"
    ).astype(str)


def tabular_features(nodules: pd.DataFrame, settings: Mapping[str, Any]) -> pd.DataFrame:
    """The logarithm of the size, or named columns: numbers as they are, and text as one column per value."""
    kind = settings["kind"]
    if kind == "size":
        table = np.log(nodules[["diameter_mm"]].astype(float)).set_axis(["log_diameter"], axis=1)
    else:
        named = [nodules[name] for name in settings["columns"]]
        parts = [
            column.astype(float)
            if pd.api.types.is_numeric_dtype(column)
            else pd.get_dummies(categories(column), prefix=column.name, prefix_sep="=", dtype=float)
            for column in named
        ]
        table = pd.concat(parts, axis=1)
    return nodules[["nodule_id"]].join(table.add_prefix(f"{kind}_"))


def stored_table(paths: Sequence[str]) -> pd.DataFrame:
    """One feature set from its shards, copies included."""
    parts = [part for part in map(pd.read_parquet, paths) if len(part)]
    return pd.concat([part if "copy" in part else part.assign(copy=ORIGINAL) for part in parts], ignore_index=True)


def concatenate(samples: pd.DataFrame, tables: Mapping[str, pd.DataFrame], features: Mapping[str, Any]) -> pd.DataFrame:
    """One row per sample, with each column renamed from its set's kind to its set's name.

    A set that `features` does not describe is an embedding. `attrs["sets"]` lists each set's columns.
    """
    parts, sets = [samples.reset_index(drop=True)], {}
    for name, table in tables.items():
        prefix = features[name]["kind"] if name in features else name
        key = [column for column in KEY if column in table]
        columns = {c: name + c.removeprefix(prefix) for c in table if c.startswith(f"{prefix}_") and c not in KEY}
        parts.append(
            parts[0][key].merge(table, on=key, how="left", validate="m:1")[list(columns)].rename(columns=columns)
        )
        sets[name] = list(columns.values())
    joined = pd.concat(parts, axis=1)
    joined.attrs = {"sets": sets}
    return joined


def read_features(path: str | Path, names: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """A concatenated table and the columns of the named sets; none, if any of those sets is empty."""
    table = pd.read_parquet(path)
    sets = table.attrs.pop("sets")
    return table, [column for name in names for column in sets[name]] if all(sets[name] for name in names) else []
