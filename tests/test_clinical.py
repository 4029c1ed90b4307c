import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter, ValidationError

from nodulelab.features.clinical import score_problems, score_values
from nodulelab.features.clinical_settings import AnyScore, score
from nodulelab.guards.errors import InputError

BROCK, MAYO = score({"model": "brock"}), score({"model": "Mayo"})
NODULES = pd.DataFrame(
    {
        "nodule_id": ["n1", "n2", "n3"],
        "age": [62, 72, 52],
        "sex": ["M", "F", "male"],
        "family_history": ["no", "Yes", "N"],
        "emphysema": [0, 1, 0],
        "smoking": ["never", "Former", "current"],
        "extrathoracic_cancer": [False, True, False],
        "diameter_mm": [4, 10, 40],
        "nodule_type": ["solid", "Part-Solid", "GGO"],
        "lobe": ["RLL", "left upper", "Right middle lobe"],
        "nodule_count": [4, 1, 6],
        "spiculation": ["false", "TRUE", "0"],
    },
    index=[7, 3, 3],
)


def log_odds(nodules, settings):
    values = score_values(nodules, settings)
    return np.log(values / (1 - values)).tolist()


def sheet(cells, column="x"):
    return pd.DataFrame({"nodule_id": [f"n{row}" for row in range(len(cells))], column: cells})


def existing(cells, column="x", **settings):
    return score_values(sheet(cells, column), score({"column": column, **settings})).fillna(-99).tolist()


def test_brock_by_hand():
    # n1 has every input at the model's centre.
    # n2: -6.7892 + 0.287 + 0.6011 + 0.2961 + 0.2953 + 3.129665 + 0.377 + 0.6581 + 0.2472 + 0.7729
    # n3: -6.7892 - 0.287 + 5.822365 - 0.1276 - 0.1648
    assert log_odds(NODULES, BROCK) == pytest.approx([-6.7892, -0.124835, -1.546235], abs=1e-6)


def test_mayo_by_hand():
    # n1: -6.8272 + 2.4242 + 0.5096
    # n2: -6.8272 + 2.8152 + 0.7917 + 1.3388 + 1.274 + 1.0407 + 0.7838
    # n3: -6.8272 + 2.0332 + 0.7917 + 5.096
    assert log_odds(NODULES, MAYO) == pytest.approx([-3.8934, 1.217, 1.0937])


@pytest.mark.parametrize(
    ("without", "cells", "columns"),
    [
        ("sex", {"female": [0, 1, 0]}, {}),
        ("sex", {"female": [0, 1, 0]}, {"sex": "Female"}),
        ("sex", {"male": ["yes", "no", "M"]}, {}),
        ("sex", {"gender": ["Male", "Female", "m"]}, {}),
        ("sex", {"sex": [1.0, 0.0, 1.0]}, {"male": "sex"}),
        ("lobe", {"upper_lobe": ["0", "1.0", "no"]}, {}),
        ("lobe", {"location": ["LLL", "lingula", "right_lower_lobe"]}, {"lobe": "Location"}),
        ("age", {"age_at_studydate": ["062Y", "72,0", "52 years"]}, {"age": "Age_at_StudyDate"}),
        ("nodule_type", {"nodule_type": ["Solid", "semi-solid", "ground-glass"]}, {}),
    ],
)
def test_other_ways_to_write_the_same(without, cells, columns):
    nodules, settings = NODULES.drop(columns=without).assign(**cells), score({"model": "brock", "columns": columns})
    assert score_values(nodules, settings).equals(score_values(NODULES, BROCK))
    needed = settings.for_cohort(list(nodules)).needed_columns
    assert len(needed) == 9
    assert set(cells) <= set(needed) <= set(nodules)


@pytest.mark.parametrize(
    ("settings", "column", "cell", "remedy"),
    [
        (BROCK, "sex", 1.0, "{female: <column>}"),
        (BROCK, "sex", 2, "Write F and M"),
        (BROCK, "spiculation", 3, "If it is a rating"),
        (BROCK, "nodule_type", "subsolid", "part-solid or non-solid"),
        (BROCK, "nodule_type", 1, "part-solid or non-solid"),
        (BROCK, "nodule_count", 0, "whole number"),
        (BROCK, "nodule_count", 1.5, "whole number"),
        (BROCK, "diameter_mm", 0.8, "millimetres"),
        (MAYO, "age", 1954, "in years"),
        (MAYO, "age", ">89", "in years"),
        (MAYO, "lobe", 1, "RUL"),
        (MAYO, "lobe", "left middle", "RUL"),
        (MAYO, "smoking", 2, "never, former or current"),
    ],
)
def test_doubtful_cells_are_refused(settings, column, cell, remedy):
    nodules = NODULES.assign(**{column: [None, cell, None]})
    (problem,) = score_problems(nodules, settings)
    assert problem.startswith(f"Nodule n2: {column} = '{str(cell).removesuffix('.0')}' ")
    assert remedy in problem
    with pytest.raises(InputError, match="Nodule n2"):
        score_values(nodules, settings)


@pytest.mark.parametrize("column", ["age", "sex", "nodule_type", "lobe", "spiculation", "diameter_mm"])
@pytest.mark.parametrize("gap", [None, "unknown", "N/A"])
def test_a_missing_cell_gives_a_missing_score(column, gap):
    first, _, last = NODULES[column]
    values = score_values(NODULES.assign(**{column: [first, gap, last]}), BROCK)
    np.testing.assert_array_equal(values, score_values(NODULES, BROCK) * [1, np.nan, 1])


def test_absent_columns_are_named():
    age, lobe = score_problems(NODULES.drop(columns=["age", "lobe"]), MAYO)
    assert "columns: {age: <column>}" in age
    assert "'upper_lobe'" in lobe
    assert "Did you mean 'emphysema'" in score_problems(NODULES, score({"column": "emphysma"}))[0]
    assert score_values(NODULES.iloc[:0], BROCK).empty


def test_existing_numbers():
    assert existing([0, -2.5, None, 1e-7]) == [0, -2.5, -99, 1e-7]
    assert existing(["0", "2,5", "unknown"]) == [0, 2.5, -99]
    assert existing([0, 1], "radscore") == [0, 1]
    assert existing([1, 5], higher="benign") == [-1, -5]
    assert existing([0.25, 1], higher="benign", probability=True) == [0.75, 0]
    with pytest.raises(InputError, match="Nodule n1: x = '35' is no probability"):
        existing([0.25, 35], probability=True)
    with pytest.raises(InputError, match=r"Nodule n1: x = 'high' is not a number.*'order'"):
        existing(["1", "high"])


def test_lung_rads():
    cells = ["1", "2S", "3 c", "4a", "4B-S", "Lung-RADS 4X", "0", "0S", None]
    assert existing(cells) == [1, 2, 3, 4, 5, 6, -99, -99, -99]
    assert existing([0, 2, 4], "lung_rads") == [-99, 2, 4]
    for cell in ("4", "5", "4D"):
        with pytest.raises(InputError, match=f"Nodule n1: x = '{cell}' is no Lung-RADS category"):
            existing(["4A", cell])


def test_words_in_order():
    assert existing(["High", "none", "LOW", None], order=["none", "low", "high"]) == [3, 1, 2, -99]
    assert existing(["yes", "No"], order=[False, True]) == [2, 1]
    assert existing([1.0, 2.5], order=[2.5, 1]) == [2, 1]
    with pytest.raises(InputError, match="Nodule n0: x = 'medium' is not in the score's order: low, high"):
        existing(["medium"], order=["low", "high"])


@pytest.mark.parametrize(
    ("given", "cut_off", "is_probability"),
    [
        ({"column": "x"}, None, False),
        ({"column": "x", "threshold": "4b"}, 5, False),
        ({"column": "x", "threshold": 3, "higher": "benign"}, -3, False),
        ({"column": "x", "threshold": "High", "order": ["low", "high"]}, 2, False),
        ({"column": "x", "threshold": True, "order": [False, True]}, 2, False),
        ({"column": "x", "threshold": 0.25, "probability": True, "higher": "benign"}, 0.75, True),
        ({"model": "brock", "threshold": 0.1, "columns": {"Age": "Years old"}}, 0.1, True),
    ],
)
def test_traits_survive_a_dump(given, cut_off, is_probability):
    adapter = TypeAdapter(AnyScore)
    settings = adapter.validate_python(given)
    assert (settings.cut_off, settings.is_probability) == (cut_off, is_probability)
    assert score(settings.dump()) == adapter.validate_json(adapter.dump_json(settings)) == settings


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("brock", "either a column or a model"),
        ({"model": "brock", "column": "x"}, "either a column or a model"),
        ({"model": "brok"}, "Did you mean 'brock'"),
        ({"model": "mayo", "columns": {"sex": "x"}}, "mayo has no input 'sex'"),
        ({"model": "mayo", "columns": {"lobe": "x", "upper_lobe": "y"}}, "Keep one"),
        ({"column": "x", "order": ["a", "A"]}, "twice"),
        ({"column": "x", "threshold": "high"}, "Words need 'order'"),
        ({"column": "x", "threshold": "c", "order": ["a", "b"]}, "not in order"),
        ({"column": "x", "threshold": 10, "probability": True}, "no probability"),
    ],
)
def test_bad_settings_are_named(given, message):
    with pytest.raises(ValidationError, match=message):
        TypeAdapter(AnyScore).validate_python(given)
