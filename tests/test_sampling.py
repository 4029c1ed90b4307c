from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import NOT_OUTLINED, needs_of
from nodulelab.features.requirements import Table, check_study
from nodulelab.guards.errors import InputError
from nodulelab.sampling.label_settings import Labels
from nodulelab.sampling.labels import select, size_is_known, taken
from nodulelab.sampling.ratings import rating_targets, with_ratings
from nodulelab.sampling.settings import Balance, Split
from nodulelab.sampling.splits import make_splits, repeats_for

RULE = {"statistic": "mean", "min_readers": 1, "rating_3": "benign", "classes": 2, "diameter_mm": None}
SPLIT = {"scheme": "kfold", "folds": 5, "test": 0.25, "validation": 0.15, "repeats": 2, "protocol": "grouped"}
MIRROR = Balance(**{"downsample": True, "copies": ["mirror"], "copies_of": "all"})
TURN = Balance(**{"downsample": False, "copies": ["turn90", "turn180"], "copies_of": "positives"})


def nodules(count=600, seed=0, prefix="p"):
    rng = np.random.default_rng(seed)
    patients = [f"{prefix}{number}" for number in rng.integers(count // 3, size=count)]
    table = pd.DataFrame({"nodule_id": np.arange(count).astype(str), "patient_id": patients, "scan_id": patients})
    labels = (rng.random(count) < 0.25).astype(int)
    return table.assign(label=labels, ratings=[[]] * count, diameter_mm=8.0, has_mask=False, digest="", **NOT_OUTLINED)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, [1, 0, 0, 0, 1, None]),
        ({"statistic": "median"}, [0, 0, 0, 0, 1, None]),
        ({"rating_3": "malignant"}, [1, 1, 1, 0, 1, None]),
        ({"rating_3": "drop"}, [1, None, 0, 0, 1, None]),
        ({"min_readers": 3}, [1, None, None, None, None, None]),
        ({"classes": 5}, [4, 3, 3, 1, 5, None]),
        ({"diameter_mm": [3, 30]}, [1, 0, 0, None, None, None]),
    ],
)
def test_label_rules(change, expected):
    table = pd.DataFrame(
        {"ratings": [[3, 3, 3, 5], [3], [2, 3], [1], [4, 5], []], "diameter_mm": [3, 9, 30, 2.9, 31, 9]}
    )
    chosen = select(table.assign(label=np.nan), RULE | change)
    assert [None if isinstance(row.reason, str) else row.label for row in chosen.itertuples()] == expected


def test_sizes_of_one_class_neither_filter_nor_count():
    table = nodules().assign(diameter_mm=lambda rows: np.where(rows["label"] == 1, 40, np.nan))
    assert not size_is_known(table)
    assert select(table, RULE | {"diameter_mm": [3, 30]})["reason"].isna().all()


@given(st.integers(0, 999), st.sampled_from(["kfold", "holdout"]), st.sampled_from([MIRROR, TURN]))
def test_no_split_shares_a_patient_and_copies_only_train(seed, scheme, balance):
    table = nodules(300, seed)
    splits, samples = make_splits(table, 2, Split(**SPLIT | {"scheme": scheme}), balance, seed)
    for rows in (splits, samples):
        assert rows.groupby(["repeat", "fold", "patient_id"])["role"].nunique().max() == 1
    assert set(samples.query("copy != 'original'")["role"]) == {"train"}
    assert len(samples.query("role != 'train'")) == len(splits.query("role != 'train'"))
    if scheme == "kfold":
        assert sorted(splits.query("role == 'test' and repeat == 1")["nodule_id"]) == sorted(table["nodule_id"])


def test_shares_and_strata_hold_and_ignore_row_order_and_balancing():
    table, split = nodules(3000), SPLIT | {"scheme": "holdout"}
    splits, samples = make_splits(table, 2, Split(**split), MIRROR, 0)
    for _, rows in splits.groupby(["repeat", "label"]):
        shares = rows["role"].value_counts(normalize=True).to_dict()
        assert shares == pytest.approx({"train": 0.6, "validation": 0.15, "test": 0.25}, abs=0.01)
    assert (
        splits.query("repeat == 0")["role"].to_numpy() != splits.query("repeat == 1")["role"].to_numpy()
    ).mean() > 0.4
    positives = len(splits.query("repeat == 0 and role == 'train' and label == 1"))
    assert samples.query("repeat == 0 and role == 'train'")["label"].value_counts().tolist() == [2 * positives] * 2
    others, turned = make_splits(table[::-1], 2, Split(**split), TURN, 0)
    pd.testing.assert_frame_equal(others, splits)
    assert len(turned.query("repeat == 0 and role == 'train' and label == 1")) == 3 * positives


@given(st.integers(0, 999))
def test_nodules_that_the_rule_drops_train_only_if_their_patient_does(seed):
    table = nodules(300, seed).assign(
        label=np.nan, ratings=np.random.default_rng(seed).integers(1, 6, (300, 3)).tolist()
    )
    _, samples = make_splits(
        taken(table, RULE | {"statistic": "median", "rating_3": "drop"}), 2, Split(**SPLIT), TURN, seed
    )
    for _, rows in with_ratings(samples, table, Labels(rating_3="drop")).groupby(["repeat", "fold"]):
        held = rows.query("role in ['validation', 'test']")["patient_id"]
        learning = rows.query("role in ['train', 'extra']")["nodule_id"]
        assert set(learning) == set(table["nodule_id"][~table["patient_id"].isin(held)])


@pytest.mark.parametrize(("rating_3", "score"), [("benign", 0.25), ("malignant", 0.75), ("drop", 0.5)])
def test_rating_targets(rating_3, score):
    table = pd.DataFrame({"nodule_id": ["a"], "label": np.nan, "ratings": [[2, 3, 3, 5]], "margin": 2})
    assert rating_targets(table, rating_3).iloc[0, 1:].tolist() == [score, 1, 0.75, 0.25, 0.25, 0.25]


def test_the_leaking_protocol_does_leak():
    splits, _ = make_splits(nodules(), 2, Split(**SPLIT | {"protocol": "leaking", "repeats": 1}), MIRROR, 0)
    assert (splits.query("fold == 0").groupby("nodule_id")["role"].nunique() > 1).mean() > 0.4


def test_one_class_or_too_few_patients_stops_with_the_counts():
    table = nodules().assign(label=0)
    with pytest.raises(InputError, match="class 1: 0 nodules of 0 patients"):
        make_splits(table, 2, Split(**SPLIT), TURN, 0)
    table.loc[table.drop_duplicates("patient_id").index[:4], "label"] = 1
    with pytest.raises(InputError, match=r"Too few patients for 5 folds.*class 1: 4 nodules of 4 patients"):
        make_splits(table, 2, Split(**SPLIT), TURN, 0)


def single(positives, negatives):
    """Patients with one nodule each."""
    ids = np.arange(positives + negatives)
    return pd.DataFrame({"nodule_id": ids, "patient_id": ids, "label": (ids < positives).astype(int)})


def test_a_tiny_cohort_is_split_if_no_model_needs_validation_patients():
    splits, _ = make_splits(single(3, 20), 2, Split(**SPLIT), TURN, 0, needs_validation=False)
    assert splits.query("role != 'test'").groupby(["repeat", "fold"])["label"].sum().min() == 2
    with pytest.raises(InputError, match="needs two patients of every class"):
        make_splits(single(2, 20), 2, Split(**SPLIT), TURN, 0, needs_validation=False)
    with pytest.raises(InputError, match="20 folds: each test part needs every class"):
        make_splits(single(15, 50), 2, Split(**SPLIT | {"folds": 20}), TURN, 0, needs_validation=False)
    with_it, without = (make_splits(nodules(), 2, Split(**SPLIT), TURN, 0, needed)[0] for needed in (True, False))
    pd.testing.assert_frame_equal(with_it, without)


def test_a_patient_with_very_many_nodules_does_not_fill_a_fold_alone():
    table = single(35, 155).assign(patient_id=lambda rows: rows["patient_id"].clip(upper=70))
    splits, _ = make_splits(table, 2, Split(**SPLIT | {"repeats": 10}), TURN, 0)
    negatives = splits.query("role == 'test' and label == 0").groupby(["repeat", "fold"])["patient_id"].nunique()
    assert negatives.min() >= 3


def test_smaller_cohorts_get_more_repeats():
    counts = [repeats_for(single(2 * patients // 5, 3 * patients // 5)) for patients in (10, 60, 150, 600, 2000)]
    assert counts == [20, 17, 7, 2, 1]
    assert repeats_for(single(15, 135)) > repeats_for(single(75, 75))
    assert repeats_for(single(30, 30), "holdout") == 1


@pytest.mark.parametrize(
    ("folder", "split", "digest"),
    [
        ("luna16-patches", {"validation": 0.16, "repeats": 1}, "cbccead18d52"),
        ("lidc-patches", {"scheme": "holdout", "repeats": 3}, "8dc55c1367e9"),
    ],
)
def test_the_papers_splits_are_those_of_the_released_results(data, folder, split, digest):
    table = pd.read_csv(data / folder / "nodules.csv")
    if "ratings" in table:
        ratings = [list(map(int, given.split())) for given in table["ratings"]]
        table = taken(table.assign(label=np.nan, ratings=ratings), RULE | {"diameter_mm": [3, 30]})
    splits, _ = make_splits(table, 2, Split(**SPLIT | split), TURN, 0)
    assert sha256("".join(splits["nodule_id"] + splits["role"]).encode()).hexdigest()[:12] == digest


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        ({"masks": "required"}, "needs masks"),
        ({"columns": ["agee"]}, "no column 'agee'. Did you mean 'age'?"),
        ({"columns": ["age"]}, "'sixty' is not a number"),
        ({"columns": ["label"]}, "cannot be a feature"),
        ({"columns": ["stage"]}, "empty for a whole class"),
    ],
)
def test_unmet_needs(needs, message):
    table = nodules().assign(age=["60"] * 599 + ["sixty"], stage=lambda rows: rows["label"].where(rows["label"] == 1))
    with pytest.raises(InputError, match=message):
        check_study(Table(table, unreadable={"age": "row 601: age = 'sixty' is not a number"}), [], needs_of(**needs))


@pytest.mark.parametrize("column", ["patient_id", "scan_id", "digest"])
def test_an_external_cohort_may_share_nothing(column):
    training, external = nodules().assign(has_volume=True), nodules(prefix="q")
    assert check_study(Table(training), [Table(external)], needs_of()).masks is False
    training.loc[0, column] = external.loc[5, column] = "shared"
    with pytest.raises(InputError, match="shares 1 "):
        check_study(Table(training), [Table(external)], needs_of())
