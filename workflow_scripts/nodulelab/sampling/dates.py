"""Reads a column of dates, and refuses one that could be read in two ways."""

from typing import Literal

import pandas as pd

from nodulelab.guards.errors import InputError, stop_on

Order = Literal["day_first", "month_first"]
TIME = r"[ T]\d{1,2}:\d\d.*$"
YEAR_LAST = r"^(\d{1,2})[./ -]+(\d{1,2})[./ -]+(\d{4})$"
YEAR_FIRST = r"^(\d{4})(?:[./-](\d{1,2})[./-](\d{1,2})|(\d\d)(\d\d))?$"
MONTH_NAME = r"(?=.*[A-Za-z]{3})(?=.*\d{4})(?=.*(?<!\d)\d{1,2}(?!\d)).*"


def _date(year: pd.Series, month: pd.Series, day: pd.Series) -> pd.Series:
    return pd.to_datetime(year + "-" + month + "-" + day, format="%Y-%m-%d", errors="coerce")


def _year_last(text: pd.Series, order: Order | None, name: str) -> pd.Series:
    """One date such as 25/03/2021 settles the order of the whole column."""
    first, second, year = (part for _, part in text.str.extract(YEAR_LAST).items())
    readings = {"day_first": _date(year, second, first), "month_first": _date(year, first, second)}
    if order:
        return readings[order]
    day_first, month_first = readings.values()
    if day_first.count() == month_first.count() and not day_first.equals(month_first):
        example = text[year.notna() & (day_first != month_first)].iloc[0]
        raise InputError(
            f"The column '{name}' has dates such as {example}, which could have the day or the month first. Set "
            "split.date_order to day_first or month_first, or write them as 2021-03-25."
        )
    return max(day_first, month_first, key=pd.Series.count)


def read_dates(nodules: pd.DataFrame, name: str, order: Order | None) -> pd.Series:
    """2021-03-25, DICOM's 20210325, 25.03.2021, 25 Mar 2021, or a year alone, which is its first day."""
    cells = nodules[name].dropna()
    text = cells.map(lambda cell: cell if isinstance(cell, str) else f"{cell:.15g}").astype(str)
    text = text.str.strip().str.replace(TIME, "", regex=True)
    year, month, day, packed_month, packed_day = (part for _, part in text.str.extract(YEAR_FIRST).items())
    dates = _date(year, month.fillna(packed_month).fillna("1"), day.fillna(packed_day).fillna("1"))
    named = pd.to_datetime(text.where(text.str.fullmatch(MONTH_NAME)), format="mixed", errors="coerce")
    dates = dates.fillna(_year_last(text, order, name)).fillna(named)
    stop_on(
        [
            f"Nodule {nodules['nodule_id'][row]}: {name} = '{text[row]}' is no date, or has another order than the "
            "column's other dates. Write it as 2021-03-25."
            for row in dates.index[dates.isna()]
        ]
    )
    return dates.reindex(nodules.index)
