"""A study's own words for its classes, and the rows that it keeps."""

import pandas as pd
import pytest
import yaml
from pydantic import TypeAdapter, ValidationError

from nodulelab.cohorts.classes import class_counts
from nodulelab.cohorts.cohort import read_cohort
from nodulelab.guards.errors import InputError
from nodulelab.sampling.label_settings import Keep, Labels
from nodulelab.sampling.labels import select, taken
from nodulelab.sampling.ratings import with_ratings

SHEET = """patient_id,Histology,grade,EGFR,site,age,lung_rads,ratings
Smith,Adenocarcinoma,3,Yes,A,50,4A,5
P2,squamous ,2.0,FALSE,a,80,3,4
P3,granuloma,1,no,B,49.5,,2
P4,benign,1,true,B,,2,1
P5,unknown,,,C,81,n/a,3
P6,,2,no,C,60,4B,3
"""
WORDS = "positive: [adenocarcinoma, Squamous], negative: [granuloma, benign], ignore: unknown"


def cohort(folder, text=SHEET, **settings):
    """Through a file, as a study gets it."""
    (folder / "t.csv").write_text(text)
    read_cohort(folder / "t.csv", {"format": "features"} | settings).nodules.to_parquet(folder / "nodules.parquet")
    return pd.read_parquet(folder / "nodules.parquet")


def rule(text=""):
    return Labels(**Labels(**yaml.safe_load(f"{{{text}}}")).dump())


def keep(text):
    adapter = TypeAdapter(Keep)
    return adapter.dump_python(adapter.validate_python(yaml.safe_load(f"{{{text}}}")), mode="json", warnings="error")


def outcome(*arguments, **options):
    chosen = select(*arguments, **options)
    return [row.reason if isinstance(row.reason, str) else row.label for row in chosen.itertuples()]


@pytest.mark.parametrize(
    ("heading", "columns", "column"),
    [("Histology", {}, "histology"), ("Label", {}, None), ("Dx", {"label": "Dx"}, None), ("Dx", {"label": "Dx"}, "dx")],
)
def test_any_column_can_be_the_label(tmp_path, heading, columns, column):
    nodules = cohort(tmp_path, SHEET.replace("Histology", heading), columns=columns)
    ignored = f"{column or 'label'} has a value that the study ignores"
    assert outcome(nodules, rule(f"column: {column or 'null'}, {WORDS}")) == [1, 1, 0, 0, ignored, "no label"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("column: grade, positive: [2, 3], negative: 1", [1, 1, 0, 0, "no label", 1]),
        ("column: grade, positive: '03', negative: [1, 2.0]", [1, 0, 0, 0, "no label", 0]),
        ("column: EGFR", [1, 0, 0, 1, "no label", 0]),
        ("column: egfr, positive: no, negative: yes", [0, 1, 1, 0, "no label", 1]),
    ],
)
def test_yamls_numbers_and_truth_values_match_their_cells(tmp_path, text, expected):
    assert outcome(cohort(tmp_path), rule(text)) == expected


def test_a_dash_can_be_a_class(tmp_path):
    nodules = cohort(tmp_path, "patient_id,label\nP1,+\nP2,-\nP3,NA\n")
    assert outcome(nodules, rule("positive: '+', negative: '-'")) == [1, 0, "no label"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "(?s)values of 'label' mean.*'Adenocarcinoma': 1 of the nodules, such as Smith_1"),
        ("positive: [adenocarcinoma, squamous], negative: [granuloma, benign]", "'unknown': 1 of"),
        ("positive: [adenocarcinoma, squamous], ignore: unknown", "'granuloma': 1 of"),
        (WORDS.replace("Squamous", "sqamous"), "'squamous': 1 of"),
        ("column: grade, positive: [2, 3]", "'1': 2 of"),
        ("column: grad", "no column 'grad', which labels.column names. Did you mean 'grade'"),
    ],
)
def test_a_word_without_a_meaning_stops_the_study(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        select(cohort(tmp_path, columns={"label": "Histology"}), rule(text))


def test_a_cohort_of_own_words_has_no_classes_of_its_own(tmp_path):
    text = "patient_id,label\nP1,1\nP2,2\nP3,2\nP4,\n"
    nodules = cohort(tmp_path, text)
    assert nodules["label"].isna().all()
    assert class_counts(nodules) == "1 unlabelled, 1 with label 1, 2 with label 2"
    with pytest.raises(InputError, match="negatives_per_positive samples before a study"):
        cohort(tmp_path, text, negatives_per_positive=1)
    with pytest.raises(InputError, match="needs a column 'label' or 'ratings'"):
        select(cohort(tmp_path, text.replace("label", "class")), rule())


@pytest.mark.parametrize(
    ("column", "cells", "text"),
    [
        ("histology", ("squamous", "benign"), f"column: histology, {WORDS}"),
        ("histology", (1, 0), f"column: histology, {WORDS}"),
        ("label", ("squamous", "benign"), f"column: histology, {WORDS}"),
        ("label", (1, 0), WORDS),
        ("label", (1, 0), "column: is_benign, positive: 0, negative: 1"),
        ("label", ("yes", "no"), "column: is_benign, positive: no, negative: yes"),
        ("is_benign", (0, 1), "column: is_benign, positive: 0, negative: 1"),
    ],
)
def test_an_external_cohort_has_the_studys_words_or_plain_labels(tmp_path, column, cells, text):
    nodules = cohort(tmp_path, f"patient_id,{column}\nP1,{cells[0]}\nP2,{cells[1]}\n")
    assert outcome(nodules, rule(text), external=True) == [1, 0]


@pytest.mark.parametrize("text", ["positive: 2, negative: 1", "positive: no, negative: yes"])
def test_plain_labels_are_refused_where_the_rule_says_otherwise(tmp_path, text):
    with pytest.raises(InputError, match="'0': 1 of"):
        select(cohort(tmp_path, "patient_id,label\nP1,1\nP2,0\n"), rule(text), external=True)


@pytest.mark.parametrize("text", ["positive: [a, yes], ignore: 'True'", "column: a, classes: 5", "positive: [null]"])
def test_a_contradictory_rule_is_refused(text):
    with pytest.raises(ValidationError):
        rule(text)


@pytest.mark.parametrize(
    ("text", "kept", "reasons"),
    [
        ("Site: [A, b]", [0, 1, 2, 3], {"site is not A or b"}),
        ("age: {min: 50, max: 80}", [0, 1, 5], {"age is not at least 50 and at most 80"}),
        ("lung_rads: given", [0, 1, 3, 5], {"lung_rads is not given"}),
        ("lung_rads: [3, 4a]", [0, 1], {"lung_rads is not among the values to keep"}),
        ("patient_id: Smith", [0], {"patient_id is not among the values to keep"}),
        ("egfr: no, grade: {min: 2}", [1, 5], {"egfr is not no", "grade is not at least 2"}),
    ],
)
def test_keep(tmp_path, text, kept, reasons):
    nodules = cohort(tmp_path)
    assert taken(nodules, rule(), keep(text)).index.tolist() == kept
    assert set(select(nodules, rule(), keep(text))["reason"].dropna()) == reasons


def test_rows_that_are_not_kept_need_no_class(tmp_path):
    words = rule("column: histology, positive: adenocarcinoma, negative: squamous")
    assert taken(cohort(tmp_path), words, keep("site: A"))["label"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sit: A", "no column 'sit', which keep names. Did you mean 'site'"),
        ("histology: [benign, sqamous]", "No nodule has histology = 'sqamous', .* Did you mean 'squamous'"),
        ("lung_rads: {min: 3}", "Smith_1 has lung_rads = '4A', which is no number"),
        ("age: {min: 90}", "keep leaves no nodule: age is not at least 90 for 6"),
    ],
)
def test_a_condition_that_does_not_fit_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        select(cohort(tmp_path), rule(), keep(text))


@pytest.mark.parametrize("text", ["age: {}", "age: {min: 80, max: 50}", "age: {minimum: 5}", "site: []", "site: null"])
def test_a_mistaken_condition_has_one_message(text):
    with pytest.raises(ValidationError, match="1 validation error"):
        keep(text)


def test_an_external_cohort_is_spared_conditions_that_are_not_about_it(tmp_path, caplog):
    conditions = keep("site: [X, Y], scanner_room: 2, age: {min: 60}")
    assert taken(cohort(tmp_path), rule(), conditions, external=True).index.tolist() == [1, 4, 5]
    assert all(name in caplog.text for name in ("site", "scanner_room"))


def test_training_targets_follow_the_studys_labels_and_rows(tmp_path):
    nodules, words, conditions = cohort(tmp_path), rule("column: egfr"), keep("age: given")
    samples = taken(nodules, words, conditions)[["nodule_id", "patient_id", "label"]]
    rows = with_ratings(samples.assign(repeat=0, fold=0, role="train"), nodules, words, conditions)
    assert rows["patient_id"].tolist() == ["Smith", "P2", "P3", "P6", "P5"]
    assert rows["target_score"].fillna(-1).tolist() == [1, 0, 0, 0, -1]
