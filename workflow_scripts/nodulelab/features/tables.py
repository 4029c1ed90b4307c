"""Features that come from the nodule table, and the joining of feature sets."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nodulelab.features.settings import Acquisition, Columns, FeatureSet, Size, TableFeatures
from nodulelab.imaging.crops import ORIGINAL

KEY = ["nodule_id", "copy"]
ACQUISITION_NAMES = ("manufacturer", "scanner", "site")
THICKNESS = "slice_thickness_mm"


def categories(column: pd.Series) -> pd.Series:
    """A column's values as text, whatever their case."""
    return column.map(
        lambda value: value.casefold() if isinstance(value, str) else f"{value:.15g}", na_action="ignore"
    ).astype(str)


def _one_hot(column: pd.Series) -> pd.DataFrame:
    return pd.get_dummies(categories(column), prefix=column.name, prefix_sep="=", dtype=float)


def log_size(nodules: pd.DataFrame, settings: Size) -> pd.DataFrame:
    return np.log(nodules[["diameter_mm"]].astype(float)).set_axis(["log_diameter"], axis=1)


def named_columns(nodules: pd.DataFrame, settings: Columns) -> pd.DataFrame:
    """Numbers as they are, and text as one column per value."""
    named = nodules[list(settings.needed_columns)]
    texts = [name for name, kind in named.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
    numbers = named.drop(columns=texts)
    plain = pd.DataFrame(numbers.to_numpy(float, na_value=np.nan), numbers.index, numbers.columns)
    return pd.concat([plain, *(_one_hot(named[name]) for name in texts)], axis=1)


def acquisition(nodules: pd.DataFrame, settings: Acquisition) -> pd.DataFrame:
    """How the scans were made, as far as that differs between them. Site and scanner are names even if numbered."""
    known = nodules.reindex(columns=[*ACQUISITION_NAMES, THICKNESS])
    known[THICKNESS] = known[THICKNESS].astype(float).round(2)
    varying = [name for name in known if known[name].nunique(dropna=False) > 1]
    # A thickness marks a protocol as a name does, and also has an order.
    parts = [_one_hot(known[name]) for name in varying] + [known[[THICKNESS]]] * (THICKNESS in varying)
    return pd.concat([known[[]], *parts], axis=1)


def table_features(nodules: pd.DataFrame, settings: TableFeatures) -> pd.DataFrame:
    return nodules[["nodule_id"]].join(settings.implementation()(nodules, settings).add_prefix(f"{settings.prefix}_"))


def stored_table(paths: Sequence[str | Path]) -> pd.DataFrame:
    """One feature set from its shards, copies included."""
    parts = [part if "copy" in part else part.assign(copy=ORIGINAL) for part in map(pd.read_parquet, paths)]
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def named(table: pd.DataFrame, name: str, settings: FeatureSet | None) -> pd.DataFrame:
    """A set's table with the set's name before each column. Without `settings` it is an embedding, which has it."""
    prefix = settings.prefix if settings else name
    columns = {c: name + c.removeprefix(prefix) for c in table if c.startswith(f"{prefix}_") and c not in KEY}
    return table[[*(column for column in KEY if column in table), *columns]].rename(columns=columns)


def concatenate(samples: pd.DataFrame, sets: Mapping[str, pd.DataFrame]) -> tuple[pd.DataFrame, list[str]]:
    """One row per sample with the columns of all the `named` sets, and the list of those columns."""
    parts = [samples.reset_index(drop=True)]
    for table in sets.values():
        key = [column for column in KEY if column in table]
        parts.append(parts[0][key].merge(table, on=key, how="left", validate="m:1").drop(columns=key))
    return pd.concat(parts, axis=1), [column for part in parts[1:] for column in part]


def has_features(table: pd.DataFrame) -> bool:
    return not set(table) <= set(KEY)


def all_columns(summary: Mapping[str, Any], withheld: Collection[str]) -> list[str]:
    """What a study of all columns takes of a cohort. A column that is withheld is so under either of its names."""
    twins = [pair for pair in summary["aliases"].items() if {*pair} & {*withheld}]
    barred = {*withheld, *(name for pair in twins for name in pair)}
    return [name for name in summary["own_columns"] if name not in barred]
