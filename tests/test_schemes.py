import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodulelab.guards.errors import InputError
from nodulelab.sampling.dates import read_dates
from nodulelab.sampling.schemes import with_parts
from nodulelab.sampling.settings import Balance, Split
from nodulelab.sampling.splits import make_splits


def selection(cells, patients=None):
    rows = np.arange(len(cells))
    table = pd.DataFrame({"nodule_id": rows.astype(str), "patient_id": rows if patients is None else patients})
    return table.assign(label=rows % 2, reason=None, cell=cells)


def split_of(table, needs_validation=False, **settings):
    split = Split(column="cell", repeats=1, **settings)
    parts = with_parts(table, split)
    return parts, make_splits(parts[parts["reason"].isna()], 2, split, Balance(), 0, needs_validation)[0]


def dates(cells, order=None):
    return read_dates(selection(cells), "cell", order).dt.strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["2021-03-25", "2020-01-02 00:00:00"],
        [20210325.0, 20200102.0],
        ["25.03.2021", "2.1.2020"],
        ["03/25/2021", "1/2/2020 9:30"],
        ["25 Mar 2021", "January 2, 2020"],
        ["2021/03/25", "20200102"],
    ],
)
def test_dates_as_people_write_them(cells):
    assert dates(cells) == ["2021-03-25", "2020-01-02"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2021", "03/03/2020"], "such as 01/02/2021, which could have the day or the month first"),
        (["25/03/2021", "26/03/2021", "03/25/2021"], "Nodule 2: cell = '03/25/2021' is no date, or has another order"),
        (["25/03/21"], "is no date"),
        ([44280.0], "'44280' is no date"),
    ],
)
def test_a_date_that_could_be_read_in_two_ways_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        dates(cells)


def test_the_order_can_be_stated():
    assert dates(["01/02/2021"], "day_first") + dates(["01/02/2021"], "month_first") == ["2021-02-01", "2021-01-02"]


def test_a_given_split_is_kept_and_a_straddling_patient_stays_on_the_test_side():
    cells = ["Train"] * 8 + ["validation"] * 2 + ["TEST"] * 4 + [None]
    parts, splits = split_of(selection(cells, [*range(13), 0, 14]), needs_validation=True, scheme="given")
    assert splits.set_index("nodule_id")["role"].to_dict() == {str(row): cells[row].lower() for row in range(1, 14)}
    assert parts["reason"].dropna().to_dict() == {
        0: "patient stays in another part of the split (1 patient)",
        14: "no cell",
    }


def test_a_cut_off_tests_from_that_day_on_and_validation_comes_from_before():
    splits = split_of(
        selection([f"2020-01-{day:02d}" for day in range(1, 31)]), True, scheme="by_date", cutoff=20200121
    )[1]
    assert sorted(splits.query("role == 'test'")["nodule_id"].astype(int)) == list(range(20, 30))
    assert set(splits["role"]) == {"train", "validation", "test"}


@given(st.lists(st.integers(0, 59), min_size=6, max_size=6))
def test_each_site_is_tested_alone_and_no_patient_straddles(again):
    sites = [*np.repeat(["A", "b", "C"], 20), *"AAbbCC"]
    parts, splits = split_of(selection(sites, [*range(60), *again]), scheme="by_column")
    tested = splits.query("role == 'test'").merge(parts[["nodule_id", "cell"]])
    assert tested.groupby("fold")["cell"].unique().map(list).tolist() == [["A"], ["b"], ["C"]]
    assert sorted(tested["nodule_id"]) == sorted(parts["nodule_id"][parts["reason"].isna()])
    assert splits.groupby(["fold", "patient_id"])["role"].nunique().max() == 1
    assert splits["patient_id"].nunique() == 60


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["a"] * 8 + ["b", "a"] * 2, {"scheme": "by_column"}, "cell = 'b' lack a class"),
        (["a"] * 8, {"scheme": "by_column"}, "only one value"),
        (["train"] * 8, {"scheme": "given"}, "The test part's nodules lack a class"),
        (["train", "tset"], {"scheme": "given"}, "Nodule 1: cell = 'tset' should be train, validation or test"),
    ],
)
def test_a_column_that_gives_no_split_is_named(cells, settings, message):
    with pytest.raises(InputError, match=message):
        split_of(selection(cells), **settings)
